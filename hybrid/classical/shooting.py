"""Radial shooting, at a given multiplier or a given mass."""

import logging
import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from hybrid.arrays import Array
from hybrid.classical.bisection import Shooter
from hybrid.classical.equation import RadialEquation, Trajectory
from hybrid.classical.measures import checked_solution
from hybrid.classical.panels import polished, trajectory_of
from hybrid.classical.profile import ShootingProfile
from hybrid.errors import InputError, NotConverged
from hybrid.parallel import ALONE, Ranks
from hybrid.problem import Problem, Settings
from hybrid.problem.existence import above_the_spectrum, require_passable
from hybrid.problem.landscape import survey
from hybrid.problem.sampling import along_radius
from hybrid.solution import Profile, Solution
from hybrid.solution.mass_curve import headroom, nonlinearity
from hybrid.solution.rounding import require_digits
from hybrid.solution.search import at_mass
from hybrid.solution.sharing import solved_on_first

_log = logging.getLogger(__name__)

_WALLED = 2e3  # r |u′| / u, far beyond what a tail reaches


def shoot(
    problem: Problem, settings: Settings, start: Solution | None = None, ranks: Ranks = ALONE
) -> Solution:
    """The positive solution that is radial about the potential's centre."""
    with np.errstate(all="ignore"):
        return solved_on_first(ranks, problem, lambda: _shoot(problem, settings, start))


def _shoot(problem: Problem, settings: Settings, start: Solution | None) -> Solution:
    center = survey(problem.potential).radial_center
    if center is None:
        raise InputError('Shooting needs a potential that is radial about some point. Use the method "ritz".')
    if settings.symmetry == "none":
        raise InputError('Shooting finds radial states only. Use the method "ritz", or the symmetry "auto".')
    require_passable(problem)
    _require_mild_singularity(problem, center)
    if settings.center is not None and survey(problem.potential).constant:
        center = np.array(settings.center)
    solver = _Solver(problem, settings, center)
    if problem.multiplier is None:
        _log.info("Shooting, with a search over λ for the mass %.10g", problem.mass)
        solution = at_mass(problem, settings, solver.at_multiplier, start, amplified=_amplified)
    else:
        _log.info("Shooting at λ = %.10g", problem.multiplier)
        solution = solver.at_multiplier(problem.multiplier, start)
    # V − λ is formed first, so only V's own rounding counts, and most of that averages out.
    blur = 0.0 if survey(problem.potential).constant else 2e-17
    require_digits(solution, multiplier_error=blur, mass_error=1e-12)
    return _with_tip(solution)


def _require_mild_singularity(problem: Problem, center: Array) -> None:
    order = min(problem.p, problem.dim)
    radii = max(1e-60, 1e-13 * np.abs(center).min()) * np.array([1.0, 1e3])
    inner, outer = np.abs(along_radius(problem.potential, center, radii)) * radii**order
    if inner > 0.99 * outer > 0:
        raise InputError(
            f"The potential grows like 1/r^{order:g} or faster at its centre, so u has no finite, "
            "positive value there to shoot from. Soften it, as in 1/(r^2 + 0.01), "
            'or use the method "fem" with the symmetry "radial".'
        )


def _with_tip(solution: Solution) -> Solution:
    """With u at a central pole taken from the cusp's own solution, and log u linear up to its radius."""
    profile = solution.profile
    assert isinstance(profile, ShootingProfile)
    for cusp in RadialEquation(solution.problem, profile.center, solution.multiplier).cusps:
        if cusp.rise:
            inside = np.flatnonzero(profile.edges[:-1] < 0.99 * cusp.radius)
            rim = profile.at_radii(np.array([cusp.radius]))[0][0]
            left, right = (
                rim + cusp.rise * (1 - profile.edges[inside + side] / cusp.radius) for side in (0, 1)
            )
            series = profile.series.copy()
            series[0, inside] = 0.0
            series[0, inside, 0], series[0, inside, 1] = (right + left) / 2, (right - left) / 2
            peak = max(solution.peak, math.exp(rim + cusp.rise))
            return replace(solution, profile=replace(profile, series=series), peak=peak)
    return solution


