"""A validation quadrature stops training when it starts to exploit its own rule."""

import math
from collections.abc import Callable, Iterator
from functools import cache

from hybrid.errors import Failure, outcome
from hybrid.ritz.energy import Iterate, ReducedEnergy
from hybrid.ritz.nodes import Nodes

_CONFIRMED = 0.2  # the share of a step's gain that must show on the other rule; a true gain shows in full


def while_confirmed(
    last: Iterate,
    iterates: Iterator[Iterate],
    energy: ReducedEnergy,
    validation: Callable[[], Nodes],
    least: float,
) -> Iterator[Iterate]:
    """The iterates after `last`, up to one whose gain exceeds `least` but does not show on the `validation` nodes."""
    nodes, last_gain = cache(validation), math.inf

    def seen(iterate: Iterate) -> float:
        placement = iterate.fibre.placement
        other = outcome(
            ReducedEnergy, energy.group, nodes(), iterate.network, placement, 0.0, energy.smoothing
        )
        return math.inf if isinstance(other, Failure) else other.start.objective

    for iterate in iterates:
        gain, fall = last.value - iterate.value, last.objective - iterate.objective
        # On the output layer alone Newton's gains shrink, and only one that grows needs a look.
        suspect = gain > least and fall > 0 and (gain > last_gain or not iterate.network.frozen)
        if suspect and seen(last) - seen(iterate) < _CONFIRMED * fall:
            return
        last, last_gain = iterate, gain
        yield iterate
