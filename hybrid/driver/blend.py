"""A start that adds another well's trial state to a solution."""

from dataclasses import dataclass
from typing import Self

from hybrid.arrays import Array
from hybrid.landscape.well_states import WellState
from hybrid.solution.profile import Profile
from hybrid.solution.solution import Solution


@dataclass(frozen=True)
class Blend(Profile):
    own: Profile
    other: WellState
    heights: tuple[float, float]
    center: Array
    radial: bool

    @classmethod
    def of(cls, solution: Solution, other: WellState, share: float) -> Self:
        """With the solution's mass. `share` is the other state's norm over the solution's, and may be infinite."""
        own, p, rule = solution.profile, solution.problem.p, other.rule(3)
        moved = 1 / (1 + share**-p)  # of ∫|u|^p
        height = solution.mass * (moved / (rule.weights @ other.sample(rule.points)[0] ** p)) ** (1 / p)
        center = own.center + moved * (other.center - own.center)
        return cls(own, other, ((1 - moved) ** (1 / p), height), center, own.radial and bool(other.ring))

    def sample(self, points: Array) -> tuple[Array, Array]:
        (u, du), (v, dv), (a, b) = self.own.sample(points), self.other.sample(points), self.heights
        return a * u + b * v, a * du + b * dv
