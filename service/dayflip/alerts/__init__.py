"""Watching experiments with nobody reading them: their standing, webhooks and stop on harm."""
