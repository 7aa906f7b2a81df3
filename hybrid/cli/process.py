"""The `hybrid` process: how it starts, and how it ends on a signal. Nothing slow is imported before that is set."""

import gc
import os
import signal
import sys
from typing import NoReturn

from hybrid.files import remove_temporary


def main() -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as nohup sets it
            signal.signal(number, _stop)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as under `| head`
    # PETSc would take over SIGTERM, and report it as a crash.
    os.environ["PETSC_OPTIONS"] = f"{os.getenv('PETSC_OPTIONS', '')} -no_signal_handler"
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]

    from hybrid.cli.app import run

    status = run(sys.argv[1:])
    os.dup2(2, 1)  # C libraries also print as they shut down
    gc.freeze()  # or the interpreter searches all of torch for garbage before it exits
    sys.exit(status)


def _stop(number: int, _frame: object) -> NoReturn:
    """End without an exception, which the callbacks of gmsh and PETSc would swallow. Saving survives that."""
    try:
        remove_temporary()
        os.write(2, b"Interrupted.\n")
        mpi = sys.modules.get("mpi4py.MPI")
        if mpi and mpi.Is_initialized() and not mpi.Is_finalized():
            from hybrid.parallel import Ranks

            Ranks(mpi.COMM_WORLD).abort(128 + number)
            mpi.Finalize()  # a process alone would leave MPI's shared memory behind
    finally:
        os._exit(128 + number)
