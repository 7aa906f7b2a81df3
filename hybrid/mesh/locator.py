"""Which simplex holds a point, without MPI or DOLFINx."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from hybrid.arrays import Array
from hybrid.mesh.boxes import Boxes

_SLACK = 1e-11  # in barycentric coordinates: rounding must not leave a point on a facet in neither cell
_MAX_STEPS = 500  # of a walk, after which the tree of boxes takes over


class Locator:
    """Walks from the cell with the nearest centroid towards the point, from neighbour to neighbour."""

    def __init__(self, vertices: Array, cells: NDArray[np.int64]) -> None:
        corners = vertices[cells]
        self._corners, self._origins = corners, corners[:, 0]
        self.inverses = np.linalg.inv(corners[:, 1:] - corners[:, :1])  # ∂(reference coordinate j)/∂yᵢ
        self._box = vertices.min(axis=0), vertices.max(axis=0)
        self._middle = np.mean(self._box, axis=0)
        self._radius = np.linalg.norm(vertices - self._middle, axis=1).max()
        self._tree = KDTree(corners.mean(axis=1))
        self._neighbours = _neighbours(cells)

    def locate(self, points: Array) -> tuple[NDArray[np.int64], Array]:
        """Each point's cell, which is −1 outside the mesh, and its reference coordinates there."""
        found, reference = np.full(len(points), -1), np.zeros_like(points)

        def tried(which: NDArray[np.int64], cells: NDArray[np.int64]) -> Array:
            local = np.einsum("ni,nij->nj", points[which] - self._origins[cells], self.inverses[cells])
            barycentric = np.column_stack([1 - local.sum(axis=1), local])
            inside = barycentric.min(axis=1) >= -_SLACK
            found[which[inside]], reference[which[inside]] = cells[inside], local[inside]
            return barycentric

        walking = np.flatnonzero(np.all((points >= self._box[0]) & (points <= self._box[1]), axis=1))
        in_box = walking
        cells = self._tree.query(points[walking])[1]
        # Always leaving through the same kind of facet could lead in a circle.
        for preference in np.random.default_rng(0).uniform(0.1, 1, (_MAX_STEPS, points.shape[1] + 1)):
            barycentric = tried(walking, cells)
            ahead = self._neighbours[cells]
            pull = np.where((ahead >= 0) & (barycentric < -_SLACK), barycentric * preference, 0)
            onward = pull.min(axis=1) < 0
            walking, cells = walking[onward], ahead[onward, pull[onward].argmin(axis=1)]
            if len(walking) == 0:
                break
        # A walk ends at the boundary, but the mesh may go on beyond a notch.
        lost = in_box[found[in_box] < 0]
        if len(lost := lost[np.linalg.norm(points[lost] - self._middle, axis=1) <= self._radius]):
            for which, cells in Boxes(points[lost, None]).meeting(self._boxes):
                tried(lost[which], cells)
        return found, reference

    @cached_property
    def _boxes(self) -> Boxes:
        return Boxes(self._corners)


def boundary(cells: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The vertices of each boundary facet, and the remaining vertex of its cell."""
    owners, apexes = np.nonzero(_neighbours(cells) < 0)
    on_facet = np.arange(cells.shape[1]) != apexes[:, None]
    return cells[owners][on_facet].reshape(len(owners), -1), cells[owners, apexes]


def _neighbours(cells: NDArray[np.int64]) -> NDArray[np.int64]:
    """The cell across the facet opposite each vertex, or −1 on the boundary."""
    corners = cells.shape[1]
    facets = np.stack([np.delete(cells, corner, axis=1) for corner in range(corners)], axis=1)
    facets = np.sort(facets, axis=2).reshape(-1, corners - 1)
    order = np.lexsort(facets.T)
    twins = np.flatnonzero(np.all(facets[order[1:]] == facets[order[:-1]], axis=1))
    across = np.full(len(facets), -1)
    across[order[twins]], across[order[twins + 1]] = order[twins + 1] // corners, order[twins] // corners
    return across.reshape(cells.shape)
