"""Real MPI jobs, started from a test process that may itself have initialised MPI."""

import os
import subprocess


def mpirun(ranks, *command, timeout=600):
    environment = dict(os.environ, OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")
    arguments = ["mpirun", "-n", str(ranks), *map(str, command)]
    return subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=timeout)
