"""A surrogate's errors against solved instances, and the promise that they must keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.solution import Solution
from hybrid.solution.compare import compare
from hybrid.surrogate.operator import Operator
from hybrid.surrogate.prediction import Predictions

GOAL = 1e-3  # pairs are added until every error is below it; a jump of V alone costs over half of it
PROMISE = 5e-3  # a worse surrogate is not saved: half a percent leaves room for the instances not tried

_SUBJECTS = {
    "error_sobolev": "state",
    "error_multiplier": "multiplier",
    "error_mass": "mass",
    "error_energy": "energy",
    "error_peak": "peak",
}


def errors_of(operator: Operator, instances: Array, solutions: Sequence[Solution]) -> dict[str, Array]:
    """The predictions' relative errors against `solutions`, and their residuals."""
    other_name = "error_multiplier" if operator.family.gives_mass else "error_mass"
    names = ("error_sobolev", other_name, "error_energy", "error_peak", "residual_weighted")
    rows = np.full((len(solutions), len(names)), np.inf)
    predictions = Predictions.of(operator, instances, np.inf)
    for row, prediction, solution in zip(rows, predictions, solutions, strict=True):
        if not (np.isfinite(prediction.energy) and prediction.peak > 0):
            continue
        comparison = compare(prediction, solution)
        if operator.family.gives_mass:  # in a trap λ passes through zero, as J does
            floor = solution.kinetic / solution.mass**solution.problem.p / 10
            other = abs(prediction.multiplier - solution.multiplier) / max(abs(solution.multiplier), floor)
        else:
            other = abs(prediction.mass / solution.mass - 1)
        peak, residual = abs(prediction.peak / solution.peak - 1), prediction.diagnostics["residual_weighted"]
        row[:] = comparison.sobolev, other, comparison.energy, peak, residual
    return dict(zip(names, np.where(np.isnan(rows), np.inf, rows).T, strict=True))


@dataclass(frozen=True)
class Trial:
    """An operator's errors at some instances."""

    operator: Operator
    instances: Array
    errors: dict[str, Array]

    @classmethod
    def of(cls, operator: Operator, instances: Array, solutions: Sequence[Solution]) -> Self:
        return cls(operator, instances, errors_of(operator, instances, solutions))

    def extended(self, instances: Array, solutions: Sequence[Solution]) -> "Trial":
        if not solutions:
            return self
        more = errors_of(self.operator, instances, solutions)
        errors = {name: np.append(self.errors[name], more[name]) for name in more}
        return Trial(self.operator, np.vstack([self.instances, instances]), errors)

    @property
    def largest(self) -> Array:
        """Of each instance's errors."""
        return np.array([x for name, x in self.errors.items() if name in _SUBJECTS], float).max(axis=0)

    @property
    def worst(self) -> float:
        return float(self.largest.max())

    def require_promise(self, pairs: int) -> None:
        if self.worst <= PROMISE:
            return
        family, index = self.operator.family, self.largest.argmax()
        name = next(name for name, x in self.errors.items() if x[index] == self.worst)
        failed = self.instances[self.largest > PROMISE]
        spans = zip(family.names, failed.min(axis=0), failed.max(axis=0), strict=True)
        where = " and ".join(f"{key} from {low:.4g} to {high:.4g}" for key, low, high in spans)
        raise NotConverged(
            f"The surrogate's {_SUBJECTS[name]} is off by {self.worst:.2%} at {family.label(self.instances[index])}, "
            f"with {pairs} pairs; the limit is {PROMISE:.1%}. The instances that fail have {where}. Narrow the "
            "ranges to leave them out, and use solve there. If the state changes fast there, as near a fold, more "
            "--pairs help too: those that are solved are kept. If V is singular, or far narrower than the state, "
            "they do not.",
            "unresolved",
        )
