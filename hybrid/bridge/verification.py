"""The verdict on a solution or a candidate."""

import dataclasses
import logging
import math
import time
from dataclasses import dataclass, field
from typing import Any

from hybrid.bridge.bounds import enclose
from hybrid.bridge.estimate import estimate_error
from hybrid.bridge.fields import Fields, gathered_fields
from hybrid.bridge.plan import plan_for
from hybrid.bridge.state import State
from hybrid.errors import InputError
from hybrid.fem.assembly import dof_count
from hybrid.parallel import Ranks
from hybrid.problem.settings import Accuracy
from hybrid.solution import Solution

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Verification:
    """A figure that does not apply is None, and one of the `notes` says why."""

    residual_lower: float | None = None  # bounds of the residual's norm in the dual of W^{1,p}(R^N)
    residual_upper: float | None = None
    residual_strong: float | None = None  # ‖ϱ‖ in L^p′
    error_l2: float | None = None  # estimated, relative
    morse_index: int | None = None
    growth_rate: float | None = None
    stable: bool | None = None
    dofs: int | None = None
    ranks: int
    seconds: float
    notes: tuple[str, ...] = ()
    fields: Fields | None = field(default=None, repr=False, compare=False)

    def figures(self) -> dict[str, Any]:
        """The fields of the JSON report."""
        names = (entry.name for entry in dataclasses.fields(self))
        return {name: getattr(self, name) for name in names if name not in ("notes", "fields")}


def verify(
    solution: Solution, *, accuracy: Accuracy = "default", mesh: str | None = None, ranks: Ranks
) -> Verification:
    """All ranks call this together, with the same solution, and get the same result."""
    if mesh is not None:
        raise InputError("A verification makes its own mesh. Leave the mesh out.")
    began = time.perf_counter()

    def seconds() -> float:
        return max(ranks.gather(time.perf_counter() - began))

    with ranks.jointly():
        state = State.of(solution)
    if not state.radial and solution.problem.dim > 3:
        note = (
            "Nothing can be verified: without radial symmetry, finite elements reach three dimensions only."
        )
        return Verification(ranks=ranks.size, seconds=seconds(), notes=(note,))
    bounds = enclose(state, plan_for(state, accuracy), ranks)
    if not math.isfinite(bounds.lower):
        return Verification(ranks=ranks.size, seconds=seconds(), notes=bounds.notes)
    log.info("Estimating the error")
    estimate = estimate_error(bounds.enclosure)
    lower, upper, strong = (
        float(bound * state.residual_unit) if math.isfinite(bound) else None
        for bound in (bounds.lower, bounds.upper, bounds.strong)
    )
    return Verification(
        residual_lower=lower,
        residual_upper=upper,
        residual_strong=strong,
        error_l2=estimate.relative_l2,
        dofs=dof_count(bounds.enclosure.space.functions),
        fields=gathered_fields(bounds.enclosure, estimate.values),
        notes=bounds.notes + estimate.notes,
        ranks=ranks.size,
        seconds=seconds(),
    )
