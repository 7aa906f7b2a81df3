"""Whether simplices fill one region, once, with nothing but its outer boundary.

The solution is held at zero on every facet that has one cell only, so a flaw acts as a wall that nobody asked for.
If neighbours lie on opposite sides of their facet, a point is in as many cells as the boundary winds around it. So
it is enough that the boundary is one surface, which does not meet itself.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hybrid.arrays import Array
from hybrid.mesh.ball import Simplices, diameters
from hybrid.mesh.boxes import Boxes, Numbers

_FLAT = 1e-12  # a cell's determinant over its diameter^dim, at which rounding may decide the sign
_TOUCHING = 1e-4  # of the thinnest cell nearby: a narrower gap is the rounding of a file's coordinates
_PROBES = 2000  # points that are looked for in other pieces. They only choose the words of a refusal
_FRAGMENT = "Join the parts of the geometry, with BooleanFragments or Coherence in gmsh, and mesh it again."
_MISMATCH = "cells whose faces do not match, so that they overlap or leave a crack"
_REMESH = "Mesh it again."


@dataclass
class Flaw(Exception):
    defect: str  # what the mesh "has"
    place: Array
    remedy: str


def require_conforming(mesh: Simplices) -> None:
    """Raises the first `Flaw`. Each row of the cells is ascending."""
    vertices, cells = mesh.vertices, mesh.cells
    corners, dim = vertices[cells], vertices.shape[1]
    volumes = np.linalg.det(corners[:, 1:] - corners[:, :1])
    flat = ~(np.abs(volumes) > _FLAT * diameters(corners) ** dim)
    _refuse(corners[flat], f"a cell without {('length', 'area', 'volume')[dim - 1]}", _REMESH)
    _refuse(corners[_twins(cells)[0]], "a duplicate cell", "Remove the copies, or mesh it again.")

    facets = _faces(cells)
    left, right = _twins(facets)
    uses = np.bincount(np.append(left, right), minlength=len(facets))
    _refuse(vertices[facets[uses > 1]], "cells that overlap", _FRAGMENT)
    sides = np.outer(np.sign(volumes), (-1) ** np.arange(dim + 1)).ravel()
    folded = left[sides[left] == sides[right]]
    _refuse(
        vertices[facets[folded]], "a cell that is folded over its neighbour, so that they overlap", _REMESH
    )

    pieces = _components(len(cells), left // (dim + 1), right // (dim + 1))
    free = np.flatnonzero(uses == 0)
    if pieces.max() > 0:
        _refuse_nested(corners, pieces, *np.divmod(free, dim + 1))
    boundary = _Boundary(vertices, facets[free], cells.ravel()[free])
    boundary.refuse_contact()
    if pieces.max() > 0:
        _refuse_pieces(mesh, pieces)
    if dim > 1:
        boundary.refuse_inner_parts()


class _Boundary:
    """The facets that have one cell, and the remaining vertex of that cell."""

    def __init__(self, vertices: Array, facets: Numbers, apexes: Numbers) -> None:
        self.vertices, self.facets, self.corners = vertices, facets, vertices[facets]
        gradients = _barycentric_gradients(vertices[np.column_stack([facets, apexes])])
        self.heights = 1 / np.linalg.norm(gradients, axis=1)  # of each cell, over each of its sides
        self.normals = gradients * self.heights[:, None]
        thinnest = np.full(len(vertices), np.inf)
        np.minimum.at(thinnest, facets, self.heights.min(axis=1, keepdims=True))
        self.slack = _TOUCHING * thinnest[facets].min(axis=1)

    def refuse_contact(self) -> None:
        """Where a facet meets another elsewhere than in the nodes that they share."""
        boxes = Boxes(self.corners, self.slack)
        for one, other in boxes.meeting(boxes):
            one, other = one[one != other], other[one != other]
            corners, slack = self.corners[one], np.minimum(self.slack[one], self.slack[other])
            # How far each corner lies behind each side of the other's cell, in units of the slack.
            depths = (corners - self.corners[other, :1]) @ self.normals[other]
            depths[..., 0] += self.heights[other, :1]
            depths /= slack[:, None, None]
            shared = np.any(self.facets[one, :, None] == self.facets[other, None], axis=2)
            pair, corner = np.nonzero(_on_facet(depths) & ~shared)
            points = corners[pair, corner, None]
            doubled = np.linalg.norm(points - self.corners[other[pair]], axis=2).min(axis=1) < slack[pair]
            _refuse(points[doubled], "duplicate nodes, and so a crack between its cells", _FRAGMENT)
            _refuse(points, "a hanging node, which lies on the side of another cell", _FRAGMENT)
            for edge in map(list, itertools.combinations(range(shared.shape[1]), 2)):
                ends, own = corners[:, edge], (~shared[:, edge]).sum(axis=1)
                _refuse_crossing(ends[own == 2], depths[:, edge][own == 2])
                # Two tetrahedra may cut a square along different diagonals.
                _refuse(ends[_on_facet(depths[:, edge].mean(axis=1)) & (own > 0)], _MISMATCH, _FRAGMENT)

    def refuse_inner_parts(self) -> None:
        dim = self.vertices.shape[1]
        ridges = _faces(self.facets)
        left, right = _twins(ridges)
        surfaces = _components(len(self.facets), left // dim, right // dim)
        outer = surfaces[self.corners[..., 0].min(axis=1).argmin()]
        if np.any(inner := surfaces != outer):
            _refuse(
                self.corners[surfaces == surfaces[inner][0]].reshape(1, -1, dim),
                "a hole, on whose inner boundary the solution would be held at zero",
                "Fill it, and if the mesh has physical groups, put all its cells in one. "
                "An obstacle is a high potential.",
            )
        _refuse(
            self.vertices[ridges[np.intersect1d(left, right)]],
            "a hole or a crack that touches the rest of the boundary",
            "Fill it, and mesh it again.",
        )


def _refuse_crossing(ends: Array, depths: Array) -> None:
    """Where an edge passes through the other facet, or grazes its rim."""
    start, end = depths[..., -1].T
    through = (start * end < 0) & (np.minimum(abs(start), abs(end)) > 1)
    weights = (np.column_stack([-end, start])[through] / (start - end)[through, None])[:, None]
    points, depths = weights @ ends[through], (weights @ depths[through])[:, 0]
    _refuse(points[depths[:, :-1].min(axis=1) > 1], "cells that overlap", _FRAGMENT)
    _refuse(points[_on_facet(depths)], _MISMATCH, _FRAGMENT)


def _on_facet(depths: Array) -> NDArray[np.bool_]:
    """From the depths below a cell's sides, in units of the slack. The facet is the last side."""
    return (depths.min(axis=-1) >= -1) & (depths[..., -1] <= 1)


