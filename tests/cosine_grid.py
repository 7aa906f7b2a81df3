"""Uniform grids of cosines, on which the sweep's judge works. Nothing here comes from hybrid."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

_SPLINE_SIZE = (
    600  # on a line with more nodes, a sum of cosines at each place costs too much and gains nothing
)


def along(matrix, values, axis):
    if axis == values.ndim - 1:
        return values @ matrix.T
    shape = values.shape
    stacked = values.reshape(math.prod(shape[:axis]), shape[axis], -1)
    return (matrix @ stacked).reshape(*shape[:axis], -1, *shape[axis + 1 :])


def others(values, axis):
    return tuple(each for each in range(values.ndim) if each != axis)


def smoothed(values):
    """Without the sawtooth that a coarse grid leaves in the tails."""
    for axis in range(values.ndim):
        values = ndimage.correlate1d(values, np.array([1, 6, 15, 20, 15, 6, 1]) / 64, axis)
    return values


def _modes(size, cell):
    """Wavenumbers on an interval of length 1, and the factors that make the cosines orthonormal."""
    wavenumbers = np.pi * (np.arange(size) + (0 if cell else 0.5))
    return wavenumbers, np.sqrt(np.where(wavenumbers > 0, 2, 1) / size)


@functools.lru_cache(maxsize=64)
def _unit_derivative(size, cell):
    wavenumbers, norms = _modes(size, cell)
    phases = np.outer((np.arange(size) + 0.5) / size, wavenumbers)
    return -(np.sin(phases) * wavenumbers * norms) @ (np.cos(phases) * norms).T


@dataclass(frozen=True)
class Axis:
    """Nodes in the middles of equal cells. Functions are flat at `low`, and vanish at `high`."""

    low: float
    high: float
    size: int
    mirror: bool = False  # low = 0, and the function is even
    cell: bool = False  # half a period of a lattice: flat at `high` too

    def spaced(self, spacing):
        size = 2 * max(math.ceil(self.length / spacing / 2), 4)
        return replace(self, size=fft.next_fast_len(size, real=True) if size > 300 else size)

    @property
    def length(self):
        return self.high - self.low

    @property
    def spacing(self):
        return self.length / self.size

    @property
    def span(self):
        return -self.high if self.mirror else self.low, self.high

    @property
    def nodes(self):
        return self.low + self.spacing * (np.arange(self.size) + 0.5)

    def coefficients(self, values, axis):
        return fft.dct(values, 2 if self.cell else 4, axis=axis, norm="ortho")

    def cosines(self, places):
        """From coefficients to the values at these places, which are zero outside the box."""
        unit = ((np.abs(places) if self.mirror else places) - self.low) / self.length
        wavenumbers, norms = _modes(self.size, self.cell)
        return np.cos(np.outer(unit, wavenumbers)) * norms * ((unit >= 0) & (unit <= 1))[:, None]


def interpolated(axes, values, places):
    """On the product of the `places`, one array for each axis."""
    if len(axes) == 1 and (line := axes[0]).size > _SPLINE_SIZE:
        indices = ((np.abs(places[0]) if line.mirror else places[0]) - line.low) / line.spacing - 0.5
        inside = (indices >= -0.5) & (indices <= line.size - 0.5)
        return ndimage.map_coordinates(values, [indices], order=5, mode="reflect") * inside
    for index, axis in enumerate(axes):
        values = along(axis.cosines(places[index]), axis.coefficients(values, index), index)
    return values


class Grid:
    def __init__(self, axes):
        self.axes = tuple(axes)
        self.nodes = [axis.nodes for axis in axes]
        self.mesh = np.meshgrid(*self.nodes, indexing="ij", sparse=True)
        self.weight = math.prod(axis.spacing * (1 + axis.mirror) for axis in axes)
        # On the line, where the sizes are largest, a transform is faster than a matrix.
        self._by_transform = len(axes) == 1 and not axes[0].cell
        if self._by_transform:
            self._wavenumbers = _modes(axes[0].size, False)[0] / axes[0].length
        else:
            self._derivatives = [_unit_derivative(axis.size, axis.cell) / axis.length for axis in axes]
            self.stiffnesses = [matrix.T @ matrix for matrix in self._derivatives]

    def integral(self, values):
        return self.weight * float(values.sum())

    def inner(self, one, other):
        return self.weight * float(np.vdot(one, other))

    def gradient(self, values):
        if self._by_transform:
            return [-fft.dst(self._wavenumbers * fft.dct(values, 4, norm="ortho"), 4, norm="ortho")]
        return [along(matrix, values, axis) for axis, matrix in enumerate(self._derivatives)]

    def minus_divergence(self, flux):
        """The transpose of `gradient`."""
        if self._by_transform:
            return -fft.dct(self._wavenumbers * fft.dst(flux[0], 4, norm="ortho"), 4, norm="ortho")
        return sum(along(matrix.T, flux[axis], axis) for axis, matrix in enumerate(self._derivatives))

    def minus_laplacian(self, values):
        if self._by_transform:
            return self.minus_divergence(self.gradient(values))
        return sum(along(matrix, values, axis) for axis, matrix in enumerate(self.stiffnesses))
