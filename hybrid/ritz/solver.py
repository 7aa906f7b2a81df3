"""The neural solver: choose the group and the place, and train there."""

import contextlib
import logging
import math
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from hybrid.errors import InputError, NoSolution, NotConverged, SolveError
from hybrid.parallel import Ranks
from hybrid.problem import Problem, Settings
from hybrid.problem.existence import no_place
from hybrid.problem.landscape import survey
from hybrid.ritz.causes import RoughPotential, explained, with_cause
from hybrid.ritz.fibre import Group, NoStationaryPoint
from hybrid.ritz.free_shape import free_shape
from hybrid.ritz.profile import NetworkProfile
from hybrid.ritz.result import Unresolved, vouched_for
from hybrid.ritz.scan import Place, Scan, Site
from hybrid.ritz.start import rank_places, require_dimension
from hybrid.ritz.training import Fit, Training
from hybrid.ritz.warm import carried_on
from hybrid.solution import Extent, Profile, Solution
from hybrid.solution.blend import Blend
from hybrid.solution.rounding import require_digits
from hybrid.solution.search import at_mass, wanted_state

log = logging.getLogger(__name__)

_PLACES = 3  # wells or bumps that are tried before a problem is refused
_SETBACKS = 6  # failed trainings without symmetry, which are costly, before a problem is refused


def solve(problem: Problem, settings: Settings, start: Solution | None, ranks: Ranks) -> Solution:
    solution = _first_found(problem, settings, start, ranks)
    # An energy's minimum fixes the mass only to about the root of the rounding error.
    require_digits(solution, multiplier_error=1e-15, mass_error=5e-9)
    return solution


def _first_found(problem: Problem, settings: Settings, start: Solution | None, ranks: Ranks) -> Solution:
    require_dimension(problem, settings)
    with ranks.jointly():
        device = _device(settings.device)
    group = Group(problem, dilation=None, translates=True)
    if problem.mass is not None:
        is_pass = wanted_state(problem, settings) == "mountain-pass"
        group = replace(group, dilation="maximum" if is_pass else "minimum")
    solver = _Solver(settings, device, ranks)
    if start is not None:
        try:
            return solver.solved(group, start)
        except NotConverged as error:
            log.info("%s Trying without the start.", error)
    failures: list[SolveError] = []
    places = solver.places(group)[:_PLACES]
    for index, place in enumerate(places):
        if failures:
            log.info("%s Trying the next best place.", failures[-1])
        try:
            return solver.lowest(group, place, places[index + 1 :])
        except NotConverged as error:
            failures.append(with_cause(error, problem, place))
            if isinstance(failures[-1], RoughPotential):
                raise failures[-1] from None
        except NoSolution as error:
            failures.append(error)
    # That no solution exists can be said only if every place says so.
    raise next((error for error in failures if not isinstance(error, NoSolution)), [*failures, no_place()][0])


