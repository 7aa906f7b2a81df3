"""`hybrid mesh`."""

from pathlib import Path

from hybrid.cli.delivery import require_destination, write_files
from hybrid.cli.options import JsonFlag, Number, Text, coordinates
from hybrid.cli.output import Outcome, Section
from hybrid.errors import InputError
from hybrid.mesh.libraries import require_libraries
from hybrid.process.parallel import world


def mesh(
    out: Path = Path("ball.msh"),
    *,
    dim: Number = 3,
    radius: Number = 12,
    size: Number = None,
    growth: Number = 0.24,
    center: Text = None,
    overwrite: bool = False,
    as_json: JsonFlag = False,
) -> Outcome:
    """Write a graded ball, disc or line as a gmsh file, for --mesh. The defaults suit a state with λ near −1.

    Args:
        out: The file; ball.msh unless given.
        dim: 1, 2 or 3; 3 unless given.
        radius: 12 unless given.
        size: Of the cells at the centre; an 80th of the radius unless given.
        growth: The cell size over the distance, away from the centre; 0.24 unless given.
        center: As x,y,z; the origin unless given.
        overwrite: Replace another file of that name.
    """
    if out.suffix.lower() != ".msh":
        raise InputError(f"{out} must end in .msh, by which gmsh knows a mesh.")
    require_libraries()
    require_destination(out.parent)

    def work() -> dict[str, int | list[str]]:
        import hybrid.mesh.runtime  # noqa: F401 (before DOLFINx)
        from hybrid.mesh.meshfile import ball_in_user_units, mesh_bytes

        middle = None if center is None else coordinates(center)
        ball = ball_in_user_units(dim, radius, size, growth, middle)
        write_files(out.parent, {out.name: mesh_bytes(ball)}, overwrite)
        return {"files": [str(out)], "cells": len(ball.cells), "vertices": len(ball.vertices)}

    figures = world().on_first(work)
    sentence = f"{out}, with {figures['cells']:,} cells and {figures['vertices']:,} vertices"
    return Outcome(figures, [Section("Written", sentences=[sentence])], as_json)
