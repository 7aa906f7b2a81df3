"""The weak form on one space, in units in which the state's core and peak are near 1.

With x = center + length · y and u = height · w, the equation keeps its form, but for a coupling γ:
∫ |∇w|^(p−2) ∇w·∇φ + (V − λ) |w|^(p−2) w φ − γ |w|^(q−2) w φ = 0 for all φ.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hybrid.arrays import Array
from hybrid.landscape.cusps import tempered
from hybrid.landscape.sampling import potential_near
from hybrid.mesh.features import WALL, cusps_on_interval, highest_wall
from hybrid.mesh.nodes import Nodes
from hybrid.mesh.space import Space
from hybrid.problem import Problem
from hybrid.problem.potential import require_finite


def squares(vectors: Array) -> Array:
    return np.einsum("...i,...i", vectors, vectors)


def potential_at(problem: Problem, nodes: Nodes) -> Array:
    """V in the mesh's units."""
    domain = nodes.domain
    points = domain.physical(nodes.points)
    with domain.ranks.jointly():
        unit, values = domain.length**-problem.p, potential_near(problem.potential, points)
        if domain.mesh_dim == 1:
            places = domain.length * nodes.points.ravel() if domain.radial else points[:, 0]
            found = cusps_on_interval(problem, domain.center, domain.length, domain.radial)
            # However high a pole is at the centre, it is no wall while V r^p is small.
            wall = highest_wall(problem.p) + (nodes.points.ravel() ** -problem.p if domain.radial else 0.0)
            values = np.minimum(tempered(values, places, found) / unit, wall)
        else:
            values = np.minimum(values / unit, highest_wall(problem.p) if domain.fitted else WALL)
        require_finite(values, points)
    return values.reshape(nodes.weights.shape)


@dataclass(frozen=True)
class Sums:
    norm: float  # ∫|w|^p
    kinetic: float  # ∫|∇w|^p
    potential: float  # ∫V|w|^p
    interaction: float  # γ∫|w|^q

    @property
    def multiplier(self) -> float:
        return (self.kinetic + self.potential - self.interaction) / self.norm


class Equation:
    def __init__(self, problem: Problem, space: Space, height: float, tolerance: float) -> None:
        """The regularisation changes the energy by less than `tolerance`."""
        self.problem, self.space, self.nodes, self.height = problem, space, space.nodes, height
        self.p, self.q, length = problem.p, problem.q, space.domain.length
        self.potential = potential_at(problem, self.nodes)
        self.multiplier_unit = length**-self.p
        self.coupling = height ** (self.q - self.p) * length**self.p
        self.mass_unit = height * length ** (problem.dim / self.p)
        self.energy_unit = self.mass_unit**self.p * self.multiplier_unit
        self.norm = None if problem.mass is None else (problem.mass / self.mass_unit) ** self.p
        self.negligible = (tolerance / self.nodes.integral(np.ones_like(self.potential))) ** (1 / self.p)
        self.epsilon = min(self.negligible, tolerance**0.5)

    def at(self, vector: Array, multiplier: float) -> "Iterate":
        return Iterate(self, vector, multiplier, *self.space.sample(vector))

    def weight(self, square: Array, exponent: float) -> Array:
        """|s|^(exponent − 2) for s² = `square`, regularised."""
        return (square + self.epsilon**2) ** (exponent / 2 - 1)


@dataclass(frozen=True, eq=False)
class Iterate:
    equation: Equation
    vector: Array
    multiplier: float
    values: Array  # at the nodes
    gradients: Array

    @cached_property
    def sums(self) -> Sums:
        equation, modulus = self.equation, np.abs(self.values)
        density = modulus**equation.p
        terms = (
            density,
            squares(self.gradients) ** (equation.p / 2),
            equation.potential * density,
            equation.coupling * modulus**equation.q,
        )
        local = np.array([np.vdot(equation.nodes.weights, term) for term in terms])
        return Sums(*equation.space.ranks.sum(local).tolist())

    @property
    def energy(self) -> float:
        sums = self.sums
        return (sums.kinetic + sums.potential) / self.equation.p - sums.interaction / self.equation.q

    @property
    def level(self) -> float:
        """What a solution makes stationary: the action, or J with the mass's error taken out to first order."""
        equation = self.equation
        return self.energy - self.multiplier * (self.sums.norm - (equation.norm or 0.0)) / equation.p

    @cached_property
    def momentum(self) -> Array:
        """|w|^(p−2) w."""
        return self.equation.weight(self.values**2, self.equation.p) * self.values

    @cached_property
    def residual(self) -> Array:
        equation, w = self.equation, self.values
        flux = equation.weight(squares(self.gradients), equation.p)[..., None] * self.gradients
        focusing = equation.coupling * equation.weight(w**2, equation.q) * w
        return equation.space.load(flux, (equation.potential - self.multiplier) * self.momentum - focusing)

    @cached_property
    def normal(self) -> Array:
        """The derivative of ‖w‖^p / p."""
        return self.equation.space.load(None, self.momentum)

    def scaled(self, factor: float) -> "Iterate":
        arrays = (factor * array for array in (self.values, self.gradients))
        return Iterate(self.equation, factor * self.vector, self.multiplier, *arrays)

    def linearised(self, before: "Iterate | None" = None) -> tuple[Array | None, Array, Array]:
        """Diffusion, confinement and attraction: L₊φ = −div(diffusion ∇φ) + (confinement − attraction) φ.

        For p = 2 the diffusion is 1, and None stands for it.
        Newton's step overshoots on a power whose base is far from its goal, as in the tail. So where the base
        has moved much since the iterate `before`, the coefficient is raised to a cautious one.
        """
        equation, before = self.equation, before or self
        p, q, w = equation.p, equation.q, self.values
        attraction = equation.coupling * equation.weight(w**2, q) * (1 + (q - 2) * self._share(w**2))
        if p == 2:
            return None, equation.potential - self.multiplier, attraction
        weight, bend = self._cautious(w**2, (w - before.values) ** 2)
        confinement = (equation.potential - self.multiplier) * weight * (1 + bend * w**2)
        g = self.gradients
        weight, bend = self._cautious(squares(g), squares(g - before.gradients))
        diffusion = (weight * bend)[..., None, None] * (g[..., :, None] * g[..., None, :])
        np.einsum("...ii->...i", diffusion)[:] += weight[..., None]
        return diffusion, confinement, attraction

    def _share(self, square: Array) -> Array:
        return square / (square + self.equation.epsilon**2)

    def _cautious(self, square: Array, moved: Array) -> tuple[Array, Array]:
        """The derivative of |s|^(p−2) s is weight · (1 + bend · s⊗s)."""
        equation, p = self.equation, self.equation.p
        if p < 2:
            return equation.weight(square, p), (p - 2) / (square + 2 * moved + equation.epsilon**2)
        weight = equation.weight(square + moved / 4 + equation.negligible**2, p)
        return weight, (p - 2) / (square + equation.epsilon**2)
