"""The deep-Ritz solver, in torch."""
