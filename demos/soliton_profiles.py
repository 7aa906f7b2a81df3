"""Tables 3, 6, 12, 16, 20 and 24 of "Soliton Profiles in 1D", beside the published errors, with its figures.

python demos/soliton_profiles.py [--out out/soliton_profiles] [--seeds 0 1 2] [--rows weinstein …] [--powers 3 5 7]

All 72 runs take about an hour on one core. Each is kept in the output folder as it ends, and is not run again;
`--seeds` with no number only prints and draws what is there. `--shorten 10` takes a tenth of the steps.
"""

import argparse
import itertools
import json
import math
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hybrid import NotConverged, solve_soliton
from hybrid.papers.soliton.equation import Equation
from hybrid.papers.soliton.recipes import published

POWERS = (3, 5, 7)
PLOTTED = np.linspace(0, 10, 201)


class Row(NamedTuple):
    table: int
    figure: int
    method: str
    optimiser: str
    error_max: tuple[float, ...]  # as published, by power
    error_l2: tuple[float, ...]


ROWS = {
    "pinn-lbfgs": Row(3, 1, "pinn", "lbfgs", (7.16e-3, 8.03e-3, 2.41e-3), (5.86e-3, 7.03e-3, 2.19e-3)),
    "pinn-adam-lbfgs": Row(
        3, 2, "pinn", "adam-lbfgs", (7.90e-3, 5.67e-3, 2.37e-3), (6.46e-3, 4.92e-3, 2.23e-3)
    ),
    "pinn-gn": Row(6, 3, "pinn", "gn", (1.19e-4, 6.84e-5, 2.68e-3), (9.81e-5, 5.98e-5, 2.39e-3)),
    "pinn-adam-gn": Row(6, 4, "pinn", "adam-gn", (1.42e-4, 5.83e-4, 9.56e-4), (1.16e-4, 5.07e-4, 8.58e-4)),
    "ff-pinn": Row(12, 6, "ff-pinn", "adam-lbfgs", (5.09e-4, 4.62e-4, 3.99e-4), (6.85e-4, 7.60e-4, 7.27e-4)),
    "ritz": Row(16, 7, "ritz", "adam-gn", (4.30e-6, 1.22e-5, 3.20e-3), (9.26e-6, 6.05e-6, 2.42e-3)),
    "nehari": Row(20, 8, "nehari", "adam-gn", (1.69e-7, 5.22e-6, 2.28e-4), (2.73e-7, 4.56e-6, 1.38e-4)),
    "weinstein": Row(24, 9, "weinstein", "adam-gn", (4.83e-8, 5.24e-6, 2.80e-4), (6.09e-8, 2.32e-6, 1.45e-4)),
}


def run(row, power, seed, shorten):
    steps = {}
    if shorten > 1:
        *warm_up, refinement = published(row.method, row.optimiser).stages
        if warm_up:
            steps["adam_steps"] = warm_up[0].steps // shorten
        steps["refinement_steps"] = math.ceil(refinement.steps / shorten)
    began = time.process_time()
    try:
        soliton = solve_soliton(
            power, method=row.method, preset="paper", optimiser=row.optimiser, seed=seed, **steps
        )
    except NotConverged as error:
        return {"failure": str(error), "cpu_seconds": time.process_time() - began}
    return soliton.figures() | {
        "cpu_seconds": time.process_time() - began,
        "history": soliton.history,
        "profiles": [(step, curve(PLOTTED).tolist()) for step, curve in soliton.checkpoints],
    }


def kept(folder, name, power):
    return [json.loads(file.read_text()) for file in sorted(folder.glob(f"{name}_{power}_*.json"))]


def print_tables(folder):
    """A run on a wrong branch counts with an infinite error."""
    print(
        "| table | row | power | seeds | failed | L∞ | published | ratio | L² | published | objective | CPU s |"
    )
    print("| --- " * 12 + "|")
    for (name, row), (column, power) in itertools.product(ROWS.items(), enumerate(POWERS)):
        if runs := kept(folder, name, power):
            error_max, error_l2, objective, seconds = (
                np.median([run.get(key, math.inf) for run in runs])
                for key in ("error_max", "error_l2", "objective", "cpu_seconds")
            )
            cells = [
                *(row.table, name, power, len(runs), sum("failure" in run for run in runs)),
                *(
                    f"{error_max:.1e}",
                    f"{row.error_max[column]:.1e}",
                    f"{error_max / row.error_max[column]:.2g}",
                ),
                *(f"{error_l2:.1e}", f"{row.error_l2[column]:.1e}"),
                *(f"{objective:.6f}" if objective > 0.1 else f"{objective:.1e}", f"{seconds:.0f}"),
            ]
            print("| " + " | ".join(map(str, cells)) + " |")


def draw(folder, name, run):
    figure = Figure(figsize=(10, 4), layout="constrained")
    losses, profiles = figure.subplots(1, 2)
    for optimiser, steps in itertools.groupby(enumerate(run["history"], 1), lambda step: step[1][0]):
        losses.semilogy(*np.array([(count, step[2]) for count, step in steps]).T, label=optimiser)
    losses.set(xlabel="step", ylabel="what the optimiser lowers", title=f"{name}, power {run['power']:g}")
    for step, values in run["profiles"]:
        profiles.plot(PLOTTED, values, label=f"step {step}")
    profiles.plot(PLOTTED, Equation(run["power"]).exact(PLOTTED), "k--", label="exact")
    profiles.set(xlabel="x", ylabel="Q")
    losses.legend()
    profiles.legend()
    figure.savefig(folder / f"figure_{ROWS[name].figure}.png", dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("out/soliton_profiles"))
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--powers", type=int, nargs="+", choices=POWERS, default=POWERS)
    parser.add_argument("--shorten", type=int, default=1)
    options = parser.parse_args()
    folder = options.out / f"shortened_{options.shorten}" if options.shorten > 1 else options.out
    folder.mkdir(parents=True, exist_ok=True)
    for seed, name, power in itertools.product(options.seeds, options.rows, options.powers):
        file = folder / f"{name}_{power}_{seed}.json"
        if not file.exists():
            result = run(ROWS[name], power, seed, options.shorten)
            file.write_text(json.dumps(result))
            outcome = result.get("failure") or f"L∞ error {result['error_max']:.1e}"
            print(f"{name}, power {power}, seed {seed}, {result['cpu_seconds']:.0f} s: {outcome}", flush=True)
    print_tables(folder)
    for name in ROWS:
        # The paper draws the quintic case.
        solved = [run for power in (5, 3, 7) for run in kept(folder, name, power) if "failure" not in run]
        if solved:
            draw(folder, name, solved[0])
    print(f"The figures are in {folder}.")


if __name__ == "__main__":
    main()
