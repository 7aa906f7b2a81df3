"""A mesh whose faces lie on hard walls that are parallel to the axes, as in a box or a half-space.

A cell that such a wall cuts holds u at zero throughout, and no refinement of a ball's mesh makes up for that.
"""

import math

import numpy as np

from hybrid.arrays import Array
from hybrid.landscape.sampling import potential_near
from hybrid.landscape.walls import Wall, first_wall
from hybrid.mesh.ball import marched_edges
from hybrid.mesh.features import highest_wall
from hybrid.problem import Problem

_HARD = 8.0  # decay rate behind a wall, in mesh units, from which on a ball's mesh fails
_LAYERS = np.array([1.5, 5.0, 16.0])  # behind a wall, in decay lengths
_COARSER = 2.2  # than a ball's cells: a brick is cut into many simplices
_DEEPEST = 1e3  # in mesh units: beside a pole at the centre, all of V would count as a wall


def brick(
    problem: Problem, center: Array, length: float, radius: float, growth: float
) -> tuple[list[Array], Array] | None:
    """Each axis's edges, and the lower and upper walls (2, N), in mesh units. None unless V has just such walls."""

    def potential(points: Array) -> Array:
        values = potential_near(
            problem.potential, np.vstack([center, center + length * points.reshape(-1, problem.dim)])
        )
        above = np.nan_to_num(
            (values[1:] - max(values[0], -_DEEPEST * length**-problem.p)) * length**problem.p
        )
        return np.minimum(above, highest_wall(problem.p)).reshape(points.shape[:-1])

    def rates(points: Array) -> Array:
        return potential(points).clip(min=0) ** (1 / problem.p)

    def half_axis(wall: Wall | None) -> Array:
        edges = marched_edges(
            wall.distance if wall else radius, lambda r: _COARSER * growth * math.hypot(1, r)
        )
        return np.append(edges, wall.distance + layers_behind(wall.rate)) if wall else edges

    walls = [[first_wall(rates, way, radius, _HARD) for way in (-axis, axis)] for axis in np.eye(problem.dim)]
    if not any(behind or ahead for behind, ahead in walls):
        return None
    axes = [np.concatenate([-half_axis(behind)[:0:-1], half_axis(ahead)]) for behind, ahead in walls]

    # Near each corner of each cell, V must be on the side of the walls that their planes predict.
    probes = [(edges[:-1, None] + np.diff(edges)[:, None] * [0.02, 0.98]).ravel() for edges in axes]
    points = np.stack(np.meshgrid(*probes, indexing="ij"), axis=-1)
    low, high = (
        np.array([wall.distance if wall else np.inf for wall in side]) for side in zip(*walls, strict=True)
    )
    outside = np.any((points < -low) | (points > high), axis=-1)
    least = min(wall.rate for pair in walls for wall in pair if wall)
    heights = rates(points)
    if np.any(heights[outside] < least / 2) or np.any(heights[~outside] > max(least / 2, 3 * radius)):
        return None
    return axes, np.array([-low, high])


def layers_behind(rate: float) -> Array:
    """The depths of the edges behind a jump, where u decays at this rate. A wide cell hides that from every degree."""
    return _LAYERS / rate if rate >= _HARD else np.zeros(0)
