"""The curve m(λ) near its latest points: where it goes next, and whether a new point continues it.

It is drawn as log m against s = −log(top − λ), with `top` the end of λ's range. There it is straight for a free
state and for a nearly linear one, and smooth through a fold.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.integrate import fixed_quad
from scipy.interpolate import CubicHermiteSpline

from hybrid.driver.mass_curve import MassCurve, Sample
from hybrid.landscape.survey import survey
from hybrid.solution import Solution

_TURN = 0.15  # of the slope in one step, relative to its natural size
_SURPRISE = 0.05  # the same for the part of that turn which was not predicted
_SHIFT = 0.4  # of the centre in one step, in widths of the state
_LINEAR = 1e-3  # a state with less nonlinearity only changes its height, and λ may have no digits to show it


@dataclass(frozen=True)
class Misfit:
    size: float  # above 1 the point is refused; it falls about as the square of the step along one family
    what: str


class Curve:
    """Up to three consecutive solutions. Steps in s are measured from the last one."""

    def __init__(self, solutions: Sequence[Solution]) -> None:
        self.solutions = solutions = solutions[-3:]
        self.last = solutions[-1]
        self.is_linear = all(map(_is_linear, solutions[-2:]))
        rightmost = sample_of(max(solutions, key=lambda solution: solution.multiplier))
        self.gaps = np.array([rightmost.gap + (rightmost.multiplier - each.multiplier) for each in solutions])
        if self.is_linear:
            self.gaps = np.array([sample_of(solution).gap for solution in solutions])
        self.places = np.log(self.gaps[-1] / self.gaps)
        self.rates = self.gaps * [sample_of(solution).slope for solution in solutions]
        self.rate = float(self.rates[-1])
        self.bend = 0.0
        if len(solutions) > 1 and not self.is_linear and abs(self.places[-2]) > 100 * noise(self.last):
            self.bend = float((self.rates[-2] - self.rate) / self.places[-2])
        problem = self.last.problem
        # A free state's rate exceeds a linear one's by N/p².
        self.spread = problem.dim / problem.p**2
        self.scale = self.spread + max(abs(self.rate + 1 / (problem.q - problem.p)) - self.spread, 0.0)

    def multiplier_at(self, step: float) -> float:
        return self.last.multiplier - float(self.gaps[-1]) * math.expm1(-step)

    def mass_at(self, step: float) -> float:
        return self.last.mass * math.exp(self.rate * step + self.bend * step**2 / 2)

    def distance_to_multiplier(self, multiplier: float) -> float:
        share = (multiplier - self.last.multiplier) / self.gaps[-1]
        return abs(math.log1p(-share)) if share < 1 - 1e-13 else math.inf

    def distance_to_mass(self, mass: float) -> float:
        """Infinite if a fold is expected before that mass, or soon after it."""
        rise = math.log(mass / self.last.mass)
        final_rate_squared = self.rate**2 + 2 * self.bend * rise
        if final_rate_squared <= 0.1 * self.rate**2:
            return math.inf
        return 2 * abs(rise) / (abs(self.rate) + math.sqrt(final_rate_squared))

    @property
    def is_straight(self) -> bool:
        return self.is_linear or abs(self.last.focusing_share - 1) < 1e-4

    def may_fold_within(self, step: float) -> bool:
        """Whether the slope could vanish, if the curve bent a few times more than it is known to."""
        bend = abs(self.bend) or self.spread
        return not self.is_straight and 4 * bend * step > abs(self.rate)

    def longest_step(self) -> float:
        return min(_TURN * self.scale / (abs(self.bend) + 1e-9), 5.0 if self.is_straight else 1.5)

    def misfit(self) -> Misfit:
        """How badly the last solution continues the ones before it."""
        a, b = self.solutions[-2:]
        shift = math.dist(a.center, b.center) / max(a.width, b.width)
        misfits = [Misfit((shift / _SHIFT) ** 2, "the state's centre jumps")]
        step, blur = -self.places[-2], max(noise(a), noise(b))
        if step and not self.is_linear:
            before = Curve(self.solutions[:-1])
            expected = self.rates[-2]
            if before.bend:
                expected += step * (self.rates[-3] - expected) / (self.places[-3] - self.places[-2])
            allowed = _SURPRISE * self.scale
            turn = allowed if len(self.solutions) > 2 else 2 * allowed  # a first step predicts none of it
            rise = math.log(b.mass / a.mass) - step * (self.rates[-2] + self.rate) / 2
            misfits += [
                Misfit(abs(rise) / (allowed * abs(step) / 4 + 30 * blur), "the mass jumps"),
                Misfit(abs(self.rate - expected) / (turn + 30 * blur), "the slope dm/dλ jumps"),
                Misfit(self._action_defect(blur), "the action jumps"),
                Misfit(4.0 * self._hides_folds(blur), "the mass turns twice"),
            ]
        return max(misfits, key=lambda misfit: misfit.size)

    def crest(self) -> float:
        """The step to the fold between the last two solutions, whose slopes differ in sign."""
        step = self.places[-2]
        turns = self._cubic().derivative().roots(extrapolate=False)
        # Over a short step, noise in the masses would swamp the cubic.
        if abs(step) > 0.1 and len(turns) == 1:
            return float(turns[0])
        return float(step * self.rate / (self.rate - self.rates[-2]))

    def _cubic(self) -> CubicHermiteSpline:
        order = np.argsort(self.places[-2:])
        heights = np.log([solution.mass / self.last.mass for solution in self.solutions[-2:]])
        return CubicHermiteSpline(self.places[-2:][order], heights[order], self.rates[-2:][order])

    def _action_defect(self, blur: float) -> float:
        """Along one family, the action's derivative in λ is −m^p/p."""
        (a, b), p, cubic = self.solutions[-2:], self.last.problem.p, self._cubic()
        integral = fixed_quad(lambda s: np.exp(p * cubic(s) - s), self.places[-2], 0.0, n=8)[0]
        fall = integral * self.gaps[-1] * b.mass**p / p
        allowed = 1e-2 * abs(fall) + (2e-4 + 8 * blur) * max(a.kinetic, b.kinetic)
        return abs(a.action - b.action - fall) / allowed

    def _hides_folds(self, blur: float) -> bool:
        cubic = self._cubic()
        turns = cubic.derivative().roots(extrapolate=False)
        return len(turns) == 2 and abs(self.places[-2]) > 0.05 and np.ptp(cubic(turns)) > 10 * blur


