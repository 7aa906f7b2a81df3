"""What a solver that works in one well cannot see: that the state tunnels into another, or belongs there.

Every diagnostic is weighted by u, so none notices mass that is missing where u is tiny.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hybrid.arrays import Array
from hybrid.driver import starts
from hybrid.driver.blend import Blend
from hybrid.errors import Failure, NotConverged
from hybrid.landscape.existence import above_the_spectrum
from hybrid.landscape.roughness import spelt
from hybrid.landscape.sampling import sampled
from hybrid.landscape.survey import survey
from hybrid.landscape.well_states import Well, WellState, well_at
from hybrid.problem import Settings
from hybrid.solution.corrector import Start
from hybrid.solution.guess import Guess
from hybrid.solution.solution import Solution

_OCCUPIED = 0.3  # from this share of the amplitude on, the state lives in a well
_ITSELF = 0.85  # a trial state that overlaps u by more has spread over u's own well
_BELOW = 1e-4  # of the kinetic term: a level that far below λ is not there by the error of either
_ALIKE = 0.1  # in the logarithm of two wells' kinetic terms
_MISSING = 1e-3  # the share of the amplitude that another well may lack
_GAIN = 3e-5  # and the energy, relative to A, that this may cost


class Neglect(NamedTuple):
    point: Array
    well: Well
    share: float  # of the amplitude that is missing there; infinite if the well's level lies below λ

    @property
    def is_deeper(self) -> bool:
        return self.share == math.inf


def failure(solution: Solution, neglect: Neglect) -> Failure:
    point = spelt(neglect.point.round(9))
    if not neglect.is_deeper:
        message = (
            f"The state found tunnels into the well at {point}, and its part there is not resolved. "
            "A heavier state, or a lower multiplier, may stay in one well."
        )
    elif solution.problem.multiplier is not None:
        return Failure.of(above_the_spectrum(solution.multiplier))
    else:
        message = (
            f"The state found has λ = {solution.multiplier:.8g}, but the well at {point} allows a positive one "
            f"only below {neglect.well.level:.8g}. Give that well as the center, and no start."
        )
    return Failure(NotConverged, "other-well", message)


def restart(solution: Solution, settings: Settings, neglect: Neglect) -> Start | Failure:
    """In the neglected well if it binds more, and else in both."""
    problem = solution.problem
    if neglect.is_deeper and not neglect.well.state.ring:
        ranked = starts.scanned(problem, replace(settings, center=tuple(neglect.point.tolist())))
        return (
            ranked
            if isinstance(ranked, Failure)
            else starts.with_fitted_axes(problem, settings, ranked[0].start)
        )
    blend = Blend.of(solution, neglect.well.state, neglect.share)
    guess = Guess(blend, blend.center, solution.width, solution.multiplier)
    start = starts.from_guess(problem, settings, guess, solution.mean_potential)
    return replace(start, in_well=solution.translation_saddle is False, spans_wells=True)


@np.errstate(all="ignore")
def neglected_well(solution: Solution) -> Neglect | None:
    """The well that lacks the most, among those deep enough to resonate with the state."""
    problem, landscape = solution.problem, survey(solution.problem.potential)
    points, middle, p = landscape.extrema, landscape.radial_center, problem.p
    if middle is not None and not solution.profile.radial:  # the extrema then lie on one side only
        points = np.unique(np.vstack([points, 2 * middle - points]), axis=0)
    deep = points[~(sampled(problem.potential, points) >= solution.multiplier)]
    if landscape.constant or len(deep) == 0:
        return None
    heights = np.abs(solution(deep))
    fullest, at_home = deep[np.argmax(heights)], heights.max() > _OCCUPIED * solution.peak
    others = np.delete(deep, np.argmax(heights), axis=0) if at_home else deep
    if len(others) == 0:
        return None

    def well(point: Array) -> Well | None:
        ring = solution.profile.radial and middle is not None and math.dist(point, middle) > 0
        return well_at(problem.potential, landscape, p, tuple(point.tolist()), ring)

    home = well(fullest) if at_home else None
    found = [
        Neglect(point, other, _missing_share(solution, other, home, _neck(solution, fullest, point)))
        for point in others
        if (other := well(point))
    ]
    lacking = [neglect for neglect in found if neglect.share > 0]
    return max(lacking, key=lambda neglect: (neglect.share, -neglect.well.level), default=None)


def _neck(solution: Solution, one: Array, other: Array) -> float:
    """The lowest |u|^p between two wells over the highest: about the tunnel splitting, in units of A/m^p."""
    return float((np.abs(solution(np.linspace(one, other, 33))).min() / solution.peak) ** solution.problem.p)


def _missing_share(solution: Solution, well: Well, home: Well | None, neck: float) -> float:
    """By two-level perturbation theory; 0 if it is negligible."""
    p, unit = solution.problem.p, solution.width**-solution.problem.p
    detuning = well.level - solution.multiplier
    (_, coarse), (present, fine) = (_projections(solution, well.state, fineness) for fineness in (3, 4))
    if present > _ITSELF:
        return 0.0
    if detuning < -_BELOW * unit:
        return math.inf
    if home and abs(math.log(well.kinetic / home.kinetic)) < _ALIKE:
        # In wells of one shape the trial states overrate their levels alike, by more than a light state is detuned.
        tilt = well.level - home.level
        tilt *= abs(tilt) > 1e-6 * well.kinetic
        detuning = min(detuning, tilt + solution.interaction / solution.mass**p)
    if detuning <= 0 and present < _OCCUPIED:
        return 1.0
    coupling = max(abs(fine) - 3 * abs(fine - coarse), 0.0)
    stiffness = max(abs(detuning), neck * unit, 1e-300)
    share = min((present ** (p - 1) + min(coupling / stiffness, 1.0)) ** (1 / (p - 1)) - present, 1.0)
    allowed = _GAIN + 4 * (solution.energy_stderr or 0.0) / solution.kinetic
    return share if share > _MISSING or (1 - 1 / p) * share * coupling > allowed * unit else 0.0


def _projections(solution: Solution, state: WellState, fineness: int) -> tuple[float, float]:
    """Of u and of its residual on the state, both with the mass 1."""
    problem, rule = solution.problem, state.rule(fineness)
    p = problem.p
    test, test_gradients = state.sample(rule.points)
    norm = (rule.weights @ test**p) ** (1 / p)
    test, test_gradients = test / norm, test_gradients / norm
    values, gradients = solution.profile.sample(rule.points)
    attraction = problem.nonlinearity.ratio(np.log(np.abs(values)))
    barrier = sampled(problem.potential, rule.points) - solution.multiplier - attraction
    values, gradients = np.abs(values) / solution.mass, gradients / solution.mass
    flux = np.linalg.norm(gradients, axis=1) ** (p - 2) * (gradients * test_gradients).sum(axis=1)
    residual = np.nan_to_num(flux) + np.nan_to_num(barrier * values ** (p - 1) * test)
    return float(rule.weights @ (values * test ** (p - 1))), float(rule.weights @ residual)
