"""Algorithm 1 of "Learning normalized solutions of quasilinear Schrödinger operators"."""

import logging
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hybrid import quadrature
from hybrid.errors import Failure, InputError, NotConverged, outcome
from hybrid.landscape.survey import survey
from hybrid.papers.ritz_al.ansatz import Ansatz, AnsatzProfile, Sample
from hybrid.papers.ritz_al.lagrangian import Lagrangian
from hybrid.papers.ritz_al.optimisers import LBFGS, Adam, Loop, Step
from hybrid.papers.ritz_al.perceptron import Perceptron
from hybrid.papers.ritz_al.recipe import Recipe
from hybrid.problem import Problem, Settings
from hybrid.process.parallel import ALONE
from hybrid.quadrature import Rule
from hybrid.ritz.fibre import Group, Placement
from hybrid.ritz.nodes import Nodes
from hybrid.solution import Extent, Profile
from hybrid.solution.corrector import Start

log = logging.getLogger(__name__)

_LEARNING_RATE, _UPDATE_PERIOD = 3e-3, 400
_WARM_PENALTY, _FIRST_PENALTY, _LARGEST_PENALTY = 20.0, 200.0, 4e6
_RESAMPLING_PERIOD = 20  # in Adam steps; L-BFGS keeps one batch
_NODES_PER_RAY = 8
_FEASIBLE, _STATIONARY = 5e-11, 5e-5  # the stopping test, on |g|/m^p and on |λ_AL − λ_R|


@dataclass(frozen=True)
class Trained:
    profile: AnsatzProfile  # the projected iterate
    multiplier: float  # λ_AL
    constraint: float  # |g|/m^p
    energy: float  # F on the training rule
    is_sampled: bool
    history: tuple[tuple[float, float], ...]


