"""L₊ = J″(w) − λΨ″(w) on the finite-element space, in the state's units."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hybrid.arrays import Array
from hybrid.bridge.state import State, Terms
from hybrid.mesh import krylov
from hybrid.mesh.multigrid import Multigrid
from hybrid.mesh.nodes import log_modulus, modulus
from hybrid.mesh.space import Space


@dataclass(frozen=True)
class Linearised:
    state: State
    space: Space
    terms: Terms  # at the space's nodes
    multiplier: float
    floor: float  # for p ≠ 2 the coefficients vanish or blow up with w and ∇w; below it they are frozen

    @cached_property
    def weight(self) -> Array:
        """|w|^(p−2)."""
        return np.hypot(self.terms.values, self.floor) ** (self.state.p - 2)

    @cached_property
    def diffusion(self) -> Array | None:
        p, gradients = self.state.p, self.terms.gradients
        if p == 2:
            return None
        slopes = np.hypot(modulus(gradients), self.floor)[..., None, None]
        along = gradients[..., :, None] * gradients[..., None, :] / slopes**2
        return slopes ** (p - 2) * (np.eye(gradients.shape[-1]) + (p - 2) * along)

    @cached_property
    def confinement(self) -> Array:
        return (self.state.p - 1) * (self.terms.potential - self.multiplier) * self.weight

    @cached_property
    def attraction(self) -> Array:
        nonlinearity, logs = self.state.nonlinearity, log_modulus(self.terms.values)
        return ((self.state.p - 1) * nonlinearity.ratio(logs) + nonlinearity.ratio_slope(logs)) * self.weight

    def bordered(self, border: Array, held: ExitStack) -> krylov.Bordered:
        """L₊ with constraints, preconditioned by a positive operator with the same principal part."""
        cycle = Multigrid(self.space, held)
        cycle.rebuild(self.diffusion, np.abs(self.confinement))
        matrix = held.enter_context(cycle.neighbour(self.diffusion, self.confinement - self.attraction))
        return krylov.Bordered(matrix, cycle.inverse, border)
