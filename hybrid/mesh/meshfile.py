"""Meshes in gmsh's own file format, in the user's units."""

import codecs
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hybrid.arrays import Array
from hybrid.errors import InputError, NotConverged
from hybrid.mesh import gmsh_runner
from hybrid.mesh.ball import Simplices, diameters
from hybrid.mesh.conformity import Flaw, require_conforming
from hybrid.mesh.domain import Domain
from hybrid.mesh.frame import graded_ball
from hybrid.mesh.locator import Locator, boundary
from hybrid.problem.counts import finite_number
from hybrid.process.files import scratch_folder
from hybrid.process.parallel import Ranks
from hybrid.solution.guess import Guess

MAX_CELLS = 300_000
_MAX_BYTES = 500_000_000
_FARTHEST = 1e100  # the volumes must not overflow
_OFF_PLANE = 1e-9  # of the mesh's extent: less is the rounding of a file's coordinates
_COARSEST = 6.0  # in widths: the state would fall between the nodes of a larger cell

_CELLS_PER_SHELL = {1: 2, 2: 15, 3: 50}  # in a graded ball, per e-fold of the radius, at the growth 1
_HEADER = re.compile(
    rb"(\$Comments.*?\$EndComments\s+)?(?P<format>\$MeshFormat)\s+[\d.]+\s+(?P<binary>[01])\s", re.S
)
_END = b"$EndElements"
_NAMES = {1: "lines", 2: "triangles", 3: "tetrahedra"}


def read_mesh(path: str, dim: int) -> Simplices:
    """The simplices of the highest dimension, which must be `dim`. Curved ones are straightened."""
    if dim > 3:
        raise InputError(
            f"A mesh has at most three dimensions, and the problem has {dim}. Leave the mesh out.", "limit"
        )
    points, cells = _simplices(path, dim)
    if len(cells) > MAX_CELLS:
        raise InputError(
            f"The mesh {path} has {len(cells):,} cells, and the limit is {MAX_CELLS:,}. Give a coarser one.",
            "limit",
        )
    if not np.abs(points).max() < _FARTHEST:
        raise InputError(
            f"The mesh {path} has a coordinate that is no number, or beyond {_FARTHEST:g}. Mesh it again.",
            "bad-mesh",
        )
    if np.ptp(points[:, dim:], axis=0).max(initial=0) > _OFF_PLANE * np.ptp(points, axis=0).max():
        raise InputError(
            f"The mesh {path} must lie along the {'x-axis' if dim == 1 else 'xy-plane'}. Turn it.", "bad-mesh"
        )
    # Numbered by place, so that the result does not depend on the order in the file.
    order = np.lexsort(points[:, :dim].T[::-1])
    cells = np.sort(np.argsort(order)[cells], axis=1)
    mesh = Simplices(points[order, :dim] + 0.0, cells[np.lexsort(cells.T[::-1])])
    try:
        require_conforming(mesh)
    except Flaw as flaw:
        place = ", ".join(f"{x:.6g}" for x in flaw.place)
        raise InputError(
            f"The mesh {path} has {flaw.defect}: see the point ({place}). {flaw.remedy}", "bad-mesh"
        ) from None
    return mesh


def mesh_bytes(mesh: Simplices) -> bytes:
    """Format 4.1, as text, with the cells as the physical group "domain"."""
    with scratch_folder() as folder:
        try:
            gmsh_runner.run("write", f"{folder}/mesh.msh", mesh.vertices, mesh.cells)
        except gmsh_runner.GmshError as error:
            raise OSError(str(error)) from None
        data = (folder / "mesh.msh").read_bytes()
        if not data.endswith(_END + b"\n"):  # gmsh ignores a write that fails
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
            f"That would be about {cells:.0e} cells, and the limit is {MAX_CELLS:,}. Raise the growth.",
            "limit",
        )
    unit = graded_ball(axes, outer / core, outer / core / 2, rate)
    return Simplices(middle + core * unit.vertices, unit.cells)


