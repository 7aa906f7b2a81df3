"""The main command on one and on two single-threaded ranks: wall time, start-up included, and peak memory.

python benchmarks/main_command.py [--repeats 2]
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from launching import mpirun  # noqa: E402


def run(ranks: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = (
            "hybrid",
            "solve",
            ROOT / "demos" / "two_wells.toml",
            "--verify",
            "--json",
            "--out",
            folder,
        )
        began = time.perf_counter()
        finished = mpirun(ranks, *command)
        seconds = time.perf_counter() - began
    finished.check_returncode()
    report = json.loads(finished.stdout)
    solving, verifying = report["seconds"], report["verification"]["seconds"]
    print(
        f"{ranks} rank(s): {seconds:.1f} s, of which {solving:.1f} s to solve and {verifying:.1f} s to verify",
        flush=True,
    )
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2, help="the first run may also compile the forms")
    times = [(run(1), run(2)) for _ in range(parser.parse_args().repeats)]
    one, two = (min(column) for column in zip(*times, strict=True))
    largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    print(f"Two ranks are {one / two:.2f} times as fast as one. The largest process takes {largest:.2f} GB.")
