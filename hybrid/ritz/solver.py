"""The neural solver: choose the group, find a start, train, and vouch for the result or refuse it."""

import logging
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch

from hybrid.errors import InputError, NoSolution, NotConverged, SolveError
from hybrid.parallel import ALONE, Ranks
from hybrid.problem import Problem, Settings
from hybrid.problem.landscape import survey
from hybrid.ritz.features import Chart
from hybrid.ritz.fibre import AboveSpectrum, Group, NoStationaryPoint
from hybrid.ritz.network import Network
from hybrid.ritz.profile import NetworkProfile
from hybrid.ritz.start import choose_site, require_symmetry
from hybrid.ritz.training import Fit, Training
from hybrid.ritz.warm import carried_on
from hybrid.solution import Extent, Profile, Solution
from hybrid.solution.integrals import Integrals, peak_value
from hybrid.solution.leaning import is_translation_saddle
from hybrid.solution.search import at_mass, wanted_state

log = logging.getLogger(__name__)


class Unresolved(NotConverged):
    """The widest network and the finest rule fall short, as they would at any multiplier."""


def solve(problem: Problem, settings: Settings, start: Solution | None, ranks: Ranks) -> Solution:
    require_symmetry(problem, settings)
    with ranks.jointly():
        device = _device(settings.device)
    warm = start is not None
    if problem.mass is None:
        return _on_fibre(Group(problem, None, True), settings, start, device, ranks, warm)

    wanted = wanted_state(problem, settings)
    try:
        group = Group(problem, "maximum" if wanted == "mountain-pass" else "minimum", True)
        solution = _on_fibre(group, settings, start, device, ranks, warm)
        if solution.state in (wanted, "critical"):
            return solution
    except SolveError as error:
        if isinstance(error, Unresolved):
            raise
        log.info("%s Searching over the multiplier instead.", error)

    def solve_at(multiplier: float, near: Solution | None) -> Solution:
        return _on_fibre(
            Group(problem.replace(multiplier=multiplier), None, True), settings, near, device, ranks, warm
        )

    return at_mass(problem, settings, solve_at, start, amplified=_amplified)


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


def _on_fibre(
    group: Group, settings: Settings, start: Solution | None, device: torch.device, ranks: Ranks, warm: bool
) -> Solution:
    """With `warm`, the start's own network is trained on if it can be. Otherwise a new one learns its shape."""
    problem = group.problem
    try:
        guess, multiplier, radial = ranks.on_first(lambda: _first_guess(group, settings, start))
        log.info("Training a %s network", "radial" if radial else f"{problem.dim}D")
        training = Training(
            replace(group, translates=not radial), settings.accuracy, settings.seed, device, ranks
        )
        carried = carried_on(training, start) if warm and start else None
        fit, judgement = carried or training.refine(training.settle(guess, multiplier))
    except AboveSpectrum:
        raise NoSolution(
            f"The multiplier {problem.multiplier:g} lies above the bottom of the spectrum of −Δ_p + V, where no "
            "positive solution exists. Choose a lower multiplier, or give a mass."
        ) from None
    except NoStationaryPoint as error:
        raise NotConverged(f"Training failed: {error}.") from None
    if complaint := judgement.complaint():
        # A radial rule follows V's jumps only while no dilation moves it, so the search may yet succeed.
        failure = NotConverged if radial else Unresolved
        remedy = (
            "Check that the potential has a well or bump, and none far narrower than the state."
            if judgement.is_hopeless
            else _remedy(settings, radial)
        )
        raise failure(f"The network did not converge: {complaint}. {remedy}")
    integrals = judgement.integrals
    return Solution(
        problem=problem,
        settings=settings,
        profile=judgement.profile,
        energy=integrals.energy,
        multiplier=judgement.multiplier,
        mass=integrals.mass,
        kinetic=integrals.kinetic,
        interaction=integrals.interaction,
        peak=peak_value(judgement.profile, integrals),
        center=tuple(integrals.center.tolist()),
        mass_slope=_mass_slope(fit, judgement.multiplier),
        translation_saddle=_is_saddle(fit, integrals),
        diagnostics=judgement.diagnostics,
        energy_stderr=judgement.stderr,
        history=tuple(training.history),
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


def _first_guess(group: Group, settings: Settings, start: Solution | None) -> tuple[Profile, float, bool]:
    """A profile, its multiplier, and whether the state is radial."""
    problem = group.problem
    if start is not None:
        landscape = survey(problem.potential)
        center = landscape.radial_center
        width = start.mass / start.kinetic ** (1 / start.problem.p)
        central = landscape.constant or (
            center is not None and np.linalg.norm(start.center - center) < 1e-3 * width
        )
        multiplier = start.multiplier if problem.multiplier is None else problem.multiplier
        return start.profile, multiplier, bool(central) and settings.symmetry != "none"
    shape = _free_shape(problem.dim, problem.p, problem.q)
    site = choose_site(group, settings, shape)
    length = shape.length / Extent.of(shape).core * site.placement.length
    guess = replace(shape, length=length, center=site.placement.center, log_amplitude=0.0)
    return guess, site.multiplier, site.radial and settings.symmetry != "none"


@lru_cache(maxsize=32)
def _free_shape(dim: int, p: float, q: float) -> NetworkProfile:
    """Roughly, the ground state for V = 0, whose shape depends on neither mass nor multiplier."""
    device = torch.device("cpu")
    problem = Problem(dim=dim, p=p, q=q, multiplier=-1.0)
    rate = (p - 1) ** (-1 / p)
    # By the Pohozaev identity, A/m^p = k/(q − k) at λ = −1.
    core = min(1.5 * (dim * (q - problem.k) / problem.k) ** (1 / p) / 2, 20.0)
    bare = Network.bare(Chart(dim, True, p, 100.0, rate * core), device)
    guess = NetworkProfile(bare, 0.0, core, np.zeros(dim))
    return Training(Group(problem, None, False), "low", 0, device, ALONE).settle(guess, -1.0).profile
