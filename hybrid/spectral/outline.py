"""A state as each axis sees it: how large it is at each place, and how sharply it bends there."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hybrid.arrays import Array
from hybrid.spectral.grid import Grid

_FREE = 0.85  # of the way to each end of the box: nearer to it, the state feels the wall
_HUMP = np.array([-1.5, 0.0, 1.5])  # in widths


@dataclass(frozen=True, eq=False)
class Outline:
    places: Array
    logs: Array  # of the root of the marginal density, over its peak
    bends: Array  # the root of the modulus of that logarithm's second derivative

    @classmethod
    def of(cls, grid: Grid, field: Array, index: int, noise: float) -> Self:
        """Where the state stands out from the `noise`."""
        axis = grid.axes[index]
        places, heights = axis.unfolded().nodes, amplitudes(grid, field, index)
        logs = np.log(np.append(heights[::-1], heights) if axis.parity else heights)
        slopes = np.diff(logs) / np.diff(places)
        bends = np.sqrt(np.abs(2 * np.diff(slopes) / (places[2:] - places[:-2])))
        least = np.minimum(logs[2:], logs[:-2])
        places, logs, top = places[1:-1], logs[1:-1], np.argmax(logs[1:-1])
        low, high = places[top] + _FREE * (np.array(axis.ends) - places[top])
        kept = (logs > np.log(noise)) & (low < places) & (places < high)
        kept[top] = True
        trusted = (least > np.log(noise)) | (logs > -1)
        return cls(places[kept], logs[kept], np.where(trusted, bends, 0.0)[kept])

    @classmethod
    def hump(cls, place: float, width: float, height: float = 1.0) -> Self:
        """The top of a Gaussian."""
        return cls(place + width * _HUMP, np.log(height) - _HUMP**2 / 2, np.full(len(_HUMP), 1 / width))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))

    def mirrored(self) -> Self:
        return type(self)(-self.places[::-1], self.logs[::-1], self.bends[::-1])


def amplitudes(grid: Grid, field: Array, index: int) -> Array:
    """The root of the marginal density at an axis's nodes, over its peak."""
    slabs = grid.slabs(field, index)
    density = np.einsum("ijk,ijk->j", slabs, slabs) / grid.axes[index].weights
    return np.sqrt(density / density.max()).clip(min=1e-150)