def placed(mesh: Simplices, guess: Guess, ranks: Ranks) -> Domain:
    """The mesh in the units of a state that it must contain."""
    if len(mesh.cells) <= 2 or len(np.unique(boundary(mesh.cells)[0])) == len(mesh.vertices):
        raise NotConverged(
            "The mesh is too coarse: all its cells touch the boundary, where the solution is held at zero. "
            "Give a finer mesh, or leave the mesh out.",
            "unresolved",
        )
    moved = Simplices((mesh.vertices - guess.center) / guess.width, mesh.cells)
    cell = Locator(moved.vertices, moved.cells).locate(np.zeros((1, len(guess.center))))[0]
    place = ", ".join(f"{x:.4g}" for x in guess.center.round(3 - round(math.log10(guess.width))) + 0.0)
    if cell[0] < 0:
        raise NotConverged(
            f"The mesh is too small or out of place: it does not contain the state's center, ({place}). "
            "Give a mesh around that point, or leave the mesh out.",
            "unresolved",
        )
    size = diameters(moved.vertices[moved.cells[cell]])[0]
    if size > _COARSEST:
        raise NotConverged(
            f"The mesh is too coarse: its cell at ({place}) measures {size * guess.width:.3g}, and the state's "
            f"width is {guess.width:.3g}. Give a finer mesh around that point, or leave the mesh out.",
            "unresolved",
        )
    return Domain.of(moved, guess.center, guess.width, ranks)


def _inert_copy(path: Path, folder: Path) -> Path:
    """gmsh runs any file without a mesh's header as a script, and so it does an options file next to it."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(
                f"The mesh {path} is larger than {_MAX_BYTES // 10**6} MB. Give a coarser one.", "limit"
            )
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8).lstrip()
    except OSError as error:
        raise InputError(
            f"The mesh {path} cannot be read: {error.strerror}. Check its path.", "file"
        ) from None
    header = _HEADER.match(data)
    if header is None:
        raise InputError(
            f"{path} is no gmsh mesh: it does not begin with $MeshFormat. Save the mesh in format 4.1 or 2.2; "
            "`gmsh -3 FILE.geo` makes one from a geometry.",
            "bad-mesh",
        )
    # What follows the cells is of no use here: fields, and the ghost cells of a partition.
    data = data[header.start("format") :].rpartition(_END)[0]
    if not data:
        raise InputError(
            f"The mesh {path} cannot be read: it has no cells, or is cut short. Save it again.", "bad-mesh"
        )
    if header["binary"] == b"0":
        data = b"\n".join(map(bytes.strip, data.replace(b"\t", b" ").splitlines())).rstrip() + b"\n"
    copy = folder / "mesh.msh"
    copy.write_bytes(data + _END + b"\n")
    return copy


def _simplices(path: str, dim: int) -> tuple[Array, NDArray[np.int64]]:
    """The nodes (n, 3) and the cells, as the file has them."""
    with scratch_folder() as folder:
        copy = _inert_copy(Path(path), folder)
        try:
            highest, kinds = gmsh_runner.run_apart("read", str(copy))  # a damaged file can crash gmsh
        except gmsh_runner.GmshError as error:
            reason = str(error).replace(str(copy), path)
            raise InputError(
                f"The mesh {path} cannot be read: {reason}. Save it from gmsh again.", "bad-mesh"
            ) from None
    if highest != dim:
        found = f"cells of dimension {highest}" if highest else "no cells"
        raise InputError(
            f"The mesh {path} has {found}, but the problem needs {_NAMES[dim]}. Mesh it with `gmsh -{dim}`, and "
            "if it has physical groups, put the cells in one.",
            "bad-mesh",
        )
    if others := sorted(kinds.keys() - {"simplex"}):
        raise InputError(
            f"The mesh {path} has cells of the kind {others[0]}. Mesh it with {_NAMES[dim]} only.", "bad-mesh"
        )
    return kinds["simplex"]
