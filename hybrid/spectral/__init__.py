"""Sinc collocation on a stretched tensor grid, for p = 2, N ≤ 3 and a smooth V."""
