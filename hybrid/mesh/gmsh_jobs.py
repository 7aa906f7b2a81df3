"""All that gmsh does for us, from arrays to arrays. `gmsh_runner` chooses the process.

Run as a script, this file does one job for its parent. It imports nothing of the package, to start quickly.
"""

import locale
import os
import pickle
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gmsh
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

type Points = NDArray[np.float64]
type Cells = NDArray[np.int64]

_SIMPLEX_TYPES = {1: 1, 2: 2, 3: 4}  # gmsh's numbers for the straight line, triangle and tetrahedron
_MESH_ADAPT = 1  # its slowest and most robust algorithm for surfaces
_OPTIONS = {
    "General.Terminal": 0,
    "General.NumThreads": 1,  # threads would make the mesh differ from run to run
    "Mesh.MeshSizeExtendFromBoundary": 0,
    "Mesh.MeshSizeFromPoints": 0,
}


class Failure(Exception):
    """An error of gmsh, in its own words."""


def ball(dim: int, radii: Points, size: Callable[[float], float]) -> tuple[Points, Cells]:
    """Concentric discs or balls around a vertex at the origin, as one mesh without unused nodes."""
    occ, mesh = gmsh.model.occ, gmsh.model.mesh
    solids = [(dim, occ.addSphere(0, 0, 0, r) if dim == 3 else occ.addDisk(0, 0, 0, r, r)) for r in radii]
    occ.fragment(solids, [(0, occ.addPoint(0, 0, 0))])
    occ.synchronize()
    with _raising_from_callbacks() as errors:
        mesh.setSizeCallback(
            lambda _dim, _tag, x, y, z, free: free if errors else size((x * x + y * y + z * z) ** 0.5)
        )
        mesh.generate(dim)
        # The default algorithm now and then leaves a sphere without triangles, and only warns.
        if bare := [tag for _, tag in gmsh.model.getEntities(2) if not len(mesh.getElementTypes(2, tag))]:
            for tag in bare:
                mesh.setAlgorithm(2, tag, _MESH_ADAPT)
            mesh.clear()
            mesh.generate(dim)
    return _numbered(mesh.getElementsByType(_SIMPLEX_TYPES[dim])[1].reshape(-1, dim + 1), dim)


def read(file: str) -> tuple[int, dict[str, tuple[Points, Cells]]]:
    """A file's highest dimension, and its cells of that dimension by their kind, as their corners."""
    gmsh.merge(file)
    mesh = gmsh.model.mesh
    kinds = {kind: mesh.getElementProperties(kind) for kind in mesh.getElementTypes()}
    dim = max((properties[1] for properties in kinds.values()), default=0)
    blocks: dict[str, list[Cells]] = {}
    for entity in gmsh.model.getEntities(dim):
        # Format 2.2 repeats a cell for each physical group that it is in.
        repeats = len(gmsh.model.getPhysicalGroupsForEntity(*entity)) > 1
        for kind, _, nodes in zip(*mesh.getElements(*entity), strict=True):
            name, _, _, count, _, corners = kinds[kind]
            cells = nodes.reshape(-1, count)[:, :corners]
            blocks.setdefault("simplex" if corners == dim + 1 else name, []).append(
                np.unique(cells, axis=0) if repeats else cells
            )
    return dim, {name: _numbered(np.concatenate(cells), 3) for name, cells in blocks.items()}


def write(file: str, vertices: Points, cells: Cells) -> None:
    """Format 4.1, as text, with the cells as the physical group "domain"."""
    dim = vertices.shape[1]
    entity, points = gmsh.model.addDiscreteEntity(dim), np.pad(vertices, ((0, 0), (0, 3 - dim)))
    gmsh.model.mesh.addNodes(dim, entity, 1 + np.arange(len(points)), points.ravel())
    gmsh.model.mesh.addElementsByType(entity, _SIMPLEX_TYPES[dim], [], 1 + cells.ravel())
    gmsh.model.addPhysicalGroup(dim, [entity], name="domain")
    gmsh.write(file)


def perform(job: str, arguments: list[Any]) -> Any:
    """One job, in a gmsh that is started for it."""
    with _process_kept():
        gmsh.initialize(readConfigFiles=False, interruptible=False)
        try:
            for name, value in _OPTIONS.items():
                gmsh.option.setNumber(name, value)
            gmsh.model.add("hybrid")
            result = globals()[job](*arguments)
            if reason := gmsh.logger.getLastError():
                raise Failure(reason)
            return result
        except Exception as error:
            if type(error) is Exception:  # gmsh raises nothing more specific
                raise Failure(str(error)) from None
            raise
        finally:
            gmsh.finalize()


def _numbered(nodes: Cells, dim: int) -> tuple[Points, Cells]:
    """The points of the nodes in use, and the cells as rows of them."""
    tags, coordinates, _ = gmsh.model.mesh.getNodes()
    used, cells = np.unique(nodes, return_inverse=True)
    if not np.isin(used, tags).all():
        raise Failure("its cells have nodes that it does not list")
    order = np.argsort(tags)
    points = coordinates.reshape(-1, 3)[order[np.searchsorted(tags, used, sorter=order)], :dim]
    return points, cells.reshape(nodes.shape).astype(np.int64)


@contextmanager
def _process_kept() -> Iterator[None]:
    """Starting gmsh changes the locale, the stack's limit, two search paths and OpenMP's thread count."""
    language, stack = locale.setlocale(locale.LC_ALL), resource.getrlimit(resource.RLIMIT_STACK)
    try:
        with threadpool_limits():
            yield
    finally:
        locale.setlocale(locale.LC_ALL, language)
        resource.setrlimit(resource.RLIMIT_STACK, stack)
        for name in ("PATH", "PYTHONPATH"):  # os.environ has not seen the change, but child processes would
            if name in os.environ:
                os.putenv(name, os.environ[name])
            else:
                os.unsetenv(name)


@contextmanager
def _raising_from_callbacks() -> Iterator[list[Any]]:
    """ctypes only prints a callback's exception, even Ctrl-C's, and gmsh would go on with a random size."""
    errors: list[Any] = []
    hook, sys.unraisablehook = sys.unraisablehook, lambda lost: errors.append(lost.exc_value)
    try:
        yield errors
    finally:
        sys.unraisablehook = hook
        if errors:
            raise errors[0]


def _serve() -> None:
    """The parent keeps its function, sends `...` in its place, and evaluates it on request."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # C libraries print

    def tell(kind: str, content: Any) -> None:
        pickle.dump((kind, content), answers)
        answers.flush()

    def ask(value: float) -> float:
        tell("question", value)
        return pickle.load(sys.stdin.buffer)

    job, arguments = pickle.load(sys.stdin.buffer)
    try:
        tell("result", perform(job, [ask if each is ... else each for each in arguments]))
    except Failure as error:
        tell("failure", str(error))


if __name__ == "__main__":
    _serve()
