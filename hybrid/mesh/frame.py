"""The mesh that a state needs: its centre, its grading, its shape and its radius."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.landscape.sampling import potential_near
from hybrid.landscape.survey import survey
from hybrid.mesh.ball import Simplices, ball, interval, marched_edges
from hybrid.mesh.brick import brick
from hybrid.mesh.domain import Domain
from hybrid.mesh.features import fitted_interval
from hybrid.mesh.profile import MeshProfile
from hybrid.problem import Problem
from hybrid.process.parallel import Ranks
from hybrid.quadrature import Rule, graded_gauss, one_direction, shells, sphere
from hybrid.solution.guess import Guess

_BULK = 1e-3  # the share of the mass that lies outside the bulk
_MAX_RADIUS = {False: 1e5, True: 1e12}  # in cores, by whether the mesh is radial
_LADDER = 2.0 ** (np.arange(-8 * 20, 8 * 16) / 8)


@dataclass(frozen=True)
class Frame:
    """Radii are in units of the core, along the ellipsoids that `stretch` makes of spheres."""

    problem: Problem
    radial: bool
    center: Array
    stretch: Array  # symmetric, with the determinant 1
    core: float  # the radius at half height
    height: float
    bulk: float
    radius: float

    @classmethod
    def around(cls, guess: Guess, problem: Problem, radial: bool, tail: float) -> Self:
        """The mesh leaves out about the share `tail` of the energy."""
        dim = problem.dim
        directions = one_direction(dim) if radial else sphere(dim, 7 if dim == 3 else 23)
        stretch = np.eye(dim) if radial else _stretch(guess, directions)
        rays, radii = directions.points @ stretch, guess.width * _LADDER[:: 1 if radial else 2]
        points = guess.center + radii[:, None, None] * rays
        heights = np.abs(guess.values(points.reshape(-1, dim))).reshape(len(radii), -1).max(axis=1)
        height = float(heights.max())
        if not abs(math.log10(height + 1e-310)) * problem.p < 280:
            raise NotConverged(
                f"The state's peak, about {height:.0e}, is past the range of floating point. "
                "Rescale the problem, or move q away from p.",
                "overflow",
            )
        core = _last_above(radii, heights, height / 2)
        masses = (heights / height) ** problem.p * (radii / core) ** dim
        bulk = max(_last_above(radii, masses, _BULK * masses.max()), 1.5 * core)
        radius = _reach(problem, guess, rays, bulk, math.log(_BULK / tail))
        if not radius < _MAX_RADIUS[radial] * core:
            raise NotConverged(
                f"At λ = {guess.multiplier:.7g} the state decays too slowly for a mesh. Give a smaller multiplier.",
                "overflow",
            )
        return cls(problem, radial, guess.center, stretch, core, height, bulk / core, radius / core)

    def suits(self, needed: "Frame") -> bool:
        """Whether this frame's mesh will do for a state that would have been given the other."""
        shape = np.linalg.svd(np.linalg.solve(self.stretch, needed.stretch), compute_uv=False)
        return bool(
            np.abs(np.log(shape * needed.core / self.core)).max() < 0.3
            and np.linalg.norm(needed.center - self.center) < 0.25 * self.core
            and 0.9 < _rounded(self.radius) * self.core / (needed.radius * needed.core) < 3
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
        reach = radius * float(np.linalg.norm(self.stretch, 2))
        with ranks.jointly():
            box = brick(problem, self.center, self.core, reach, growth)
        if box is not None:
            return replace(Domain.of(box[0], self.center, self.core, ranks), fitted=True, walls=box[1])
        unit = ranks.on_first(lambda: graded_ball(problem.dim, radius, bulk, growth))
        return Domain.of(Simplices(unit.vertices @ self.stretch, unit.cells), self.center, self.core, ranks)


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


def _last_above(radii: Array, values: Array, threshold: float) -> float:
    last = min(np.flatnonzero(values > threshold)[-1], len(radii) - 2)
    return float(np.interp(threshold, values[[last + 1, last]], radii[[last + 1, last]]))


def _stretch(guess: Guess, directions: Rule) -> Array:
    """The linear map that makes the state's gradients isotropic."""
    rule = shells(*graded_gauss(0.5, 6.0, 16), directions)
    gradients = guess.sample(rule.placed(guess.center, guess.width).points)[1]
    gradients = gradients / (np.abs(gradients).max() or 1.0)
    steepness, axes = np.linalg.eigh(gradients.T * rule.weights @ gradients)
    logarithms = -np.log(steepness.clip(1e-4 * steepness[-1] + 1e-300)) / 2
    return axes * np.exp(logarithms - logarithms.mean()) @ axes.T


def _reach(problem: Problem, guess: Guess, rays: Array, bulk: float, decay: float) -> float:
    """Where the density has fallen by exp(−decay) from the bulk's edge on every ray, by the WKB rate."""
    p, radii = problem.p, bulk * 1.03 ** np.arange(1000)
    potential = potential_near(problem.potential, guess.center + radii[:, None, None] * rays)
    barrier = np.nan_to_num(potential - guess.multiplier).clip(0, 1e200)
    rates = p * (barrier / (p - 1)) ** (1 / p) * np.linalg.norm(rays, axis=1)
    landscape = survey(problem.potential)
    if landscape.limit < landscape.ceiling:
        # Along a channel V − λ may be negative, and the walls make the state decay: as fast as it has so far.
        rates = np.maximum(rates, -math.log(_BULK) / bulk)
    fallen = np.cumsum(np.minimum(rates[1:], rates[:-1]) * np.diff(radii)[:, None], axis=0).min(axis=1)
    # For p > 2 the spheres grow faster than the algebraic factor of the tail falls.
    fallen -= (problem.dim - 1) * max(p - 2, 0) / (p - 1) * np.log(radii[1:] / bulk)
    return max(float(radii[1:][fallen >= decay].min(initial=np.inf)), 1.3 * bulk)
