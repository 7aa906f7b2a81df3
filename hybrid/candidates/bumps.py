"""Narrow bumps of a candidate or of a callable V, and rules that have nodes in them."""

from collections.abc import Sequence

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist

from hybrid.arrays import Array
from hybrid.landscape.narrow import Bump, Search
from hybrid.problem import Problem
from hybrid.problem.potential import TorchPotential
from hybrid.quadrature import Rule, gauss_panels, graded_edges, shells
from hybrid.solution.profile import Extent

FLANK = 40  # in widths: how far a bump reaches
_NEAR = 12  # in widths: so far out, the finest rule on the sphere still has a node in every width
_SHARPNESS = 8  # a point belongs to each centre in proportion to this power of its inverse distance


def potential_noise(problem: Problem, extent: Extent) -> float:
    """A change of V that a state of this extent cannot tell from rounding."""
    return 1e-12 * extent.core**-problem.p


def potential_bumps(
    problem: Problem, center: Array, extent: Extent, radial: bool, suspects: Array | None = None
) -> tuple[Bump, ...]:
    """Those under the state. A formula has landmarks instead, and every rule meets a jump."""
    if not isinstance(problem.potential, TorchPotential) or (problem.dim > 3 and not radial):
        return ()
    reach = min(extent.reach(problem.p, 1e-16), 1e3 * extent.core)
    search = Search(
        problem.potential.unchecked,
        center,
        extent.core,
        reach,
        reach,
        potential_noise(problem, extent),
        radial,
    )
    return tuple(bump for bump in search.bumps(suspects) if bump.width > 0)


def outermost(bumps: Sequence[Bump], center: Array) -> float:
    return max((float(np.linalg.norm(b.place - center)) + FLANK * b.width for b in bumps), default=0.0)


def edges_around(bumps: Sequence[Bump], center: Array, core: float, panels: int) -> Array:
    """On the first axis, from the centre: so many panels on each side of each bump."""
    edges = [np.empty(0)]
    for bump in bumps:
        place = bump.place[0] - center[0]
        outward = graded_edges(bump.width, core + abs(place), panels)
        edges += [place - outward, place + outward]
    return np.concatenate(edges)


def patch_centers(bumps: Sequence[Bump], center: Array, core: float) -> tuple[Bump, ...]:
    """Those that need a rule of their own: one around the centre or another bump resolves what lies near it."""
    kept: list[Bump] = []
    for bump in sorted(bumps, key=lambda bump: bump.width):
        served = [other.place for other in kept] + [center] * (bump.width > _NEAR**-2 * core)
        if not any(np.linalg.norm(bump.place - place) < _NEAR * bump.width for place in served):
            kept.append(bump)
    return tuple(kept)


def with_patches(
    rule: Rule, bumps: Sequence[Bump], center: Array, reach: float, panels: int, directions: Rule
) -> Rule:
    """A rule around each bump as well, joined to the one around the centre by a partition of unity."""
    if not bumps:
        return rule
    centers, parts = np.array([center, *(bump.place for bump in bumps)]), [rule]
    for bump in bumps:
        edges = graded_edges(bump.width, reach + float(np.linalg.norm(bump.place - center)), panels, levels=3)
        parts.append(shells(*gauss_panels(edges, 6), directions).placed(bump.place))
    shares = [
        special.softmax(-_SHARPNESS * np.log(cdist(part.points, centers).clip(min=1e-300)), axis=1)[:, index]
        for index, part in enumerate(parts)
    ]
    points = np.vstack([part.points for part in parts])
    weights = np.concatenate([part.weights * share for part, share in zip(parts, shares, strict=True)])
    inside = np.linalg.norm(points - center, axis=1) <= reach
    return Rule(points[inside], weights[inside])