@dataclass(frozen=True)
class _Solver:
    settings: Settings
    device: torch.device
    ranks: Ranks
    setbacks: list[NotConverged] = field(default_factory=list)

    def places(self, group: Group) -> list[Place]:
        """The best first. The scan's shape is crude, so a small network decides between wells that come close."""
        with explained(group.problem):
            places = self.ranks.on_first(lambda: rank_places(group, self.settings, free_shape(group.problem)))
        sites = [place.site for place in places[:_PLACES] if place.site and place.in_well]
        close = [site for site in sites if 1e-9 < (site.level - sites[0].level) / site.scale < 0.05]
        if not close:
            return places
        levels = []
        for site in sites[:1] + close:
            levels.append(math.inf)
            with contextlib.suppress(SolveError, NoStationaryPoint):
                levels[-1] = self._settled(group, site, loose=False)[1].iterate.objective
        best = (sites[:1] + close)[int(np.argmin(levels))]
        return sorted(places, key=lambda place: place.site is not best)

    def lowest(self, group: Group, place: Place, untried: list[Place]) -> Solution:
        """The solution at `place`, or a lower one in a deeper well, which near its fold the scan cannot rank."""
        solutions = [self.solved(group, place)]
        for other in untried:
            if other.in_well and not (other.site or other.unheld) and other.floor < place.floor:
                log.info("Trying a deeper well too.")
                with contextlib.suppress(SolveError):
                    solutions.append(self.solved(group, other))
        alike = [solution for solution in solutions if solution.state == solutions[0].state]
        return min(alike, key=_level)

    def solved(self, group: Group, origin: Solution | Place) -> Solution:
        """On the group's own fibre or, where that fails at a given mass, by a search over the multiplier."""
        problem = group.problem
        if problem.mass is None:
            return self._trained(group, origin, warm=True)
        try:
            solution = self._trained(group, origin, warm=True)
            if solution.state in (wanted_state(problem, self.settings), "critical"):
                return solution
        except Unresolved:
            raise
        except SolveError as error:
            log.info("%s Searching over the multiplier instead.", error)

        start = origin if isinstance(origin, Solution) else None
        here = replace(self, settings=replace(self.settings, center=tuple(origin.center)))

        def solve_at(multiplier: float, near: Solution | None) -> Solution:
            fixed = replace(group, problem=problem.replace(multiplier=multiplier), dilation=None)
            for source in [near] if near else here.places(fixed):
                return self._trained(fixed, source, warm=start is not None)
            raise no_place()

        return at_mass(problem, self.settings, solve_at, start, amplified=_amplified)

    def _trained(self, group: Group, origin: Solution | Place, warm: bool) -> Solution:
        """With `warm`, a start's own network is trained on if it can be. Otherwise a new one learns its shape."""
        in_well = origin.in_well if isinstance(origin, Place) else origin.translation_saddle is False
        source = origin if isinstance(origin, Solution) else origin.site or origin.unheld
        if source is None:
            raise no_place()
        if len(self.setbacks) >= _SETBACKS:
            raise self.setbacks[0]
        loosens = in_well and not self._is_radial(group.problem, source)
        # Held at its barycentre, a blend of two wells can pass every check with its mass shared wrongly.
        tries_both = isinstance(source, Solution) and isinstance(source.profile, Blend)
        found = []
        # A state that spans several wells has no rigid position of rest, but it is a minimum all the same.
        for loose in (False, True)[: 1 + loosens]:
            try:
                # Training can push a Rayleigh quotient too low on a coarse rule without symmetry.
                with explained(group.problem, self._is_radial(group.problem, source)):
                    if warm and not loose and isinstance(source, Solution):
                        training = self._training(group, source, loose)
                        if carried := carried_on(training, source):
                            return vouched_for(*carried, self.settings, training.history)
                    training, fit = self._settled(group, source, loose)
                    found.append(vouched_for(*training.refine(fit), self.settings, training.history))
                    if not tries_both:
                        break
            except NotConverged as error:
                failure = error
                if not self._is_radial(group.problem, source):
                    self.setbacks.append(error)
                if loosens and not loose:
                    log.info("%s Letting the network move the state.", error)
        if not found:
            raise failure
        return min(found, key=_level)

    def _settled(self, group: Group, source: Solution | Site, loose: bool) -> tuple[Training, Fit]:
        problem, training = group.problem, self._training(group, source, loose)
        log.info("Training a %s network", f"{problem.dim}D" if training.group.translates else "radial")
        multiplier = source.multiplier if problem.multiplier is None else problem.multiplier
        if isinstance(source, Solution):
            return training, training.settle(source.profile, multiplier)
        shape = self.ranks.on_first(lambda: free_shape(problem))
        placement, rounding = source.placement, None
        if training.group.translates and problem.dim > 1:
            with explained(problem, well_resolved=False):
                placement, rounding = self.ranks.on_first(lambda: Scan(group, shape).oblong(source))
        length = shape.length / Extent.of(shape).core * placement.length
        guess = replace(shape, length=length, center=placement.center, log_amplitude=0.0)
        guess = guess if rounding is None else guess.squeezed(rounding)
        return training, training.settle(guess, multiplier)

    def _training(self, group: Group, source: Solution | Site, loose: bool) -> Training:
        translates = not self._is_radial(group.problem, source)
        group = replace(group, translates=translates, loose=loose, offset=_offset(source, group.problem.p))
        return Training(group, self.settings.accuracy, self.settings.seed, self.device, self.ranks)

    def _is_radial(self, problem: Problem, source: Solution | Site) -> bool:
        if self.settings.symmetry == "none":
            return False
        if isinstance(source, Site):
            return source.radial
        landscape = survey(problem.potential)
        if (center := landscape.radial_center) is None:
            return False
        return landscape.constant or math.dist(source.center, center) < 1e-3 * source.width


def _level(solution: Solution) -> float:
    return solution.energy if solution.problem.mass else solution.action


def _offset(source: Solution | Site, p: float) -> float:
    """The mean of V over the state, if that would drown the kinetic term in rounding."""
    if isinstance(source, Site):
        mean, length = source.mean_potential, source.placement.length
    else:
        mean = source.multiplier + (source.interaction - source.kinetic) / source.mass**source.problem.p
        length = source.width
    return mean if abs(mean) * length**p > 30 else 0.0


def _amplified(profile: Profile, factor: float) -> Profile:
    assert isinstance(profile, NetworkProfile)
    return profile.amplified(factor)


def _device(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdecimal()):
        raise InputError(
            f'Unknown device {name!r}. Choose "cpu", "cuda" or "cuda:K": the solver needs float64.'
        )
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"The device {name} is absent: torch {torch.__version__} sees {torch.cuda.device_count()} GPU(s). "
            'Use the device "cpu", or install a CUDA build of torch on a machine with a GPU.'
        )
    return torch.device(name)
