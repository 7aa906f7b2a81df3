"""Does the neural solver ever report a wrong answer as solved? A seeded sweep of random radial problems.

Each is drawn by its multiplier and shot. What shooting finds is then posed by multiplier and by mass.

python benchmarks/sweep.py [--count 300] [--seed 0]
"""

import argparse
import collections
import time

import numpy as np
from shooting_accuracy import random_problem

import hybrid

PROMISE = 1e-4  # of ‖∇u‖_p^p, in the energy


def outcome(problem: hybrid.Problem, truth: hybrid.Solution) -> tuple[str, float]:
    state = "auto" if problem.mass is None else truth.state
    try:
        found = hybrid.solve(problem, symmetry="radial", state=state)
    except hybrid.SolveError:
        return "refused", 0.0
    error = abs(found.energy - truth.energy) / truth.kinetic
    if error < PROMISE:
        return "solved", error
    # Solutions need not be unique. A second one counts only if finite elements, started from it, confirm it.
    try:
        check = hybrid.solve(problem, method="fem", symmetry="radial", state=state, start=found)
    except hybrid.SolveError:
        return "WRONG", error
    error = abs(found.energy - check.energy) / check.kinetic
    return "another solution" if error < PROMISE else "WRONG", error


def sweep(count: int, seed: int) -> None:
    rng, tally, errors, began = np.random.default_rng(seed), collections.Counter(), [], time.process_time()
    while tally.total() < 2 * count:
        problem = random_problem(rng, 10, (1.3, 4.0))
        try:
            truth = hybrid.solve(problem, method="shooting")
        except hybrid.SolveError:
            continue
        if not 1e-30 < truth.peak < 1e30 or truth.state == "critical":
            continue
        for posed in (problem, problem.replace(mass=truth.mass)):
            verdict, error = outcome(posed, truth)
            tally[verdict] += 1
            errors.append(error)
            if verdict != "solved":
                print(f"{verdict}: {posed.description()}", flush=True)
    print(dict(tally), f"in {time.process_time() - began:.0f} s")
    print(f"energy errors, relative to A: median {np.median(errors):.0e}, largest {max(errors):.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    sweep(options.count, options.seed)
