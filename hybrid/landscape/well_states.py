"""A trial ground state of −Δ_p + V in one well. Its Rayleigh quotient bounds the spectrum's bottom from above."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import linalg, optimize

from hybrid import quadrature
from hybrid.arrays import Array
from hybrid.landscape.sampling import sampled
from hybrid.landscape.survey import Landscape
from hybrid.problem.potential import Potential
from hybrid.quadrature import Resolution, Rule

_LOG_NEGLECTED = 18.0  # rules end where the state has fallen by this
_SAFETY = 3  # times the difference of two rules: more than the finer one's error, so that the bound holds
_LARGEST_STEP = 3  # in each logarithm, and in thirds of a width: further off lies another well


@dataclass(frozen=True)
class WellState:
    """exp(−a (√(1 + s²/a) − 1)): a Gaussian for a large `tail` a, and exponential for a small one.

    s is the distance from the centre, or from the sphere of radius `ring` around it, in units of `semi_axes`.
    """

    center: Array
    semi_axes: Array  # symmetric; for a ring, a multiple of the identity
    tail: float = 8.0
    ring: float = 0.0

    def sample(self, points: Array) -> tuple[Array, Array]:
        inverse, offsets = np.linalg.inv(self.semi_axes), points - self.center
        if self.ring:
            offsets = offsets * (1 - self.ring / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-300))
        offsets = offsets @ inverse
        root = np.sqrt(1 + (offsets**2).sum(axis=1) / self.tail)
        values = np.exp(-self.tail * (root - 1))
        return values, -(values / root)[:, None] * offsets @ inverse

    def rule(self, fineness: int) -> Rule:
        dim, count = len(self.center), 20 * fineness
        reach = math.sqrt(self.tail * ((1 + _LOG_NEGLECTED / self.tail) ** 2 - 1))
        if self.ring:
            length, outward = self.semi_axes[0, 0], quadrature.graded_gauss(1.0, reach, count)
            inward = quadrature.graded_gauss(1.0, min(reach, self.ring / length), count)
            radii = self.ring + length * np.append(-inward[0], outward[0])
            weights = length * np.append(inward[1], outward[1])
            return quadrature.shells(radii, weights, quadrature.one_direction(dim)).placed(self.center)
        degree = (8 if dim == 3 else 14) * fineness - 1
        resolution = Resolution(
            order=count, degree=degree, lines=32 * 2**fineness, per_line=14, seed=fineness
        )
        rule = quadrature.ball_rule(dim, False, 1.0, reach, resolution)
        return rule.stretched(self.semi_axes).placed(self.center)

    def terms(self, potential: Potential, p: float, fineness: int) -> Array:
        """The kinetic and the potential part of the Rayleigh quotient."""
        rule = self.rule(fineness)
        values, gradients = self.sample(rule.points)
        density = rule.weights * values**p
        heights = np.nan_to_num(sampled(potential, rule.points)).clip(-1e100, 1e100)
        kinetic = rule.weights @ np.linalg.norm(gradients, axis=1) ** p
        return np.array([kinetic, density @ heights]) / density.sum()

    def changed(self, steps: Array) -> Self:
        """By the logarithm of its tail; then by its place, in widths, and by the logarithm of its semi-axes."""
        dim, tail = len(self.center), self.tail * math.exp(steps[0])
        if self.ring:
            ring = self.ring * math.exp(steps[1] * min(self.semi_axes[0, 0] / self.ring, 1))
            return replace(self, semi_axes=self.semi_axes * math.exp(steps[2]), tail=tail, ring=ring)
        logarithm, upper = np.zeros((dim, dim)), np.triu_indices(dim)
        logarithm[upper] = logarithm.T[upper] = steps[1 + dim :]
        center = self.center + self.semi_axes @ steps[1 : 1 + dim] / 3
        return replace(
            self, center=center, semi_axes=self.semi_axes[0, 0] * linalg.expm(logarithm), tail=tail
        )


@dataclass(frozen=True)
class Well:
    state: WellState
    level: float  # the Rayleigh quotient, raised by what two rules disagree on
    kinetic: float  # its kinetic part


@lru_cache(maxsize=64)
def well_at(
    potential: Potential, landscape: Landscape, p: float, place: tuple[float, ...], ring: bool
) -> Well | None:
    """Around that place or, as a `ring` through it, around V's centre. None if the well holds no state."""
    dim = potential.dim
    unit = WellState(np.array(place), np.eye(dim))
    if ring:
        assert landscape.radial_center is not None
        unit = replace(unit, center=landscape.radial_center, ring=math.dist(place, landscape.radial_center))
    rounds = [replace(unit, semi_axes=length * unit.semi_axes) for length in np.geomspace(1e-7, 1e5, 49)]
    terms = np.array([state.terms(potential, p, 1) for state in rounds])
    rises = np.flatnonzero(np.diff(terms.sum(axis=1)) > 0)
    if len(rises) == 0:
        return None
    first, (scale, offset) = rounds[rises[0]], terms[rises[0]]
    count = 3 if ring else 1 + dim + dim * (dim + 1) // 2
    found = optimize.minimize(
        lambda steps: (first.changed(steps).terms(potential, p, 1).sum() - offset) / scale,
        np.zeros(count),
        method="L-BFGS-B",
        bounds=[(-_LARGEST_STEP, _LARGEST_STEP)] * count,
        options={"eps": 1e-5, "gtol": 1e-4, "maxiter": 40},
    )
    best = first.changed(found.x)
    coarse, fine = (best.terms(potential, p, fineness) for fineness in (3, 4))
    return Well(best, float(fine.sum() + _SAFETY * abs(fine.sum() - coarse.sum())), float(fine[0]))
