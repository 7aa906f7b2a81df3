"""Importing this starts PETSc and SLEPc, without any other rank. Every way into DOLFINx imports it first.

Left to DOLFINx, PETSc would start on the world, where it waits for ranks that may never come, and would take the
process's signal handlers. Our objects all name their communicator, so PETSc's own world is left to the caller.
"""

import atexit
import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import petsc4py
import petsc4py.lib
import slepc4py.lib

from hybrid.process.launcher import started_mpi
from hybrid.process.parallel import ALONE, Ranks
from hybrid.process.state import signal_handlers_kept, without_warnings

# They override PETSC_OPTIONS and .petscrc. A trap would end the process at the first overflow of a trial step.
_START = {"-no_signal_handler": "1", "-fp_trap": "0"}

_MPI = started_mpi()
with signal_handlers_kept():
    _PETSc = petsc4py.lib.ImportPETSc()
_library = ctypes.CDLL(_PETSc.__file__)  # for the few names that petsc4py does not offer
_on_every_rank = _MPI.COMM_WORLD.size == 1  # as far as is known


@contextmanager
def isolated(ranks: Ranks = ALONE) -> Iterator[None]:
    """Work that the caller's PETSc options do not reach: DOLFINx's matrices and MUMPS read them unasked."""
    global _on_every_rank
    _on_every_rank |= ranks.size == _MPI.COMM_WORLD.size
    empty = ctypes.c_void_p()
    _call("PetscOptionsCreate", ctypes.byref(empty))
    _call("PetscOptionsPush", empty)
    try:
        with without_warnings():
            yield
    finally:
        _call("PetscOptionsPop")
        _call("PetscOptionsDestroy", ctypes.byref(empty))


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_library, name)(*arguments):
        raise _PETSc.Error(status)


def _start() -> None:
    if not _PETSc.Sys.isInitialized():
        petsc4py.init(["hybrid", *(word for pair in _START.items() for word in pair)], comm=_MPI.COMM_SELF)
        for name in _START:
            _PETSc.Options().delValue(name)
        world = ctypes.c_char.in_dll(_library, "PETSC_COMM_WORLD")
        ctypes.memmove(ctypes.byref(world), _MPI._addressof(_MPI.COMM_WORLD), _MPI._sizeof(_MPI.Comm))
        petsc4py.init()  # now it only reads its world anew
        atexit.unregister(_PETSc._pre_finalize)
        atexit.register(_end)
    # Not slepc4py.init(), which would add a collective call to this rank's exit.
    slepc4py.lib.ImportSLEPc()._initialize()


def _end() -> None:
    """petsc4py's last cleaning is collective on the world, and so are reports such as -log_view."""
    if _MPI.Is_finalized() or _PETSc.Sys.isFinalized():
        return
    if _on_every_rank:
        _PETSc._pre_finalize()
    else:
        _call("PetscOptionsClear", None)


with signal_handlers_kept():
    _start()
