"""What all writers of files share: temporary folders that a signal does not leave behind, and plain errors."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hybrid.errors import InputError

type Location = str | os.PathLike[str]

_temporary: set[Path] = set()


def located(path: Location) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises on a name such as ~draft)


@contextmanager
def writing(place: object) -> Iterator[None]:
    """A full disk or a missing permission is no fault of the program, and gets no traceback."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {place}: {error.strerror or error}. Check its permissions and the free space."
        ) from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """For libraries that read and write named files only."""
    with (
        writing("the temporary folder (TMPDIR)"),
        temporary(Path(tempfile.mkdtemp(prefix="hybrid-"))) as folder,
    ):
        yield folder


@contextmanager
def temporary(folder: Path) -> Iterator[Path]:
    """`folder`, which is removed after the block, or by `remove_temporary`."""
    _temporary.add(folder)
    try:
        folder.mkdir(exist_ok=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _temporary.discard(folder)


def remove_temporary() -> None:
    """For a process that ends without leaving its blocks."""
    for folder in list(_temporary):
        shutil.rmtree(folder, ignore_errors=True)


def write_through(file: Path, data: bytes) -> None:
    """Some file systems report a full disk only when the data are synced."""
    with file.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


def require_writable(folder: Path) -> None:
    """Try the nearest folder that exists, and leave nothing behind."""
    with writing(folder):
        path = Path(os.path.realpath(folder))
        nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, not a folder. Choose another place for the result.")
        if any(len(os.fsencode(part)) > os.pathconf(nearest, "PC_NAME_MAX") for part in path.parts):
            raise InputError(f"The name of {folder} is too long for its file system. Shorten it.")
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(bytes(4096))
