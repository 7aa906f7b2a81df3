"""Failures of training, in the user's terms."""

import contextlib
from collections.abc import Iterator
from typing import Self

import numpy as np

from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.problem import Problem
from hybrid.problem.existence import above_the_spectrum
from hybrid.problem.landscape import survey
from hybrid.problem.roughness import rough_spot, spelt
from hybrid.problem.sampling import sampled
from hybrid.ritz.fibre import AboveSpectrum, NoStationaryPoint
from hybrid.ritz.scan import Place
from hybrid.solution.rounding import REMEDY

_DROWNED = 1e5  # V over the kinetic term


class RoughPotential(NotConverged):
    """The state belongs where the network cannot follow V, and one at a worse place would mislead."""

    @classmethod
    def near(cls, spot: Array, dim: int) -> Self:
        remedy = 'Use the method "fem", or smooth it.' if dim <= 3 else "Smooth it."
        return cls(
            f"The potential has a jump, a kink or a spike near {spelt(spot)}, "
            f"which the network resolves only in a radial state. {remedy}"
        )


@contextlib.contextmanager
def explained(problem: Problem, well_resolved: bool = True) -> Iterator[None]:
    """Turns the fibre's failures into refusals."""
    try:
        yield
    except AboveSpectrum:
        assert problem.multiplier is not None
        if not well_resolved:
            raise NotConverged(
                f"The multiplier {problem.multiplier:g} seems to lie above the bottom of the spectrum of −Δ_p + V, "
                "where no positive solution exists. Choose a lower multiplier, or give a mass."
            ) from None
        raise above_the_spectrum(problem.multiplier) from None
    except NoStationaryPoint as error:
        raise NotConverged(f"Training failed: {error}.") from None


def with_cause(error: NotConverged, problem: Problem, place: Place) -> NotConverged:
    """A failure, traced to the potential if that is huge, rough or a bump where the state was put."""
    site = place.site or place.unheld
    if site is None:
        return error
    levels = (
        site.mean_potential,
        survey(problem.potential).limit,
        *sampled(problem.potential, place.center[None]),
    )
    constant = np.nanmin(np.abs(levels))
    if constant * site.placement.length**problem.p > _DROWNED:
        return NotConverged(f"The potential's constant part drowns the state in rounding. {REMEDY}")
    if site.radial:
        return error
    # The scan's rigid shape spreads far over a bump, but a state bends within its decay length.
    decay_length = max(site.mean_potential - site.multiplier, 1e-100) ** (-1 / problem.p)
    spot = rough_spot(problem.potential, place.center, min(site.placement.length, 2 * decay_length))
    if spot is not None:
        return RoughPotential.near(spot, problem.dim)
    if place.in_well:
        return error
    return NotConverged(
        f"{error} No well holds this state, and on a bump a wide state splits and slides off: "
        "a narrower one, of a lower multiplier, may stay."
    )
