"""Where a job of `gmsh_jobs` runs. A process has one gmsh, whose options, models, views and log are global."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any, Literal

from hybrid.process.state import signal_handlers_kept

type Job = Literal["ball", "read", "write"]

_one_at_a_time = threading.Lock()


class GmshError(Exception):
    """Why gmsh failed, as a clause."""


def run(job: Job, *arguments: Any) -> Any:
    """In this process, unless the user is working with gmsh here."""
    with _one_at_a_time:
        jobs = _jobs()
        if not jobs.gmsh.isInitialized():
            try:
                return jobs.perform(job, list(arguments))
            except jobs.Failure as error:
                raise GmshError(str(error)) from None
    return run_apart(job, *arguments)


def run_apart(job: Job, *arguments: Any) -> Any:
    """In a process of its own, which may crash. One argument may be a function of a number."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("gmsh_jobs.py"))]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"}
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    function: Any = next(filter(callable, arguments), None)
    message: Any = job, [... if callable(each) else each for each in arguments]
    with contextlib.suppress(BrokenPipeError), subprocess.Popen(command, env=environment, **pipes) as child:
        assert child.stdin and child.stdout
        try:
            while True:
                pickle.dump(message, child.stdin)
                child.stdin.flush()
                kind, content = pickle.load(child.stdout)
                if kind == "result":
                    return content
                if kind == "failure":
                    raise GmshError(content)
                message = float(function(content))
        except (EOFError, pickle.UnpicklingError):
            pass
        finally:
            child.kill()
    raise GmshError("gmsh crashed on it")


@cache
def _jobs() -> Any:
    with signal_handlers_kept():  # gmsh links to MPI's UCX, which takes SIGHUP as it loads
        from hybrid.mesh import gmsh_jobs
    return gmsh_jobs
