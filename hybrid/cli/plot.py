"""`hybrid plot`."""

from pathlib import Path

from hybrid.cli.delivery import deliver
from hybrid.cli.options import JsonFlag
from hybrid.cli.output import Outcome
from hybrid.errors import InputError
from hybrid.solution import Solution
from hybrid.view.pictures import Kind


def plot(
    folder: Path,
    /,
    *,
    kind: tuple[Kind, ...] = (),
    out: Path | None = None,
    overwrite: bool = False,
    window: bool = False,
    as_json: JsonFlag = False,
) -> Outcome:
    """Draw a saved solution.

    Args:
        folder: What `hybrid solve --out` wrote.
        kind: Which picture; repeat it for several. Unless given, all that apply.
        out: A folder for the pictures, or a .png file for one. Unless given, the solution's folder.
        overwrite: Replace existing files under --out.
        window: Show the pictures in windows instead of writing them.
    """
    from hybrid import storage, view

    suffix = out.suffix.lower() if out else ""
    if suffix in (".pdf", ".svg", ".jpg", ".jpeg", ".eps"):
        raise InputError(f"Pictures are written as PNG, not as {suffix}. Give --out a folder or a .png file.")
    file = out if suffix == ".png" else None
    if file and len(set(kind)) > 1:
        raise InputError(f"{file} can hold one picture. Give one --kind, or a folder as --out.")

    def pictures(solution: Solution) -> dict[str, bytes]:
        kinds = kind or (("state",) if file or window else view.usual_kinds(solution))
        if window:
            for each in kinds:
                view.show(solution, each)
            return {}
        names = {each: storage.PICTURE if each == "state" else f"{each}.png" for each in kinds}
        return {file.name if file else name: view.picture(solution, each) for each, name in names.items()}

    return deliver(folder, pictures, into=file.parent if file else out, overwrite=overwrite, as_json=as_json)
