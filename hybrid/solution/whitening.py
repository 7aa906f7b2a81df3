"""The linear map that makes an anisotropic state round, as in a pancake or cigar trap.

Networks, meshes and rules live in the whitened coordinates. On a round rule, training would hide a flat state
between the rays. A whitening map is a symmetric matrix of determinant 1, or None where the state is round enough.
"""

import math

import numpy as np

from hybrid.arrays import Array
from hybrid.quadrature import Rule
from hybrid.solution.profile import Profile

LARGEST_LOG = 3.0  # of an entry of the map's logarithm: it keeps the map well conditioned
_MAX_ASPECT = math.exp(2 * LARGEST_LOG)
_ROUND = 1.25  # the largest ratio of axes that a round rule still resolves
_HYSTERESIS = 1.1  # so that a state at the limit of roundness does not change its map back and forth
_NOISE = 1e-10  # of the peak: below it, ∇u/u is not trusted


def whitening_on(rule: Rule, profile: Profile, p: float, max_aspect: float = _MAX_ASPECT) -> Array | None:
    """From ∫|u|^(p−2) ∇u⊗∇u on a rule around the profile's centre; None if that is zero or not finite.

    Unlike second moments, it sees the core rather than the tail, or two humps' distance.
    """
    values, gradients = profile.sample(profile.center + rule.points)
    values = np.abs(values)
    seen = values > _NOISE * values.max()
    slopes = gradients[seen] / values[seen, None]
    tensor = (rule.weights[seen] * (values[seen] / values.max()) ** p * slopes.T) @ slopes
    if not np.isfinite(tensor).all() or not tensor.any():
        return None
    sizes, axes = np.linalg.eigh(tensor / np.abs(tensor).max())
    logs = np.log(sizes.clip(min=sizes[-1] / max_aspect**2)) / 2
    return axes * np.exp(logs - logs.mean()) @ axes.T


def alike(one: Array | None, other: Array | None) -> bool:
    """Whether a rule that was made for one map will do for the other."""
    if one is None or other is None:
        return all(matrix is None or np.linalg.cond(matrix) < _HYSTERESIS * _ROUND for matrix in (one, other))
    return bool(np.linalg.cond(np.linalg.solve(one, other)) < _ROUND)


def unless_isotropic(whitening: Array) -> Array | None:
    return whitening if np.linalg.cond(whitening) > _ROUND else None


def symmetric(entries: Array, dim: int) -> Array:
    """The matrix with this upper triangle, row by row."""
    matrix, upper = np.zeros((dim, dim)), np.triu_indices(dim)
    matrix[upper] = matrix.T[upper] = entries
    return matrix
