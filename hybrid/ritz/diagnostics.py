"""A trained network's figures and diagnostics, on rules that training never saw."""

import math
from dataclasses import dataclass

import numpy as np

from hybrid.errors import NotConverged
from hybrid.landscape.survey import survey
from hybrid.problem import Problem
from hybrid.process.parallel import Ranks
from hybrid.quadrature import Rule
from hybrid.ritz.frame import Frame
from hybrid.ritz.profile import NetworkProfile
from hybrid.solution.integrals import Integrals, strong_residual
from hybrid.solution.unseen import unseen_potential

# Each diagnostic's limit, with what it means to exceed it. Energies are relative to A = ‖∇u‖_p^p.
_LIMITS = {
    "unseen_potential": (5e-6, "the potential has a feature too narrow for the quadrature rule"),
    "residual_weighted": (5e-2, "the equation's residual is large"),
    "quadrature_gap": (2e-5, "the energy changes on a finer quadrature rule"),
    "refinement_change": (5e-5, "the energy still changes as the network grows"),
    "newton_decrement": (1e-5, "the optimiser has stalled"),
    "energy_change": (5e-5, "the state's mass still changes as the network grows"),
    "energy_shift": (2e-5, "the state's width and height have not settled"),
    "multiplier_gap": (1e-3, "the Rayleigh quotient differs from the optimiser's multiplier"),
    "pohozaev_defect": (1e-3, "the Pohozaev identity fails"),
    "force_imbalance": (0.05, "the potential has no well or bump that holds the state in place"),
    "force_defect": (1e-3, "the potential pushes the state away"),
}
_FREE_OF_NOISE = ("unseen_potential", "residual_weighted", "force_imbalance")
_MAX_STDERR = 1e-3


@dataclass(frozen=True)
class Diagnostics:
    profile: NetworkProfile  # at a given mass, with exactly that mass on the unseen rule
    integrals: Integrals
    multiplier: float
    diagnostics: dict[str, float]
    stderr: float | None
    noise: float  # the sampling error of the identities on one Monte-Carlo rule, relative to A

    @property
    def residual(self) -> float:
        return self.diagnostics["residual_weighted"]

    @property
    def is_hopeless(self) -> bool:
        """Whether no wider network could mend it: training has exploited its rule, or cannot see the potential."""
        return (
            self.diagnostics.get("force_imbalance", 0.0) > 0.9
            or not self.diagnostics["quadrature_gap"] < 0.03
            or self.diagnostics.get("unseen_potential", 0.0) > 1e-3
        )

    def is_no_worse_than(self, other: "Diagnostics") -> bool:
        """The objective is a minimum, so the lower one is the better, as far as the rules can tell."""
        excess = (_objective(self.integrals) - _objective(other.integrals)) / self.integrals.kinetic
        blur = 1e-12 + 2 * other.noise + other.diagnostics["quadrature_gap"]
        return self.failed_check() is None and self.residual < 3 * other.residual and excess < blur

    def stagnates_after(self, coarser: "Diagnostics") -> bool:
        """Whether a far wider network has hardly lowered the residual, with the energy far from settled."""
        limit = _LIMITS["refinement_change"][0] + 4 * self.noise
        return self.residual > 0.7 * coarser.residual and self.diagnostics["refinement_change"] > 2 * limit

    def failed_check(self) -> str | None:
        """Why the result cannot be vouched for, if so."""
        for name, (limit, meaning) in _LIMITS.items():
            allowed = limit + (0 if name in _FREE_OF_NOISE else 4 * self.noise)
            if not self.diagnostics.get(name, 0.0) <= allowed:
                return f"{meaning} ({name} = {self.diagnostics[name]:.1e}, limit {allowed:.1e})"
        if self.stderr is not None and not self.stderr <= _MAX_STDERR * self.integrals.kinetic:
            return f"the energy's standard error is {self.stderr / self.integrals.kinetic:.1e} of the kinetic term"
        return None


