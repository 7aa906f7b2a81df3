"""The soliton of Q″ = bQ − γQ^power, by the methods of "Soliton Profiles in 1D" and by our own."""

from hybrid.soliton.result import Soliton
from hybrid.soliton.solver import solve_soliton

__all__ = ["Soliton", "solve_soliton"]
