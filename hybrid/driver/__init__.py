"""What to try, and what next: methods, starts, wells and the search over λ. `solve.py` has the whole path."""
