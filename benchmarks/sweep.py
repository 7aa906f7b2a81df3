"""Does the neural solver ever report a wrong answer as solved? A seeded sweep of random problems.

Shooting judges the radial ones. Finite elements judge the others, which lie in space and in the plane by turns.

python benchmarks/sweep.py [--radial 300] [--asymmetric 20] [--seed 0]
"""

import argparse
import collections
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from sweeping import Verdict, asymmetric_verdicts, radial_verdicts


def report(title: str, problems: Iterable[list[Verdict]]) -> None:
    tally, errors, began = collections.Counter(), [], time.process_time()
    for verdicts in problems:
        for verdict in verdicts:
            tally[verdict.name] += 1
            errors += [verdict.error] * (verdict.name != "refused")
            if verdict.name != "solved":
                print(f"{verdict.name}: {verdict.problem.description()}: {verdict.remark}", flush=True)
    if errors:
        print(f"{title}: {dict(tally)} in {time.process_time() - began:.0f} s")
        print(f"energy errors, relative to A: median {np.median(errors):.0e}, largest {max(errors):.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--radial", type=int, default=300)
    parser.add_argument("--asymmetric", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    radial, asymmetric = (np.random.default_rng(options.seed) for _ in range(2))
    report("radial", (radial_verdicts(radial) for _ in range(options.radial)))
    report("asymmetric", (asymmetric_verdicts(asymmetric, 3 - i % 2) for i in range(options.asymmetric)))
