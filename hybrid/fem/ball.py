"""Graded meshes around the origin, as plain arrays: gmsh balls and discs, and intervals."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import gmsh
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from hybrid.arrays import Array

type CellSize = Callable[[float], float]  # the wanted edge length at a distance from the origin

_SIMPLEX_TYPES = {2: 2, 3: 4}  # gmsh's numbers for the straight triangle and tetrahedron
_OPTIONS = {
    "General.Terminal": 0,
    "General.NumThreads": 1,  # threads would make the mesh differ from run to run
    "Mesh.MeshSizeExtendFromBoundary": 0,
    "Mesh.MeshSizeFromPoints": 0,
}


@dataclass(frozen=True)
class Simplices:
    vertices: Array  # (n, dim)
    cells: NDArray[np.int64]  # (m, dim + 1)


def diameters(corners: Array) -> Array:
    """The longest edge of each simplex, from its corners (m, dim + 1, dim)."""
    return np.linalg.norm(corners[:, :, None] - corners[:, None], axis=-1).max(axis=(1, 2))


def interval(edges: Array) -> Simplices:
    first = np.arange(len(edges) - 1)
    return Simplices(edges[:, None], np.stack([first, first + 1], axis=1))


def marched_edges(radius: float, size: CellSize) -> Array:
    """Radii from 0 to `radius`, each about one cell size after the last."""
    edges = [0.0]
    while edges[-1] + 1.5 * size(edges[-1]) < radius:
        edges.append(edges[-1] + size(edges[-1]))
    return np.array([*edges, radius])


def ball(dim: int, radius: float, size: CellSize) -> Simplices:
    """A line, disc or ball with a vertex at the origin. Keep `size(r)` under about 0.7 r far from it."""
    if dim == 1:
        edges = marched_edges(radius, size)
        return interval(np.concatenate([-edges[:0:-1], edges]))
    with gmsh_model():
        build_ball(dim, radius, size)
        mesh = model_simplices(dim)
    corners = mesh.vertices[mesh.cells]
    central = diameters(corners[(np.linalg.norm(corners, axis=2) == 0).any(axis=1)]).max()
    assert central < 3 * size(size(0)), f"gmsh ignored the grading: the central cells measure {central:.3g}"
    return mesh


@contextmanager
def gmsh_model() -> Iterator[None]:
    """An empty, silent gmsh model. Signal handlers, thread counts and a caller's models stay as found."""
    started_here = not gmsh.isInitialized()
    with threadpool_limits():  # gmsh sets the OpenMP thread count, which torch shares
        if started_here:
            gmsh.initialize(readConfigFiles=False, interruptible=False)
        model, options = gmsh.model.getCurrent(), {name: gmsh.option.getNumber(name) for name in _OPTIONS}
        try:
            _set_options(_OPTIONS)
            gmsh.model.add("hybrid")
            yield
        finally:
            if started_here:
                gmsh.finalize()
            else:
                gmsh.model.remove()
                gmsh.model.setCurrent(model)
                _set_options(options)


def build_ball(dim: int, radius: float, size: CellSize) -> None:
    """Mesh a disc or ball in the current gmsh model."""
    # In a plain ball gmsh ignores a steep size field; concentric spheres make it obey.
    radii = marched_edges(radius, lambda r: max(2.5 * size(r), r))[1:]
    occ = gmsh.model.occ
    solids = [(dim, occ.addSphere(0, 0, 0, r) if dim == 3 else occ.addDisk(0, 0, 0, r, r)) for r in radii]
    occ.fragment(solids, [(0, occ.addPoint(0, 0, 0))])
    occ.synchronize()
    gmsh.model.mesh.setSizeCallback(lambda _dim, _tag, x, y, z, _size: size((x * x + y * y + z * z) ** 0.5))
    gmsh.model.mesh.generate(dim)


def model_simplices(dim: int) -> Simplices:
    """The straight triangles or tetrahedra of the current gmsh model, without unused nodes."""
    tags, coordinates, _ = gmsh.model.mesh.getNodes()
    used, cells = np.unique(gmsh.model.mesh.getElementsByType(_SIMPLEX_TYPES[dim])[1], return_inverse=True)
    order = np.argsort(tags)
    vertices = coordinates.reshape(-1, 3)[order[np.searchsorted(tags, used, sorter=order)], :dim]
    return Simplices(vertices, cells.reshape(-1, dim + 1).astype(np.int64))


def _set_options(options: dict[str, int]) -> None:
    for name, value in options.items():
        gmsh.option.setNumber(name, value)