@lru_cache(maxsize=8)
def sample_of(solution: Solution) -> Sample:
    problem = solution.problem
    sample = MassCurve(solution.mass, survey(problem.potential).ceiling).sample_of(solution)
    if not _is_linear(solution):
        return sample
    # Here top − λ grows as m^(q−p), and a solver's own slope divides by the error of its λ.
    return replace(sample, slope=-1 / ((problem.q - problem.p) * sample.gap))


def noise(solution: Solution) -> float:
    """Roughly the relative error of a solution's mass."""
    sampling = (solution.energy_stderr or 0.0) / solution.kinetic
    coarse = solution.settings is not None and solution.settings.accuracy == "low"
    return max(sampling, 1e-5 if coarse or not solution.profile.radial else 3e-7)


def slope_sign(solution: Solution) -> int:
    return 1 if sample_of(solution).slope > 0 else -1


def is_flat(solution: Solution) -> bool:
    """Whether the sign of dm/dλ is lost in the solver's error."""
    return abs(sample_of(solution).rate) < 10 * noise(solution)


def _is_linear(solution: Solution) -> bool:
    """In a well that barely binds, even a weak nonlinearity rivals the binding, and so reshapes the tail."""
    binding = survey(solution.problem.potential).ceiling - solution.multiplier
    return solution.focusing_share < _LINEAR and solution.spectral_gap < 10 * _LINEAR * binding