@dataclass(frozen=True)
class _Solver:
    problem: Problem
    settings: Settings
    center: Array

    def at_multiplier(self, multiplier: float, near: Solution | None) -> Solution:
        if near is not None and self._can_start_from(near):
            with suppress(NotConverged):
                return self._continued(near, multiplier, attempts=5)
        equation = RadialEquation(self.problem, self.center, multiplier)
        for cusp in equation.cusps:
            if not cusp.resolved:
                raise cusp.refusal(
                    self.problem.p, "Weaken it" + ", or move it to the origin" * bool(self.center.any()) + "."
                )
        shooter = Shooter(equation)
        # Within this margin the coarse shots cannot tell on which side of the linear eigenvalue λ lies.
        margin = 1e-2 * equation.well_length**-self.problem.p
        if equation.last_well > 0 and shooter.linear_shot_crosses(-margin):
            raise above_the_spectrum(multiplier)
        try:
            return self._from_scratch(shooter)
        except NotConverged as error:
            for drop in (3 * margin, 100 * margin, 1000 * margin):
                try:
                    lower = self._from_scratch(
                        Shooter(RadialEquation(self.problem, self.center, multiplier - drop))
                    )
                except NotConverged:
                    continue
                with suppress(NotConverged):
                    return self._continued(lower, multiplier, attempts=20)
                break
            raise error

    def _can_start_from(self, near: Solution) -> bool:
        same = all(getattr(near.problem, name) == getattr(self.problem, name) for name in ("dim", "p", "q"))
        return same and isinstance(near.profile, ShootingProfile)

    def _from_scratch(self, shooter: Shooter) -> Solution:
        """Where a ring-shaped well or a tall bump gives several solutions, the one of least action."""
        equation, landscape = shooter.equation, survey(self.problem.potential)
        found: list[Solution] = []
        failure = NotConverged(
            f"Shooting found no positive radial solution at λ = {equation.multiplier:.10g}. "
            + (
                'Try the method "fem" with the symmetry "radial".'
                if equation.hollow
                else 'Try a lower multiplier, or the method "ritz".'
            )
        )

        def attempt(rough: Trajectory | None, equation: RadialEquation = equation) -> None:
            nonlocal failure
            try:
                matched = rough and polished(equation, rough)
            except NotConverged:
                return  # which says less than the failure so far
            try:
                if matched:
                    found.append(checked_solution(equation, matched, self.settings))
            except NotConverged as error:
                failure = error

        if not equation.hollow:
            attempt(shooter.separatrix(one_hump=True))
        rings = [equation.shoulder]
        if not landscape.constant:
            rings.append(float(np.linalg.norm(landscape.sites[0] - self.center)))
        if max(rings) > 0:
            for rough in shooter.separatrices(max(rings)):
                attempt(rough)
        if not found:
            attempt(shooter.separatrix(one_hump=False))
        if not found:
            raise failure
        if (
            equation.hollow
        ):  # a state within the wall may have less action than the ring, but never stands in for it
            with suppress(NotConverged):
                solid = replace(equation, solid=True)
                attempt(Shooter(solid).separatrix(one_hump=True), solid)
        return min(found, key=lambda solution: solution.action)

    def _continued(self, near: Solution, multiplier: float, attempts: int) -> Solution:
        """Steps along the branch of `near`, so as not to land on another where there are several."""
        longest = 1.2 if nonlinearity(near) > 0.02 else 8.0  # a nearly linear state only changes its height
        landscape = survey(self.problem.potential)
        stride = math.inf if landscape.constant else longest
        for _ in range(attempts):
            assert isinstance(near.profile, ShootingProfile)
            same_potential = near.problem.potential == self.problem.potential
            if (
                same_potential
                and multiplier >= near.multiplier + near.interaction / near.mass**near.problem.p
            ):
                raise above_the_spectrum(multiplier)  # it is above a Rayleigh quotient
            room = headroom(near)
            lowest, highest = (near.multiplier - room * math.expm1(sign * stride) for sign in (1, -1))
            target = multiplier if stride == math.inf else min(max(multiplier, lowest), highest)
            # From V itself where it is constant: a long step would cancel all of `room`'s digits.
            top = landscape.limit if landscape.constant and same_potential else near.multiplier + room
            growth = max((top - target) / room, 1e-300)
            equation = RadialEquation(self.problem, self.center, target)
            # A linear state only changes its height, and fresh panels would shift the eigenvalue past λ.
            linear = same_potential and nonlinearity(near) * max(growth, 1) < 0.02
            rigid = linear or _is_walled(near.profile)
            guess = _rescaled(near, growth, 0.0 if rigid else min(1.0, nonlinearity(near)))
            try:
                matched = polished(equation, guess, near.profile.edges if linear else None)
                near = checked_solution(equation, matched, self.settings)
            except NotConverged:
                stride = min(abs(math.log(growth)), 3.0) / 3
                continue
            if target == multiplier:
                return near
            stride = min(1.5 * stride, longest)
        raise NotConverged(f"The branch could not be followed past λ = {near.multiplier:.10g}.")


def _is_walled(profile: ShootingProfile) -> bool:
    """Whether u ends at a hard wall, which does not move when the state is dilated."""
    slopes = np.abs(profile.at_radii(profile.edges)[1]) ** (1 / (profile.p - 1))
    return bool(np.max(slopes * profile.edges) > _WALLED)


def _rescaled(near: Solution, growth: float, freedom: float) -> Trajectory:
    """`near`, with u^(q−p) multiplied by `growth`. It narrows as a free state does if `freedom` is 1."""
    assert isinstance(near.profile, ShootingProfile)
    p, q, path = near.problem.p, near.problem.q, trajectory_of(near.profile)
    dilation = growth ** (freedom / p)
    return Trajectory(
        path.radii / dilation, path.w + math.log(growth) / (q - p), path.y * dilation ** (p - 1)
    )


def _amplified(profile: Profile, factor: float) -> Profile:
    assert isinstance(profile, ShootingProfile)
    series = profile.series.copy()
    series[0, :, 0] += math.log(factor)
    return replace(profile, series=series)
