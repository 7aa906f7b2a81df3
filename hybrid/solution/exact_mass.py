"""The last step of a search over λ: from a solution of almost the wanted mass to one of exactly that mass."""

import dataclasses
import math
from collections.abc import Callable

from hybrid.problem import Problem
from hybrid.solution.mass_curve import Sample, nonlinearity
from hybrid.solution.profile import Profile
from hybrid.solution.solution import Solution


def corrected(problem: Problem, sample: Sample) -> Solution:
    """The last trace of mismatch, removed to first order with dJ/dm = λ m^(p−1)."""
    solution = sample.solution
    assert problem.mass is not None
    linear = abs(sample.excess) < 1e-3 * abs(sample.rate)  # not so at a fold
    return dataclasses.replace(
        solution,
        problem=problem,
        mass=problem.mass,
        energy=solution.energy
        + solution.multiplier * (problem.mass**problem.p - solution.mass**problem.p) / problem.p,
        multiplier=solution.multiplier - (sample.excess / sample.slope if linear else 0.0),
        diagnostics={**solution.diagnostics, "mass_defect": abs(sample.excess)},
    )


def only_amplitude_differs(sample: Sample) -> bool:
    """Whether the state is so nearly linear that the wanted one has the same shape."""
    share, problem = nonlinearity(sample.solution), sample.solution.problem
    change = math.expm1(min(-sample.excess * (problem.q - problem.p), 50))
    share *= problem.q / problem.k  # B/A
    return share < 1e-4 and share * abs(change) < (1e-8 if share < 1e-8 else 1e-12)


def with_amplitude(
    problem: Problem, sample: Sample, amplified: Callable[[Profile, float], Profile]
) -> Solution:
    """The state times a factor. Its energy and its Rayleigh quotient are right to second order."""
    solution, p, q = sample.solution, problem.p, problem.q
    factor = math.exp(-sample.excess)
    assert problem.mass is not None
    growth, attraction = factor ** (q - p), solution.interaction / solution.mass**p
    return dataclasses.replace(
        solution,
        problem=problem,
        profile=amplified(solution.profile, factor),
        mass=problem.mass,
        energy=factor**p * (solution.energy + (1 - growth) * solution.interaction / q),
        multiplier=solution.multiplier + (1 - growth) * attraction,
        kinetic=factor**p * solution.kinetic,
        interaction=factor**q * solution.interaction,
        peak=factor * solution.peak,
        mass_slope=sample.slope / max(growth, 1e-200),
    )
