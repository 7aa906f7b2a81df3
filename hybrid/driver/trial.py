"""The trial shapes that the scan puts on V."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import optimize

from hybrid.arrays import Array
from hybrid.problem.nonlinearity import Scaling
from hybrid.quadrature import gauss_panels, sphere_area
from hybrid.solution import Profile

_NEGLIGIBLE = 1e-12  # of the fullest shell's mass


@dataclass(frozen=True, eq=False)
class Trial(Profile):
    """ρ^(−power) exp(−rate (ρ − 1)) with ρ = (1 + r^p′)^(1/p′): a ground state's peak, flank and tail."""

    radial = True

    center: Array  # the origin
    p: float
    power: float
    rate: float

    def sample(self, points: Array) -> tuple[Array, Array]:
        radii = np.linalg.norm(points, axis=1, keepdims=True).clip(1e-300, 1e50)
        logarithm, slope = self._logarithm(radii)
        return np.exp(logarithm[:, 0]), np.exp(logarithm) * slope * points / radii

    def density(self) -> tuple[Array, Array]:
        """Radii, and the share of ∫|u|^p that belongs to each."""
        radii, logarithms = self._shells(self.p)
        shares = np.exp(logarithms - logarithms.max())
        kept = shares > _NEGLIGIBLE
        return radii[kept], shares[kept] / shares.sum()

    def log_integral(self, exponent: float) -> float:
        """log ∫|u|^exponent."""
        return float(np.logaddexp.reduce(self._shells(exponent)[1]))

    def width(self) -> float:
        radii, shares = self.density()
        return float(shares @ np.abs(self._logarithm(radii)[1]) ** self.p) ** (-1 / self.p)

    def _shells(self, exponent: float) -> tuple[Array, Array]:
        (steps, weights), dim = _log_radii(), len(self.center)
        volumes = np.log(weights * sphere_area(dim)) + dim * steps
        return np.exp(steps), volumes + exponent * self._logarithm(np.exp(steps))[0]

    def _logarithm(self, radii: Array) -> tuple[Array, Array]:
        """log u and its derivative."""
        conjugate = self.p / (self.p - 1)
        log_rho = np.log1p(radii**conjugate) / conjugate
        outer = radii ** (conjugate - 1) / (1 + radii**conjugate)
        slope = -(self.power + self.rate * np.exp(log_rho)) * outer
        return -self.power * log_rho - self.rate * np.expm1(log_rho), slope


@dataclass(frozen=True, eq=False)
class Ring(Profile):
    """A shape on the line, as a function of the distance from a sphere."""

    radial = True

    section: Profile
    center: Array
    radius: float

    def sample(self, points: Array) -> tuple[Array, Array]:
        offsets = points - self.center
        radii = np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-300
        values, slopes = self.section.sample(radii - self.radius)
        return values, slopes * offsets / radii


@lru_cache(maxsize=32)
def best_trial(scaling: Scaling) -> Trial:
    """The trial shape nearest to the ground state for V = 0, by the Gagliardo–Nirenberg quotient."""
    p, degree = scaling.p, scaling.degree

    def trial(parameters: Array) -> Trial:
        return Trial(np.zeros(scaling.dim), p, parameters[0], math.exp(parameters[1]))

    def quotient(parameters: Array) -> float:
        shape = trial(parameters)
        focusing = shape.log_integral(degree) - degree / p * shape.log_integral(p)
        return -focusing - scaling.dilation * math.log(shape.width())

    options = {"initial_simplex": [[1, 0], [2, 0], [1, -1]], "xatol": 1e-2, "fatol": 1e-6}
    bounds = [(0, 100), (-10, 5)]
    return trial(optimize.minimize(quotient, [1, 0], method="Nelder-Mead", bounds=bounds, options=options).x)


@lru_cache(maxsize=1)
def _log_radii() -> tuple[Array, Array]:
    return gauss_panels(np.linspace(-16, 16, 65), 4)
