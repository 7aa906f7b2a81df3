"""The five methods of "Soliton Profiles in 1D": a trial function, a loss, and the rows that Gauss–Newton lowers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import torch
from torch import Tensor

from hybrid.papers.soliton.equation import Equation
from hybrid.papers.soliton.trials import Decaying, Even, Jet, Pinned, Plain, Trial


@dataclass(frozen=True)
class Grid:
    """Points of [0, L], from the first end to the last, with weights."""

    x: Tensor
    weights: Tensor

    @classmethod
    def trapezoidal(cls, length: float, count: int) -> Self:
        x = torch.linspace(0, length, count, dtype=torch.float64, device="cpu")
        weights = torch.full_like(x, length / (count - 1))
        weights[[0, -1]] /= 2
        return cls(x, weights)


@dataclass(frozen=True)
class Sampled:
    """A function on a grid, and its integrals."""

    equation: Equation
    grid: Grid
    jet: Jet

    @cached_property
    def kinetic(self) -> Tensor:
        """K."""
        return self.grid.weights @ self.jet[1].square()

    @cached_property
    def mass(self) -> Tensor:
        """bM."""
        return self.equation.b * (self.grid.weights @ self.jet[0].square())

    @cached_property
    def focusing(self) -> Tensor:
        """γP."""
        return self.equation.gamma * (self.grid.weights @ self.jet[0].abs() ** (self.equation.power + 1))

    @property
    def action(self) -> Tensor:
        return (self.kinetic + self.mass) / 2 - self.focusing / (self.equation.power + 1)

    @property
    def identities(self) -> Tensor:
        """P₁/s and P₂/s, which vanish at the soliton. The scale s is held constant."""
        first = self.mass + self.kinetic - self.focusing
        second = self.mass - self.kinetic - 2 * self.focusing / (self.equation.power + 1)
        return torch.stack([first, second]) / (self.mass + self.kinetic + self.focusing).detach()

    @property
    def nehari_amplitude(self) -> Tensor:
        return ((self.kinetic + self.mass) / self.focusing) ** (1 / (self.equation.power - 1))

    @property
    def terms(self) -> Tensor:
        """Q″ − bQ and γQ^power, which add up to the residual. The power is continued as an odd function."""
        equation, value = self.equation, self.jet[0]
        return torch.stack(
            [self.jet[2] - equation.b * value, equation.gamma * value.sign() * value.abs() ** equation.power]
        )

    def scaled(self, factor: Tensor) -> "Sampled":
        return Sampled(self.equation, self.grid, [factor * part for part in self.jet])


@dataclass(frozen=True)
class Objective(ABC):
    trial: ClassVar[type[Trial]]
    collocates: ClassVar[bool] = False  # whether the loss is a mean of squared residuals, not an integral

    penalty: float  # λ_BC or λ_Pokh

    @abstractmethod
    def loss(self, function: Sampled) -> Tensor: ...

    def amplitude(self, function: Sampled) -> Tensor:
        """The factor that makes Q of the trial function."""
        return function.grid.x.new_ones(())

    def coefficients(self, function: Sampled) -> Tensor:
        """Those of `function.terms` in Gauss–Newton's residual."""
        amplitude = self.amplitude(function)
        return torch.stack([amplitude, amplitude**function.equation.power])

    def extra_rows(self, function: Sampled) -> Tensor:
        return function.grid.x.new_zeros(0)


class FourierPinn(Objective):
    trial: ClassVar[type[Trial]] = Decaying
    collocates = True

    def loss(self, function: Sampled) -> Tensor:
        return (
            function.grid.weights @ function.terms.sum(0).square() + self.extra_rows(function).square().sum()
        )


class Pinn(FourierPinn):
    trial = Plain

    def extra_rows(self, function: Sampled) -> Tensor:
        value = function.jet[0]
        return self.penalty**0.5 * torch.stack([value[0] - function.equation.exact_peak, value[-1]])


class ConstrainedRitz(Objective):
    trial = Pinned

    def loss(self, function: Sampled) -> Tensor:
        return function.action + self.penalty * function.identities.square().sum()

    def extra_rows(self, function: Sampled) -> Tensor:
        negative = torch.linalg.vector_norm(function.grid.weights.sqrt() * function.jet[0].clamp(max=0))
        return torch.cat([function.identities, negative[None]])


class NehariRitz(Objective):
    """The published shape is also divided by its value at 0, which the amplitude cancels."""

    trial = Even

    def loss(self, function: Sampled) -> Tensor:
        projected, equation = function.scaled(self.amplitude(function)), function.equation
        gains = projected.mass + equation.length * projected.jet[1][-1] ** 2
        losses = projected.kinetic + 2 * projected.focusing / (equation.power + 1)
        return projected.action + self.penalty * ((gains - losses) / (gains + losses)) ** 2

    def amplitude(self, function: Sampled) -> Tensor:
        return function.nehari_amplitude


class WeinsteinRitz(Objective):
    trial = Even

    def loss(self, function: Sampled) -> Tensor:
        return 2 * (function.kinetic + function.mass) / self._norm(function) ** 2

    def amplitude(self, function: Sampled) -> Tensor:
        return function.nehari_amplitude  # equal to (R/γ)^(1/(power−1)) over the norm

    def coefficients(self, function: Sampled) -> Tensor:
        """The residual is that of the normalised v, not of Q."""
        equation, norm = function.equation, self._norm(function)
        return torch.stack([1 / norm, self.loss(function) / equation.gamma / norm**equation.power])

    def _norm(self, function: Sampled) -> Tensor:
        return (2 * function.focusing / function.equation.gamma) ** (1 / (function.equation.power + 1))


OBJECTIVES: dict[str, type[Objective]] = {
    "pinn": Pinn,
    "ff-pinn": FourierPinn,
    "ritz": ConstrainedRitz,
    "nehari": NehariRitz,
    "weinstein": WeinsteinRitz,
}
