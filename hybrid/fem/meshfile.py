"""Meshes in gmsh's own file format, in the user's units."""

import codecs
import math
import re
from collections.abc import Sequence
from pathlib import Path

import gmsh
import numpy as np

from hybrid.errors import InputError
from hybrid.fem.ball import Simplices, diameters, gmsh_model
from hybrid.fem.domain import Domain
from hybrid.fem.frame import graded_ball
from hybrid.fem.guess import Guess
from hybrid.fem.locator import Locator
from hybrid.fem.plan import Unresolved
from hybrid.files import scratch_folder
from hybrid.parallel import Ranks
from hybrid.problem.problem import finite_number

MAX_CELLS = 300_000
_MAX_BYTES = 500_000_000

_CELLS_PER_SHELL = {1: 2, 2: 15, 3: 50}  # in a graded ball, per e-fold of the radius, at the growth 1
_HEADER = re.compile(rb"\$MeshFormat\s+[\d.]+ (?P<binary>[01]) ")
_NAMES = {1: "lines", 2: "triangles", 3: "tetrahedra"}
_TYPES = {1: 1, 2: 2, 3: 4}  # gmsh's numbers for the straight simplices


def read_mesh(path: str, dim: int) -> Simplices:
    """The simplices of the highest dimension, which must be `dim`. Curved ones are straightened."""
    if dim > 3:
        raise InputError(
            f"A mesh has at most three dimensions, and the problem has {dim}. Leave the mesh out."
        )
    with scratch_folder() as folder, gmsh_model():
        copy = _inert_copy(Path(path), folder)
        try:
            gmsh.merge(str(copy))
        except Exception as error:  # gmsh raises nothing more specific
            reason = str(error).replace(str(copy), path)
            raise InputError(f"The mesh {path} cannot be read: {reason}. Save it from gmsh again.") from None
        corners = _corners(path, dim)
    if len(corners) > MAX_CELLS:
        raise InputError(
            f"The mesh {path} has {len(corners):,} cells, and the limit is {MAX_CELLS:,}. Give a coarser one."
        )
    sizes = diameters(corners)
    if not np.abs(corners[..., dim:] - corners[0, 0, dim:]).max(initial=0) <= 1e-9 * sizes.max():
        raise InputError(
            f"The mesh {path} must lie along the {'x-axis' if dim == 1 else 'xy-plane'}. Turn it."
        )
    corners = corners[..., :dim]
    if not np.all(np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) > 1e-12 * sizes**dim):
        raise InputError(f"The mesh {path} has cells without volume. Mesh it again.")
    # Format 2.2 repeats a cell for each physical group that it is in.
    vertices, cells = np.unique(corners.reshape(-1, dim) + 0.0, axis=0, return_inverse=True)
    cells = np.unique(np.sort(cells.reshape(-1, dim + 1), axis=1), axis=0)
    facets = np.concatenate([np.delete(cells, corner, axis=1) for corner in range(dim + 1)])
    if np.unique(facets, axis=0, return_counts=True)[1].max() > 2:
        raise InputError(f"The mesh {path} has overlapping cells. Fragment its volumes, and mesh it again.")
    return Simplices(vertices, cells)


def mesh_bytes(mesh: Simplices) -> bytes:
    """Format 4.1, as text, with the cells as the physical group "domain"."""
    dim = mesh.vertices.shape[1]
    with scratch_folder() as folder, gmsh_model():
        entity, points = gmsh.model.addDiscreteEntity(dim), np.pad(mesh.vertices, ((0, 0), (0, 3 - dim)))
        gmsh.model.mesh.addNodes(dim, entity, 1 + np.arange(len(points)), points.ravel())
        gmsh.model.mesh.addElementsByType(entity, _TYPES[dim], [], 1 + mesh.cells.ravel())
        gmsh.model.addPhysicalGroup(dim, [entity], name="domain")
        gmsh.write(f"{folder}/mesh.msh")
        data = (folder / "mesh.msh").read_bytes()
        if not data.endswith(b"$EndElements\n"):  # gmsh ignores a write that fails
            raise OSError("the mesh is cut short")
        return data


