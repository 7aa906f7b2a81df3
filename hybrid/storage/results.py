"""Saving and loading, and the rules for what may be replaced."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from hybrid.errors import InputError
from hybrid.problem import Problem, Settings
from hybrid.problem.potential import TorchFunction
from hybrid.solution import Solution
from hybrid.storage.folder import MANIFEST, Folder
from hybrid.storage.record import answers, decode, digest, encode, figures

type Location = str | os.PathLike[str]


def load(path: Location, *, potential: TorchFunction | str | None = None) -> Solution:
    """The solution that was saved in a folder. `potential` gives back a callable, which is not saved."""
    with opened_folder(path, "read") as folder:
        record, block = folder.read()
    return decode(record, block, potential)


def save(solution: Solution, path: Location, *, overwrite: bool = False) -> None:
    """Write the solution's folder.

    Needs no other MPI rank. If several call it, the first one writes and the others find the work done.
    """
    record, block = encode(solution)
    assert solution.settings is not None
    with opened_folder(path, "write") as folder:
        folder.require_writable()
        folder.require_free(())
        with folder.locked():
            _require_replaceable(folder, solution.problem, solution.settings, overwrite)
            with suppress(InputError):
                if folder.read()[0]["checksum"] == record["checksum"]:
                    return
            folder.commit(record | {"attachments": {}}, {record["profile"]["file"]: block})


def attach(solution: Solution, path: Location, files: Mapping[str, bytes]) -> None:
    """Add files that were made from the saved solution. They are removed when it is replaced."""
    with opened_folder(path, "write") as folder, folder.locked():
        record = folder.record()
        if any(figures(solution).get(name) != value for name, value in record["figures"].items()):
            raise InputError(f"Another run has replaced the result in {path}. Give each run its own folder.")
        folder.require_free(files)
        listed = folder.attachments() | {name: digest(data) for name, data in files.items()}
        folder.commit(record | {"attachments": listed}, files)


def require_room(
    path: Location, problem: Problem, settings: Settings, *, overwrite: bool, attachments: Iterable[str] = ()
) -> None:
    """Refuse now what `save` and `attach` would refuse after the solve. Writes nothing."""
    with opened_folder(path, "write") as folder:
        folder.require_writable()
        folder.require_free(attachments)
        _require_replaceable(folder, problem, settings, overwrite)


def _require_replaceable(folder: Folder, problem: Problem, settings: Settings, overwrite: bool) -> None:
    if folder.holds_result() and not overwrite and not answers(folder.record(), problem, settings):
        raise InputError(
            f"{folder.path} holds the result of another problem or other settings. "
            "Choose another folder, or replace it with --overwrite (overwrite=True in Python)."
        )


@contextmanager
def opened_folder(path: Location, purpose: str) -> Iterator[Folder]:
    place = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises on a name such as ~draft)
    try:
        yield Folder(place.parent if place.name == MANIFEST and purpose == "read" else place)
    except OSError as error:
        remedy = "Check its permissions" + (" and the free space." if purpose == "write" else ".")
        raise InputError(f"Cannot {purpose} the folder {path}: {error.strerror}. {remedy}") from error
