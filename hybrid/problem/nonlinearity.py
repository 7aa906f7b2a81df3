"""The equation's nonlinear term f(u) = F′(u). Nothing else knows its form.

The methods take floats, NumPy arrays and torch tensors alike. Those of w = log u neither overflow nor underflow.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

type Regime = Literal["subcritical", "critical", "supercritical"]


@dataclass(frozen=True)
class Scaling:
    """The exact laws of a single power. They give closed forms where another f would need a quadrature or a root."""

    dim: int
    p: float
    degree: float  # ∫F(a u) = a^degree ∫F(u), and ∫u f = degree ∫F

    @property
    def excess(self) -> float:
        """g(a u) = a^excess g(u), for g = f/u^(p−1)."""
        return self.degree - self.p

    @property
    def dilation(self) -> float:
        """∫F grows as t^dilation under the dilation that keeps the mass and multiplies ‖∇u‖_p^p by t^p."""
        return self.dim * self.excess / self.p

    @property
    def regime(self) -> Regime:
        if math.isclose(self.dilation, self.p, rel_tol=1e-12):
            return "critical"
        return "supercritical" if self.dilation > self.p else "subcritical"

    @property
    def free_rate(self) -> float:
        """d(log m)/ds for a constant V, with s = −log(V − λ)."""
        return 0.0 if self.regime == "critical" else self.dim / self.p**2 + self.linear_rate

    @property
    def linear_rate(self) -> float:
        """The same for a nearly linear state, with the linear level in the place of V."""
        return -1 / self.excess


@dataclass(frozen=True)
class Nonlinearity:
    """f(u) = exp(log_strength) |u|^(exponent − 2) u, in the equation of this dimension and p."""

    dim: int
    p: float
    exponent: float
    log_strength: float = 0.0

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling(self.dim, self.p, self.exponent)

    def in_units(self, log_height: float, log_length: float = 0.0) -> Self:
        """The term of the equation for v, where u(x) = height · v(x / length)."""
        change = (self.exponent - self.p) * log_height + self.p * log_length
        return replace(self, log_strength=self.log_strength + change)

    def __call__[T](self, u: T) -> T:
        return self._power(u, self.exponent - 1) * _library(u).sign(u)

    def primitive[T](self, u: T) -> T:
        """F(u), with F(0) = 0."""
        return self._power(u, self.exponent) / self.exponent

    def derivative[T](self, u: T) -> T:
        """f′(u)."""
        return (self.exponent - 1) * self._power(u, self.exponent - 2)

    def ratio[T](self, w: T) -> T:
        """g = f(u)/u^(p−1) at u = e^w: the well that the state digs for itself."""
        return _library(w).exp((self.exponent - self.p) * w + self.log_strength)  # type: ignore[operator]

    def ratio_slope[T](self, w: T) -> T:
        """dg/dw."""
        return (self.exponent - self.p) * self.ratio(w)  # type: ignore[operator, return-value]

    def local_exponent(self, w: float) -> float:
        """d(log g)/dw: near u = e^w, g varies like this power of u."""
        return self.exponent - self.p

    def primitive_ratio[T](self, w: T) -> T:
        """F(u)/u^p at u = e^w."""
        return self.ratio(w) / self.exponent  # type: ignore[operator, return-value]

    def log_height(self, depth: float) -> float:
        """The w at which g has this positive value."""
        return (math.log(depth) - self.log_strength) / (self.exponent - self.p)

    def ratio_of_float(self) -> Callable[[float], float]:
        """u ↦ g for one u > 0, without NumPy's cost for each call."""
        strength, excess = math.exp(min(self.log_strength, 700)), self.exponent - self.p
        return lambda u: strength * u**excess

    def _power(self, u: Any, exponent: float) -> Any:
        return np.exp(self.log_strength) * abs(u) ** exponent


def _library(array: object) -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(array, torch.Tensor) else np
