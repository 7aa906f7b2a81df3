"""From the slope dm/dλ and the Morse index of L₊ to a state's kind and its stability.

A positive state has L₋ ≥ 0, so it is stable just if L₊ has no negative direction that keeps the mass. Since
L₊ ∂u/∂λ = u, keeping the mass removes one negative direction just if dm/dλ < 0.
"""

import math
from dataclasses import dataclass
from typing import Literal

from hybrid.landscape.sampling import sampled
from hybrid.landscape.survey import survey
from hybrid.problem import Problem, Settings

type State = Literal["minimizer", "mountain-pass", "critical"]

_STATES: dict[int, State] = {-1: "minimizer", 0: "critical", 1: "mountain-pass"}


@dataclass(frozen=True)
class Classification:
    state: State | None
    stable: bool | None
    reason: str  # for that verdict, or for the lack of one
    needs_index: bool = False  # whether the Morse index would decide it


def slope_sign(slope: float, error: float) -> int | None:
    """Of dm/dλ, or of any positive multiple. None where the error hides it."""
    return None if abs(slope) < error else 1 if slope > 0 else -1


def free_slope_sign(problem: Problem) -> int:
    """Of every solution with a constant V. Only this one is ever known to be exactly zero."""
    rate = problem.nonlinearity.scaling.free_rate
    return (rate > 0) - (rate < 0)


def sign_of(state: State) -> int:
    """The sign of dm/dλ at such a state."""
    return next(sign for sign, name in _STATES.items() if name == state)


def classify(
    problem: Problem,
    slope: int | None,
    morse_index: int | None = None,
    translation_saddle: bool | None = None,
) -> Classification:
    """`slope` is the sign of dm/dλ. None stands for what is not known. The first line that applies decides."""
    state = None if slope is None else _STATES[slope]
    if translation_saddle:
        return Classification(state, False, "moving the state lowers its energy")
    if problem.p != 2:
        return Classification(state, None, "the time-dependent equation is that of p = 2")
    if slope == 0:
        return Classification(state, False, "a free mass-critical state collapses or spreads")
    if morse_index is not None and morse_index > 1:
        return Classification(state, False, "the Morse index is above 1")
    if slope is None:
        return Classification(
            state, None, "the mass changes too little with the multiplier to tell the slope's sign"
        )
    if slope > 0:
        return Classification(state, False, "the mass rises with the multiplier")
    if morse_index is None:
        return Classification(state, None, "the Morse index is not known", needs_index=True)
    return Classification(state, True, "the mass falls with the multiplier and no other direction descends")


def wanted_state(problem: Problem, settings: Settings) -> State:
    """The state to look for at a given mass. Under "auto", the search takes the other if only that exists."""
    if settings.state != "auto":
        return settings.state
    landscape, regime = survey(problem.potential), problem.nonlinearity.scaling.regime
    if regime == "subcritical" or landscape.limit == math.inf:
        return "minimizer"
    if regime == "critical" and (sampled(problem.potential, landscape.extrema) < landscape.limit).any():
        return "minimizer"
    return "mountain-pass"
