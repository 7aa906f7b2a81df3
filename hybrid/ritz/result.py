"""A trained network as a `Solution`, or the reason why it is none."""

import numpy as np

from hybrid.errors import NotConverged
from hybrid.problem import Settings
from hybrid.problem.landscape import survey
from hybrid.ritz.judging import Judgement
from hybrid.ritz.training import Fit
from hybrid.solution import Solution
from hybrid.solution.integrals import Integrals, peak_value
from hybrid.solution.leaning import is_translation_saddle
from hybrid.solution.summit import radial_peak


class Unresolved(NotConverged):
    """The widest network and the finest rule fall short, as they would at any multiplier."""


def vouched_for(
    fit: Fit, judgement: Judgement, settings: Settings, history: list[tuple[float, float]]
) -> Solution:
    problem, radial = fit.frame.problem, fit.frame.chart.radial
    if complaint := judgement.complaint():
        # A radial rule follows V's jumps only while no dilation moves it, so the search may yet succeed.
        failure = NotConverged if radial else Unresolved
        remedy = (
            "Check that the potential has a well or bump, and none far narrower than the state. "
            f'If so, try the method "{"shooting" if radial else "fem"}".'
            if judgement.is_hopeless
            else _remedy(settings, radial)
        )
        raise failure(f"The network did not converge: {complaint}. {remedy}")
    integrals = judgement.integrals
    peak = peak_value(judgement.profile, integrals)
    if radial:
        peak = radial_peak(problem, judgement.profile, judgement.multiplier, peak)
    return Solution(
        problem=problem,
        settings=settings,
        profile=judgement.profile,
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


def _remedy(settings: Settings, radial: bool) -> str:
    other = 'the method "shooting"' if radial else 'a smoother potential or the method "fem"'
    return f"Try {other}." if settings.accuracy == "high" else f'Try the accuracy "high", or {other}.'
