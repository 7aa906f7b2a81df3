"""The network's chart and the quadrature rules that suit a state's extent."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hybrid import quadrature
from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.landscape.resolution import resolving_edges
from hybrid.problem import Problem
from hybrid.problem.sector import Sector
from hybrid.quadrature import Resolution, Rule
from hybrid.ritz.features import Chart
from hybrid.solution.extent import Extent, Hump, Tail
from hybrid.solution.profile import Profile
from hybrid.solution.whitening import alike

# An early iterate's tail is trusted down to the first share of the mass; rules reach to the second.
_TRUSTED_TAIL, _NEGLECTED_TAIL = 1e-4, 1e-17
_NEGLECTED_SAMPLED_TAIL = 1e-9  # far below a Monte-Carlo rule's own error
_TAIL_RADII = np.geomspace(1, 12, 120)  # of the trusted radius: even a slow exponential has fallen by then
_CHANNEL_RATE = 0.6  # of the rate seen so far, which overrates that further out
_LEAST_RATE = 0.2  # of the mean rate up to the trusted radius: the ansatz must decay where V is near λ
_LEAST_REACH = 3  # in the chart's units: a state between walls ends at its core
_FINEST = 0.005  # the finest scale of the network's units
# A frame still serves a state whose sizes are within these ratios of its own, and that has moved by less than this.
_SIMILAR, _NEAR = (0.75, 1.33), 0.3


@dataclass(frozen=True)
class ChartFrame:
    problem: Problem
    center: Array
    length: float  # the unit of the chart
    chart: Chart

    @classmethod
    def around(cls, problem: Problem, profile: Profile, multiplier: float, sector: Sector) -> Self:
        """The tail is continued by its WKB form, in the direction in which it falls most slowly."""
        p, dim, center = problem.p, problem.dim, profile.center
        radial = sector.radial
        with np.errstate(all="ignore"):
            extent = Extent.of(profile) if radial else Extent.whitened(profile, p)
        hump, trusted = extent.hump, extent.reach(p, _TRUSTED_TAIL)
        if not math.isfinite(trusted):
            raise NotConverged("The state spreads out instead of settling.", "diverged")
        axes = np.linalg.eigh(hump.semi_axes).eigenvectors.T
        directions = np.eye(1, dim) if radial else np.vstack([axes, -axes])
        tail = Tail.of(hump, problem, multiplier, trusted * _TAIL_RADII, directions).slowest()
        # The rate over the last two decades of the trusted mass.
        seen = math.log(100) / (p * max(trusted - extent.reach(p, 100 * _TRUSTED_TAIL), 0.1 * trusted))
        allowed = tail.rates == 0
        tail = tail.at_least(_CHANNEL_RATE * seen * (allowed if radial else allowed.any()))
        neglected = _NEGLECTED_SAMPLED_TAIL if quadrature.is_sampled(dim, radial) else _NEGLECTED_TAIL
        reach = min(tail.reach(neglected / _TRUSTED_TAIL), float(tail.radii[-1]))
        least = _LEAST_RATE * math.log(1 / _TRUSTED_TAIL) / (p * trusted)
        rate = max(float(tail.rates[tail.radii <= reach].min()), least)
        length = min(extent.core, reach / _LEAST_REACH)
        horizon = math.inf if radial else reach / length
        chart = Chart(dim, radial, p, reach / length, rate * length, hump.whitening, horizon)
        return cls(problem, center, length, chart)

    def resembles(self, other: "ChartFrame") -> bool:
        ratios = (
            self.length / other.length,
            self.chart.reach / other.chart.reach,
            self.chart.rate / other.chart.rate,
        )
        return (
            all(_SIMILAR[0] < ratio < _SIMILAR[1] for ratio in ratios)
            and alike(self.chart.whitening, other.chart.whitening)
            and math.dist(self.center, other.center) < _NEAR * self.length
        )

    def rule(self, fineness: float, rng: np.random.Generator, margin: float = 1.0) -> Rule:
        """A rule in the chart's units, out to `margin` times its reach. The nodes per axis grow as `fineness`."""
        chart, reach = self.chart, margin * self.chart.reach
        # A radial rule is even in log r down to the finest scale. Any other is turned at random, because users'
        # channels and ridges follow the axes, where a ray would sample them alone.
        core, resolution = _FINEST if chart.radial else 1.0, self._resolution(fineness, reach)
        rule = quadrature.ball_rule(chart.dim, chart.radial, core, reach, resolution, self._resolving, rng)
        return Hump(self.center, self.length, chart.whitening).shaped(rule)

    @property
    def is_sampled(self) -> bool:
        """Whether the rules are Monte-Carlo ones."""
        return quadrature.is_sampled(self.chart.dim, self.chart.radial)

    def _resolution(self, fineness: float, reach: float) -> Resolution:
        dim = self.chart.dim
        if self.chart.radial:
            return Resolution(panels=round(4.5 * fineness * math.asinh(reach / _FINEST)), levels=6, order=10)
        # Wide tails and flat-topped states need more radii.
        radii = fineness * max(math.asinh(reach), 3.5) * max(1.0, 1 / (self.chart.p - 1)) ** 0.5
        per_axis = {1: 12.0, 2: 2.0}.get(dim, 1.0)
        return Resolution(
            order=round(8 * per_axis * radii),
            degree=min(round(17 * fineness * per_axis), 131),
            lines=2 ** round(9 + 4 * math.log2(fineness)),
            # The higher the dimension, the thinner the shell that holds the mass.
            per_line=round(1.2 * math.sqrt(dim) * radii),
        )

    def _resolving(self, edges: Array) -> Array:
        return resolving_edges(self.problem.potential, self.center, self.length * edges) / self.length
