"""How a solution changes on the way to another mass or multiplier: the first guess of a warm start."""

import math
from typing import NamedTuple

import numpy as np

from hybrid.problem import Problem
from hybrid.solution.mass_curve import headroom, nonlinearity
from hybrid.solution.solution import Solution


class Prediction(NamedTuple):
    multiplier: float
    growth: float  # the factor of u^(q−p)
    narrowing: float  # a free state narrows as λ demands, a linear one not at all


def predicted(start: Solution, problem: Problem) -> Prediction:
    room, multiplier = headroom(start), problem.multiplier
    if multiplier is None:
        assert problem.mass is not None
        trusted = 40.0 if abs(nonlinearity(start) - 1) < 1e-3 else 1.0
        step = math.log(problem.mass / start.mass) / ((start.mass_slope or math.inf) * room)
        multiplier = start.multiplier - room * math.expm1(np.clip(-step, -trusted, trusted))
    growth = 1 + (start.multiplier - multiplier) / room
    growth = growth if growth > 0 else 0.1  # the headroom is only an estimate
    return Prediction(multiplier, growth, growth ** (min(1.0, nonlinearity(start)) / problem.p))
