"""The energy J and the identities between its terms, for every discretisation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from hybrid.problem.nonlinearity import Nonlinearity


@dataclass(frozen=True)
class EnergyTerms:
    """Integrals over R^N, or their densities at some points: floats, NumPy arrays or torch tensors."""

    p: float
    norm: Any  # ∫|u|^p
    kinetic: Any  # A = ∫|∇u|^p
    potential: Any  # ∫V|u|^p
    interaction: Any  # B = ∫u f(u)
    primitive: Any  # ∫F(u)

    @classmethod
    def densities(cls, nonlinearity: Nonlinearity, values: Any, kinetic: Any, potential: Any) -> Self:
        """From u, |∇u|^p and V at the same points."""
        density = abs(values) ** nonlinearity.p
        return cls(
            nonlinearity.p,
            density,
            kinetic,
            potential * density,
            values * nonlinearity(values),
            nonlinearity.primitive(values),
        )

    def integrated(self, integrals: Callable[[list[Any]], Any]) -> Self:
        """`integrals` turns the list of densities into that of their integrals, in one sum over the ranks."""
        terms = [self.norm, self.kinetic, self.potential, self.interaction, self.primitive]
        return type(self)(self.p, *integrals(terms))

    @property
    def energy(self) -> Any:
        return (self.kinetic + self.potential) / self.p - self.primitive

    def action(self, multiplier: float) -> Any:
        return self.energy - multiplier * self.norm / self.p

    @property
    def multiplier(self) -> Any:
        """The Rayleigh quotient: the λ at which the equation holds when tested with u."""
        return (self.kinetic + self.potential - self.interaction) / self.norm

    def pohozaev(self, dim: int, virial: Any) -> Any:
        """The derivative of J along mass-preserving dilations, given ∫⟨∇V, x⟩|u|^p. It vanishes at a solution."""
        return self.kinetic - (virial + dim * (self.interaction - self.p * self.primitive)) / self.p


def source(nonlinearity: Nonlinearity, barrier: Any, values: Any) -> Any:
    """The equation's terms of order zero, where `barrier` is V − λ: the strong residual is this minus Δ_p u."""
    sign = (values > 0) * 1.0 - (values < 0) * 1.0
    return barrier * sign * abs(values) ** (nonlinearity.p - 1) - nonlinearity(values)


def decay_rate(barrier: Any, p: float) -> Any:
    """−d(log u)/dx in a tail where V − λ = `barrier`, by the WKB approximation; zero where that is negative."""
    return (barrier.clip(min=0) / (p - 1)) ** (1 / p)
