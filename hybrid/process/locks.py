"""Locks on files, which no holder's death leaves locked."""

import errno
import fcntl
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from hybrid.process.files import removed_on_signal

_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # Lustre, NFS and FUSE, as some sites mount them
_LEASE_SECONDS = 90.0  # NFS may hide a holder's renewal for a minute
_BRIEF_SECONDS = 1.0  # the wait for an ordinary save, which is not worth a word


@contextmanager
def lock(file: Path, on_busy: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait for the lock. `on_busy` is called if that takes a while, and may raise.

    The system frees the flock of a killed process. Without flock the lock is a marker beside the file, which its
    holder renews: a dead holder's is taken at once on the same machine, and from another when the lease ends.
    """
    native, marker = _has_flock(file.parent), file.with_name(f"{file.name}.lease")
    guard: BaseFileLock = FileLock(file) if native else SoftFileLease(marker, lease_duration=_LEASE_SECONDS)
    with ExitStack() as held:
        try:
            held.enter_context(guard.acquire(timeout=_BRIEF_SECONDS))
        except Timeout:
            on_busy()
            held.enter_context(guard.acquire())
        if not native:
            held.enter_context(removed_on_signal(marker))
        yield


def _has_flock(folder: Path) -> bool:
    with tempfile.TemporaryFile(dir=folder) as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno not in _NO_FLOCK
    return True
