"""Predictor and corrector: one more point of a branch, and the fold that it may have passed."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

from hybrid.branches.curve import Curve, is_flat, noise, sample_of, slope_sign
from hybrid.branches.ending import require_room_in_mass, require_room_in_multiplier
from hybrid.branches.span import Span
from hybrid.errors import NotConverged, SolveError
from hybrid.landscape.survey import survey
from hybrid.problem import Problem
from hybrid.solution import Solution

FIRST_STRIDE = 0.5  # all steps are in s = −log(top − λ)
_LONGEST, _SHORTEST = 5.0, 2e-3
_FOLD_SOLVES = 8
_MOST_EXTRA_POINTS = 200

_log = logging.getLogger(__name__)


class _Refused(NotConverged):
    """A solution that does not continue the branch."""


@dataclass
class Stepper:
    """`correct(problem, near)` solves from the start `near`; at a given mass, for the same kind of state."""

    span: Span
    correct: Callable[[Problem, Solution], Solution]
    solutions: list[Solution]
    stride: float = FIRST_STRIDE

    @property
    def is_done(self) -> bool:
        return len(self.solutions) > 1 and self.span.is_end(self.solutions[-1])

    @property
    def side(self) -> int:
        """The direction in which λ moves: from the first point into the range, and then ever on."""
        first = self.solutions[0]
        inwards = 1 if getattr(first.problem, self.span.parameter) == min(self.span.ends) else -1
        return inwards * (slope_sign(first) if self.span.parameter == "mass" else 1)

    def stations_ahead(self) -> list[float]:
        last = self.solutions[-1]
        heading = self.side * (slope_sign(last) if self.span.parameter == "mass" else 1)
        return [] if self.is_done else self.span.ahead(last, heading).tolist()

    def advance(self) -> Solution | None:
        """Append a solution, and return the fold before it, if any. Raises where the branch cannot go on."""
        curve, station = Curve(self.solutions), self.stations_ahead()[0]
        if self.span.parameter == "multiplier":
            require_room_in_multiplier(curve.last, self.side, station, self.span)
        else:
            require_room_in_mass(self.solutions, self.side, station, self.stride)
        if len(self.solutions) >= _MOST_EXTRA_POINTS + 8 * self.span.points:
            raise self._stuck(
                NotConverged(
                    "Its steps have stayed too short. Try another method, or a shorter range.", "branch-lost"
                )
            )
        # Without a potential the curve is straight, and the states differ by a scaling.
        free = survey(curve.last.problem.potential).constant
        stride = (
            20.0
            if free and self._distance(curve, station) < math.inf
            else min(self.stride, max(curve.longest_step(), 0.05))
        )
        while True:
            length, problem = self._aim(curve, station, stride)
            try:
                solution, fold = self._within_range(self._continuing(problem, curve.last))
                break
            except SolveError as error:
                _log.info("Shortening the step. %s", error)
                self.stride = stride = length / 3
                if stride * curve.scale / curve.spread < _SHORTEST:
                    raise self._stuck(error) from error
        self.solutions.append(solution)
        growth = min(0.75 / math.sqrt(Curve(self.solutions).misfit().size + 1e-9), 3.0)
        self.stride = min(max(growth * length, self.stride if growth > 1 else 0.0), _LONGEST)
        return fold

    def _distance(self, curve: Curve, station: float) -> float:
        by_mass = self.span.parameter == "mass"
        return curve.distance_to_mass(station) if by_mass else curve.distance_to_multiplier(station)

    def _aim(self, curve: Curve, station: float, stride: float) -> tuple[float, Problem]:
        """The length of the next step, and the problem that the corrector solves."""
        by_mass, problem = self.span.parameter == "mass", curve.last.problem
        distance = self._distance(curve, station)
        arrives = distance <= stride
        length = distance if arrives else min(stride, distance / 2)
        # λ passes through folds, but says little of a nearly linear state's mass. A weak nonlinearity is not
        # enough to tell: a well that barely binds has a fold among such states.
        linear_rate = -1 / (problem.q - problem.p)
        holds_mass = by_mass and curve.last.focusing_share < 0.1 and curve.rate / linear_rate > 0.5
        is_end = station in self.span.ends
        if arrives and by_mass and is_end and not holds_mass and curve.may_fold_within(distance):
            # To learn that a mass lies past a fold takes the solver a long search. A step in λ past it is cheap.
            length *= 1.5
        elif arrives and (not by_mass or holds_mass or is_end):
            return length, self.span.posed(problem, station)
        if holds_mass:
            mass = min(max(curve.mass_at(self.side * length), min(self.span.ends)), max(self.span.ends))
            return length, problem.replace(mass=mass)
        return length, problem.replace(multiplier=curve.multiplier_at(self.side * length))

    def _continuing(self, problem: Problem, near: Solution, before: list[Solution] | None = None) -> Solution:
        """The corrector's solution, if it belongs to the family of the solutions `before` it."""
        solution, before = self.correct(problem, near), before or self.solutions
        curve = Curve([*before[-2:], solution])
        misfit = curve.misfit()
        if not misfit.size <= 1:
            raise _Refused(
                f"At λ = {solution.multiplier:.7g} and mass {solution.mass:.7g}, {misfit.what}.",
                "branch-lost",
            )
        if before is self.solutions and self.side * curve.places[-2] > 30 * noise(solution):
            raise _Refused(f"At the mass {solution.mass:.7g}, λ turns back.", "branch-lost")
        return solution

    def _within_range(self, solution: Solution) -> tuple[Solution, Solution | None]:
        """The step's solution and fold, or the end of the range where the step has left it."""
        last, span = self.solutions[-1], self.span
        turns = slope_sign(last) != slope_sign(solution) and not (is_flat(last) and is_flat(solution))
        fold = self._fold(last, solution) if turns else None
        if fold and (end := span.end_passed(fold)) is not None:
            return self._continuing(span.posed(last.problem, end), last), None
        if (end := span.end_passed(solution)) is not None:
            return self._continuing(span.posed(last.problem, end), solution), fold
        return solution, fold

    def _fold(self, a: Solution, b: Solution) -> Solution:
        """Where dm/dλ vanishes between two solutions. The mass there has the square of λ's error."""
        bend = abs(Curve([a, b]).bend)
        level = (3e-6 if b.profile.radial else 2e-3) * bend if b.energy_stderr is None else 10 * noise(b)
        for _ in range(_FOLD_SOLVES):
            near, curve = min(a, b, key=_steepness), Curve([a, b])
            fold = self._continuing(
                b.problem.replace(multiplier=curve.multiplier_at(curve.crest())), near, [near]
            )
            if _steepness(fold) < level:
                break
            a, b = (fold, b) if slope_sign(fold) == slope_sign(a) else (a, fold)
        else:
            fold = min(a, b, key=_steepness)
            if _steepness(fold) > 1e-2 * bend and not is_flat(fold):
                raise _Refused(
                    f"Near λ = {fold.multiplier:.7g}, dm/dλ changes its sign by a jump.", "branch-lost"
                )
        return fold

    def _stuck(self, error: SolveError) -> NotConverged:
        last = self.solutions[-1]
        place = f"The branch cannot be followed past λ = {last.multiplier:.7g}, mass {last.mass:.7g}."
        if not isinstance(error, _Refused):
            return NotConverged(f"{place} {error}", "branch-lost")
        return NotConverged(
            f"{place} However short the step, the next solution is of another family: this one turns back in λ, "
            f"or meets another. {error} To trace the family beyond, start a range there.",
            "branch-lost",
        )


def _steepness(solution: Solution) -> float:
    return abs(sample_of(solution).rate)
