"""Anybody's torch function, dressed as a solution so that it can be verified."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hybrid.arrays import Array
from hybrid.errors import InputError, NotConverged
from hybrid.problem import Problem
from hybrid.problem.landscape import survey
from hybrid.problem.potential import TorchFunction
from hybrid.problem.problem import finite_number
from hybrid.problem.resolution import resolving_edges
from hybrid.quadrature import Rule, gauss_panels, graded_edges, one_direction, shells, sobol_lines, sphere
from hybrid.solution.concentric import concentric
from hybrid.solution.function import FunctionProfile, in_double_precision
from hybrid.solution.integrals import Integrals, peak_value
from hybrid.solution.locating import decaying_extent, located
from hybrid.solution.solution import Solution

_AGREED = 1e-11  # between two rules
_UNUSABLE = 1e-2


def candidate(
    problem: Problem,
    function: TorchFunction,
    multiplier: float | None = None,
    center: Sequence[float] | None = None,
) -> Solution:
    """`function` maps a float64 tensor (n, dim) to (n,), each row by itself; a module may have any precision.

    `multiplier` defaults to the problem's, or else to the Rayleigh quotient. `center` says where to look for
    a function that is zero around the origin.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"candidate needs a hybrid.Problem first, not {problem!r}.")
    multiplier = problem.multiplier if multiplier is None else finite_number("multiplier", multiplier)
    hint = None if center is None else _checked_center(center, problem.dim)
    unplaced = FunctionProfile(in_double_precision(function), np.zeros(problem.dim))
    profile = located(unplaced, problem.p, survey(problem.potential), hint)
    integrals, rule, uncertainty = _checked_integrals(problem, profile)
    _require_true_gradient(problem, profile, rule, uncertainty)
    multiplier = integrals.multiplier if multiplier is None else multiplier
    return Solution(
        problem=problem,
        settings=None,
        profile=profile,
        energy=integrals.energy,
        multiplier=multiplier,
        mass=integrals.mass,
        kinetic=integrals.kinetic,
        interaction=integrals.interaction,
        peak=peak_value(profile, integrals),
        center=tuple(integrals.center.tolist()),
        mass_slope=None,
        translation_saddle=None,
        diagnostics=integrals.defects(multiplier) | {"quadrature_error": uncertainty},
    )


def _checked_center(center: object, dim: int) -> Array:
    point = (
        [finite_number("A coordinate of center", x) for x in center] if isinstance(center, Iterable) else []
    )
    if len(point) != dim:
        raise InputError(f"center must be a list of {dim} coordinate(s), not {center!r}.")
    return np.array(point)


def _checked_integrals(problem: Problem, profile: FunctionProfile) -> tuple[Integrals, Rule, float]:
    """The integrals on the finest rule needed, that rule, and their relative change from the one before."""
    last = np.full(4, np.inf)
    for rule in _rules(problem, profile):
        integrals = Integrals.of(problem, profile, rule)
        now = np.array([integrals.norm, integrals.kinetic, integrals.interaction, integrals.potential])
        if not np.isfinite(now).all():
            raise InputError("The candidate is NaN or infinite somewhere. Define it on all of space.")
        if integrals.kinetic == 0:
            raise InputError(
                "The candidate has no gradient. Compute it with torch, without detach or no_grad."
            )
        change = float(np.max(np.abs(now - last) / (np.abs(now) + np.array([0, 0, 0, integrals.kinetic]))))
        if change < _AGREED:
            break
        last = now
    if change > _UNUSABLE:
        raise NotConverged(
            f"The candidate's integrals still change by {change:.0%} on the finest rule: it is singular "
            "or has narrow parts far from one another. Make it smoother."
        )
    return integrals, rule, change


def _rules(problem: Problem, profile: FunctionProfile) -> Iterator[Rule]:
    """Ever finer rules."""
    dim, center, landscape = problem.dim, profile.center, survey(problem.potential)
    extent = decaying_extent(profile, problem.p)
    core, reach = extent.core, min(extent.reach(problem.p, 1e-18), extent.radii[-1])
    on_a_ray = concentric(profile, landscape, core)
    for level in range(9 if on_a_ray or dim == 1 else 4):
        edges = graded_edges(core, reach, 8 << level, levels=3 + level)
        if on_a_ray:
            rule = shells(
                *gauss_panels(resolving_edges(problem.potential, center, edges), 10), one_direction(dim)
            )
        elif dim <= 3:
            degree = (17, 29, 47, 71)[level] if dim == 3 else 64 << level
            rule = shells(*gauss_panels(edges, 6 if dim == 3 else 10), sphere(dim, degree))
        else:
            rule = sobol_lines(dim, core, reach, 1024 << level, 32, np.random.default_rng(level))
        yield rule.placed(center)


def _require_true_gradient(
    problem: Problem, profile: FunctionProfile, rule: Rule, uncertainty: float
) -> None:
    """∫ div((x − center)|u|^p) = 0 fails at a jump, and where autograd sees only a part of the function."""
    values, gradients = profile.sample(rule.points)
    outward = np.sum((rule.points - profile.center) * gradients, axis=1)
    slopes = problem.p * np.sign(values) * np.abs(values) ** (problem.p - 1) * outward
    defect = rule.weights @ slopes / (rule.weights @ np.abs(values) ** problem.p) / problem.dim + 1
    if abs(defect) > 1e-5 + 30 * uncertainty:
        raise InputError(
            "The candidate's gradient does not match its values: it jumps, or a part of it is hidden from "
            "autograd. Make it continuous, and compute all of it with torch."
        )
