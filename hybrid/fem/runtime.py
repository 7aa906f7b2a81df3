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

from hybrid.launcher import started_mpi
from hybrid.process_state import signal_handlers_kept, without_warnings

# They override PETSC_OPTIONS and .petscrc. A trap would end the process at the first overflow of a trial step.
_START = {"-no_signal_handler": "1", "-fp_trap": "0"}

_MPI = started_mpi()
with signal_handlers_kept():
    _PETSc = petsc4py.lib.ImportPETSc()
_library = ctypes.CDLL(_PETSc.__file__)  # for the few names that petsc4py does not offer


@contextmanager
def isolated() -> Iterator[None]:
    """Work that the caller's PETSc options do not reach: DOLFINx's matrices and MUMPS read them unasked."""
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
        _set_world(_MPI.COMM_WORLD)
        atexit.register(_end_alone)
    # Not slepc4py.init(), which would add a collective call to this rank's exit.
    slepc4py.lib.ImportSLEPc()._initialize()


def _set_world(communicator: object) -> None:
    world = ctypes.c_char.in_dll(_library, "PETSC_COMM_WORLD")
    ctypes.memmove(ctypes.byref(world), _MPI._addressof(communicator), _MPI._sizeof(communicator))
    petsc4py.init()  # once PETSc runs, this only reads its world anew


def _end_alone() -> None:
    """PETSc's end is collective on its world. That is safe only if the caller has used it there, on all ranks."""
    if _MPI.Is_finalized() or _PETSc.Sys.isFinalized():
        return
    # Only a communicator on which PETSc has made an object has tags to give.
    if _library.PetscCommGetNewTag(ctypes.c_void_p(_MPI.COMM_WORLD.handle), ctypes.byref(ctypes.c_int())):
        _set_world(_MPI.COMM_SELF)


with signal_handlers_kept():
    _start()
