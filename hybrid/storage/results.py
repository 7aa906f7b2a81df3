"""Saving and loading, and the rules for what may be replaced."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from hybrid.errors import InputError
from hybrid.problem import Problem, Settings
from hybrid.problem.potential import TorchFunction
from hybrid.process.files import Location
from hybrid.process.state import without_warnings
from hybrid.solution import Solution
from hybrid.storage.folder import Folder
from hybrid.storage.record import answers, decode, encode, figures


@without_warnings()
def load(path: Location, *, potential: TorchFunction | str | None = None) -> Solution:
    """The solution that was saved in a folder. `potential` gives back a callable, which is not saved."""
    with Folder.for_reading(path) as folder:
        record, block = folder.read()
    return decode(record, block, potential)


@without_warnings()
def save(solution: Solution, path: Location, *, overwrite: bool = False) -> None:
    """Write the solution's folder.

    Needs no other MPI rank. If several call it, the first one writes and the others find the work done.
    """
    record, block = encode(solution)
    assert solution.settings is not None
    with Folder.for_writing(path) as folder:
        folder.require_room()
        with folder.locked():
            _require_replaceable(folder, solution.problem, solution.settings, overwrite)
            with suppress(InputError):
                if folder.read()[0]["checksum"] == record["checksum"]:
                    return
            folder.commit(record | {"attachments": {}}, {record["profile"]["file"]: block})


def attach(solution: Solution, path: Location, files: Mapping[str, bytes]) -> None:
    """Add files that were made from the saved solution. They are removed when it is replaced."""
    own = figures(solution)
    with Folder.for_writing(path) as folder:
        folder.attach(files, lambda record: "figures" in record and record["figures"].items() <= own.items())


def require_room(
    path: Location, problem: Problem, settings: Settings, *, overwrite: bool, attachments: Iterable[str] = ()
) -> None:
    """Refuse now what `save` and `attach` would refuse after the solve. Writes nothing."""
    with Folder.for_writing(path) as folder:
        folder.require_room(attachments)
        _require_replaceable(folder, problem, settings, overwrite)


def _require_replaceable(folder: Folder, problem: Problem, settings: Settings, overwrite: bool) -> None:
    if folder.holds_result() and not overwrite and not answers(folder.record(), problem, settings):
        raise folder.occupied("the result of another problem or other settings")
