"""A solve that is too small to share among the ranks."""

from collections.abc import Callable

from hybrid.problem import Problem
from hybrid.process.parallel import Ranks
from hybrid.solution.solution import Solution


def solved_on_first(ranks: Ranks, problem: Problem, solve: Callable[[], Solution]) -> Solution:
    """The first rank's solution on every rank. A callable potential cannot be sent, and each has its own."""
    figures = ranks.on_first_with_all_cores(lambda: vars(solve()) | {"problem": None})
    return Solution(**figures | {"problem": problem})  # type: ignore[arg-type]
