"""The independently computed solutions that tests and benchmarks compare with."""

import tomllib
from pathlib import Path

from hybrid.problem import Problem

_TABLES = tomllib.loads(Path(__file__).with_name("reference_values.toml").read_text(encoding="utf-8"))
ROWS = {row["name"]: row for row in _TABLES["solution"]}
FOLDS = _TABLES["fold"]


def problem_of(name, given="mass", **changes):
    """The row's problem, posed by its "mass" or by its "multiplier"."""
    row = ROWS[name]
    return Problem(**{key: row[key] for key in ("dim", "p", "q", "potential", given)}).replace(**changes)


def energy_error(solution, energy):
    """Relative to |J|, or to a tenth of ‖∇u‖^p where J is near zero."""
    return abs(solution.energy - energy) / max(abs(energy), solution.kinetic / 10)
