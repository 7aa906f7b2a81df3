"""The linear map that makes an oblong state round, as in a pancake or cigar trap.

Network and rules live in the round coordinates. On a round rule, training would hide a flat state between the rays.
A rounding is a symmetric matrix of determinant 1, or None where the state is round enough.
"""

import numpy as np

from hybrid import quadrature
from hybrid.arrays import Array
from hybrid.quadrature import Rule
from hybrid.solution.profile import Extent, Profile

_ROUND = 1.25  # the largest ratio of axes that counts as round
LARGEST_LOG = 3.0  # of a rounding's entries


def alike(one: Array | None, other: Array | None) -> bool:
    if one is None or other is None:
        return all(matrix is None or np.linalg.cond(matrix) < 1.1 * _ROUND for matrix in (one, other))
    return bool(np.linalg.cond(np.linalg.solve(one, other)) < _ROUND)


def whitening_of(profile: Profile, p: float) -> Array | None:
    """From ∫u^(p−2) ∇u⊗∇u. Unlike second moments, it sees the core rather than the tail, or two humps' distance."""
    dim = len(profile.center)
    whitening = np.eye(dim)
    if profile.radial or dim == 1:
        return None
    for _ in range(4):
        stretch = np.linalg.inv(whitening)
        rule = _coarse_rule(Extent.of(profile, stretch), p).stretched(stretch)
        values, gradients = profile.sample(profile.center + rule.points)
        seen = values > 1e-10 * values.max()
        slopes = gradients[seen] / values[seen, None]
        tensor = (rule.weights[seen] * (values[seen] / values.max()) ** p * slopes.T) @ slopes
        if not np.isfinite(tensor).all() or not tensor.any():
            return None
        sizes, axes = np.linalg.eigh(tensor / np.abs(tensor).max())
        logs = np.log(sizes.clip(min=np.exp(-4 * LARGEST_LOG))) / 2
        before, whitening = whitening, axes * np.exp(logs - logs.mean()) @ axes.T
        if alike(before, whitening):
            break
    return unless_isotropic(whitening)


def stretch_of(profile: Profile, p: float) -> Array:
    """The map that fits a round rule to the state."""
    whitening = whitening_of(profile, p)
    return np.eye(len(profile.center)) if whitening is None else np.linalg.inv(whitening)


def symmetric(entries: Array, dim: int) -> Array:
    """The matrix with this upper triangle, row by row."""
    matrix, upper = np.zeros((dim, dim)), np.triu_indices(dim)
    matrix[upper] = matrix.T[upper] = entries
    return matrix


def unless_isotropic(whitening: Array) -> Array | None:
    return whitening if np.linalg.cond(whitening) > _ROUND else None


def _coarse_rule(extent: Extent, p: float) -> Rule:
    dim, core = extent.dim, extent.core
    reach = min(extent.reach(p, 1e-6), 1e3 * core)
    if dim > 3:
        return quadrature.sobol_lines(dim, core / 2, reach, 512, 10, np.random.default_rng(0))
    return quadrature.shells(*quadrature.graded_gauss(core / 2, reach, 18), quadrature.sphere(dim, 15))
