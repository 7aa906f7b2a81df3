"""The resident memory and the open files of one process over a hundred solves or verifications.

python benchmarks/memory.py [--count 100] [--jobs ritz shooting fem verify plane] [--same]
"""

import argparse
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import hybrid

WARM_UP = 40  # calls that fill the caches, of which the largest has 32 entries


def problem(index: int) -> hybrid.Problem:
    """Another one for each index, so that no cache is hit."""
    share = index * 0.618034 % 1
    return hybrid.Problem(
        dim=1 + index % 3, q=3.5 + share, multiplier=-2 - share, potential=f"-{0.5 + share / 2} * exp(-r^2)"
    )


def in_the_plane(posed: hybrid.Problem) -> object:
    """Without symmetry, which brings in gmsh, multigrid and SLEPc."""
    anisotropic = posed.replace(dim=2, potential=posed.description()["potential"] + " * exp(-y^2)")
    return hybrid.verify(hybrid.solve(anisotropic, method="fem", accuracy="low"), accuracy="low")


JOBS: dict[str, Callable[[hybrid.Problem], object]] = {
    "ritz": lambda posed: hybrid.solve(posed, method="ritz"),
    "shooting": lambda posed: hybrid.solve(posed, method="shooting"),
    "fem": lambda posed: hybrid.solve(posed, method="fem"),
    "verify": lambda posed: hybrid.verify(hybrid.solve(posed, method="shooting")),
    "plane": in_the_plane,
}


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def open_files() -> int:
    return len(list(Path("/proc/self/fd").iterdir()))


def measure(name: str, count: int, varied: bool) -> str:
    sizes, files = [], []
    for index in range(WARM_UP + count):
        JOBS[name](problem(index if varied else 2))
        sizes.append(resident_megabytes())
        files.append(open_files())
    marks = ", ".join(f"{sizes[WARM_UP - 1 + part * count // 4]:.1f}" for part in range(5))
    return f"{marks} MB; {files[-1] - files[WARM_UP - 1]} more open files"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--same", action="store_true", help="repeat one problem")
    options = parser.parse_args()
    print(f"After {WARM_UP} calls, and after each quarter of {options.count} more:")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for job in options.jobs:
            print(f"{job:9}", pool.submit(measure, job, options.count, not options.same).result(), flush=True)
