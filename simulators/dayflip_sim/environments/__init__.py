"""Simulated markets. Each is seeded, knows its true effect, and takes an arm at every step."""
