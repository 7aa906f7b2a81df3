"""The fibre map of one rigid, radial shape, on coarse rules: how wide it wants to be, and where it comes to rest."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from hybrid import quadrature
from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.problem.landscape import survey
from hybrid.problem.sampling import sampled
from hybrid.ritz.fibre import AboveSpectrum, Group, Placement
from hybrid.solution import Extent, Profile
from hybrid.solution.oblong import LARGEST_LOG, symmetric, unless_round

_FARTHEST = 40.0  # that a state slides, in its own core radii
_POINTS_AT_ONCE = 2**15


@dataclass(frozen=True)
class Site:
    placement: Placement
    multiplier: float
    level: float  # rises with the energy or, at a given multiplier, with the action
    scale: float  # of differences in `level`: about the kinetic term's part in it
    mean_potential: float
    radial: bool


class Place(NamedTuple):
    """A well or bump worth trying."""

    center: Array
    site: Site | None  # None if the shape's fibre has no stationary point there
    in_well: bool
    unheld: Site | None = None  # where to start all the same, if the rigid shape slides out of the well
    floor: float = math.nan  # V at the bottom of a well


class Scan:
    def __init__(self, group: Group, shape: Profile) -> None:
        self.group, self.problem = group, group.problem
        self.radial_center = survey(self.problem.potential).radial_center
        p, q, dim = self.problem.p, self.problem.q, self.problem.dim
        extent = Extent.of(shape)
        core, reach = extent.core, extent.reach(p, 1e-9) / extent.core
        radii = quadrature.gauss_panels(quadrature.graded_edges(0.5, reach, 16, levels=6), 8)
        ray = quadrature.shells(*radii, quadrature.one_direction(dim))
        if dim <= 3:
            ball = quadrature.shells(
                *quadrature.graded_gauss(0.5, reach, 72 // dim), quadrature.sphere(dim, 15)
            )
        else:
            ball = quadrature.sobol_lines(dim, 0.5, reach, 128, 12, np.random.default_rng(0))
        peak = shape.values(shape.center[None])[0]
        values, gradients = (jet / peak for jet in shape.sample(shape.center + core * ray.points))
        norm = ray.weights @ values**p
        self.kinetic = ray.weights @ np.abs(core * gradients[:, 0]) ** p / norm
        self.interaction = ray.weights @ values**q / norm ** (q / p)
        self.clouds = {}
        for radial, rule in ((True, ray), (False, ball)):
            density = rule.weights * (shape.values(shape.center + core * rule.points) / peak) ** p
            self.clouds[radial] = rule.points, density / density.sum()

    def mean_potential(self, center: Array, length: float, radial: bool) -> float:
        return float(self.mean_potentials(center, np.array([length]), radial)[0])

    def mean_potentials(self, center: Array, lengths: Array, radial: bool) -> Array:
        offsets, density = self.clouds[radial]
        blocks = np.array_split(lengths, 1 + len(lengths) * len(offsets) // _POINTS_AT_ONCE)
        values = [
            sampled(self.problem.potential, center + block[:, None, None] * offsets) for block in blocks
        ]
        return np.nan_to_num(np.vstack(values), nan=0.0, posinf=1e200, neginf=-1e200) @ density

    def site(self, center: Array, log_length: float, radial: bool) -> Site:
        return self._site(
            center, log_length, radial, self.mean_potential(center, math.exp(log_length), radial)
        )

    def _site(self, center: Array, log_length: float, radial: bool, mean: float, strain: float = 1.0) -> Site:
        p, q, k = self.problem.p, self.problem.q, self.problem.k
        kinetic = strain * self.kinetic * math.exp(-p * log_length)
        linear = kinetic + mean
        log_focusing = math.log(self.interaction) - k * log_length
        if self.problem.mass is not None:
            log_mass = math.log(self.problem.mass)
            focusing = math.exp(min((q - p) * log_mass + log_focusing, 500))
            return Site(
                Placement(log_mass, log_length, center),
                linear - focusing,
                linear / p - focusing / q,
                kinetic,
                mean,
                radial,
            )
        assert self.problem.multiplier is not None
        if linear <= self.problem.multiplier - 1e-2 * abs(linear - mean):
            raise AboveSpectrum
        log_coupling = math.log(max(linear - self.problem.multiplier, 1e-300))
        placement = Placement((log_coupling - log_focusing) / (q - p), log_length, center)
        return Site(
            placement, self.problem.multiplier, log_coupling - p / q * log_focusing, 2.0, mean, radial
        )

    def dilated(self, center: Array, radial: bool) -> Site | None:
        """The narrowest maximum, or the lowest minimum, of the level along dilations."""
        sense = -1 if self.group.dilation == "maximum" else 1
        grid = self._log_lengths(center)
        means = self.mean_potentials(center, np.exp(grid), radial).tolist()
        sites = [self._site(center, step, radial, mean) for step, mean in zip(grid, means, strict=True)]
        levels = sense * np.array([site.level for site in sites])
        rises = np.diff(levels) / (np.abs(levels[1:]) + 1e-300)
        dips = 1 + np.flatnonzero((rises[:-1] < -1e-13) & (rises[1:] >= 0))
        if len(dips) == 0:
            return None
        best = dips[0] if sense < 0 else dips[np.argmin(levels[dips])]
        found = optimize.minimize_scalar(
            lambda log_length: sense * self.site(center, log_length, radial).level,
            bounds=(grid[best - 1], grid[best + 1]),
            options={"xatol": 1e-6},
        )
        return self.site(center, float(found.x), radial)

    def oblong(self, site: Site) -> tuple[Placement, Array | None]:
        """The placement and the rounding of least level, if the shape may change its axes' lengths."""
        center, dim, p = site.placement.center, self.problem.dim, self.problem.p
        offsets, density = self.clouds[False]
        directions, count = offsets / np.linalg.norm(offsets, axis=1, keepdims=True), dim * (dim + 1) // 2

        def deformed(entries: Array) -> tuple[Site, Array]:
            logarithm = symmetric(entries[1:], dim)
            rounding = linalg.expm(logarithm - np.trace(logarithm) / dim * np.eye(dim))
            log_length = site.placement.log_length + entries[0]
            values = sampled(
                self.problem.potential, center + math.exp(log_length) * offsets @ linalg.inv(rounding)
            )
            mean = float(density @ np.nan_to_num(values, nan=0.0).clip(-1e200, 1e200))
            strain = float(density @ np.linalg.norm(directions @ rounding, axis=1) ** p)
            return self._site(center, log_length, False, mean, strain), rounding

        # A maximum along dilations keeps its volume. A minimum may only widen, for collapse lies the other way.
        widening = (0.0, 0.0 if self.group.dilation == "maximum" else LARGEST_LOG)
        found = optimize.minimize(
            lambda entries: (deformed(entries)[0].level - site.level) / site.scale,
            np.zeros(1 + count),
            method="L-BFGS-B",
            bounds=[widening] + [(-LARGEST_LOG, LARGEST_LOG)] * count,
            options={"eps": 1e-3, "gtol": 2e-3, "maxiter": 30},
        )
        best, rounding = deformed(found.x)
        return (site.placement, None) if unless_round(rounding) is None else (best.placement, rounding)

    def is_summit(self, point: Array) -> bool:
        """Whether V's first change away from `point` is a fall."""
        lengths = 1e-9 * (1 + np.abs(point).max()) * 10.0 ** np.arange(14)
        means = self.mean_potentials(point, lengths, radial=False)
        changes = (means - means[0])[np.abs(means - means[0]) > 1e-10 * abs(means[0])]
        return bool(len(changes) and changes[0] < 0)

    def at_rest(self, start: Array, sense: int) -> Place:
        """Slide down (`sense` +1) or up (−1) from `start` until the mean of V over the state is stationary."""
        site = self.dilated(start, self._is_central(start, 0.0))
        if site is None or site.radial:
            return Place(start, site, sense > 0)
        length, dim = site.placement.length, len(start)
        if self.group.dilation == "minimum" and self.problem.regime == "subcritical":
            # On a bump's flank the shape spreads to escape, but at rest in a well it is narrower than a free one.
            length = min(length, math.exp(self._log_free_length(start)))
        simplex = 0.3 * np.eye(dim + 1, dim, -1)

        def height(shift: Array) -> float:
            return sense * self.mean_potential(start + length * shift, length, radial=False)

        # A weak spring keeps the search from wandering along a channel.
        spring = 1e-5 * np.ptp([height(shift) for shift in simplex])
        found = optimize.minimize(
            lambda shift: height(shift) + spring * shift @ shift,
            np.zeros(dim),
            method="Nelder-Mead",
            bounds=[(-_FARTHEST, _FARTHEST)] * dim,
            options={"initial_simplex": simplex, "xatol": 3e-3, "fatol": np.inf, "maxfev": 150 * dim},
        )
        center, landscape = start + length * found.x, survey(self.problem.potential)
        mean, limit = sense * height(found.x), landscape.limit
        levelled = abs(mean - limit) <= 1e-3 * abs(site.mean_potential - limit) + 1e-15 * abs(limit) < np.inf
        pushed_out = sense > 0 and mean > landscape.ceiling and np.linalg.norm(found.x) > 1
        if levelled or pushed_out or np.abs(found.x).max() > 0.99 * _FARTHEST:
            return Place(
                start, None, sense > 0, self.site(start, math.log(length / 2), False) if sense > 0 else None
            )
        if self.radial_center is not None and self._is_central(center, 0.1 * length):
            return Place(self.radial_center, self.dilated(self.radial_center, radial=True), sense > 0)
        return Place(center, self.dilated(center, radial=False), sense > 0)

    def _is_central(self, point: Array, tolerance: float) -> bool:
        return self.radial_center is not None and bool(
            np.linalg.norm(point - self.radial_center) <= tolerance + 1e-7
        )

    def _log_lengths(self, center: Array) -> Array:
        """Lengths around 1, where potentials have their features, and around the potential-free state's."""
        free = self._log_free_length(center)
        low, high = min(free - 3, -9), max(free + 3, 9)
        return np.linspace(low, high, min(round(5 * (high - low)), 300))

    def _log_free_length(self, center: Array) -> float:
        p, q, k = self.problem.p, self.problem.q, self.problem.k
        free = 0.0
        if self.problem.mass is not None and self.problem.regime != "critical":
            free = (
                (q - p) * math.log(self.problem.mass) + math.log(k * self.interaction / (q * self.kinetic))
            ) / (k - p)
        elif self.problem.multiplier is not None:
            gap = abs(self.mean_potential(center, 1e-3, radial=True) - self.problem.multiplier)
            if gap > 0:  # else V's walls alone set the width
                free = math.log(self.kinetic * (q - k) / (k * gap)) / p
        if abs(free) > 230 / max(p, self.problem.dim):
            raise NotConverged(
                f"The state's width, about 1e{free / math.log(10):+.0f}, is past the range of floating point."
            )
        return free