def _refuse_nested(corners: Array, pieces: Numbers, owners: Numbers, apexes: Numbers) -> None:
    """One piece may lie within another, where their boundaries never meet. The probes lie just within those."""
    firsts = np.unique(pieces[owners], return_index=True)[1][:_PROBES]
    chosen = np.union1d(firsts, np.arange(0, len(owners), 1 + len(owners) // _PROBES))
    owners, tips = owners[chosen], corners[owners[chosen], apexes[chosen]]
    middles = (corners[owners].sum(axis=1) - tips) / corners.shape[2]
    probes = (0.99 * middles + 0.01 * tips)[:, None]
    for probe, cell in Boxes(probes).meeting(Boxes(corners)):
        weights = ((probes[probe] - corners[cell, :1]) @ _barycentric_gradients(corners[cell]))[:, 0]
        weights[:, 0] += 1
        within = (weights.min(axis=1) >= 0) & (pieces[owners[probe]] != pieces[cell])
        _refuse(probes[probe[within]], "cells that overlap", _FRAGMENT)


def _refuse_pieces(mesh: Simplices, pieces: Numbers) -> None:
    smallest = pieces == np.bincount(pieces).argmin()
    joints = np.intersect1d(mesh.cells[smallest], mesh.cells[~smallest])
    count, remedy = pieces.max() + 1, "Mesh one region, or remove the pieces that the state does not lie in."
    joint = "a vertex or an edge" if mesh.vertices.shape[1] == 3 else "a vertex"
    _refuse(mesh.vertices[joints, None], f"{count:,} pieces, of which some share only {joint}", remedy)
    _refuse(mesh.vertices[mesh.cells[smallest]], f"{count:,} separate pieces", remedy)


def _refuse(culprits: Array, defect: str, remedy: str) -> None:
    """At the middle of the first culprit, if there is one. Each is a set of points."""
    if len(culprits):
        middle = culprits[0].mean(axis=0)
        raise Flaw(defect, np.where(np.abs(middle) > 1e-9 * np.abs(culprits[0]).max(), middle, 0.0), remedy)


def _barycentric_gradients(corners: Array) -> Array:
    """(cells, dim, dim + 1)."""
    rest = np.linalg.inv(corners[:, 1:] - corners[:, :1])
    return np.concatenate([-rest.sum(axis=2, keepdims=True), rest], axis=2)


def _faces(simplices: Numbers) -> Numbers:
    """Of each simplex in turn, the face opposite each vertex."""
    count = simplices.shape[1]
    return simplices[:, [np.delete(np.arange(count), k) for k in range(count)]].reshape(-1, count - 1)


def _twins(rows: Numbers) -> tuple[Numbers, Numbers]:
    """Pairs of equal rows. Three equal rows give two pairs."""
    order = np.lexsort(rows.T)
    ordered = rows[order]
    same = np.flatnonzero(np.all(ordered[1:] == ordered[:-1], axis=1))
    return order[same], order[same + 1]


def _components(count: int, left: Numbers, right: Numbers) -> Numbers:
    links = coo_array((np.ones(len(left), dtype=bool), (left, right)), shape=(count, count))
    return connected_components(links, directed=False)[1]
