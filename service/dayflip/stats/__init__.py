"""Allocation, outcome models, estimates and intervals, on NumPy and SciPy alone."""
