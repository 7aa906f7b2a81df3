"""A tensor grid, turned and moved. Its fields are flat arrays of NumPy or torch, in C order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from hybrid.arrays import Array
from hybrid.spectral.axis import Axis

type Field = Any  # only the operators that both libraries share act on it, and `reshape`


@dataclass(frozen=True, eq=False)
class Grid:
    """The point with the coordinates y is origin + y · rotation."""

    origin: Array
    rotation: Array
    axes: tuple[Axis, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def roots(self) -> Array:
        """Of the weights. The solver's unknowns are u times these, so that their dot product is that of L²."""
        return reduce(np.multiply.outer, [np.sqrt(axis.weights) for axis in self.axes]).ravel()

    def points(self) -> Array:
        return self.points_at([axis.nodes for axis in self.axes])

    def points_at(self, coordinates: Sequence[Array]) -> Array:
        """Of another tensor grid in this frame."""
        columns = [
            outer_sum([way * each for way, each in zip(column, coordinates, strict=True)], start)
            for start, column in zip(self.origin, self.rotation.T, strict=True)
        ]
        return np.array(columns).T

    def coordinates(self, points: Array) -> Array:
        return (points - self.origin) @ self.rotation.T

    def with_axis(self, index: int, axis: Axis) -> Self:
        return replace(self, axes=(*self.axes[:index], axis, *self.axes[index + 1 :]))

    def finer(self, factor: float) -> Self:
        return replace(self, axes=tuple(axis.finer(factor) for axis in self.axes))

    def interpolated(self, values: Array, onto: "Grid") -> Array:
        """Onto a grid with the same rotation; zero outside this one's box."""
        tables = []
        for axis, other, shift in zip(self.axes, onto.axes, self.coordinates(onto.origin), strict=True):
            places, (low, high) = other.nodes + shift, axis.ends
            tables.append(axis.basis(places)[0] * ((low < places) & (places < high))[:, None])
        return transformed(values, tables)

    def slabs(self, field: Field, index: int) -> Field:
        """With the shape (before, this axis, after)."""
        return field.reshape(math.prod(self.shape[:index]), self.shape[index], -1)

    def along(self, matrix: Field, field: Field, index: int) -> Field:
        if index == len(self.axes) - 1:
            return (field.reshape(-1, self.shape[index]) @ matrix.T).reshape(-1)
        return (matrix @ self.slabs(field, index)).reshape(-1)


def transformed(field: Field, matrices: Sequence[Field]) -> Field:
    """By one matrix along each axis. Each product moves its axis to the end, so all are plain ones."""
    for matrix in matrices:
        field = field.reshape(matrix.shape[1], -1).T @ matrix.T
    return field.reshape(-1)


def outer_sum(parts: Sequence[Field], constant: float = 0.0) -> Field:
    """The field whose value at a node is the sum of its coordinates' entries."""
    total = parts[0] + constant
    for part in parts[1:]:
        total = (total[:, None] + part).reshape(-1)
    return total
