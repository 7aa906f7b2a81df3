"""`hybrid export`."""

from pathlib import Path
from typing import Annotated, cast, get_args

from cyclopts import Parameter

from hybrid.cli.delivery import deliver, elsewhere, loaded, require_destination
from hybrid.cli.options import JsonFlag, Number
from hybrid.cli.output import Outcome
from hybrid.errors import InputError
from hybrid.view.export import Format, exported


def export(
    folder: Path,
    /,
    *,
    formats: Annotated[tuple[Format, ...], Parameter(name="--format")] = (),
    points: Number = None,
    radius: Number = None,
    out: Path | None = None,
    overwrite: bool = False,
    as_json: JsonFlag = False,
) -> Outcome:
    """Sample a saved solution on a grid, for ParaView and other programs.

    Args:
        folder: What `hybrid solve --out` wrote.
        formats: Repeat it for several. Unless given, the ending of --out, or else vtu.
        points: Grid points along each axis.
        radius: Half the grid's side. Unless given, the grid ends where u is a thousandth of its peak.
        out: A folder, or a file such as well.csv. Unless given, the solution's folder.
        overwrite: Replace existing files under --out.
    """
    ending = out.suffix.lower()[1:] if out else ""
    stem, into = "solution", elsewhere(out, folder)
    if out and ending in get_args(Format):
        if set(formats) - {ending}:
            raise InputError(f"{out} does not fit --format. Leave --format out, or give a folder as --out.")
        formats, stem, into = (cast(Format, ending),), out.stem, out.parent

    solution = loaded(folder)
    require_destination(into or folder)

    def files() -> dict[str, bytes]:
        return exported(solution, formats or ("vtu",), stem=stem, points=points, radius=radius)

    return deliver(solution, folder, files, into=into, overwrite=overwrite, as_json=as_json)
