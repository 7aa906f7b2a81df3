"""The deep-Ritz solver, in torch."""

from hybrid.ritz.solver import solve

__all__ = ["solve"]
