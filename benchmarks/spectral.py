"""The spectral solver: its errors, its time against the network's, on two ranks, and as its grid grows.

python benchmarks/spectral.py [accuracy] [command] [growth]
"""

import argparse
import json
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

import hybrid
from hybrid.driver import starts
from hybrid.problem import Settings
from hybrid.spectral.device import Device
from hybrid.spectral.result import Stage, accepted
from hybrid.spectral.solver import Solver

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from launching import finished, mpirun  # noqa: E402
from references import NOT_RADIAL, ROWS, placed, placed_points, problem_of  # noqa: E402

TRAP = ("--dim", 3, "--q", 4, "--mass", 1.5, "--potential", "0.2*x^2+y^2+2*z^2+4*cos(x)^2")
LATTICE = ("--dim", 3, "--q", 4, "--multiplier", 2.5, "--potential", "2*(sin(x)^2+sin(y)^2+sin(z)^2)")
REPEATS = 5


def accuracy() -> None:
    """The rows have ten digits. Further ones, and the profile, are judged by a finer solve in another placement."""
    for setting in ("default", "high"):
        rows = []
        for name in NOT_RADIAL:
            for given in ("mass", "multiplier"):
                problem = problem_of(name, given)
                plain, turned = (hybrid.solve(each, accuracy=setting) for each in (problem, placed(problem)))
                best = hybrid.solve(problem, accuracy="high")
                points = np.random.default_rng(0).normal(size=(4000, problem.dim))
                truth = best(points)
                for found, at in ((plain, points), (turned, placed_points(points))):
                    energies = np.array([ROWS[name]["energy"], best.energy])
                    profile = np.linalg.norm(found(at) - truth) / np.linalg.norm(truth)
                    rows.append([*abs(found.energy / energies - 1), profile, found.seconds])
        row, energy, profile, slowest = np.max(rows, axis=0)
        print(
            f"{setting}: energy {row:.0e} against the rows and {energy:.0e} against the finer solve, "
            f"profile {profile:.0e}; {np.median(rows, axis=0)[-1]:.2f} s, at most {slowest:.2f} s"
        )


def timed(*arguments: object, ranks: int = 0) -> np.ndarray:
    """The least wall seconds of the solve and of the whole command. It takes all the cores."""
    command = (
        "env",
        "-u",
        "OMP_NUM_THREADS",
        "-u",
        "MKL_NUM_THREADS",
        "hybrid",
        "solve",
        *arguments,
        "--json",
    )
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        job = mpirun(ranks, *command) if ranks else finished(*command)
        job.check_returncode()
        times.append([json.loads(job.stdout)["seconds"], time.perf_counter() - began])
    return np.min(times, axis=0)


def command() -> None:
    demo = ROOT / "demos" / "two_wells.toml"
    pairs = {
        "two wells, spectral over ritz": [timed(demo, "--method", each) for each in ("spectral", "ritz")]
    }
    for name, problem in (("a lattice in a trap", TRAP), ("a wide state in a lattice", LATTICE)):
        pairs[f"{name}, two ranks over one"] = [timed(*problem, ranks=ranks) for ranks in (2, 1)]
    for title, (ours, theirs) in pairs.items():
        for part, one, other in zip(("solving", "the command"), ours, theirs, strict=True):
            print(f"{title}, {part}: {one:.2f} s / {other:.2f} s = {one / other:.2f}")


def growth() -> None:
    """The last grid's whole work, from the same sketch. That of one product is points × the nodes of all axes."""
    problem, settings = problem_of("two wells", "multiplier"), Settings()
    start = starts.continuing(problem, settings, hybrid.solve(problem))
    solver = Solver(problem, start, settings, Device())
    usual, coarse = solver._first_state(start.guess).grid, solver._sketched()
    figures = []
    for grid in (usual, usual.finer(1.45), usual.finer(2.15)):
        began = time.process_time()
        tracemalloc.start()
        stage = Stage.of(solver._on_grid(problem, coarse.state, grid, 3e-8)[0].solved(), 3e-8)
        accepted(stage, stage, settings, start.sector, False, [])
        memory, seconds = tracemalloc.get_traced_memory()[1], time.process_time() - began
        tracemalloc.stop()
        figures.append(np.array([grid.size, grid.size * sum(grid.shape), seconds, memory]))
        print(
            "points × {:.1f}, work × {:.1f}: time × {:.1f}, memory × {:.1f};".format(
                *figures[-1] / figures[0]
            ),
            f"{memory / grid.size:.0f} bytes for each of {grid.size} points",
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, command, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    for name in parser.parse_args().parts or parts:
        parts[name]()
