"""Failures in the user's terms: what in V caused one, and one message for several."""

from dataclasses import replace

import numpy as np

from hybrid.errors import Failure, InputError, NotConverged
from hybrid.landscape.roughness import rough_spot, too_rough
from hybrid.landscape.sampling import sampled
from hybrid.landscape.survey import survey
from hybrid.landscape.walls import is_walled
from hybrid.problem import Problem
from hybrid.problem.settings import Method
from hybrid.solution.corrector import SUBTRACT_CONSTANT, Start

_DROWNED = 1e5  # V over the kinetic term: an energy's minimum then has too few digits left
_SYMPTOMS = ("diverged", "unresolved", "overflow", "search-lost")  # what a difficult V may lie behind
_METHODS_OWN = ("diverged", "unresolved", "rough-potential", "other-well", "search-lost")


def traced_to_potential(failure: Failure, problem: Problem, start: Start) -> Failure:
    """The failure of a method that needs a smooth V, traced to V if that is huge, rough or a bump at the start."""
    if start.guess is None or start.near or failure.cause not in _SYMPTOMS:
        return failure
    landscape, width = survey(problem.potential), start.guess.width
    levels = (start.mean_potential, landscape.limit, *sampled(problem.potential, start.center[None]))
    if np.nanmin(np.abs(levels)) * width**problem.p > _DROWNED:
        message = f"The potential's constant part drowns the state in rounding. {SUBTRACT_CONSTANT}"
        return Failure(NotConverged, "rounding", message)
    if is_walled(problem.potential, problem.p, start.center, width):
        message = (
            "The potential has a hard wall, behind which the state decays too fast for the network. Lower it."
        )
        return Failure(NotConverged, "rough-potential", message)
    if start.sector.radial:
        return failure
    # The scan's rigid shape spreads far over a bump, but a state bends within its decay length.
    decay_length = max(start.mean_potential - start.guess.multiplier, 1e-100) ** (-1 / problem.p)
    if (spot := rough_spot(problem.potential, start.center, min(width, 2 * decay_length))) is not None:
        return Failure.of(too_rough(spot))
    if start.in_well:
        return failure
    return replace(
        failure,
        message=f"{failure.message} No well holds this state, and on a bump a wide state splits and slides off: "
        "a narrower one, of a lower multiplier, may stay.",
    )


def verdict(failures: dict[Method, Failure], alternative: Method | None, telling: tuple[str, ...]) -> Failure:
    """With the first of the `telling` causes that a method met, or else the first method's.

    `alternative` is a method that was not tried.
    """
    ran = {method: failure for method, failure in failures.items() if failure.kind is not InputError}
    met = list((ran or failures).values())
    chosen = next((failure for cause in telling for failure in met if failure.cause == cause), met[0])
    message = chosen.message
    if len({failure.message for failure in ran.values()}) > 1:
        told = " ".join(f"By {method}: {failure.message}" for method, failure in ran.items())
        message = f"No method has solved this problem. {told}"
    for method, failure in failures.items():
        if ran and failure.cause in ("missing-package", "launcher"):
            message += f" The method {method} could not be tried. {failure.message}"
    if alternative and chosen.cause in _METHODS_OWN:
        message += f' The method "{alternative}" may solve it.'
    return replace(chosen, message=message)
