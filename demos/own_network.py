"""Verify a network of your own: here a small physics-informed one for a planar condensate in a trap.

./run python demos/own_network.py
"""

import torch
from options import draw, parse, say

import hybrid

options = parse(__doc__, "own_network")
problem = hybrid.Problem(dim=2, q=4, multiplier=2.0, potential="x^2 + 3*y^2")

torch.manual_seed(0)
layers = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1)).double()


def network(points):
    """The envelope makes it decay, without which it has no residual on all of the plane."""
    return torch.exp(layers(points.square())[:, 0] - points.square().sum(dim=1) / 2)


points = torch.randn(400, 2, dtype=torch.float64, requires_grad=True)
potential = problem.potential.tensor(points).detach()
optimiser = torch.optim.LBFGS(layers.parameters(), max_iter=300, line_search_fn="strong_wolfe")


def loss():
    optimiser.zero_grad()
    u = network(points)
    (slope,) = torch.autograd.grad(u.sum(), points, create_graph=True)
    laplacian = sum(
        torch.autograd.grad(slope[:, i].sum(), points, create_graph=True)[0][:, i] for i in (0, 1)
    )
    # Relative to u, or else u = 0 would win.
    value = (-laplacian + (potential - problem.multiplier) * u - u**3).square().sum() / u.square().sum()
    value.backward()
    return value


optimiser.step(loss)

mine = hybrid.candidate(problem, network)
report = hybrid.verify(mine, accuracy=options.accuracy)
truth = hybrid.compare(mine, hybrid.solve(problem, accuracy=options.accuracy)).profile
say(f"residual between {report.residual_lower:.2e} and {report.residual_upper:.2e}")
say(f"estimated relative error {report.error_l2:.2e}; distance from the solver's answer {truth:.2e}")
draw(options.picture, mine, "residual", report)
