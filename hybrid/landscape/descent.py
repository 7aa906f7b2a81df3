"""Many local minimisations at once, from values alone and without a preferred scale."""

from collections.abc import Callable

import numpy as np

from hybrid.arrays import Array

# Values (k, m) at points (k, m, dim), where row i belongs to the start numbered `rows[i]`.
type Batch = Callable[[np.ndarray, Array], Array]

_LADDER = np.append(0.0, 2.0 ** np.arange(-8, 13))
_ITERATIONS = 50
_ESCAPED = 1e15  # a longer step runs down a slope that has no end
_STALLED = 1e-14  # of the coordinates: a shorter step is their rounding


def descend(function: Batch, starts: Array, strides: Array) -> Array:
    """BFGS from each start, with first steps near `strides`. Each stays in the first valley that it meets."""
    points, strides = starts.copy(), strides.copy()
    count, dim = points.shape
    axes = np.eye(dim)
    inverse = np.full((count, dim, dim), np.nan)  # NaN: no curvature is known
    moves, slopes, failures = np.zeros((count, dim)), np.zeros((count, dim)), np.zeros(count)
    rows = np.arange(count)
    with np.errstate(all="ignore"):
        for _ in range(_ITERATIONS):
            here = points[rows]
            spacing = np.maximum(1e-2 * strides[rows], 1e-15 * np.abs(here).max(axis=1))[:, None]
            around = function(rows, here[:, None] + spacing[:, None] * np.vstack([axes, -axes]))
            slope = (around[:, :dim] - around[:, dim:]) / (2 * spacing)
            inverse[rows] = _updated(inverse[rows], moves[rows], slope - slopes[rows])
            newton = -np.einsum("kij,kj->ki", inverse[rows], slope)
            steepest = -slope / np.abs(slope).max(axis=1, keepdims=True) * strides[rows, None]
            direction = np.where(np.isfinite(newton).all(axis=1, keepdims=True), newton, steepest)
            direction = np.nan_to_num(direction, posinf=0.0, neginf=0.0)

            line = function(rows, here[:, None] + _LADDER[:, None] * direction[:, None])
            line = np.where(np.isnan(line), np.inf, line)
            past_a_rise = np.cumsum(np.diff(line, prepend=line[:, :1]) > 1e-15 * np.abs(line), axis=1) > 0
            move = _LADDER[np.argmin(np.where(past_a_rise, np.inf, line), axis=1), None] * direction
            length = np.abs(move).max(axis=1)

            points[rows], moves[rows], slopes[rows] = here + move, move, slope
            strides[rows] = np.where(length > 0, length, strides[rows] / 256)
            failures[rows] += length <= _STALLED * np.abs(here).max(axis=1) + 1e-20
            rows = rows[(failures[rows] < 3) & (length < _ESCAPED)]
            if len(rows) == 0:
                break
    return points


def _updated(inverse: Array, move: Array, change: Array) -> Array:
    curvature = np.sum(move * change, axis=1)[:, None, None]
    identity = np.eye(move.shape[1])
    first = curvature / np.sum(change**2, axis=1)[:, None, None] * identity
    inverse = np.where(np.isfinite(inverse), inverse, first)
    projector = identity - move[:, :, None] * change[:, None, :] / curvature
    updated = projector @ inverse @ projector.mT + move[:, :, None] * move[:, None, :] / curvature
    return np.where(curvature > 0, updated, np.nan)
