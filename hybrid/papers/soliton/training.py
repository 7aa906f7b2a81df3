"""Train a network on one of the published objectives, for the unit equation."""

import logging
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from hybrid.arrays import Array
from hybrid.papers.ritz_al.optimisers import Adam, Loop, Step
from hybrid.papers.ritz_al.perceptron import Pass, Perceptron
from hybrid.papers.soliton.equation import Equation
from hybrid.papers.soliton.objectives import Grid, Objective, Sampled
from hybrid.papers.soliton.recipes import Recipe
from hybrid.process.torch_state import own_torch_state

log = logging.getLogger(__name__)

_FREQUENCY_SPREAD = 0.25
_RESAMPLING_PERIOD = 100  # in Adam steps; the other optimisers need a loss that holds still
_CHUNK = 2048


@dataclass(frozen=True)
class Trained:
    """The profile that a network stands for, as an even function that vanishes beyond L."""

    equation: Equation
    objective: Objective
    network: Perceptron
    weights: Tensor = field(repr=False)
    grid: Grid = field(repr=False)  # on which the amplitude is taken

    @own_torch_state()
    def __call__(self, x: Array) -> Array:
        """Q, Q′ and Q″ at x ≥ 0."""
        amplitude = self.objective.amplitude(Sampled(self.equation, self.grid, list(self._jet(self.grid.x))))
        inside = self.weights.new_tensor(np.minimum(x, self.equation.length))
        jet = amplitude * torch.cat([self._jet(chunk) for chunk in inside.split(_CHUNK)], 1)
        return np.where(x > self.equation.length * (1 + 1e-12), 0.0, jet.numpy())

    def _jet(self, x: Tensor) -> Tensor:
        trial = self.objective.trial(self.equation, x)
        net = Pass(self.network, self.weights, torch.stack(list(trial.inputs()))[:, :, None], 2)
        return torch.stack(list(trial.shaped(list(net.outputs))))


class Training:
    """A loss and a least-squares problem in the weights. Autograd sees only what follows the network."""

    def __init__(self, equation: Equation, objective: Objective, recipe: Recipe, seed: int) -> None:
        self.equation, self.objective, self.recipe = equation, objective, recipe
        self.rng = np.random.default_rng(seed)
        self.start = recipe.network.initial_weights(self.rng, _FREQUENCY_SPREAD)
        if objective.collocates:
            self._resample()
        else:
            self.grid = Grid.trapezoidal(equation.length, recipe.points)
            self.residual_grid = Grid.trapezoidal(equation.length, recipe.residual_points)
        self.loop = Loop(self._watch)
        self.checkpoints: list[tuple[int, Trained]] = []

    def run(self) -> Trained:
        weights = self.start
        for stage in self.recipe.stages:
            log.info("%s: at most %d steps", stage.name, stage.steps)
            weights = self.loop.minimise(self, weights, [stage])
            self.checkpoints.append((len(self.loop.history), self.trained(weights)))
        return self.trained(weights)

    def with_gradient(self, weights: Tensor) -> tuple[float, Tensor]:
        net, function = self._sampled(weights, self.grid, 2 if self.objective.collocates else 1)
        loss = self.objective.loss(function)
        return float(loss.detach()), _gradient(net, loss)

    @torch.no_grad()
    def residual(self, weights: Tensor) -> Tensor:
        _, function = self._sampled(weights, self.residual_grid, 2)
        rows = function.grid.weights.sqrt() * (self.objective.coefficients(function) @ function.terms)
        return torch.cat([rows, self.objective.extra_rows(function)])

    def jacobian(self, weights: Tensor) -> Tensor:
        """A row depends on its own point, and on all the others through two coefficients."""
        net, function = self._sampled(weights, self.residual_grid, 2)
        coefficients, terms = (
            self.objective.coefficients(function),
            function.grid.weights.sqrt() * function.terms,
        )
        rows = net.jacobian(_cotangent(net, (coefficients.detach() @ terms).sum()))
        if coefficients.requires_grad:
            rows.addmm_(terms.detach().T, torch.stack([_gradient(net, part) for part in coefficients]))
        return torch.cat([rows, *(_gradient(net, row)[None] for row in self.objective.extra_rows(function))])

    def _sampled(self, weights: Tensor, grid: Grid, order: int) -> tuple[Pass, Sampled]:
        trial = self.objective.trial(self.equation, grid.x)
        net = Pass(
            self.recipe.network, weights, torch.stack(list(trial.inputs()[: order + 1]))[:, :, None], order
        )
        return net, Sampled(self.equation, grid, trial.shaped(net.outputs.requires_grad_().unbind()))

    def _resample(self) -> None:
        """Half of the collocation points are evenly spaced, with both ends among them, and half are random."""
        count, length = self.recipe.points, self.equation.length
        points = np.append(
            np.linspace(0, length, count - count // 2), self.rng.uniform(0, length, count // 2)
        )
        x = torch.from_numpy(np.sort(points))
        self.grid = self.residual_grid = Grid(x, torch.full_like(x, 1 / count))

    def _watch(self, count: int, step: Step, weights: Tensor) -> None:
        is_adam = step.optimiser == Adam.name
        if is_adam and self.objective.collocates and count % _RESAMPLING_PERIOD == 0:
            self._resample()
        if count % (1000 if is_adam else 50) == 0:
            log.info("step %d: %.7g", count, step.value)
        if count in (10, 30, 100, 1000):
            self.checkpoints.append((count, self.trained(weights)))

    def trained(self, weights: Tensor) -> Trained:
        return Trained(self.equation, self.objective, self.recipe.network, weights, self.grid)


def _cotangent(net: Pass, scalar: Tensor) -> Tensor:
    return torch.autograd.grad(scalar, net.outputs, retain_graph=True)[0]


def _gradient(net: Pass, scalar: Tensor) -> Tensor:
    return net.pull_back(_cotangent(net, scalar))
