"""A solution of a given mass from any solver for a given multiplier, by a search over λ."""

import dataclasses
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import numpy as np

from hybrid.errors import NoSolution, NotConverged, SolveError
from hybrid.problem import Problem, Settings
from hybrid.problem.landscape import survey
from hybrid.solution.exact_mass import corrected, only_amplitude_differs, with_amplitude
from hybrid.solution.first_multiplier import SolveAt, first_solution, site_values
from hybrid.solution.mass_curve import LEFT, RIGHT, MassCurve, Sample, crossing, jumps, nonlinearity
from hybrid.solution.profile import Profile
from hybrid.solution.solution import Solution

_MAX_SOLVES = 60
_PROBES = 6  # cold starts on a bump, at most, before a mass is said to have no solution
_TOLERANCES = {"low": 1e-8, "default": 1e-12, "high": 1e-13}
_NOISE = 1e-6  # the largest mismatch in the mass that is put down to the inner solver's noise
_SENSES = {"minimizer": -1, "mountain-pass": 1}

_log = logging.getLogger(__name__)


def wanted_state(problem: Problem, settings: Settings) -> Literal["minimizer", "mountain-pass"]:
    """The state to look for at a given mass. Under "auto", `at_mass` takes the other if only that exists."""
    if settings.state != "auto":
        return settings.state
    landscape = survey(problem.potential)
    if problem.regime == "subcritical" or landscape.limit == math.inf:
        return "minimizer"
    if problem.regime == "critical" and np.any(site_values(problem) < landscape.limit):
        return "minimizer"
    return "mountain-pass"


def at_mass(
    problem: Problem,
    settings: Settings,
    solve_at: SolveAt,
    start: Solution | None = None,
    *,
    amplified: Callable[[Profile, float], Profile] | None = None,
) -> Solution:
    """The wanted state of `problem`, which gives a mass.

    `solve_at(multiplier, near)` returns a solution with its `mass_slope`, or raises SolveError.
    `amplified(profile, factor)` multiplies u. With it, the search reaches bound states of masses so small
    that λ cannot tell them apart.
    """
    assert problem.mass is not None
    landscape = survey(problem.potential)
    curve = MassCurve(problem.mass, landscape.ceiling)
    curve.add(first_solution(problem, curve, solve_at, start))
    if landscape.constant and problem.regime == "critical":
        raise NoSolution(
            f"At the mass-critical q = {problem.q:g} with a constant potential, every solution has the mass "
            f"{curve.samples[0].solution.mass:.10g}, whatever its multiplier. Give a multiplier instead."
        )
    search = _Search(problem, curve, solve_at, _TOLERANCES[settings.accuracy], amplified is not None)
    state = wanted_state(problem, settings)
    found = search.find(_SENSES[state])
    if found is None and not landscape.constant:
        found = search.on_another_family(_SENSES[state])
    if found is None and settings.state == "auto" and search.explored(_SENSES[state]):
        found = search.find(-_SENSES[state])
    if found is None:
        raise search.refusal(state, either=settings.state == "auto")
    if amplified and only_amplitude_differs(found):
        return with_amplitude(problem, found, amplified)
    return corrected(problem, found)


