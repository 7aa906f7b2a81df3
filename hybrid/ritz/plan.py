"""The networks and rules that a solve climbs through, by accuracy."""

from dataclasses import dataclass
from typing import NamedTuple

from hybrid.problem.settings import Accuracy
from hybrid.ritz.frame import ChartFrame


class Stage(NamedTuple):
    width: int
    fineness: float  # of the rule: see ChartFrame.rule


@dataclass(frozen=True)
class Plan:
    settling: Stage
    stages: tuple[Stage, ...]
    goal: float  # for the weighted residual; the energy's error is about a tenth of its square
    first_goal: float  # the same at the first stage
    smoothing: float  # ε of the regularised flux while settling; a tenth of it starts the first stage
    polish: bool
    replicates: int  # of a Monte-Carlo rule, for the reported figures

    def goal_at(self, stage: Stage) -> float:
        return self.first_goal if stage == self.stages[0] else self.goal

    @property
    def settled(self) -> float:
        """A change of the energy that is as good as the goal: where p ≠ 2 or V is rough, the residual stays large."""
        return 3 * self.goal**2

    @property
    def tolerance(self) -> float:
        """The least gain of a step that counts: a hundredth of the energy's error at the goal."""
        return 1e-3 * self.goal**2


# The settling stage, the refining ones, and the goals at the accuracies low, default and high.
_RADIAL = ((12, 0.4), (64, 1.0), (128, 1.8), (256, 3.4), (512, 6.6)), (1e-4, 1e-6, 1e-7)
_SAMPLED = ((48, 0.85), (128, 1.0), (256, 1.2), (512, 1.42), (768, 1.7)), (1e-2, 3e-3, 3e-4)
_BY_DIMENSION = {
    1: (((16, 0.65), (64, 1.0), (128, 1.5), (256, 2.2), (512, 3.3)), (1e-3, 1e-5, 1e-6)),
    2: (((24, 0.65), (160, 0.8), (448, 1.2), (896, 1.8), (1536, 2.6)), (1e-3, 5e-5, 1e-6)),
    3: (((24, 0.65), (192, 0.9), (704, 1.25), (1280, 1.6), (2048, 2.1)), (3e-3, 1.5e-4, 1e-5)),
}
REPLICATES = {"low": 16, "default": 64, "high": 128}  # of a Monte-Carlo rule


def plan_for(frame: ChartFrame, accuracy: Accuracy) -> Plan:
    chart, level = frame.chart, ("low", "default", "high").index(accuracy)
    sizes, goals = _RADIAL if chart.radial else _BY_DIMENSION.get(chart.dim, _SAMPLED)
    settling, *stages = (Stage(*size) for size in sizes)
    polish = (chart.radial and chart.dim > 3) or (accuracy == "high" and (chart.radial or chart.p == 2))
    # Newton overshoots where the singular flux passes through zero, which a radial chart keeps off its nodes.
    smoothing = 0.1 if chart.p < 2 and not chart.radial else 0.0
    goal = goals[level] * (chart.dim / 4 if frame.is_sampled else 1)
    # A narrow network's residual is smoother, so the same size of it means a larger error.
    first_goal = goal if chart.radial or accuracy == "low" else goal / 3
    # Radial stages are cheap, so no accuracy forgoes one.
    return Plan(
        settling,
        tuple(stages if chart.radial else stages[: 2 + level]),
        goal,
        first_goal,
        smoothing,
        polish,
        REPLICATES[accuracy],
    )
