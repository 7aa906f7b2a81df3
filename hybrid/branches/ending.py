"""Whether a branch ends before the next `station`, when λ moves to this `side`."""

import math
from dataclasses import replace

import numpy as np

from hybrid.branches.curve import is_flat, sample_of
from hybrid.branches.span import Span
from hybrid.driver.mass_curve import LEFT, RIGHT, MassCurve
from hybrid.errors import NoSolution, NotConverged
from hybrid.landscape.survey import survey
from hybrid.solution import Solution


def require_room_in_multiplier(last: Solution, side: int, station: float, span: Span) -> None:
    limit, sample = survey(last.problem.potential).ceiling, sample_of(last)
    # No positive solution has λ above a Rayleigh quotient of −Δ_p + V.
    ceiling = min(limit, last.multiplier + last.interaction / last.mass**last.problem.p)
    beyond = station >= ceiling - 1e-9 / last.width**last.problem.p
    if side == RIGHT and beyond and sample.gap < 0.02 * np.ptp(span.stations[:2]):
        end = f"near λ = {last.multiplier + sample.gap:.5g}, the bottom of the spectrum of −Δ_p + V"
        if sample.below_limit:
            end = f"at λ = V(∞) = {limit:.7g}"
        raise NoSolution(f"The branch ends {end}. Give a range that stays below it.", "branch-ends")


def require_room_in_mass(solutions: list[Solution], side: int, station: float, stride: float) -> None:
    last = solutions[-1]
    limit = survey(last.problem.potential).ceiling
    latest = sorted(map(sample_of, solutions[-2:]), key=lambda sample: sample.multiplier)
    samples = [replace(each, excess=math.log(each.solution.mass / station)) for each in latest]
    where = "as λ → −∞" if side == LEFT else f"at λ = V(∞) = {limit:.7g}"
    if (excess := MassCurve(station, limit, samples).final_excess(side)) is not None:
        final, masses = station * math.exp(excess), [solution.mass for solution in solutions]
        extreme = "largest" if final >= max(masses) else "smallest" if final <= min(masses) else ""
        raise NoSolution(
            f"The branch ends {where}, where its mass tends to {final:.7g}"
            + (f", the {extreme} that it reaches" if extreme else "")
            + ". Give a range short of that mass.",
            "branch-ends",
        )
    if len(solutions) > 5 and stride > 1 and all(map(is_flat, solutions[-4:])):
        raise NotConverged(
            f"The mass has levelled off at {last.mass:.6g} by λ = {last.multiplier:.7g}, so the branch seems "
            f"to end {where}. Give a range short of that mass.",
            "branch-lost",
        )
