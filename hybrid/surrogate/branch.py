"""The branch: one tanh layer on the ranges' coordinates, with linear output layers that least squares can fit."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import optimize

from hybrid.arrays import Array

_UNPENALISED = 30.0  # the size of the affine features, whose weights the ridge then hardly feels
_RIDGES = np.geomspace(1e-20, 1.0, 41)
_WIDTHS = (1.0, 0.2, 0.03, 0.003)  # of a steep place, in half-ranges, from which the search for a warp starts
_WARPED_RANGES = 2  # each costs a hundred regressions


@dataclass(frozen=True)
class Branch:
    hidden: Array  # (ranges + 1, units); the last row holds the biases
    # (2, ranges), or empty: the units see asinh((t − centre) / width), which spreads a steep place out
    warp: Array = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def tuned(cls, unit: Array, targets: Array, width: int, rng: np.random.Generator) -> "Branch":
        """Random units, whose steepness along each range gives the least leave-one-out error."""
        count = unit.shape[1]
        slopes, anchors = rng.normal(size=(count, width)), rng.uniform(-1.3, 1.3, (count, width))

        def with_steepness(logarithms: Array) -> "Branch":
            steep = np.exp(logarithms)[:, None] * slopes
            return cls(np.vstack([steep, -np.sum(steep * anchors, axis=0)]))

        def error(logarithms: Array) -> float:
            return with_steepness(logarithms).score(unit, targets)

        start = min((np.full(count, level) for level in np.linspace(-2.5, 2.0, 9)), key=error)
        simplex = start + np.vstack([np.zeros(count), -0.7 * np.eye(count)])
        options = {"initial_simplex": simplex, "maxfev": 10 * count, "xatol": 0.1, "fatol": 0.03}
        return with_steepness(optimize.minimize(error, start, method="Nelder-Mead", options=options).x)

    @classmethod
    def warped(cls, unit: Array, targets: Array, width: int, rng: np.random.Generator) -> "Branch":
        """As `tuned`, for a state that changes fast in one place: where the nonlinearity takes over from V, say."""
        plain = cls.tuned(unit, targets, width, rng)
        steepness, count = plain.steepness, unit.shape[1]
        slopes = plain.hidden[:-1] / steepness[:, None]
        anchors = rng.uniform(-1.3, 1.3, slopes.shape)

        def shaped(knobs: Array) -> "Branch":
            """Rows: the logarithm of the steepness, the centre, and the logarithm of the width."""
            steep = np.exp(knobs[0])[:, None] * slopes
            warp = np.array([knobs[1].clip(-1.0, 1.0), np.exp(knobs[2].clip(-12.0, 3.0))])
            return cls(np.vstack([steep, -np.sum(steep * anchors, axis=0)]), warp)

        def error(column: Array, axis: int) -> float:
            return shaped(np.where(np.arange(count) == axis, column[:, None], knobs)).score(unit, targets)

        knobs = np.array([np.log(steepness), np.zeros(count), np.full(count, 3.0)])
        worst = unit[Ridge.of(plain.features(unit), targets).misses.argmax()]
        for axis in np.argsort(-steepness)[:_WARPED_RANGES]:
            levels = (knobs[0, axis], knobs[0, axis] - 1)
            starts = [np.array([level, worst[axis], np.log(size)]) for level in levels for size in _WIDTHS]
            start = min([knobs[:, axis].copy(), *starts], key=lambda column: error(column, axis))
            simplex = start + np.vstack([np.zeros(3), np.diag([-0.5, -np.copysign(0.1, start[1]), -1.0])])
            options = {"initial_simplex": simplex, "maxfev": 60, "xatol": 0.03, "fatol": 0.03}
            knobs[:, axis] = optimize.minimize(error, start, (axis,), "Nelder-Mead", options=options).x
        return min(plain, shaped(knobs), key=lambda branch: branch.score(unit, targets))

    @property
    def steepness(self) -> Array:
        return np.sqrt(np.mean(self.hidden[:-1] ** 2, axis=1))

    def score(self, unit: Array, targets: Array) -> float:
        return np.log(Ridge.of(self.features(unit), targets).error + 1e-9)

    def features(self, unit: Array) -> Array:
        affine = np.column_stack([unit, np.ones(len(unit))])
        if not self.warp.size:
            return np.hstack([np.tanh(affine @ self.hidden), _UNPENALISED * affine])
        warped = self._warped(unit)
        return np.hstack(
            [np.tanh(warped @ self.hidden[:-1] + self.hidden[-1]), warped, _UNPENALISED * affine]
        )

    def metric(self, unit: Array) -> Array:
        """Coordinates in which the state changes about equally fast everywhere, and in every direction."""
        return self.steepness * (self._warped(unit) if self.warp.size else unit)

    def unmetric(self, points: Array) -> Array:
        if not self.warp.size:
            return points / self.steepness
        (center, width), (low, high) = self.warp, self._ends
        return center + width * np.sinh(low + (points / self.steepness + 1) / 2 * (high - low))

    def _warped(self, unit: Array) -> Array:
        (center, width), (low, high) = self.warp, self._ends
        return 2 * (np.arcsinh((unit - center) / width) - low) / (high - low) - 1

    @property
    def _ends(self) -> Array:
        return np.arcsinh((np.array([[-1.0], [1.0]]) - self.warp[0]) / self.warp[1])


@dataclass(frozen=True)
class Ridge:
    """The output weights under the penalty that gives the least leave-one-out error."""

    weights: Array  # (features, outputs)
    penalty: float
    misses: Array  # the error of each instance, when it is left out

    @property
    def error(self) -> float:
        """A mean of squares would see only the corners."""
        return float(self.misses.mean())

    @classmethod
    def of(cls, features: Array, targets: Array) -> Self:
        left, sizes, right = np.linalg.svd(features, full_matrices=False)
        seen, squares = left.T @ targets, left**2
        # What no feature reaches, kept apart so that a tiny penalty does not end in 0/0.
        is_tall = len(features) > len(sizes)
        unseen, spare = is_tall * (targets - left @ seen), is_tall * (1 - squares.sum(axis=1)).clip(min=1e-13)

        def misses(penalty: float) -> Array:
            shrunk = penalty / (sizes**2 + penalty)
            errors = (unseen + left @ (shrunk[:, None] * seen)) / (spare + squares @ shrunk)[:, None]
            return np.linalg.norm(errors, axis=1)

        penalty = min(_RIDGES, key=lambda each: misses(each).mean())
        return cls(right.T @ ((sizes / (sizes**2 + penalty))[:, None] * seen), penalty, misses(penalty))