@dataclass(frozen=True)
class Validation:
    rng: np.random.Generator
    ranks: Ranks

    @np.errstate(all="ignore")  # a network that overflows fails every comparison
    def __call__(
        self,
        frame: Frame,
        profile: NetworkProfile,
        seen: Rule,
        fineness: float,
        coarser: Diagnostics | None = None,
        replicates: int = 6,
    ) -> Diagnostics:
        """`seen` is the training rule, of that `fineness`; `coarser` is the verdict on the stage before."""
        problem, ranks = frame.problem, self.ranks

        def unseen_rule() -> Rule:
            finer = min(fineness, 1.2) if frame.is_sampled else 1.25 * fineness
            return frame.rule(finer, self.rng, stretch=1.4).placed(frame.center, frame.length)

        trained = Integrals.of(problem, profile, seen.placed(frame.center, frame.length), ranks)
        rule = unseen_rule()
        rules = (unseen_rule() for _ in range(replicates)) if frame.is_sampled else [rule]
        parts = [Integrals.of(problem, profile, each, ranks) for each in rules]
        integrals = Integrals.mean(parts)
        if not all(0 < part.norm < math.inf and 0 < part.kinetic < math.inf for part in (trained, *parts)):
            raise NotConverged(
                "The state's integrals leave the range of floating point. Rescale the problem.", "overflow"
            )
        multiplier = trained.multiplier if problem.multiplier is None else problem.multiplier
        diagnostics = integrals.defects(multiplier)
        if problem.mass is not None:
            profile = profile.amplified(problem.mass / integrals.mass)
            trained, integrals, *parts = (
                part.scaled(problem.mass / part.mass) for part in (trained, integrals, *parts)
            )
            multiplier = integrals.multiplier

        diagnostics["residual_strong"], weighted = strong_residual(problem, profile, multiplier, rule, ranks)
        energies = {
            "residual_weighted": weighted,
            "quadrature_gap": _objective(integrals) - _objective(trained),
        }
        if problem.multiplier is not None:
            energies["energy_shift"] = _energy_shift(integrals, problem.multiplier)
        if coarser is not None:
            energies["refinement_change"] = _objective(integrals) - _objective(coarser.integrals)
            if problem.multiplier is not None:
                energies["energy_change"] = integrals.energy - coarser.integrals.energy
            if not profile.radial:
                energies["unseen_potential"] = ranks.on_first(
                    lambda: unseen_potential(problem, profile, rule)
                )
        diagnostics |= {name: abs(energy) / integrals.kinetic for name, energy in energies.items()}

        if coarser is not None and not (profile.radial or survey(problem.potential).constant):
            diagnostics["force_imbalance"] = _imbalance(problem, profile, rule, ranks)

        if not frame.is_sampled:
            return Diagnostics(profile, integrals, multiplier, diagnostics, None, 0.0)
        spreads = np.std(
            [[part.energy, part.pohozaev, part.multiplier * integrals.norm] for part in parts], axis=0, ddof=1
        )
        # At a given multiplier, the training rule's own noise moves J to first order.
        stderr = math.hypot(spreads[0] / math.sqrt(replicates), energies.get("energy_shift", 0.0))
        return Diagnostics(
            profile, integrals, multiplier, diagnostics, stderr, float(spreads.max()) / integrals.kinetic
        )


def _imbalance(problem: Problem, profile: NetworkProfile, rule: Rule, ranks: Ranks) -> float:
    """The net force over the sum of all forces' sizes, on the worst axis.

    Far down a slope that levels off, every other diagnostic is tiny although no solution exists.
    """
    local = rule.share(ranks)
    with ranks.jointly():
        forces = (local.weights * profile.values(local.points) ** problem.p)[
            :, None
        ] * problem.potential.gradient(local.points)
    net, gross = ranks.sum(np.array([forces.sum(axis=0), np.abs(forces).sum(axis=0)]))
    felt = gross > 1e-12 * gross.max()
    return float(np.max(np.abs(net[felt]) / gross[felt])) if felt.any() else 1.0


def _objective(integrals: Integrals) -> float:
    """What is stationary at the solution, so that its error is of second order."""
    problem = integrals.problem
    return integrals.energy - (problem.multiplier or 0.0) * integrals.norm / problem.p


def _energy_shift(integrals: Integrals, multiplier: float) -> float:
    """At a given multiplier J is not stationary: its first-order error, by the potential-free scaling law."""
    p, q, dim = integrals.problem.p, integrals.problem.q, integrals.problem.dim
    nehari = (integrals.multiplier - multiplier) * integrals.norm
    # That error is λ times the mass's, and a constant in V makes λ larger than the law has it.
    excess = abs(multiplier) * integrals.norm / (integrals.kinetic + integrals.interaction)
    return max(1.0, excess) * ((p / (q - p) - dim / p) * nehari + integrals.pohozaev) / p
