"""Where a state lives and how far it reaches: the chart and the quadrature rules that follow from that."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hybrid import quadrature
from hybrid.arrays import Array
from hybrid.errors import InputError, NotConverged
from hybrid.landscape.resolution import resolving_edges
from hybrid.problem import Problem
from hybrid.quadrature import Rule
from hybrid.ritz.features import Chart
from hybrid.solution import Extent, Profile
from hybrid.solution.whitening import alike, whitening_of

# An early iterate's tail is trusted down to the first share of the mass; rules reach to the second.
_TRUSTED_TAIL, _NEGLECTED_TAIL = 1e-4, 1e-17
_NEGLECTED_SAMPLED_TAIL = 1e-9
_FINEST = 0.005


@dataclass(frozen=True)
class Frame:
    problem: Problem
    center: Array
    length: float  # the unit of the chart
    chart: Chart

    @classmethod
    def around(
        cls, problem: Problem, profile: Profile, multiplier: float, radial: bool, center: Array | None = None
    ) -> Self:
        """The tail is continued by its WKB form, in the direction in which it falls most slowly."""
        p, dim, center = problem.p, problem.dim, profile.center if center is None else center
        try:
            with np.errstate(all="ignore"):
                whitening = None if radial else whitening_of(profile, p)
                stretch = np.linalg.inv(np.eye(dim) if whitening is None else whitening)
                extent = Extent.of(profile, stretch)
        except InputError:  # not the user's function, but an iterate that has overflowed
            raise NotConverged("The state's shape does not settle.", "diverged") from None
        trusted = extent.reach(p, _TRUSTED_TAIL)
        if not math.isfinite(trusted):
            raise NotConverged("The state spreads out instead of settling.", "diverged")
        radii = trusted * np.geomspace(1, 12, 120)
        axes = np.linalg.eigh(stretch).eigenvectors.T @ stretch
        directions = np.eye(1, dim) if radial else np.vstack([axes, -axes])
        heights = problem.potential.unchecked(center + (radii[:, None, None] * directions).reshape(-1, dim))
        barriers = np.nan_to_num(heights, nan=multiplier).reshape(len(radii), -1) - multiplier
        barrier = (barriers * np.linalg.norm(directions, axis=1) ** p).min(axis=1)
        rates = (barrier.clip(min=0) / (p - 1)) ** (1 / p)
        # Along a lattice or a channel the state decays although V < λ there: at about the rate seen so far.
        seen = math.log(100) / (p * max(trusted - extent.reach(p, 100 * _TRUSTED_TAIL), 0.1 * trusted))
        has_channel = not radial and barrier.min() <= 0
        rates = rates.clip(min=0.6 * seen) if has_channel else np.where(barrier > 0, rates, 0.6 * seen)
        spreading = (dim - 1) * max(1 - 1 / (p - 1), 0) * np.log(radii / trusted)
        decay = p * np.cumsum(rates * np.gradient(radii)) - spreading
        neglected = _NEGLECTED_TAIL if radial or dim <= 3 else _NEGLECTED_SAMPLED_TAIL
        last = int(np.argmax(np.append(decay[:-1], np.inf) > math.log(_TRUSTED_TAIL / neglected)))
        rate = max(float(rates[: last + 1].min()), 0.2 * math.log(1 / _TRUSTED_TAIL) / (p * trusted))
        length = min(extent.core, radii[last] / 3)
        chart = Chart(dim, radial, p, float(radii[last] / length), rate * length, whitening)
        return cls(problem, center, length, chart)

    def resembles(self, other: "Frame") -> bool:
        ratios = (
            self.length / other.length,
            self.chart.reach / other.chart.reach,
            self.chart.rate / other.chart.rate,
        )
        return (
            all(0.75 < ratio < 1.33 for ratio in ratios)
            and alike(self.chart.whitening, other.chart.whitening)
            and math.dist(self.center, other.center) < 0.3 * self.length
        )

    def rule(self, fineness: float, rng: np.random.Generator, stretch: float = 1.0) -> Rule:
        """A rule in the chart's units, out to `stretch` times its reach. The nodes per axis grow as `fineness`."""
        rule, whitening = self._round_rule(fineness, rng, stretch), self.chart.whitening
        return rule if whitening is None else rule.stretched(np.linalg.inv(whitening))

    def _round_rule(self, fineness: float, rng: np.random.Generator, stretch: float) -> Rule:
        dim, reach = self.chart.dim, stretch * self.chart.reach
        if self.chart.radial:
            # Even in log r down to the finest scale of the network's units.
            panels = round(4.5 * fineness * math.asinh(reach / _FINEST))
            edges = quadrature.graded_edges(_FINEST, reach, panels, levels=6)
            edges = resolving_edges(self.problem.potential, self.center, self.length * edges) / self.length
            return quadrature.shells(*quadrature.gauss_panels(edges, 10), quadrature.one_direction(dim))
        # Wide tails and flat-topped states need more radii.
        radii = fineness * max(math.asinh(reach), 3.5) * max(1.0, 1 / (self.chart.p - 1)) ** 0.5
        if self.is_sampled:
            lines = 2 ** round(9 + 4 * math.log2(fineness))
            # The higher the dimension, the thinner the shell that holds the mass.
            return quadrature.sobol_lines(dim, 1.0, reach, lines, round(1.2 * math.sqrt(dim) * radii), rng)
        per_axis = {1: 12.0, 2: 2.0, 3: 1.0}[dim]
        directions = quadrature.sphere(dim, min(round(17 * fineness * per_axis), 131))
        if dim > 1:  # users' channels and ridges follow the axes, where a ray would sample them alone
            directions = Rule(
                directions.points @ np.linalg.qr(rng.normal(size=(dim, dim))).Q, directions.weights
            )
        return quadrature.shells(
            *quadrature.graded_gauss(1.0, reach, round(8 * per_axis * radii)), directions
        )

    @property
    def is_sampled(self) -> bool:
        """Whether the rules are Monte-Carlo ones."""
        return not self.chart.radial and self.chart.dim > 3
