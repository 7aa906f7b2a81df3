"""Where V is infinite like c/r^s or log r: at a point, on a thread, or on a sheet."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hybrid.arrays import Array
from hybrid.landscape.sampling import sampled
from hybrid.landscape.survey import Landscape, survey
from hybrid.problem.potential import Potential
from hybrid.quadrature import generic_directions

_DISTANCES = np.array([1e-9, 1e-8, 1e-7, 1e-6])


@dataclass(frozen=True, eq=False)
class Pole:
    place: Array  # on a thread or a sheet, one of its points
    order: float  # s, which is 0 for a logarithm
    attractive: bool
    codimension: int  # the number of directions that lead away: N for a point, 1 for a sheet

    def limit(self, p: float) -> float:
        """The order from which on no solution has a finite, positive value there."""
        return min(p, self.codimension)


def poles(potential: Potential) -> tuple[Pole, ...]:
    """Several may stand for one point, thread or sheet: the most exactly placed comes first."""
    return _poles(potential, survey(potential))


@lru_cache(maxsize=16)
@np.errstate(all="ignore")
def _poles(potential: Potential, landscape: Landscape) -> tuple[Pole, ...]:
    marks, direction = landscape.landmarks, generic_directions(potential.dim, 1)
    marks = marks[np.argsort(-np.nan_to_num(np.abs(sampled(potential, marks)), nan=np.inf), kind="stable")]
    distances = (1 + 1e-2 * np.abs(marks).max(axis=1))[:, None] * _DISTANCES
    sides = np.array([1.0, -1.0])[:, None, None, None]
    values = sampled(potential, marks[:, None] + sides * distances[..., None] * direction)
    rises = -np.diff(values)  # which a constant in V does not change
    inner, outer = np.moveaxis(np.log10(rises[..., :-1] / rises[..., 1:]), -1, 0)
    found = (inner > -0.01) & (np.abs(inner - outer) < 0.05)
    found &= np.abs(rises[..., -1]) > 1e-10 * np.abs(values[..., -1])
    return tuple(
        Pole(
            marks[index],
            max(float(outer[side, index]), 0.0),
            bool(rises[side, index, 0] < 0),
            _codimension(potential, marks[index], distances[index, -1]),
        )
        for side, index in np.argwhere(found & (np.cumsum(found, axis=0) == 1))
    )


def _codimension(potential: Potential, place: Array, distance: float) -> int:
    """The rank of V's gradients around the place."""
    dim = potential.dim
    points = place + distance * generic_directions(dim, 4 * dim + 4)[:, None]
    nudges = 1e-3 * distance * np.eye(dim)
    slopes = sampled(potential, points + nudges) - sampled(potential, points - nudges)
    sizes = np.linalg.norm(slopes, axis=1, keepdims=True)
    steep = sizes[:, 0] > 1e-3 * np.nanquantile(sizes, 0.75)  # a pole may have one side only
    strengths = np.linalg.svd(np.nan_to_num(slopes / sizes)[steep], compute_uv=False)
    return max(int(np.sum(strengths > 0.05 * strengths.max(initial=0.0))), 1)
