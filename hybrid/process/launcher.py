"""What the launcher has started, and starting MPI so that it fits."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hybrid.errors import InputError
from hybrid.process.state import environment, signal_handlers_kept

FITTING_LAUNCHERS = "./run mpirun …, or srun --mpi=pmi2"

_RANKS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_PMI = ("PMI_SIZE", "PMI_FD", "PMI_PORT")  # of a launcher that speaks MPICH's own protocols
_PMIX = ("PMIX_RANK", "PMIX_NAMESPACE")
# Ranks in different user namespaces may neither open each other's /proc/PID/fd nor read each other's memory.
_ACROSS_NAMESPACES = {"UCX_POSIX_USE_PROC_LINK": "n", "MPIR_CVAR_CH4_CMA_ENABLE": "0"}
_ALL_USERS = ["0", "0", str(2**32 - 1)]  # the uid_map of the machine's own namespace


def launched_processes() -> int:
    """At least how many processes the launcher started."""
    counts = {name: int(text) for name in _SIZES if (text := os.getenv(name, "")).isdigit()}
    counts |= {name: int(text) + 1 for name in _RANKS if (text := os.getenv(name, "")).isdigit()}
    if "SLURM_PTY_PORT" in os.environ:  # an interactive shell, whose commands run once
        counts.pop("SLURM_STEP_NUM_TASKS", None)
    return max(counts.values(), default=1)


def running_mpi() -> Any:
    """`mpi4py.MPI` if it has been started and has not ended, and otherwise `None`."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


def has_job_to_join() -> bool:
    launched = launched_processes() > 1 or any(name in os.environ for name in _RANKS)
    return launched and find_spec("mpi4py") is not None and not _launcher_is_foreign()


def require_fitting_launcher() -> None:
    """For work that runs on MPI."""
    if _launcher_is_foreign():
        raise InputError(
            "This needs MPI, but the launcher speaks PMIx, as srun --mpi=pmix and Open MPI's mpirun do, and "
            f"mpi4py's MPICH is built without it. Start the command with {FITTING_LAUNCHERS}.",
            "launcher",
        )


def started_mpi() -> Any:
    """`mpi4py.MPI`. The package starts MPI nowhere else."""
    if "mpi4py.MPI" not in sys.modules:
        changes: dict[str, str | None] = {}
        if _in_user_namespace():
            changes |= {name: os.getenv(name, value) for name, value in _ACROSS_NAMESPACES.items()}
        if _pmix_is_in_the_way():  # also under our own mpirun, from a shell that srun has started
            changes |= {name: None for name in os.environ if name.startswith("PMIX_")}
        with environment(changes), signal_handlers_kept():  # UCX takes SIGHUP and the signals of faults
            from mpi4py import MPI  # noqa: F401
    if not (mpi := running_mpi()):
        raise InputError(
            "This needs MPI, which is not running. Call it between MPI.Init() and MPI.Finalize().", "launcher"
        )
    return mpi


def unlink_shared_memory(ending: bool = True) -> None:
    """MPI and OpenMP remove their files in /dev/shm only if they end in order. An open one stays usable."""
    owners = "mpich|ucx" if ending else "mpich"  # a rank opens another's file of UCX when it first needs it
    with suppress(OSError):
        mapped = Path("/proc/self/maps").read_text(errors="replace")
        for name in set(re.findall(rf"/dev/shm/(?:{owners})_shm_\w+$", mapped, re.MULTILINE)):
            Path(name).unlink(missing_ok=True)
        Path(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}").unlink(missing_ok=True)


def _launcher_is_foreign() -> bool:
    return not any(name in os.environ for name in _PMI) and _pmix_is_in_the_way()


def _pmix_is_in_the_way() -> bool:
    """MPICH that is built without PMIx aborts the process at the sight of these variables."""
    return any(name in os.environ for name in _PMIX) and _lacks_pmix()


@cache
def _lacks_pmix() -> bool:
    # Asked in another process, since mpi4py starts MPI on its first import or never.
    code = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.Get_library_version())"
    version = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True).stdout
    return "MPICH configure" in version and not re.search(r"--with-pmi(x(?!=no)|\w*=pmix)", version)


def _in_user_namespace() -> bool:
    users = Path("/proc/self/uid_map")
    return users.exists() and users.read_text().split() != _ALL_USERS
