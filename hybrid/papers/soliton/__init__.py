"""The soliton of Q″ = bQ − γQ^power, by the methods of "Soliton Profiles in 1D" and by our own."""

from hybrid.papers.soliton.result import Soliton
from hybrid.papers.soliton.solver import solve_soliton

__all__ = ["Soliton", "solve_soliton"]
