"""What a solve starts from: a trial shape, or another solution, put in place."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from hybrid.arrays import Array
from hybrid.problem import Problem
from hybrid.solution.profile import Profile
from hybrid.solution.solution import Solution

_SCALE_FREE = 1e-3  # a state whose focusing share is this near to 1 follows the scaling law over any distance


class Prediction(NamedTuple):
    """How a solution changes on the way to another mass or multiplier."""

    multiplier: float
    growth: float  # the factor of g = f(u)/u^(p−1)
    narrowing: float  # a free state narrows as λ demands, a linear one not at all


def predicted(near: Solution, problem: Problem) -> Prediction:
    gap, multiplier = near.spectral_gap, problem.multiplier
    if multiplier is None:
        assert problem.mass is not None
        trusted = 40.0 if abs(near.focusing_share - 1) < _SCALE_FREE else 1.0
        step = math.log(problem.mass / near.mass) / ((near.mass_slope or math.inf) * gap)
        multiplier = near.multiplier - gap * math.expm1(np.clip(-step, -trusted, trusted))
    growth = 1 + (near.multiplier - multiplier) / gap
    growth = growth if growth > 0 else 0.1  # the gap is only an estimate
    return Prediction(multiplier, growth, growth ** (min(1.0, near.focusing_share) / problem.p))


@dataclass(frozen=True, eq=False)
class Guess(Profile):
    """amplitude · shape(shape.center + whitening · (x − center) / dilation)."""

    shape: Profile
    center: Array
    width: float  # roughly (m^p / A)^(1/p)
    multiplier: float
    amplitude: float = 1.0
    dilation: float = 1.0
    whitening: Array | None = None  # symmetric, with the determinant 1

    def __post_init__(self) -> None:
        vars(self)["radial"] = self.shape.radial and self.whitening is None

    @classmethod
    def of(cls, solution: Solution) -> Self:
        return cls(solution.profile, solution.profile.center, solution.width, solution.multiplier)

    @classmethod
    def continuing(cls, near: Solution, problem: Problem) -> Self:
        """`near`, rescaled to the problem's mass or multiplier."""
        multiplier, growth, narrowing = predicted(near, problem)
        amplitude = math.exp(np.clip(math.log(growth) / problem.nonlinearity.scaling.excess, -300, 300))
        profile = near.profile
        return cls(profile, profile.center, near.width / narrowing, multiplier, amplitude, 1 / narrowing)

    def values(self, points: Array) -> Array:
        return self.amplitude * self.shape.values(self._pulled_back(points))

    def sample(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.shape.sample(self._pulled_back(points))
        return self.amplitude * values, self.amplitude / self.dilation * self._whitened(gradients)

    def _pulled_back(self, points: Array) -> Array:
        return self.shape.center + self._whitened(points - self.center) / self.dilation

    def _whitened(self, vectors: Array) -> Array:
        return vectors if self.whitening is None else vectors @ self.whitening
