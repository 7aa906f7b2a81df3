"""Radial shooting, on NumPy and SciPy alone."""
