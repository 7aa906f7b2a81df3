"""A trained network as a `Solution`, or the reason why it is none."""

from dataclasses import replace

import numpy as np

from hybrid.errors import NotConverged
from hybrid.problem import Settings
from hybrid.problem.landscape import survey
from hybrid.ritz.causes import RoughPotential
from hybrid.ritz.core import missed_cusp, solved_core
from hybrid.ritz.judging import Judgement
from hybrid.ritz.training import Fit
from hybrid.solution import Solution
from hybrid.solution.integrals import Integrals, peak_value
from hybrid.solution.leaning import is_translation_saddle

_CUSP = 1e-3  # of the peak: the tallest cusp that a profile may leave out


class Unresolved(NotConverged):
    """The widest network and the finest rule fall short, as they would at any multiplier."""


def vouched_for(
    fit: Fit, judgement: Judgement, settings: Settings, history: list[tuple[float, float]]
) -> Solution:
    problem, radial = fit.frame.problem, fit.frame.chart.radial
    if complaint := judgement.complaint():
        # A radial rule follows V's jumps only while no dilation moves it, so the search may yet succeed.
        failure = NotConverged if radial else Unresolved
        raise failure(f"The network did not converge: {complaint}. {_remedy(judgement, settings)}")
    integrals, profile = judgement.integrals, judgement.profile
    if radial:
        core = solved_core(problem, profile, judgement.multiplier, profile.length, profile.log_amplitude)
        profile = replace(profile, core=core) if core else profile
    peak = peak_value(profile, integrals)
    if not radial and (cusp := missed_cusp(problem, profile, integrals.width, _CUSP * peak)) is not None:
        raise RoughPotential.near(cusp, problem.dim)
    return Solution(
        problem=problem,
        settings=settings,
        profile=profile,
        energy=integrals.energy,
        multiplier=judgement.multiplier,
        mass=integrals.mass,
        kinetic=integrals.kinetic,
        interaction=integrals.interaction,
        peak=peak,
        center=tuple(integrals.center.tolist()),
        mass_slope=_mass_slope(fit, judgement.multiplier),
        translation_saddle=_is_saddle(fit, integrals),
        diagnostics=judgement.diagnostics,
        energy_stderr=judgement.stderr,
        history=tuple(history),
    )


def _mass_slope(fit: Fit, multiplier: float) -> float:
    problem, landscape = fit.frame.problem, survey(fit.frame.problem.potential)
    if landscape.constant:  # by scaling, so that the critical case has no slope at all
        return (problem.p - problem.k) / (
            problem.p * (problem.q - problem.p) * (multiplier - landscape.limit)
        )
    return fit.energy.mass_slope()


def _is_saddle(fit: Fit, integrals: Integrals) -> bool:
    frame = fit.frame
    if frame.chart.radial:
        ray = fit.rule.placed(frame.center, frame.length)
        values, gradients = fit.profile.sample(ray.points)
        radii, values = frame.length * fit.rule.points[:, 0], values + 1e-300
        return is_translation_saddle(
            frame.problem, frame.center, radii, ray.weights, np.log(values), gradients[:, 0] / values
        )
    curvatures = np.linalg.eigvalsh(integrals.stiffness)
    return bool(curvatures[0] < -1e-3 * np.abs(curvatures).max())


def _remedy(judgement: Judgement, settings: Settings) -> str:
    radial, dim = judgement.profile.radial, judgement.integrals.problem.dim
    other = 'the method "shooting"' if radial else 'the method "fem"' if dim <= 3 else "a smoother potential"
    if judgement.is_hopeless:
        return (
            "Check that the potential has a well or bump, and none far narrower than the state. "
            f"If so, try {other}."
        )
    return f"Try {other}." if settings.accuracy == "high" else f'Try the accuracy "high", or {other}.'
