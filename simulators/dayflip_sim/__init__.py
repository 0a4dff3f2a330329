"""Simulated markets, the traffic driver and Monte Carlo studies."""