def ball_in_user_units(
    dim: object, radius: object, size: object, growth: object, center: Sequence[float] | None
) -> Simplices:
    """Graded as the solver's own meshes are, from the cell size `size` at the centre."""
    if dim not in (1, 2, 3):
        raise InputError(f"A mesh has the dimension 1, 2 or 3, not {dim}. A radial state needs no mesh file.")
    axes, outer, rate = (
        int(finite_number("dim", dim)),
        finite_number("radius", radius),
        finite_number("growth", growth),
    )
    inner = outer / 80 if size is None else finite_number("size", size)
    if not 0 < 1e-6 * outer <= inner <= outer / 2:
        raise InputError("The radius must be positive, and the size between a millionth and a half of it.")
    if not 0.01 <= rate <= 0.7:
        raise InputError(f"growth must lie between 0.01 and 0.7, not {rate:g}.")
    middle = np.array([finite_number("A coordinate of center", x) for x in center or [0] * axes])
    if len(middle) != axes:
        raise InputError(f"center has {len(middle)} coordinates, but dim is {axes}. Give one per axis.")
    core = inner / rate
    cells = _CELLS_PER_SHELL[axes] * math.log1p(outer / core / 4) / rate**axes
    if cells > MAX_CELLS:
        raise InputError(
            f"That would be about {cells:.0e} cells, and the limit is {MAX_CELLS:,}. Raise the growth."
        )
    unit = graded_ball(axes, outer / core, outer / core / 2, rate)
    return Simplices(middle + core * unit.vertices, unit.cells)


def placed(mesh: Simplices, guess: Guess, ranks: Ranks) -> Domain:
    """The mesh in the units of a state that it must contain."""
    moved = Simplices((mesh.vertices - guess.center) / guess.width, mesh.cells)
    cell = Locator(moved.vertices, moved.cells).locate(np.zeros((1, len(guess.center))))[0]
    place = ", ".join(f"{x:.4g}" for x in guess.center.round(3 - round(math.log10(guess.width))) + 0.0)
    if cell[0] < 0:
        raise Unresolved(
            f"The mesh is too small or out of place: it does not contain the state's center, ({place}). "
            "Give a mesh around that point, or leave the mesh out."
        )
    size = diameters(moved.vertices[moved.cells[cell]])[0]
    if size > 6:
        raise Unresolved(
            f"The mesh is too coarse: its cell at ({place}) measures {size * guess.width:.3g}, and the state's "
            f"width is {guess.width:.3g}. Give a finer mesh around that point, or leave the mesh out."
        )
    return Domain.of(moved, guess.center, guess.width, ranks)


def _inert_copy(path: Path, folder: Path) -> Path:
    """gmsh runs any file without a mesh's header as a script, and so it does an options file next to it."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"The mesh {path} is larger than {_MAX_BYTES // 10**6} MB. Give a coarser one.")
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8).lstrip()
    except OSError as error:
        raise InputError(f"The mesh {path} cannot be read: {error.strerror}. Check its path.") from None
    header = _HEADER.match(data)
    if header is None:
        raise InputError(
            f"{path} is no gmsh mesh: it does not begin with $MeshFormat. Save the mesh in format 4.1 or 2.2; "
            "`gmsh -3 FILE.geo` makes one from a geometry."
        )
    copy = folder / "mesh.msh"
    copy.write_bytes(data if header["binary"] == b"1" else b"\n".join([*data.splitlines(), b""]))
    return copy


def _corners(path: str, dim: int) -> np.ndarray:
    """(cells, dim + 1, 3), from the current model."""
    kinds = {kind: gmsh.model.mesh.getElementProperties(kind) for kind in gmsh.model.mesh.getElementTypes()}
    highest = max((properties[1] for properties in kinds.values()), default=0)
    if highest != dim:
        found = f"cells of dimension {highest}" if highest else "no cells"
        raise InputError(
            f"The mesh {path} has {found}, but the problem needs {_NAMES[dim]}. Mesh it with `gmsh -{dim}`, and "
            "if it has physical groups, put the cells in one."
        )
    tags, coordinates, _ = gmsh.model.mesh.getNodes()
    order, blocks = np.argsort(tags), []
    for kind, (name, cell_dim, _, count, _, corners) in kinds.items():
        if cell_dim == dim and corners != dim + 1:
            raise InputError(
                f"The mesh {path} has cells of the kind {name}. Mesh it with {_NAMES[dim]} only."
            )
        if cell_dim == dim:
            blocks.append(gmsh.model.mesh.getElementsByType(kind)[1].reshape(-1, count)[:, :corners])
    return coordinates.reshape(-1, 3)[order[np.searchsorted(tags, np.concatenate(blocks), sorter=order)]]
