"""The processes that share one computation. A serial run never loads MPI through this module."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from hybrid.arrays import Array
from hybrid.errors import HybridError

_LAUNCHER_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")


@dataclass(frozen=True)
class Ranks:
    """An mpi4py communicator, or one process alone."""

    communicator: Any = None

    @property
    def rank(self) -> int:
        return self.communicator.rank if self.communicator else 0

    @property
    def size(self) -> int:
        return self.communicator.size if self.communicator else 1

    def sum(self, local: Array) -> Array:
        """The sum over ranks, equal to the last bit on all of them, so that they take the same branches."""
        if self.size == 1:
            return local
        total = np.empty(np.shape(local))
        self.communicator.Reduce(np.asarray(local, dtype=float, order="C"), total)
        self.communicator.Bcast(total)
        return total

    def gather[T](self, local: T) -> list[T]:
        """Every rank's value, on every rank."""
        return self.communicator.allgather(local) if self.size > 1 else [local]

    def on_first[T](self, work: Callable[[], T]) -> T:
        """Run `work` on the first rank alone; all ranks get its result or its exception."""
        if self.size == 1:
            return work()
        with self.jointly():
            result = work() if self.rank == 0 else None
        return self.communicator.bcast(result)

    @contextmanager
    def jointly(self) -> Iterator[None]:
        """Raise on every rank if the block fails on any. The block itself must not communicate."""
        try:
            yield
        except Exception as error:
            foreign = RuntimeError(f"rank {self.rank} failed with {type(error).__name__}: {error}")
            self.gather(error if isinstance(error, HybridError) else foreign)
            raise
        for failure in self.gather(None):
            if failure is not None:
                raise failure


ALONE = Ranks()


def world() -> Ranks:
    """All processes of this MPI job, or this process alone outside one."""
    if "mpi4py.MPI" in sys.modules or any(name in os.environ for name in _LAUNCHER_VARIABLES):
        from mpi4py import MPI

        return Ranks(MPI.COMM_WORLD)
    return ALONE
