"""The surrogate of demos/bump_family.toml against shooting, its speed, and what the physics terms add.

python benchmarks/surrogate.py [--out out/bump_family] [--count 200] [--timed 20] [--pairs N]

The pairs and the shooting references stay in --out, so a second run only trains and times.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import hybrid
from hybrid.process.parallel import ALONE
from hybrid.surrogate import Family, read_family, train_surrogate
from hybrid.surrogate.pairs import drawn, solved

FILE = Path(__file__).parents[1] / "demos" / "bump_family.toml"
FEW_PAIRS = 40  # where the physics terms have most to add
TESTED = 77  # a stream of instances that training does not use


def timed(function, *arguments, **keywords):
    began = time.process_time()
    return function(*arguments, **keywords), time.process_time() - began


def by_name(family, instances):
    return dict(zip(family.names, instances.T, strict=True))


def accuracy(title, surrogate, instances, references) -> bool:
    predictions = surrogate.predict(**by_name(surrogate.family, instances))
    comparisons = [hybrid.compare(*both) for both in zip(predictions, references, strict=True)]
    errors = np.array([(each.sobolev, each.multiplier, each.energy) for each in comparisons])
    table = np.column_stack([errors, predictions.diagnostics["residual_weighted"]])
    print(f"{title:36}" + "".join(f"{np.median(column):11.1e}{column.max():9.1e}" for column in table.T))
    return np.median(errors, axis=0).max() <= 1e-3 and errors.max() <= 1e-2


def speed(surrogate, instances, references) -> None:
    family, rows = surrogate.family, []
    hybrid.solve(family.member(instances[-1]), method="ritz")  # the first solve pays for imports
    for instance, reference in zip(instances, references, strict=True):
        (prediction,) = surrogate.predict(**by_name(family, instance))
        # Each solve of a new potential first surveys it. The survey is cached, so both get a new one.
        twin = family.member(instance * (1 - 1e-9))
        polished, polishing = timed(hybrid.solve, prediction.problem, method="ritz", start=prediction)
        cold = timed(hybrid.solve, twin, method="ritz")[1]
        rows.append((cold, polishing, hybrid.compare(polished, reference).sobolev))
    cold, polishing, error = np.array(rows).T
    batch = drawn(family, 20_000, TESTED)
    each = timed(surrogate.predict, **by_name(family, batch))[1] / len(batch)
    print(f"\ncold solve {cold.mean():.3f} s; batched prediction with diagnostics {1e6 * each:.1f} µs")
    print(f"solve / prediction: {cold.mean() / each:,.0f} (target: at least 1,000)")
    print(f"polishing / cold solve: {polishing.sum() / cold.sum():.2f} (target: at most 0.5)")
    print(f"worst H¹ error after polishing: {error.max():.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/bump_family"))
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--timed", type=int, default=20)
    parser.add_argument("--pairs", type=int)
    options = parser.parse_args()

    family = read_family(FILE)
    by_shooting = Family(**family.description() | {"solver": {"method": "shooting"}})
    instances = drawn(family, options.count, TESTED)
    folders = {options.out / "judged" / f"{index:04d}": row for index, row in enumerate(instances)}
    references = solved(by_shooting, folders, False, ALONE)

    print(f"Relative errors on {options.count} unseen instances: median, worst")
    print(f"{'':36}" + "".join(f"{name:>20}" for name in ("H¹", "λ", "energy", "weighted residual")))
    for pairs in (FEW_PAIRS, options.pairs):
        for physics in (False, True):
            surrogate, seconds = timed(train_surrogate, family, options.out, pairs=pairs, physics=physics)
            count = surrogate.report["pairs"] + surrogate.report["added_pairs"]
            title = f"{count} pairs, {'all terms' if physics else 'data alone'}, {seconds:.0f} s"
            is_met = accuracy(title, surrogate, instances, references)
    print("The seconds include the solves that were missing.")
    print(f"Last row, median ≤ 1e-3 and worst ≤ 1e-2: {'met' if is_met else 'MISSED'}")
    speed(surrogate, instances[: options.timed], references[: options.timed])
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
