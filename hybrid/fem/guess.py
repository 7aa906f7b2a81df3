"""What a solve starts from: a trial shape, or another solution, put in place."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol, Self

import numpy as np
from scipy import optimize

from hybrid.arrays import Array
from hybrid.problem import Problem
from hybrid.quadrature import gauss_panels, sphere_area
from hybrid.solution import Solution
from hybrid.solution.prediction import predicted


class Shape(Protocol):
    @property
    def center(self) -> Array: ...

    def sample(self, points: Array) -> tuple[Array, Array]: ...

    def values(self, points: Array) -> Array: ...


@dataclass(frozen=True)
class Guess:
    """amplitude · shape(shape.center + (x − center) / dilation)."""

    shape: Shape
    center: Array
    width: float  # roughly (m^p / A)^(1/p)
    multiplier: float
    amplitude: float = 1.0
    dilation: float = 1.0

    @classmethod
    def of(cls, solution: Solution) -> Self:
        return cls(solution.profile, solution.profile.center, solution.width, solution.multiplier)

    @classmethod
    def continuing(cls, near: Solution, problem: Problem) -> Self:
        """`near`, rescaled to the problem's mass or multiplier."""
        multiplier, growth, narrowing = predicted(near, problem)
        amplitude = math.exp(np.clip(math.log(growth) / (problem.q - problem.p), -300, 300))
        profile = near.profile
        return cls(profile, profile.center, near.width / narrowing, multiplier, amplitude, 1 / narrowing)

    def values(self, points: Array) -> Array:
        return self.amplitude * self.shape.values(self._pulled_back(points))

    def sample(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.shape.sample(self._pulled_back(points))
        return self.amplitude * values, self.amplitude / self.dilation * gradients

    def _pulled_back(self, points: Array) -> Array:
        return self.shape.center + (points - self.center) / self.dilation


@dataclass(frozen=True)
class Trial:
    """ρ^(−power) exp(−rate (ρ − 1)) with ρ = (1 + r^p′)^(1/p′): a ground state's peak, flank and tail."""

    dim: int
    p: float
    power: float
    rate: float

    @property
    def center(self) -> Array:
        return np.zeros(self.dim)

    def sample(self, points: Array) -> tuple[Array, Array]:
        radii = np.linalg.norm(points, axis=1, keepdims=True) + 1e-300
        logarithm, slope = self._logarithm(radii)
        return np.exp(logarithm[:, 0]), np.exp(logarithm) * slope * points / radii

    def values(self, points: Array) -> Array:
        return self.sample(points)[0]

    def density(self) -> tuple[Array, Array]:
        """Radii, and the share of ∫|u|^p that belongs to each."""
        radii, logarithms = self._shells(self.p)
        shares = np.exp(logarithms - logarithms.max())
        kept = shares > 1e-12
        return radii[kept], shares[kept] / shares.sum()

    def log_integral(self, exponent: float) -> float:
        """log ∫|u|^exponent."""
        return float(np.logaddexp.reduce(self._shells(exponent)[1]))

    def width(self) -> float:
        radii, shares = self.density()
        return float(shares @ np.abs(self._logarithm(radii)[1]) ** self.p) ** (-1 / self.p)

    def _shells(self, exponent: float) -> tuple[Array, Array]:
        steps, weights = _log_radii()
        volumes = np.log(weights * sphere_area(self.dim)) + self.dim * steps
        return np.exp(steps), volumes + exponent * self._logarithm(np.exp(steps))[0]

    def _logarithm(self, radii: Array) -> tuple[Array, Array]:
        """log u and its derivative."""
        conjugate = self.p / (self.p - 1)
        log_rho = np.log1p(radii**conjugate) / conjugate
        slope = (
            -(self.power + self.rate * np.exp(log_rho)) * radii ** (conjugate - 1) / (1 + radii**conjugate)
        )
        return -self.power * log_rho - self.rate * np.expm1(log_rho), slope


@dataclass(frozen=True)
class Ring:
    """A shape on the line, as a function of the distance from a sphere."""

    section: Shape
    center: Array
    radius: float

    def sample(self, points: Array) -> tuple[Array, Array]:
        offsets = points - self.center
        radii = np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-300
        values, slopes = self.section.sample(radii - self.radius)
        return values, slopes * offsets / radii

    def values(self, points: Array) -> Array:
        return self.sample(points)[0]


@lru_cache(maxsize=1)
def _log_radii() -> tuple[Array, Array]:
    return gauss_panels(np.linspace(-16, 16, 65), 4)


@lru_cache(maxsize=32)
def best_trial(dim: int, p: float, q: float) -> Trial:
    """The trial shape nearest to the ground state for V = 0, by the Gagliardo–Nirenberg quotient."""

    def trial(parameters: Array) -> Trial:
        return Trial(dim, p, parameters[0], math.exp(parameters[1]))

    def quotient(parameters: Array) -> float:
        shape = trial(parameters)
        focusing = shape.log_integral(q) - q / p * shape.log_integral(p)
        return -focusing - dim * (q - p) / p * math.log(shape.width())

    options = {"initial_simplex": [[1, 0], [2, 0], [1, -1]], "xatol": 1e-2, "fatol": 1e-6}
    bounds = [(0, 100), (-10, 5)]
    return trial(optimize.minimize(quotient, [1, 0], method="Nelder-Mead", bounds=bounds, options=options).x)
