"""The path of one solve. A failure is a value here, and each step below says what follows one.

    solve               the user's start; if that fails, V's wells and bumps, the best first
      _by_each_method   the table's methods for that start, until one succeeds
        _in_all_wells   one more start, if the result leaves out another well
          _at_start     the problem as posed; if that fails at a given mass, a search over λ
            _corrected  one call of the method
      _lowest_nearby    a lower state beside a saddle, or in a well that the scan could not rank

All ranks take the same path, since each step gives all of them the same result.
"""

import logging
import math
import pkgutil
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from hybrid.driver import checks, starts, wells
from hybrid.driver.continuation import reached
from hybrid.driver.diagnosis import explained, verdict
from hybrid.driver.methods import METHODS, alternative, methods_for
from hybrid.driver.search import at_mass
from hybrid.driver.starts import Place
from hybrid.errors import Failure, InputError, NotConverged, outcome
from hybrid.problem import Problem, Settings
from hybrid.problem.settings import Method
from hybrid.process.parallel import Ranks
from hybrid.solution import Attempt, Solution
from hybrid.solution.classifier import wanted_state
from hybrid.solution.corrector import Corrector, Start

log = logging.getLogger(__name__)

_PLACES = 3  # wells or bumps that are tried before a problem is refused


def solve(problem: Problem, settings: Settings, near: Solution | None, ranks: Ranks) -> Solution | Failure:
    """`near` is the user's start. The solution names its `method`, and the failed `attempts` before it."""
    if failure := checks.no_free_state(problem, settings):
        return failure
    driver = _Driver(problem, settings, ranks)
    if isinstance(found := driver.solve(near), Failure):
        return found
    return checks.other_state(found, settings) or replace(found, attempts=tuple(driver.attempts))


