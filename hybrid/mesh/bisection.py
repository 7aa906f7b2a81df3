"""Triangles and tetrahedra from a grid, by bisecting each cell's edges in turn (Maubach's rule).

However often cells are cut, they take only a few shapes. A mesh is given by its vertices alone, so it can be made
symmetric exactly.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from hybrid.arrays import Array

type Numbers = NDArray[np.int64]
type Criterion = Callable[["Bisection"], NDArray[np.bool_]]  # which of these cells are too coarse

_SAME_VERTEX = 1e-3  # of an edge's length: no other vertex comes so near to its middle


@dataclass(frozen=True, eq=False)
class Bisection:
    vertices: Array
    cells: Numbers  # the order of a cell's vertices says where it is cut next
    generations: Numbers

    @classmethod
    def of_grid(cls, axes: list[Array]) -> Self:
        """Kuhn's simplices in each brick, as the mirror image of those in its neighbours."""
        dim, shape = len(axes), [len(edges) for edges in axes]
        vertices = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, dim)
        lowest = np.indices([count - 1 for count in shape]).reshape(dim, -1).T
        flipped = (lowest + [np.argmin(np.abs(edges)) for edges in axes]) % 2
        steps = np.tril(np.ones((dim + 1, dim), dtype=np.int64), -1)
        paths = np.array([steps[:, order] for order in itertools.permutations(range(dim))])
        corners = lowest[:, None, None] + (flipped[:, None, None] ^ paths)
        cells = np.ravel_multi_index(tuple(corners.reshape(-1, dim).T), shape).reshape(-1, dim + 1)
        return cls(vertices, cells, np.zeros(len(cells), dtype=np.int64))

    def mapped(self, matrix: Array) -> Self:
        return replace(self, vertices=self.vertices @ matrix)

    def bisected(self, counts: Numbers) -> Self:
        """Each cell so many times, and its neighbours as far as that needs."""
        return self._refined(counts, None)

    def fitted(self, too_coarse: Criterion) -> Self:
        """Until no cell is too coarse. Later calls of the criterion get the same vertices, and more."""
        return self._refined(too_coarse(self).astype(np.int64), too_coarse)

    def symmetrised(self, symmetries: Array) -> Self:
        """The coarsest refinement that these maps (k, dim, dim) keep. They form a group, and keep the grid."""
        if len(symmetries) < 2:
            return self
        images = KDTree((self.vertices @ symmetries).reshape(-1, self.vertices.shape[1]))

        def cut_in_an_image(part: Bisection) -> NDArray[np.bool_]:
            one, other = (part.vertices[end] for end in part._next_edges())
            return images.query((one + other) / 2)[0] < _SAME_VERTEX * np.linalg.norm(one - other, axis=1)

        return self.fitted(cut_in_an_image)

    def _next_edges(self) -> tuple[Numbers, Numbers]:
        return self.cells[:, 0], self.cells[np.arange(len(self.cells)), self._tags()]

    def _tags(self) -> Numbers:
        dim = self.vertices.shape[1]
        return dim - self.generations % dim

    def _refined(self, owed: Numbers, too_coarse: Criterion | None) -> Self:
        vertices, cells, generations = self.vertices, self.cells, self.generations
        columns = np.arange(cells.shape[1])
        firsts, seconds = np.triu_indices(len(columns), 1)
        cut, middles = np.zeros(0, dtype=np.int64), np.zeros(0, dtype=np.int64)  # sorted edges, and vertices
        due = owed > 0
        while due.any():
            parents = Bisection(vertices, cells[due], generations[due])
            edges, tags = _keys(*parents._next_edges()), parents._tags()[:, None]
            new = np.setdiff1d(edges, cut)
            cut, middles = np.append(cut, new), np.append(middles, len(vertices) + np.arange(len(new)))
            order = np.argsort(cut, kind="stable")
            cut, middles = cut[order], middles[order]
            vertices = np.vstack([vertices, (vertices[new >> 32] + vertices[new & 0xFFFFFFFF]) / 2])
            middle = middles[np.searchsorted(cut, edges), None]
            shifted = np.where(columns < tags, np.roll(parents.cells, -1, axis=1), parents.cells)
            halves = np.vstack([np.where(columns == tags, middle, half) for half in (parents.cells, shifted)])
            children = Bisection(vertices, halves, np.tile(parents.generations + 1, 2))
            owed = np.append(owed[~due], too_coarse(children) if too_coarse else np.tile(owed[due] - 1, 2))
            cells = np.vstack([cells[~due], children.cells])
            generations = np.append(generations[~due], children.generations)
            own = _keys(cells[:, firsts], cells[:, seconds])
            due = (owed > 0) | (cut.take(np.searchsorted(cut, own), mode="clip") == own).any(axis=1)
        return type(self)(vertices, cells, generations)


def _keys(one: Numbers, other: Numbers) -> Numbers:
    """One number for each edge."""
    return np.minimum(one, other) << 32 | np.maximum(one, other)
