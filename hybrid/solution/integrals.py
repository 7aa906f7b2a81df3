"""The integrals of a profile on a rule, and the identities that a solution must satisfy between them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy import optimize

from hybrid.arrays import Array
from hybrid.problem import Problem
from hybrid.process.parallel import ALONE, Ranks
from hybrid.quadrature import Rule
from hybrid.solution.profile import Profile


def signed_power(values: Array, exponent: float) -> Array:
    return np.sign(values) * np.abs(values) ** exponent


def source(problem: Problem, multiplier: float, potential: Array, values: Array) -> Array:
    """The equation's terms of order zero: the strong residual is this minus Δ_p u."""
    return (potential - multiplier) * signed_power(values, problem.p - 1) - signed_power(
        values, problem.q - 1
    )


@dataclass(frozen=True)
class Integrals:
    """Integrals over R^N. For a radial profile the rule may have one direction; V must then be radial too."""

    problem: Problem
    norm: float  # ∫|u|^p
    kinetic: float  # A = ∫|∇u|^p
    interaction: float  # B = ∫|u|^q
    potential: float  # ∫V|u|^p
    virial: float  # ∫⟨∇V, x − profile.center⟩|u|^p
    force: Array  # ∫∇V|u|^p
    center: Array  # barycentre of |u|^p
    stiffness: (
        Array  # second derivative of ∫V|u|^p under a rigid translation; zero if radial (see leaning.py)
    )
    peak_node: Array  # the node with the largest |u|

    @classmethod
    def of(cls, problem: Problem, profile: Profile, rule: Rule, ranks: Ranks = ALONE) -> Self:
        p, dim = problem.p, problem.dim
        local = rule.share(ranks)
        offsets, weights = local.points - profile.center, local.weights
        with ranks.jointly():
            values, gradients = profile.sample(local.points)
            potential = problem.potential(local.points)
            slopes = problem.potential.gradient(local.points)
        density = weights * np.abs(values) ** p
        density_gradient = (weights * p * signed_power(values, p - 1))[:, None] * gradients
        # V's own derivative would miss a jump, so the virial and the force differentiate the density instead.
        totals = ranks.sum(np.array([density @ potential, density.sum()]))
        varying = potential - totals[0] / totals[1]
        sums = [
            density.sum(),
            weights @ np.linalg.norm(gradients, axis=1) ** p,
            weights @ np.abs(values) ** problem.q,
            density @ potential,
            -varying @ (dim * density + np.sum(offsets * density_gradient, axis=1)),
        ]
        norm, kinetic, interaction, potential_energy, virial = map(float, ranks.sum(np.array(sums)))
        force, shift = ranks.sum(np.array([-varying @ density_gradient, density @ offsets / norm]))
        stiffness = ranks.sum(-slopes.T @ density_gradient)
        if profile.radial:
            force, shift, stiffness = 0 * force, 0 * shift, 0 * stiffness
        top = np.argmax(np.abs(values))
        peak_node = max(ranks.gather((abs(values[top]), local.points[top])), key=lambda pair: pair[0])[1]
        scalars = (norm, kinetic, interaction, potential_energy, virial)
        return cls(problem, *scalars, force, profile.center + shift, (stiffness + stiffness.T) / 2, peak_node)

    @classmethod
    def mean(cls, parts: Sequence[Self]) -> Self:
        """Over independent Monte-Carlo rules."""
        names = [field.name for field in fields(cls) if field.name not in ("problem", "peak_node")]
        return replace(
            parts[0], **{name: sum(getattr(part, name) for part in parts) / len(parts) for name in names}
        )

    def scaled(self, factor: float) -> Self:
        """The integrals of factor · u."""
        names = ("norm", "kinetic", "potential", "virial", "force", "stiffness")
        changes = {name: factor**self.problem.p * getattr(self, name) for name in names}
        return replace(self, interaction=factor**self.problem.q * self.interaction, **changes)

    @property
    def mass(self) -> float:
        return self.norm ** (1 / self.problem.p)

    @property
    def width(self) -> float:
        return (self.norm / self.kinetic) ** (1 / self.problem.p)

    @property
    def energy(self) -> float:
        return (self.kinetic + self.potential) / self.problem.p - self.interaction / self.problem.q

    @property
    def multiplier(self) -> float:
        """The Rayleigh quotient: the λ at which the equation holds when tested with u."""
        return (self.kinetic + self.potential - self.interaction) / self.norm

    @property
    def pohozaev(self) -> float:
        """The derivative of J along mass-preserving dilations, which vanishes at a solution."""
        return (
            self.kinetic
            - self.virial / self.problem.p
            - self.problem.nonlinearity.scaling.dilation / self.problem.q * self.interaction
        )

    def defects(self, multiplier: float) -> dict[str, float]:
        """Relative defects of the identities that a solution with this multiplier satisfies."""
        wanted = self.problem.mass or self.mass
        return {
            "mass_defect": abs((self.mass / wanted) ** self.problem.p - 1) / self.problem.p,
            "multiplier_gap": abs(self.multiplier - multiplier) * self.norm / self.kinetic,
            "pohozaev_defect": abs(self.pohozaev) / self.kinetic,
            "force_defect": float(np.linalg.norm(self.force)) * self.width / self.kinetic,
        }


def strong_residual(
    problem: Problem, profile: Profile, multiplier: float, rule: Rule, ranks: Ranks = ALONE
) -> tuple[float, float]:
    """‖ϱ‖ in L^p′, and ∫|ϱu|, which stays finite where p < 2 makes ϱ singular at the peak."""
    conjugate = problem.p / (problem.p - 1)
    local = rule.share(ranks)
    with ranks.jointly():
        values = profile.values(local.points)
        laplacian = profile.p_laplacian(local.points, problem.p)
        assert laplacian is not None
        residual = np.abs(source(problem, multiplier, problem.potential(local.points), values) - laplacian)
    power, weighted = ranks.sum(np.array([residual**conjugate, residual * np.abs(values)]) @ local.weights)
    return float(power ** (1 / conjugate)), float(weighted)


def peak_value(profile: Profile, integrals: Integrals) -> float:
    """max |u|, climbing from the highest node."""
    width = integrals.width
    height, central = np.abs(profile.values(np.array([integrals.peak_node, profile.center]))).tolist()
    if profile.radial and central >= (1 - 1e-9) * height:
        return central

    def depth(offset: Array) -> tuple[float, Array]:
        values, gradients = profile.sample((integrals.peak_node + width * offset)[None])
        return -abs(values[0]) / height, -np.sign(values[0]) * gradients[0] * width / height

    start = np.zeros_like(integrals.peak_node)
    top = optimize.minimize(depth, start, jac=True, method="BFGS", options={"gtol": 1e-7, "maxiter": 50})
    return float(max(-top.fun * height, central))
