"""Reaching a multiplier in short steps, for a method whose solves are cheap but need a close start."""

import math
from collections.abc import Callable

from hybrid.driver.first_multiplier import top_and_gap
from hybrid.errors import Failure, NotConverged
from hybrid.landscape.existence import above_the_spectrum
from hybrid.landscape.survey import survey
from hybrid.problem import Problem
from hybrid.solution import Solution

type Correct = Callable[[Problem, Solution | None], Solution | Failure]

# Steps are in log(top − λ). A long one could land on another family, unless the state only changes its height.
_STRIDE, _LINEAR_STRIDE = 1.2, 8.0
_LINEAR = 0.02  # the focusing share of such a state
_DROPS = (0.02, 0.7, 7.0)  # below λ, in units of the gap at which V and the nonlinearity both matter


def reach_multiplier(correct: Correct, problem: Problem, near: Solution | None) -> Solution | Failure:
    """Along the branch of `near`; else with no start; else along the branch from a lower λ.

    A state near the top of λ's range is the hardest to find with no start.
    """
    assert problem.multiplier is not None
    if near is not None and _is_final(found := _followed(correct, problem, near, solves=5)):
        return found
    cold = correct(problem, None)
    if _is_final(cold) or (isinstance(cold, Failure) and cold.cause not in ("diverged", "unresolved")):
        return cold
    gap = top_and_gap(problem)[1]
    lower = (correct(problem.replace(multiplier=problem.multiplier - drop * gap), None) for drop in _DROPS)
    start = next((each for each in lower if isinstance(each, Solution)), None)
    return found if start and _is_final(found := _followed(correct, problem, start, solves=20)) else cold


def _is_final(found: Solution | Failure) -> bool:
    return isinstance(found, Solution) or found.is_no_solution


def _followed(correct: Correct, problem: Problem, near: Solution, solves: int) -> Solution | Failure:
    multiplier, longest = problem.multiplier, _STRIDE if near.focusing_share > _LINEAR else _LINEAR_STRIDE
    assert multiplier is not None
    stride = math.inf if survey(problem.potential).constant else longest
    for _ in range(solves):
        if near.problem.potential == problem.potential and multiplier >= near.rayleigh_quotient:
            return Failure.of(above_the_spectrum(multiplier))
        gap = near.spectral_gap
        lowest, highest = (near.multiplier - gap * math.expm1(sign * stride) for sign in (1, -1))
        target = multiplier if stride == math.inf else min(max(multiplier, lowest), highest)
        found = correct(problem.replace(multiplier=target), near)
        if isinstance(found, Failure):
            stride = min(abs(math.log(max(1 + (near.multiplier - target) / gap, 1e-300))), 3.0) / 3
        elif target == multiplier:
            return found
        else:
            near, stride = found, min(1.5 * stride, longest)
    return Failure(
        NotConverged, "diverged", f"The branch could not be followed past λ = {near.multiplier:.10g}."
    )
