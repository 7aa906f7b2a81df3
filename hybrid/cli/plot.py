"""`hybrid plot`."""

import logging
from pathlib import Path

from hybrid import api, storage, view
from hybrid.cli.delivery import deliver, elsewhere, loaded, require_destination
from hybrid.cli.options import JsonFlag
from hybrid.cli.output import Outcome
from hybrid.errors import HybridError, InputError
from hybrid.process.parallel import world
from hybrid.view.pictures import Kind

_log = logging.getLogger(__name__)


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
        kind: Repeat it for several pictures. Unless given, all that apply; residual takes a verification.
        out: A folder for the pictures, or a .png file for one. Unless given, the solution's folder.
        overwrite: Replace existing files under --out.
        window: Show the pictures in windows instead of writing them.
    """
    suffix = out.suffix.lower() if out else ""
    if suffix in (".pdf", ".svg", ".jpg", ".jpeg", ".eps"):
        raise InputError(f"Pictures are written as PNG, not as {suffix}. Give --out a folder or a .png file.")
    file = out if suffix == ".png" else None
    if file and len(set(kind)) > 1:
        raise InputError(f"{file} can hold one picture. Give one --kind, or a folder as --out.")

    solution = loaded(folder)
    into = file.parent if file else elsewhere(out, folder)
    if not window:
        require_destination(into or folder)
    wanted = kind or (("state",) if file or window else ())
    verification = None
    if "residual" in wanted or not wanted:
        try:
            with world().failing_together():
                verification = api.verify(solution)
        except HybridError as error:
            if wanted:
                raise
            _log.warning("The residual is not drawn. %s", error)

    def pictures() -> dict[str, bytes]:
        files = {}
        for each in wanted or view.available_kinds(solution, verification):
            if window:
                view.show(solution, each, verification)
                continue
            name = storage.PICTURE if each == "state" else f"{each}.png"
            files[file.name if file else name] = view.picture(solution, each, verification)
        return files

    return deliver(solution, folder, pictures, into=into, overwrite=overwrite, as_json=as_json)
