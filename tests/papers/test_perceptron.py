"""The published methods' network and optimisers, against autograd, torch.optim and known minima."""

import numpy as np
import pytest
import torch

from hybrid.papers.ritz_al.activations import ACTIVATIONS
from hybrid.papers.ritz_al.optimisers import LBFGS, Adam, LevenbergMarquardt, Loop
from hybrid.papers.ritz_al.perceptron import Pass, Perceptron

PLAIN = {
    "tanh": torch.tanh,
    "silu": torch.nn.functional.silu,
    "siluplus": lambda x: x / (1 + torch.exp(-(x**2))),
    "gaussian": lambda x: torch.exp(-(x**2)),
    "super-gaussian": lambda x: torch.exp(-(x**4)),
    "sech": lambda x: 1 / torch.cosh(x),
}


def plainly(network, weights, x):
    frequencies, *blocks = weights.split(network.sizes)
    if network.frequencies:
        phases = 2 * torch.pi * x @ frequencies.view(network.inputs, -1)
        x = torch.cat([phases.sin(), phases.cos()], 1)
    for position, (block, (_, columns)) in enumerate(zip(blocks, network.shapes, strict=True)):
        x = x @ block[:-columns].view(-1, columns) + block[-columns:]
        x = PLAIN[network.activation](x) if position < network.depth else x
    return x[:, 0]


def derivative(values, x):
    return torch.autograd.grad(values.sum(), x, create_graph=True)[0]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("inputs", "order", "frequencies"), [(1, 2, 0), (1, 2, 3), (3, 1, 0), (2, 1, 2)])
def test_jets_and_their_derivatives_in_the_weights_match_autograd(activation, inputs, order, frequencies):
    rng, network = np.random.default_rng(0), Perceptron(inputs, 3, 5, activation, frequencies)
    weights = (2 * network.initial_weights(rng, 0.2)).requires_grad_()
    x = torch.from_numpy(rng.normal(size=(4, inputs))).requires_grad_()
    jet = [plainly(network, weights, x)]
    jet += derivative(jet[0], x).unbind(1)
    seeds = [x.detach(), *torch.eye(inputs, dtype=x.dtype)[:, None].expand(inputs, *x.shape)]
    if order == 2:
        jet.append(derivative(jet[1], x)[:, 0])
        seeds.append(0 * seeds[0])
    cotangent = torch.from_numpy(rng.normal(size=(len(jet), len(x))))
    rows = torch.stack([derivative(row, weights) for row in (cotangent * torch.stack(jet)).sum(0)]).detach()

    net = Pass(network, weights.detach(), torch.stack(seeds), order)
    torch.testing.assert_close(net.outputs, torch.stack(jet).detach(), rtol=1e-10, atol=1e-12)
    torch.testing.assert_close(net.jacobian(cotangent), rows, rtol=1e-9, atol=1e-11)
    torch.testing.assert_close(net.pull_back(cotangent), rows.sum(0), rtol=1e-9, atol=1e-11)


class Rosenbrock:
    """Undefined beyond a wall that a first step of unit length would cross."""

    start = torch.tensor([-1.2, 1.0], dtype=torch.float64)

    def residual(self, w):
        return torch.stack([10 * (w[1] - w[0] ** 2), 1 - w[0]]) + (torch.nan if w[1] > 1.3 else 0)

    def jacobian(self, w):
        return w.new_tensor([[-20 * w[0], 10], [-1, 0]])

    def with_gradient(self, w):
        return float(self.residual(w).square().sum()), 2 * self.residual(w) @ self.jacobian(w)


@pytest.mark.parametrize("stages", [[LBFGS(200)], [LevenbergMarquardt(60)], [Adam(20), LBFGS(200)]])
def test_the_optimisers_find_a_known_minimum(stages):
    loop = Loop()
    assert loop.minimise(Rosenbrock(), Rosenbrock.start, stages).tolist() == pytest.approx([1, 1], abs=1e-7)
    assert {step.optimiser for step in loop.history} == {stage.name for stage in stages}


def test_adam_takes_the_steps_of_torchs_own():
    from torch.optim.adam import adam

    theirs, state = Rosenbrock.start.clone(), [[torch.zeros(2, dtype=torch.float64)] for _ in range(2)]
    count, constants = torch.zeros(()), {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0}
    for step in range(30):
        gradient, rate = Rosenbrock().with_gradient(theirs)[1], 0.01 / 2 ** (step // 10)
        adam([theirs], [gradient], *state, [], [count], lr=rate, amsgrad=False, maximize=False, **constants)
    ours = Loop().minimise(Rosenbrock(), Rosenbrock.start, [Adam(30, 0.01, stairs=3)])
    torch.testing.assert_close(ours, theirs, rtol=1e-12, atol=0)