@dataclasses.dataclass
class _Search:
    problem: Problem
    curve: MassCurve
    solve_at: SolveAt
    tolerance: float
    can_amplify: bool
    solves: int = 0
    solves_elsewhere: int = 0
    one_family: bool = True
    failure: SolveError | None = None

    def find(self, sense: int) -> Sample | None:
        """A sample with the wanted mass and sign of dm/dλ, or None once the whole curve is explored."""
        curve, stalls, previous = self.curve, 0, math.inf
        # A narrow state has the slope of the potential-free problem, so the other slope lies to the right.
        home = LEFT if sense == (1 if self.problem.regime == "supercritical" else -1) else RIGHT
        while self.solves < _MAX_SOLVES:
            suitable = [sample for sample in curve.samples if sense * sample.rate > -1e-9]
            best = min(suitable, key=lambda sample: abs(sample.excess), default=None)
            mismatch = abs(best.excess) if best else math.inf
            stalls, previous = stalls + 1 if mismatch > previous / 2 else 0, mismatch
            if best and (mismatch <= self.tolerance or self._at_noise_floor(best, sense, stalls)):
                return best
            if best and self.can_amplify and only_amplitude_differs(best):
                return best

            open_sides = [
                side
                for side in (home, -home)
                if not (curve.blocked(side) or curve.leads_nowhere(side, sense))
            ]
            promising = [side for side in open_sides if curve.approaches(side, sense)]
            bracket = curve.bracket(sense)
            doubtful = bracket or (None if promising else curve.cliff())
            if doubtful and jumps(*doubtful, _noise(doubtful[0].solution)):
                return self._on_either_side(*doubtful, sense)
            if doubtful:
                self._solve_inside(crossing(*doubtful, cautious=not bracket or stalls % 3 == 2))
            elif not promising and (fold := curve.fold_ahead()) is not None:
                self._solve_inside(fold)
            elif open_sides:
                side = (promising or open_sides)[0]
                curve.record(side, self._solve(curve.step_out(side, sense)))
            elif (middle := curve.wide_gap()) is None or not self._solve(middle):
                return None
        raise self._lost(f"did not settle in {_MAX_SOLVES} solves")

    def on_another_family(self, sense: int) -> Sample | None:
        """Look where cold starts leave the branch. Families part where the state is wide, most of all on a bump."""
        samples = self.curve.samples
        on_bump = [
            each for each in samples if each.solution.translation_saddle and each.solution.profile.radial
        ]
        wide = [each for each in on_bump if abs(nonlinearity(each.solution) - 1) > 0.02]
        for known in wide[:: len(wide) // _PROBES + 1] or samples[-2:]:
            with suppress(SolveError):
                other = self.curve.sample_of(self.solve_at(known.multiplier, None))
                # A nearly linear state is unique, and its mass magnifies the error of λ.
                if abs(other.excess - known.excess) > 1e-2 and nonlinearity(known.solution) > 1e-3:
                    self.one_family = False
                    if found := self._along([other], sense):
                        return found
        return None

    def _on_either_side(self, a: Sample, b: Sample, sense: int) -> Sample:
        """Follow each of the two families between which the solver jumps; first one of the wanted slope."""
        cut = [sample.multiplier for sample in self.curve.samples].index(b.multiplier)
        families = [self.curve.samples[cut:], self.curve.samples[:cut]]
        for samples in families[:: 1 if sense * b.slope > 0 else -1] if self.one_family else ():
            if found := self._along(samples, sense):
                return found
        masses = f"from {a.solution.mass:.7g} to {b.solution.mass:.7g}"
        raise self._lost(f"met a jump {masses} near λ = {a.multiplier:.7g}, between two families")

    def _along(self, samples: list[Sample], sense: int) -> Sample | None:
        """A search of another family, which shares what is left of a second budget of solves."""
        curve = MassCurve(self.curve.mass, self.curve.limit, samples)
        search = dataclasses.replace(self, curve=curve, solves=self.solves_elsewhere, one_family=False)
        try:
            return search.find(sense)
        except NotConverged:
            return None
        finally:
            self.solves_elsewhere = search.solves

    def _at_noise_floor(self, best: Sample, sense: int, stalls: int) -> bool:
        """Progress also stalls just past a fold, where no solution exists; the slope tells that apart."""
        steep = abs(best.excess) < 1e-2 * min(best.rate**2, abs(best.rate))
        enclosed = stalls >= 4 and self.curve.bracket(sense) is not None
        return stalls > 0 and abs(best.excess) <= _noise(best.solution) and (steep or enclosed)

    def explored(self, sense: int) -> bool:
        return self.one_family and all(self.curve.leads_nowhere(side, sense) for side in (LEFT, RIGHT))

    def refusal(self, state: str, either: bool) -> SolveError:
        curve, sense = self.curve, _SENSES[state]
        if not self.one_family:
            return self._lost("met several families, and no such state on the parts that it could follow")
        if not self.explored(sense) or (either and not self.explored(-sense)):
            first, last = (curve.outermost(side).multiplier for side in (LEFT, RIGHT))
            return self._lost(f"could not follow the branch beyond {first:.7g} ≤ λ ≤ {last:.7g}")
        if len({sample.excess > 0 for sample in curve.samples}) == 2:
            other = next(name for name in _SENSES if name != state)
            return NoSolution(
                f"The mass {curve.mass:.10g} has no {state} state, only a {other}, "
                "on the branch that was followed. Ask for that state, or give a multiplier."
            )

        places = {sample.excess: f"at a fold, λ = {sample.multiplier:.5g}" for sample in curve.samples}
        closest = min(places, key=abs)
        ends = {LEFT: "as λ → −∞", RIGHT: f"where the branch ends at λ = V(∞) = {curve.limit:.7g}"}
        for side, place in ends.items():
            final = curve.final_excess(side)
            if final is not None and abs(final) <= abs(closest) + 1e-9:
                closest, places[final] = final, place
            elif closest == curve.outermost(side).excess:
                return NoSolution(
                    f"The mass {curve.mass:.10g} has no {state} state: towards it, the branch has the "
                    "other slope dm/dλ. Ask for the other state."
                )
        several = len(survey(self.problem.potential).sites) > 1
        elsewhere = " A branch at another of V's wells or bumps may reach further." if several else ""
        extreme, remedy = ("largest", "smaller") if closest < 0 else ("smallest", "larger")
        return NoSolution(
            f"No solution has the mass {curve.mass:.10g}. The {extreme} mass that has one is "
            f"{curve.mass * math.exp(closest):.{7 if places[closest] in ends.values() else 9}g}, "
            f"{places[closest]}. Give a {remedy} mass, or a multiplier.{elsewhere}"
        )

    def _solve(self, multiplier: float) -> bool:
        self.solves += 1
        # A very long step can round to V(∞) itself.
        if multiplier >= self.curve.limit or any(
            sample.multiplier == multiplier for sample in self.curve.samples
        ):
            return False
        try:
            solution = self.solve_at(multiplier, self.curve.nearest(multiplier))
        except SolveError as error:
            _log.info("λ = %.10g: not solved", multiplier)
            self.failure = error
            return False
        _log.info("λ = %.10g: mass %.10g", multiplier, solution.mass)
        self.curve.add(solution)
        return True

    def _solve_inside(self, multiplier: float) -> None:
        known = self.curve.nearest(multiplier).multiplier
        if multiplier == known:  # λ has no digits left; `find` sees the stall
            self.solves += 1
        elif not (self._solve(multiplier) or self._solve((multiplier + known) / 2)):
            raise self._lost(f"failed at λ = {multiplier:.7g}")

    def _lost(self, what: str) -> NotConverged:
        masses = [sample.solution.mass for sample in self.curve.samples]
        cause = f" The last failure: {self.failure}" if self.failure else ""
        return NotConverged(
            f"The search for the mass {self.curve.mass:.10g} {what}. It found solutions with masses from "
            f"{min(masses):.9g} to {max(masses):.9g}. Give such a mass, or a multiplier.{cause}"
        )


def _noise(solution: Solution) -> float:
    return max(_NOISE, (solution.energy_stderr or 0.0) / solution.kinetic)
