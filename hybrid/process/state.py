"""What belongs to the caller's process: warning filters, signal handlers and the environment.

Each block here sets aside one of them, and puts it back.
"""

import ctypes
import os
import signal
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

_SIGACTION_BYTES = 256  # more than the structure has on any system. It starts with the handler


class _IgnoredWarnings:
    """All threads share the filters, so the first to enter sets them and the last to leave restores them."""

    def __init__(self) -> None:
        self._turn, self._inside, self._held = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._turn:
            if not self._inside:
                self._held.enter_context(warnings.catch_warnings(action="ignore"))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._turn:
            self._inside -= 1
            if not self._inside:
                self._held.close()


_IGNORED_WARNINGS = _IgnoredWarnings()


@contextmanager
def without_warnings() -> Iterator[None]:
    """Tails underflow and trial steps overflow. The checks decide on a result, so neither may print or raise."""
    with _IGNORED_WARNINGS:
        import numpy as np  # the command line starts without it

        with np.errstate(all="ignore"):
            yield


@contextmanager
def signal_handlers_kept() -> Iterator[None]:
    """For loading a library that installs its own. Python's `signal` does not see those, nor the caller's in C."""
    sigaction = ctypes.CDLL(None).sigaction

    def action_of(number: int) -> bytes:
        action = ctypes.create_string_buffer(_SIGACTION_BYTES)
        sigaction(number, None, action)
        return action.raw

    before = {number: action_of(number) for number in signal.valid_signals()}
    try:
        yield
    finally:
        for number, action in before.items():
            if not action_of(number).startswith(action[: ctypes.sizeof(ctypes.c_void_p)]):
                sigaction(number, action, None)


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """`None` hides a variable."""

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.getenv(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)
