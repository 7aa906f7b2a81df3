"""The branch: one tanh layer on the ranges' coordinates, with linear output layers that least squares can fit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize

from hybrid.arrays import Array

_UNPENALISED = 30.0  # the size of the affine features, whose weights the ridge then hardly feels
_RIDGES = np.geomspace(1e-20, 1.0, 41)


@dataclass(frozen=True)
class Branch:
    hidden: Array  # (ranges + 1, units); the last row holds the biases

    @classmethod
    def tuned(cls, unit: Array, targets: Array, width: int, rng: np.random.Generator) -> "Branch":
        """Random units, whose steepness along each range gives the least leave-one-out error."""
        count = unit.shape[1]
        slopes, anchors = rng.normal(size=(count, width)), rng.uniform(-1.3, 1.3, (count, width))

        def with_steepness(logarithms: Array) -> "Branch":
            steep = np.exp(logarithms)[:, None] * slopes
            return cls(np.vstack([steep, -np.sum(steep * anchors, axis=0)]))

        def error(logarithms: Array) -> float:
            return np.log(Ridge.of(with_steepness(logarithms).features(unit), targets).error + 1e-9)

        start = min((np.full(count, level) for level in np.linspace(-2.5, 2.0, 9)), key=error)
        simplex = start + np.vstack([np.zeros(count), -0.7 * np.eye(count)])
        options = {"initial_simplex": simplex, "maxfev": 10 * count, "xatol": 0.1, "fatol": 0.03}
        return with_steepness(optimize.minimize(error, start, method="Nelder-Mead", options=options).x)

    def features(self, unit: Array) -> Array:
        affine = np.column_stack([unit, np.ones(len(unit))])
        return np.hstack([np.tanh(affine @ self.hidden), _UNPENALISED * affine])


@dataclass(frozen=True)
class Ridge:
    """The output weights under the penalty that gives the least leave-one-out error."""

    weights: Array  # (features, outputs)
    penalty: float
    error: float  # the mean error of a left-out instance; a mean of squares would see only the corners

    @classmethod
    def of(cls, features: Array, targets: Array) -> Self:
        left, sizes, right = np.linalg.svd(features, full_matrices=False)
        seen, squares = left.T @ targets, left**2
        # What no feature reaches, kept apart so that a tiny penalty does not end in 0/0.
        is_tall = len(features) > len(sizes)
        unseen, spare = is_tall * (targets - left @ seen), is_tall * (1 - squares.sum(axis=1)).clip(min=1e-13)

        def error(penalty: float) -> float:
            shrunk = penalty / (sizes**2 + penalty)
            misses = (unseen + left @ (shrunk[:, None] * seen)) / (spare + squares @ shrunk)[:, None]
            return float(np.linalg.norm(misses, axis=1).mean())

        penalty = min(_RIDGES, key=error)
        return cls(right.T @ ((sizes / (sizes**2 + penalty))[:, None] * seen), penalty, error(penalty))
