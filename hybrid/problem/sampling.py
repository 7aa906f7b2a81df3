"""V on rays and spheres, for the modules that explore it."""

import numpy as np

from hybrid.arrays import Array
from hybrid.problem.potential import Potential


def sampled(potential: Potential, points: Array) -> Array:
    """V at points (..., dim), with NaN or infinity where it has them."""
    if points.size == 0:
        return np.empty(points.shape[:-1])
    return potential.unchecked(points.reshape(-1, potential.dim)).reshape(points.shape[:-1])


def along_radius(potential: Potential, center: Array, radii: Array) -> Array:
    """V on a ray from `center`: the one along which the centre's coordinate costs the fewest digits."""
    axis = np.eye(potential.dim)[np.argmin(np.abs(center))]
    return sampled(potential, center + radii[..., None] * axis)


def generic_directions(dim: int, count: int) -> Array:
    normal = np.random.default_rng(count).normal(size=(count, dim))
    return normal / np.linalg.norm(normal, axis=1, keepdims=True)


def star(dim: int, generic: int = 0) -> Array:
    """The axes and some generic unit vectors, followed by their opposites in the same order."""
    half = np.vstack([np.eye(dim), generic_directions(dim, generic)])
    return np.vstack([half, -half])
