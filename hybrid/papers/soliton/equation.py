"""Q″ = bQ − γQ^power on the line."""

import math
from dataclasses import dataclass

import numpy as np

from hybrid.arrays import Array
from hybrid.errors import InputError
from hybrid.problem.counts import finite_number

_MOST_DECADES = 140  # of an integral, whose square then stays finite


@dataclass(frozen=True)
class Equation:
    """Q(x) = height · U(√b x), where U solves the unit equation, with b = γ = 1."""

    power: float
    b: float = 1.0
    gamma: float = 1.0

    def __post_init__(self) -> None:
        for name, least in (("power", 1), ("b", 0), ("gamma", 0)):
            vars(self)[name] = value = finite_number(name, getattr(self, name))
            if not value > least:
                raise InputError(
                    f"{name} must be greater than {least}, not {value:g}: there is no soliton otherwise."
                )
        decades = (math.log10(self.b) - math.log10(self.gamma)) / (self.power - 1)
        if (
            abs(decades) * (self.power + 1) + abs(math.log10(self.gamma)) + abs(math.log10(self.b))
            > _MOST_DECADES
        ):
            raise InputError(
                f"With b = {self.b:g} and gamma = {self.gamma:g} the soliton's height is about 1e{decades:+.0f}, and "
                "its integrals leave the range of floating point. Solve for b = gamma = 1, and rescale.",
                "limit",
            )

    @property
    def height(self) -> float:
        """That of the constant solution, which any soliton's peak exceeds."""
        return (self.b / self.gamma) ** (1 / (self.power - 1))

    @property
    def length(self) -> float:
        """L, the end of the interval. The soliton widens as the power falls to 1."""
        return max(30, 10 / math.sqrt(self.power - 1)) / math.sqrt(self.b)

    @property
    def unit(self) -> "Equation":
        return Equation(self.power)

    @property
    def exact_peak(self) -> float:
        return self.height * ((self.power + 1) / 2) ** (1 / (self.power - 1))

    def exact(self, x: Array) -> Array:
        """For the errors that are reported. No solver and no check uses it."""
        phase = np.abs(x) * math.sqrt(self.b) * (self.power - 1) / 2
        log_cosh = phase + np.log1p(np.expm1(-2 * phase) / 2)
        return self.exact_peak * np.exp(-2 / (self.power - 1) * log_cosh)