class Algorithm:
    def __init__(self, problem: Problem, settings: Settings, recipe: Recipe, start: Start) -> None:
        self.problem, self.recipe, self.rng = problem, recipe, np.random.default_rng(settings.seed)
        self.loop = Loop(self._watch)
        self.history: list[tuple[float, float]] = []

        def ansatz(inputs: int) -> Ansatz:
            network = Perceptron(inputs, recipe.depth, recipe.width, recipe.activation)
            return Ansatz(network, recipe.envelope == "gaussian")

        def weights(net: Tensor) -> Tensor:
            return torch.cat([net.new_tensor([1.0, math.log(recipe.rate)]), net])

        def envelope(inputs: int) -> Tensor:
            return weights(torch.from_numpy(np.zeros(sum(ansatz(inputs).network.sizes))))

        self.radial = start.sector.radial
        if recipe.quadrature == "trapezoid" and not self.radial:
            raise InputError(
                "The state lies off the potential's centre, and the trapezoidal rule is for radial states. "
                'Use the quadrature "monte-carlo", or the symmetry "radial".',
                "unsupported",
            )
        self.is_sampled = recipe.quadrature == "monte-carlo" or not self.radial
        self.axes = 1 if self.radial else problem.dim
        assert problem.mass is not None and start.guess is not None
        bare = AnsatzProfile(ansatz(1), envelope(1), 1.0, np.zeros(problem.dim), True)
        length = Extent.of(start.guess).core / Extent.of(bare).core
        placement = Placement(math.log(problem.mass), math.log(length), start.center)
        group = Group(problem, "maximum", start.sector)
        lagrangian = outcome(
            Lagrangian, group, ansatz(self.axes), self._nodes(), envelope(self.axes), placement
        )
        if isinstance(lagrangian, Failure):
            raise InputError(
                f"With the rate {recipe.rate:g} and the radius {recipe.radius:g}, the envelope's integrals leave "
                "the range of floating point. Take a rate near 1 and a radius near 12."
            )
        self.lagrangian = lagrangian
        lagrangian.trains_rate = recipe.decay == "trainable"
        limit = survey(problem.potential).limit
        lagrangian.multiplier = limit / lagrangian.multiplier_unit if math.isfinite(limit) else 0.0

        self.weights = self._first_weights(
            weights(lagrangian.ansatz.network.initial_weights(self.rng)),
            start.near.profile if start.near else None,
        )

    def _first_weights(self, weights: Tensor, start: Profile | None) -> Tensor:
        """The random `weights`, or those of a start of the same architecture, with the factor c set."""
        lagrangian, p, continued = self.lagrangian, self.problem.p, False
        if isinstance(start, AnsatzProfile) and start.ansatz == lagrangian.ansatz:
            first = 1 if lagrangian.trains_rate else 2
            weights[first:], continued = start.weights[first:], True
        # c starts at 1, or at the wanted mass: for a start (section 4.6), where the state must find its place, and
        # where 1 would be too much, as in high dimensions.
        values = Sample(lagrangian.ansatz, weights, lagrangian.nodes.points).value
        scale = (lagrangian.target / (lagrangian.nodes.weights @ values**p)) ** (1 / p)
        weights[0] = scale if continued or not self.radial else scale.clamp(max=1)
        return weights

    def run(self) -> Trained:
        lagrangian, recipe, p = self.lagrangian, self.recipe, self.problem.p
        # Remark 4.3: ε is annealed for p < 2, and small for p > 2. Were it as large as a typical |∇u| in the
        # ball, the raw iterate would widen until Φ_ε hides its gradient.
        typical = (lagrangian.target / float(lagrangian.nodes.weights.sum())) ** (1 / p)
        lagrangian.smoothing = typical * (0.1 if p < 2 else 1e-4 if p > 2 else 0.0)
        lagrangian.penalty = _WARM_PENALTY
        self._evaluate()
        self.weights = self.loop.minimise(lagrangian, self.weights, [Adam(recipe.adam_steps, _LEARNING_RATE)])
        lagrangian.penalty = _FIRST_PENALTY
        for outer in range(1, recipe.outer_iterations + 1):
            if p < 2:
                lagrangian.smoothing /= 2
            self.weights = self.loop.minimise(lagrangian, self.weights, [LBFGS(recipe.lbfgs_steps)])
            self._evaluate()
            lagrangian.update_multiplier()
            constraint = abs(lagrangian.last.constraint) / lagrangian.target
            figures = lagrangian.last.energy, lagrangian.multiplier * lagrangian.multiplier_unit, constraint
            log.info("Outer iteration %d: energy %.10g, λ %.8g, |g|/m^p %.1e", outer, *figures)
            gap = abs(lagrangian.multiplier - lagrangian.last.multiplier / lagrangian.multiplier_unit)
            if constraint < _FEASIBLE and gap < _STATIONARY and p >= 2:
                break
            lagrangian.penalty = min(2 * lagrangian.penalty, _LARGEST_PENALTY)
        return Trained(
            lagrangian.projected(self.weights),
            lagrangian.multiplier * lagrangian.multiplier_unit,
            constraint,
            lagrangian.last.energy,
            self.is_sampled,
            tuple(self.history),
        )

    def _evaluate(self) -> None:
        if not math.isfinite(self.lagrangian.with_gradient(self.weights)[0]):
            raise NotConverged(
                "Algorithm 1 lost the maximum of the energy along its iterate's dilations. Try another seed.",
                "diverged",
            )

    def _watch(self, count: int, step: Step, _: Tensor) -> None:
        lagrangian = self.lagrangian
        self.history.append((step.seconds, lagrangian.last.energy))
        if step.optimiser == Adam.name:
            if count % _UPDATE_PERIOD == 0:
                lagrangian.update_multiplier()
                lagrangian.penalty = min(2 * lagrangian.penalty, _FIRST_PENALTY)
            if self.is_sampled and count % _RESAMPLING_PERIOD == 0:
                lagrangian.nodes = self._nodes()

    def _nodes(self) -> Nodes:
        dim, radius, count = self.problem.dim, self.recipe.radius, self.recipe.nodes
        if self.is_sampled:
            rule = sampled_rule(dim, radius, count, self.radial, self.rng)
        else:
            radii, weights = np.linspace(0, radius, count), np.full(count, radius / (count - 1))
            weights[[0, -1]] /= 2
            # For N > 1 the centre has no weight, and V may be singular there.
            first = int(dim > 1)
            rule = quadrature.shells(radii[first:], weights[first:], quadrature.one_direction(dim))
        return Nodes.of(rule, self.axes, ALONE, torch.device("cpu"))


def sampled_rule(dim: int, radius: float, count: int, radial: bool, rng: np.random.Generator) -> Rule:
    """About `count` importance-sampled nodes in the ball. Those of a radial rule lie on the first axis."""
    if radial or dim == 1:
        # A lattice in arsinh x along one axis, shifted at random. Independent nodes leave gaps that L-BFGS finds.
        step = 2 * math.asinh(radius) / count
        stretched = step * (np.arange(count) - count / 2 + rng.random())
        x = np.abs(np.sinh(stretched)) if radial else np.sinh(stretched)
        return quadrature.shells(x, step / 2 * np.cosh(stretched), quadrature.one_direction(dim))
    lines = 2 ** max(round(math.log2(count / (2 * _NODES_PER_RAY))), 4)
    return quadrature.sobol_lines(dim, 1.0, radius, lines, _NODES_PER_RAY, rng)
