"""Finite elements with DOLFINx: an independent solver, and the spectrum of any solution."""

from hybrid.parallel import ALONE, Ranks
from hybrid.problem import Problem, Settings
from hybrid.solution import Solution

__all__ = ["solve"]


def solve(
    problem: Problem, settings: Settings, start: Solution | None = None, ranks: Ranks = ALONE
) -> Solution:
    """All ranks call this together, and each gets the whole solution."""
    from hybrid.fem import runtime, solver  # a saved profile is evaluated without DOLFINx, gmsh and MPI

    with runtime.isolated(ranks):
        return solver.solve(problem, settings, start, ranks)
