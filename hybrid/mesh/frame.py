"""The mesh that a state needs: its centre, its grading, its shape and its radius."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.landscape.survey import survey
from hybrid.mesh.ball import Simplices, ball, interval, marched_edges
from hybrid.mesh.brick import brick
from hybrid.mesh.domain import Domain
from hybrid.mesh.features import fitted_interval
from hybrid.mesh.profile import MeshProfile
from hybrid.problem import Problem
from hybrid.problem.sector import Sector
from hybrid.process.parallel import Ranks
from hybrid.quadrature import Resolution, ball_rule, directions
from hybrid.solution.extent import Extent, Hump, Tail
from hybrid.solution.guess import Guess
from hybrid.solution.whitening import whitening_on

_BULK = 1e-3  # the share of the mass that lies outside the bulk
_MAX_RADIUS = {False: 1e5, True: 1e12}  # in cores, by whether the mesh is radial
_MAX_ASPECT = 100.0  # of the cells, which are as flat as the state
_DECADES = 280  # of float64's 308, for the density; the rest is for the tail
_LEAST_BULK, _LEAST_RADIUS = 1.5, 1.3  # in cores and in bulks: a state between walls still needs some layers
_LADDER = 2.0 ** (np.arange(-8 * 20, 8 * 16) / 8)  # in widths; short, because values on a mesh are costly
_TAIL_RADII: Array = 1.03 ** np.arange(1000, dtype=float)  # in bulks: out past the largest mesh
# A mesh still suits a state whose axes differ by less than this logarithm, which has moved by less than so many
# cores, and whose radius it has within these ratios.
_SIMILAR, _NEAR, _ROOM = 0.3, 0.25, (0.9, 3.0)


@dataclass(frozen=True)
class MeshFrame:
    """Radii are in units of the core, along the ellipsoids that `semi_axes` makes of spheres."""

    problem: Problem
    radial: bool
    center: Array
    semi_axes: Array  # the inverse of the whitening map
    core: float  # the radius at half height
    bulk: float
    radius: float

    @classmethod
    def around(cls, guess: Guess, problem: Problem, sector: Sector, tail: float) -> Self:
        """The mesh leaves out about the share `tail` of the energy."""
        radial, degree = sector.radial, 7 if problem.dim == 3 else 23
        rays = directions(problem.dim, radial, degree).points
        estimate = Hump(guess.center, guess.width, None if radial else _whitening(guess, degree))
        extent = Extent.near(guess, estimate, _LADDER[:: 1 if radial else 2], rays)
        core, height = extent.core, extent.peak
        if not abs(math.log10(height + 1e-310)) * problem.p < _DECADES:
            raise NotConverged(
                f"The state's peak, about {height:.0e}, is past the range of floating point. "
                "Rescale the problem, or move q away from p.",
                "overflow",
            )
        bulk = max(extent.reach(problem.p, _BULK), _LEAST_BULK * core)
        beyond = Tail.of(extent.hump, problem, guess.multiplier, bulk * _TAIL_RADII, rays)
        landscape = survey(problem.potential)
        if landscape.limit < landscape.ceiling:  # V may have a channel: the state decays as it has so far
            beyond = beyond.at_least(-math.log(_BULK) / (problem.p * bulk))
        radius = max(beyond.lower_bound().reach(tail / _BULK), _LEAST_RADIUS * bulk)
        if not radius < _MAX_RADIUS[radial] * core:
            raise NotConverged(
                f"At λ = {guess.multiplier:.7g} the state decays too slowly for a mesh. Give a smaller multiplier.",
                "overflow",
            )
        return cls(problem, radial, guess.center, extent.hump.semi_axes, core, bulk / core, radius / core)

    def suits(self, needed: "MeshFrame") -> bool:
        """Whether this frame's mesh will do for a state that would have been given the other."""
        shape = np.linalg.svd(np.linalg.solve(self.semi_axes, needed.semi_axes), compute_uv=False)
        return bool(
            np.abs(np.log(shape * needed.core / self.core)).max() < _SIMILAR
            and np.linalg.norm(needed.center - self.center) < _NEAR * self.core
            and _ROOM[0] < _rounded(self.radius) * self.core / (needed.radius * needed.core) < _ROOM[1]
        )

    def domain(self, growth: float, ranks: Ranks) -> Domain:
        """The central cells measure `growth` cores."""
        problem, radius, bulk = self.problem, _rounded(self.radius), _rounded(self.bulk / 1.1)
        if self.radial or problem.dim == 1:
            if self.radial:
                edges = marched_edges(radius, lambda r: growth * (1 + r))
                if problem.p != 2:  # the peak is then a power of r
                    edges = np.union1d(edges, edges[1] * 0.4 ** np.arange(1, 7))
            else:
                edges = graded_ball(1, radius, bulk, growth).vertices[:, 0]
            with ranks.jointly():
                edges = fitted_interval(problem, self.center, self.core, edges, self.radial)
            return replace(
                Domain.of(interval(edges), self.center, self.core, ranks, self.radial), fitted=True
            )
        reach = radius * float(np.linalg.norm(self.semi_axes, 2))
        with ranks.jointly():
            box = brick(problem, self.center, self.core, reach, growth)
        if box is not None:
            return replace(Domain.of(box[0], self.center, self.core, ranks), fitted=True, walls=box[1])
        unit = ranks.on_first(lambda: graded_ball(problem.dim, radius, bulk, growth))
        return Domain.of(Simplices(unit.vertices @ self.semi_axes, unit.cells), self.center, self.core, ranks)


def own_domain(profile: MeshProfile, ranks: Ranks) -> Domain:
    """The profile's own cells, shared out among these ranks."""
    cells = Simplices(profile.vertices, profile.cells)
    return Domain.of(cells, profile.origin, profile.length, ranks, profile.radial)


@lru_cache(maxsize=8)
def graded_ball(dim: int, radius: float, bulk: float, growth: float) -> Simplices:
    """Cells grow in proportion to the radius, and faster outside the bulk."""

    def size(r: float) -> float:
        return min(growth * math.hypot(1, r) * (1 + r / bulk), growth + 0.7 * r)

    return ball(dim, radius, size)


def _rounded(radius: float) -> float:
    """Up to a coarse ladder, so that neighbouring states share a mesh."""
    return 1.2 ** math.ceil(math.log(radius, 1.2))


def _whitening(guess: Guess, degree: int) -> Array | None:
    """With the weight of p = 2, whatever p is: a smaller one would magnify a coarse mesh's wiggles in the tail."""
    rule = ball_rule(
        len(guess.center), False, guess.width / 2, 6 * guess.width, Resolution(order=16, degree=degree)
    )
    return whitening_on(rule, guess, 2.0, _MAX_ASPECT)
