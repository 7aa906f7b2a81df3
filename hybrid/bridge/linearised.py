"""L₊ = J″(w) − λΨ″(w) on the finite-element space, in the state's units."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from petsc4py import PETSc

from hybrid.arrays import Array
from hybrid.bridge.space import Space
from hybrid.bridge.state import State, Terms, modulus

# For p ≠ 2 the coefficients vanish or blow up with w and ∇w. Below this size they are frozen.
_FLOOR = 1e-7


def density_weight(state: State, values: Array) -> Array:
    """|w|^(p−2)."""
    return np.hypot(values, _FLOOR) ** (state.p - 2)


@dataclass(frozen=True)
class Linearised:
    state: State
    space: Space
    terms: Terms  # at the space's nodes
    multiplier: float

    @cached_property
    def diffusion(self) -> Array:
        p, gradients = self.state.p, self.terms.gradients
        if p == 2:
            return np.ones_like(self.terms.values)
        slopes = np.hypot(modulus(gradients), _FLOOR)[..., None, None]
        along = gradients[..., :, None] * gradients[..., None, :] / slopes**2
        return slopes ** (p - 2) * (np.eye(gradients.shape[-1]) + (p - 2) * along)

    @cached_property
    def confinement(self) -> Array:
        weight = density_weight(self.state, self.terms.values)
        return (self.state.p - 1) * (self.terms.potential - self.multiplier) * weight

    @cached_property
    def attraction(self) -> Array:
        q, values = self.state.solution.problem.q, self.terms.values
        return (
            (q - 1)
            * self.state.coupling
            * np.abs(values) ** (q - self.state.p)
            * density_weight(self.state, values)
        )

    def operator(self) -> AbstractContextManager[PETSc.Mat]:
        return self.space.operator(self.diffusion, self.confinement - self.attraction)

    def positive(self) -> AbstractContextManager[PETSc.Mat]:
        """A positive definite operator with the same principal part, to precondition L₊."""
        return self.space.operator(self.diffusion, np.abs(self.confinement))