@dataclass
class _Driver:
    problem: Problem
    settings: Settings
    ranks: Ranks
    attempts: list[Attempt] = field(default_factory=list)
    correctors: dict[Method, Corrector | Failure] = field(default_factory=dict)
    costly_failures: Counter[Method] = field(default_factory=Counter)

    def solve(self, near: Solution | None) -> Solution | Failure:
        if (named := self.settings.method) != "auto":
            if isinstance(corrector := self._corrector(named), Failure):
                return corrector
            if METHODS[named].checked_against:
                return self._from_reference(named, near)
            if corrector.searches_sector:
                return self._by_each_method(starts.radial(self.problem, self.settings, near))
        if near is not None:
            found = self._by_each_method(starts.continuing(self.problem, self.settings, near))
            if not isinstance(found, Failure) or found.is_proof:
                return found
            log.info("The start leads to no solution. Solving without it.")
        if ring := self.ranks.on_first(lambda: starts.around_hard_core(self.problem, self.settings)):
            found = self._by_each_method(ring)
            if not isinstance(found, Failure) and not found.translation_saddle:
                return found

        places = self._ranked_places(self.problem, self.settings)
        if isinstance(places, Failure):
            return places
        failures: list[Failure] = []
        for index, place in enumerate(places[:_PLACES]):
            found = self._by_each_method(self._fitted(self.problem, place.start))
            if not isinstance(found, Failure):
                return self._lowest_nearby(found, place, places[index + 1 : _PLACES])
            if found.cause in ("rough-potential", "other-well"):
                return found  # the state belongs here, so one at a worse place would mislead
            failures.append(found)
        # That there is no solution can be said only if every place says so.
        return next((failure for failure in failures if not failure.is_proof), failures[0])

    def _by_each_method(self, start: Start) -> Solution | Failure:
        """The first method's solution that passes. A proof that there is none ends the turn too."""
        failures: dict[Method, Failure] = {}
        for method in methods_for(self.problem, self.settings, start):
            found = self._in_all_wells(method, start)
            if not isinstance(found, Failure) or found.is_proof:
                return found
            failures[method] = found
        return verdict(failures, alternative(self.problem, self.settings, start))

    def _in_all_wells(self, method: Method, start: Start) -> Solution | Failure:
        """A method works where its start lies. If the state belongs in another well too, it is led there once."""
        if isinstance(corrector := self._corrector(method), Failure):
            return corrector
        began, found = time.perf_counter(), self._at_start(method, start)
        if isinstance(found, Failure):
            return explained(found, self.problem, start) if corrector.needs_smooth_potential else found
        if corrector.searches_sector or (neglect := self._neglected_well(found)) is None:
            return found
        failure = self._recorded(method, wells.failure(found, neglect), began)
        if neglect.is_deeper and (failure.is_proof or start.near or self.settings.center):
            return failure  # the user has chosen the place
        restart = self.ranks.on_first(lambda: outcome(wells.restart, found, self.settings, neglect))
        again = restart if isinstance(restart, Failure) else self._at_start(method, restart)
        return failure if isinstance(again, Failure) or self._neglected_well(again) else again

    def _at_start(self, method: Method, start: Start) -> Solution | Failure:
        """Near a fold no fibre holds the state at its mass, or Newton finds the other one. Each λ has one."""
        problem, corrector, near = self.problem, self._corrector(method), start.near
        assert isinstance(corrector, Corrector)
        if problem.mass is None:
            return self._attempt(method, lambda: self._corrected(method, problem, start))
        if corrector.takes_mass and start.guess:
            found = self._attempt(method, lambda: self._corrected(method, problem, start))
            if isinstance(found, Failure):
                # Without symmetry a search is costly, and would miss the same checks at every λ.
                if found.kind is InputError or (found.cause == "unresolved" and not start.sector.radial):
                    return found
            elif found.state in (wanted_state(problem, self.settings), "critical"):
                return found
            else:
                near = found
            log.info("Searching over the multiplier instead.")

        def solve_at(multiplier: float, near: Solution | None) -> Solution | Failure:
            return self._at_multiplier(method, problem.replace(multiplier=multiplier), near, start)

        return self._attempt(method, lambda: at_mass(problem, self.settings, solve_at, near))

    def _at_multiplier(
        self, method: Method, problem: Problem, near: Solution | None, origin: Start
    ) -> Solution | Failure:
        """One step of that search: from the nearest known state, or else afresh where the search began."""
        corrector, settings = self._corrector(method), self.settings
        assert isinstance(corrector, Corrector)
        if corrector.searches_sector:
            return self._corrected(method, problem, replace(origin, near=near, guess=None))
        if near is not None:
            start = replace(starts.continuing(problem, settings, near), interim=True)
            found = self._corrected(method, problem, start)
            if not isinstance(found, Failure) or found.cause not in ("diverged", "not-held"):
                return found
        places = self._ranked_places(problem, replace(settings, center=tuple(origin.center)), method)
        if isinstance(places, Failure):
            return places
        return self._corrected(method, problem, replace(self._fitted(problem, places[0].start), interim=True))

    def _corrected(self, method: Method, problem: Problem, start: Start) -> Solution | Failure:
        corrector = self._corrector(method)
        assert isinstance(corrector, Corrector)
        if corrector.searches_sector:
            own = start.near if start.near and start.near.method == method else None
            return reached(
                lambda posed, near: corrector.correct(posed, replace(start, near=near)), problem, own
            )
        if start.guess is None:
            return starts.NO_START
        if self.costly_failures[method] >= corrector.patience:
            return Failure(NotConverged, "diverged", "The method has failed from every start that was tried.")
        found = corrector.correct(problem, start)
        if isinstance(found, Failure):
            self.costly_failures[method] += not (start.sector.radial or found.is_proof)
            return found
        return self.ranks.on_first(lambda: checks.slid_away(found, start)) or found

    def _lowest_nearby(self, found: Solution, place: Place, untried: list[Place]) -> Solution:
        """The scan's rigid shape can neither rank a well whose fold is near the mass, nor lean into one of two."""
        deeper = [other.start for other in untried if other.is_unranked_well and other.floor < place.floor]
        for start in deeper:
            log.info("Trying a deeper well too.")
            other = self._by_each_method(start)
            if not isinstance(other, Failure) and other.state == found.state and other.level < found.level:
                found = other
        for start in self.ranks.on_first(lambda: starts.beside_saddle(self.settings, found)):
            log.info("That state lies on a barrier. Trying the well beside it.")
            other = self._by_each_method(start)
            if not isinstance(other, Failure) and other.state == found.state and not other.translation_saddle:
                return other
        return found

    def _from_reference(self, method: Method, near: Solution | None) -> Solution | Failure:
        """A method without checks of its own is handed another's solution, to be judged by."""
        log.info("Solving by %s first, to check the result against", METHODS[method].checked_against)
        reference = solve(self.problem, starts.reference_settings(self.settings, near), None, self.ranks)
        if isinstance(reference, Failure):
            return reference
        start = replace(
            starts.continuing(self.problem, self.settings, reference), near=near, reference=reference
        )
        return self._attempt(method, lambda: self._corrected(method, self.problem, start))

    def _ranked_places(
        self, problem: Problem, settings: Settings, method: Method | None = None
    ) -> list[Place] | Failure:
        """The best first. The scan's shape is crude, so a coarse solve decides between places that come close."""
        places = self.ranks.on_first(lambda: outcome(starts.places, problem, settings))
        if isinstance(places, Failure) or len(rivals := starts.rivals(places)) < 2:
            return places
        log.info("Comparing the states in %d wells", len(rivals))
        levels = [self._coarse_level(problem, rival.start, method) for rival in rivals]
        return starts.reordered(problem, places, levels)

    def _coarse_level(self, problem: Problem, start: Start, method: Method | None) -> float:
        for each in [method] if method else methods_for(problem, self.settings, start):
            corrector = self._corrector(each)
            if isinstance(corrector, Corrector) and not corrector.searches_sector:
                return corrector.coarse_level(problem, self._fitted(problem, start))
        return math.inf

    def _fitted(self, problem: Problem, start: Start) -> Start:
        return self.ranks.on_first(lambda: starts.flattened(problem, self.settings, start))

    def _neglected_well(self, found: Solution) -> wells.Neglect | None:
        return self.ranks.on_first(lambda: wells.neglected_well(found))

    def _corrector(self, method: Method) -> Corrector | Failure:
        """A failure if the method cannot take this problem, or is not installed."""
        if method not in self.correctors:
            began, kind = time.perf_counter(), pkgutil.resolve_name(METHODS[method].corrector)
            made = outcome(kind, self.problem, self.settings, self.ranks)
            self.correctors[method] = (
                self._recorded(method, made, began) if isinstance(made, Failure) else made
            )
        return self.correctors[method]

    def _attempt(self, method: Method, work: Callable[[], Solution | Failure]) -> Solution | Failure:
        """A solution that floating point can hold, or a failure, which is recorded."""
        began, found, corrector = time.perf_counter(), work(), self._corrector(method)
        assert isinstance(corrector, Corrector)
        failure = found if isinstance(found, Failure) else checks.lost_to_rounding(found, corrector)
        if failure:
            return self._recorded(method, failure, began)
        assert isinstance(found, Solution)
        return found

    def _recorded(self, method: Method, failure: Failure, began: float) -> Failure:
        log.info("%s: %s", method, failure.message)
        self.attempts.append(Attempt(method, failure.cause, time.perf_counter() - began))
        return failure
