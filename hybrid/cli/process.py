"""The `hybrid` process: how it starts, and how it ends on a signal. Nothing slow is imported before that is set."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from hybrid.errors import HybridError
from hybrid.files import remove_temporary


def main() -> NoReturn:
    _stop_on_signals(abort=lambda status: None)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as under `| head`
    # PETSc would take over SIGTERM, and report it as a crash.
    os.environ["PETSC_OPTIONS"] = f"{os.getenv('PETSC_OPTIONS', '')} -no_signal_handler"
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]

    from hybrid.cli.app import run
    from hybrid.parallel import world

    with suppress(HybridError):  # `run` reports it
        _stop_on_signals(world().abort)
    status = run(sys.argv[1:])
    os.dup2(2, 1)  # C libraries also print as they shut down
    gc.freeze()  # or the interpreter searches all of torch for garbage before it exits
    sys.exit(status)


def _stop_on_signals(abort: Callable[[int], None]) -> None:
    """End without an exception, which the callbacks of gmsh and PETSc would swallow. Saving survives that."""

    def stop(number: int, _frame: object) -> NoReturn:
        try:
            remove_temporary()
            os.write(2, b"Interrupted.\n")
            abort(128 + number)
        finally:
            os._exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as nohup sets it
            signal.signal(number, stop)
