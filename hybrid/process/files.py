"""What all writers of files share: temporary folders that a signal does not leave behind, and plain errors."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hybrid.errors import InputError

type Location = str | os.PathLike[str]

_CLAIM = ".hybrid-claim"  # in a temporary folder: its owner holds the flock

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
            f"Cannot write to {place}: {error.strerror or error}. Check its permissions and the free space.",
            "file",
        ) from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty one, for libraries that read and write named files only."""
    with (
        writing("the temporary folder (TMPDIR)"),
        _claimed(Path(tempfile.gettempdir()), "hybrid-scratch-") as folder,
    ):
        (empty := folder / "files").mkdir()
        yield empty


@contextmanager
def staged(parent: Path, name: str, files: Mapping[str, bytes]) -> Iterator[Path]:
    """A temporary folder that holds `files`, whole and synced, to be renamed into `parent`.

    They get their names only when all are written, so a kill during the slow part leaves nothing.
    """
    with ExitStack() as held:
        unnamed: dict[str, int] = {}
        with suppress(OSError, AttributeError):  # NFS has no unnamed files, nor has macOS
            for file, data in files.items():
                descriptor = os.open(parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
                held.callback(os.close, descriptor)
                _write_through(descriptor, data)
                unnamed[file] = descriptor
        staging = held.enter_context(_claimed(parent, name))
        place = os.open(staging, os.O_RDONLY)
        held.callback(os.close, place)
        for file, data in files.items():
            try:
                os.link(f"/proc/self/fd/{unnamed[file]}", file, dst_dir_fd=place)
            except (OSError, KeyError):
                with (staging / file).open("wb") as stream:
                    _write_through(stream.fileno(), data)
        yield staging


@contextmanager
def removed_on_signal(path: Path) -> Iterator[None]:
    _temporary.add(path)
    try:
        yield
    finally:
        _temporary.discard(path)


def remove_temporary() -> None:
    """For a process that ends without leaving its blocks."""
    for path in list(_temporary):
        shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            path.unlink()


@contextmanager
def _claimed(parent: Path, prefix: str) -> Iterator[Path]:
    """A new folder, which is removed after the block or, after SIGKILL, by the next process that makes one."""
    for claim in parent.glob(f"{prefix}*/{_CLAIM}"):
        with suppress(OSError), claim.open("r+b") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if stream.read(1):  # or its owner has yet to take the lock
                shutil.rmtree(claim.parent)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    with removed_on_signal(folder):
        try:
            with (folder / _CLAIM).open("wb", buffering=0) as stream:
                with suppress(OSError):  # without flock, nobody can tell that it is abandoned
                    fcntl.flock(stream, fcntl.LOCK_EX)
                    stream.write(b"!")
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _write_through(descriptor: int, data: bytes) -> None:
    """Some file systems report a full disk only when the data are synced."""
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(data)
    os.fsync(descriptor)


def require_writable(folder: Path) -> None:
    """Try the nearest folder that exists, and leave nothing behind."""
    with writing(folder):
        path = Path(os.path.realpath(folder))
        nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
        if not nearest.is_dir():
            raise InputError(
                f"{nearest} is a file, not a folder. Choose another place for the result.", "file"
            )
        if any(len(os.fsencode(part)) > os.pathconf(nearest, "PC_NAME_MAX") for part in path.parts):
            raise InputError(f"The name of {folder} is too long for its file system. Shorten it.", "file")
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(bytes(4096))
