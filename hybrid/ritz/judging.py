"""A trained network's figures and diagnostics, on rules that training never saw."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hybrid.parallel import Ranks
from hybrid.problem import Problem
from hybrid.quadrature import Rule
from hybrid.ritz.frame import Frame
from hybrid.ritz.profile import NetworkProfile
from hybrid.solution.integrals import Integrals, strong_residual

_REPLICATES = 16

# Each diagnostic's limit, with what it means to exceed it. Energies are relative to A = ‖∇u‖_p^p.
_LIMITS = {
    "quadrature_gap": (2e-5, "the energy changes on a finer quadrature rule"),
    "refinement_change": (5e-5, "the energy still changes as the network grows"),
    "unseen_potential": (2e-5, "the potential has a feature too narrow for the quadrature rule"),
    "energy_shift": (2e-5, "the state's width and height have not settled"),
    "multiplier_gap": (1e-3, "the Rayleigh quotient differs from the optimiser's multiplier"),
    "pohozaev_defect": (1e-3, "the Pohozaev identity fails"),
    "force_defect": (1e-3, "the potential pushes the state away"),
    "residual_weighted": (5e-2, "the equation's residual is large"),
}
_MAX_STDERR = 1e-3


@dataclass(frozen=True)
class Judgement:
    profile: NetworkProfile  # at a given mass, with exactly that mass on the unseen rule
    integrals: Integrals
    multiplier: float
    diagnostics: dict[str, float]
    stderr: float | None
    noise: float  # the sampling error of the diagnostics that are differences of integrals
    rule: Rule

    @property
    def objective(self) -> float:
        """What is stationary at the solution, so that its error is of second order."""
        problem = self.integrals.problem
        return self.integrals.energy - (problem.multiplier or 0.0) * self.integrals.norm / problem.p

    def complaint(self) -> str | None:
        """Why the result cannot be vouched for, if so."""
        for name, (limit, meaning) in _LIMITS.items():
            allowed = limit + (0 if name in ("residual_weighted", "unseen_potential") else 4 * self.noise)
            if not self.diagnostics.get(name, 0.0) <= allowed:
                return f"{meaning} ({name} = {self.diagnostics[name]:.1e}, limit {allowed:.1e})"
        if self.stderr is not None and not self.stderr <= _MAX_STDERR * self.integrals.kinetic:
            return f"the energy's standard error is {self.stderr / self.integrals.kinetic:.1e} of the kinetic term"
        return None


def judge(
    frame: Frame,
    profile: NetworkProfile,
    trained: Integrals,
    fineness: float,
    rng: np.random.Generator,
    ranks: Ranks,
) -> Judgement:
    """`trained` holds the integrals on the training rule, whose fineness was `fineness`."""
    problem = frame.problem
    placed = replace(frame, center=profile.center, length=profile.length)
    count, finer = (_REPLICATES, 0.85) if frame.is_sampled else (1, 1.25)
    rules = [
        placed.rule(finer * fineness, rng, stretch=1.4).placed(profile.center, profile.length)
        for _ in range(count)
    ]
    parts = [Integrals.of(problem, profile, rule, ranks) for rule in rules]
    integrals = Integrals.mean(parts)
    multiplier = trained.multiplier if problem.multiplier is None else problem.multiplier
    diagnostics = integrals.defects(multiplier)

    if problem.mass is not None:
        profile = replace(
            profile, log_amplitude=profile.log_amplitude + math.log(problem.mass / integrals.mass)
        )
        parts = [part.scaled(problem.mass / part.mass) for part in parts]
        integrals = integrals.scaled(problem.mass / integrals.mass)
        multiplier = integrals.multiplier
    else:
        diagnostics["energy_shift"] = abs(_energy_shift(problem, integrals)) / integrals.kinetic
    strong, weighted = strong_residual(problem, profile, multiplier, rules[0], ranks)
    diagnostics |= {"residual_strong": strong, "residual_weighted": weighted / integrals.kinetic}

    stderr, noise = None, 0.0
    if frame.is_sampled:
        stderr = float(np.std([part.energy for part in parts], ddof=1)) / math.sqrt(count)
        noise = float(
            np.std(
                [[part.energy, part.pohozaev, part.multiplier * part.norm] for part in parts], axis=0
            ).max()
        )
        if problem.multiplier is not None:
            stderr = math.hypot(stderr, _energy_shift(problem, integrals))
    judgement = Judgement(
        profile, integrals, multiplier, diagnostics, stderr, noise / integrals.kinetic, rules[0]
    )
    seen = replace(judgement, integrals=trained)
    diagnostics["quadrature_gap"] = abs(judgement.objective - seen.objective) / integrals.kinetic
    return judgement


def _energy_shift(problem: Problem, integrals: Integrals) -> float:
    """At a given multiplier J is not stationary: its first-order error, as the potential-free scaling law gives it."""
    assert problem.multiplier is not None
    p, q = problem.p, problem.q
    nehari = (integrals.multiplier - problem.multiplier) * integrals.norm
    return ((p / (q - p) - problem.dim / p) * nehari + integrals.pohozaev) / p
