"""Commands that make files from a saved solution: one rank does the work, and replaces nothing unasked."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from hybrid.cli.output import Outcome, Section
from hybrid.errors import InputError
from hybrid.parallel import world
from hybrid.solution import Solution


def loaded(folder: Path) -> Solution:
    """The saved solution, on every rank."""
    from hybrid import storage

    with world().jointly():
        return storage.load(folder)


def elsewhere(out: Path | None, folder: Path) -> Path | None:
    """The folder `out`, unless it is the solution's own, where files become attachments."""
    return out if out and out.resolve() != folder.resolve() else None


def deliver(
    solution: Solution,
    folder: Path,
    make: Callable[[], Mapping[str, bytes]],
    *,
    into: Path | None,
    overwrite: bool,
    as_json: bool,
) -> Outcome:
    """Write the files that `make` returns by name, into another folder or as the solution's attachments."""
    from hybrid import storage

    def work() -> list[str]:
        files = make()
        if into:
            write_files(into, files, overwrite)
        elif files:
            storage.attach(solution, folder, files)
        return [str((into or folder) / name) for name in files]

    written = world().on_first(work)
    return Outcome({"files": written}, [Section("Written", sentences=written)] if written else [], as_json)


def write_files(folder: Path, files: Mapping[str, bytes], overwrite: bool) -> None:
    try:
        for name, data in files.items():
            file = folder / name
            if not overwrite and os.path.lexists(file) and file.read_bytes() != data:
                raise InputError(f"{file} exists. Choose another --out, or replace it with --overwrite.")
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            partial = folder / f".{name}.{os.getpid()}.partial"
            try:
                partial.write_bytes(data)
                partial.replace(folder / name)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from error
