"""Configuration and the rules of the daily loop."""
