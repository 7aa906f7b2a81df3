"""Gauss–Newton on the strong residual, for p = 2 or a radial network.

An energy resolves a profile only to the root of the rounding error, and in high dimensions it hardly sees the
peak. The residual has neither limit, provided that its least-squares problem is solved by QR.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from hybrid.problem import Problem
from hybrid.ritz.network import Evaluation
from hybrid.ritz.nodes import Nodes
from hybrid.ritz.profile import NetworkProfile, relative_p_laplacian

_STEPS = 8


def polished(problem: Problem, profile: NetworkProfile, multiplier: float, nodes: Nodes) -> NetworkProfile:
    """`profile` must be close to a solution already, with a frozen hidden layer. `nodes` are in its units."""
    p, q, dim, length = problem.p, problem.q, problem.dim, profile.length
    points = torch.nn.functional.pad(length * nodes.points, (0, dim - nodes.points.shape[1]))
    with nodes.ranks.jointly():
        potential = length**p * problem.potential.tensor(points + points.new_tensor(profile.center)).detach()
    evaluation = Evaluation.at(profile.network, profile.network.chart.features(nodes.points))
    row_weights = _row_weights(nodes, evaluation, p)
    distance = torch.linalg.vector_norm(nodes.points, dim=1) / profile.network.chart.reach
    outer = distance > 0.2
    log_amplitude, level = profile.log_amplitude, multiplier * length**p
    best, smallest = profile, math.inf
    for step in range(_STEPS + 1):
        density = nodes.weights * torch.exp(p * evaluation.value)
        norm = float(nodes.total(density.sum()))
        if not 1e-200 < norm < 1e200:
            break  # the start was too far from a solution
        if problem.mass is not None:
            log_amplitude = math.log(problem.mass) - (math.log(norm) + dim * math.log(length)) / p
        attraction = torch.exp((q - p) * (log_amplitude + evaluation.value) + p * math.log(length))
        residual = potential - level - attraction - relative_p_laplacian(evaluation, nodes.points, p)
        size, previous = float(nodes.total((row_weights * residual).square().sum())), smallest
        if size < smallest:
            best, smallest = replace(profile, network=evaluation.network, log_amplitude=log_amplitude), size
        if step == _STEPS or not (size < previous / 4 or size > 4 * previous):
            break

        # The last unknown is the multiplier at a given mass, and the amplitude at a given multiplier.
        values = evaluation.value_jacobian()
        last = -(q - p) * attraction
        if problem.mass is not None:
            values -= nodes.total(density @ values) / norm
            last = -torch.ones_like(last)
        # The residual alone would admit the growing solution of the tail's equation, so the far tail is held
        # still; and the step in log u is damped where the rows weigh nothing.
        holding = (row_weights * (distance > 0.8))[outer] + 1e-4 * math.sqrt(size)
        anchors = torch.nn.functional.pad(holding[:, None] * values[outer], (0, 2))
        jacobian = values.mul_(-(q - p) * attraction[:, None]).sub_(
            _p_laplacian_jacobian(evaluation, nodes.points, p)
        )
        rows = torch.column_stack([jacobian, last, -residual]).mul_(row_weights[:, None])
        change = _least_squares(
            torch.cat([rows, anchors]), min(max(1e-7 * math.sqrt(size), 1e-13), 1e-10), nodes
        )
        evaluation = evaluation.with_weights(evaluation.network.weights + change[:-1])
        if problem.mass is None:
            log_amplitude += float(change[-1])
        else:
            level += float(change[-1])
    return best


def _row_weights(nodes: Nodes, evaluation: Evaluation, p: float) -> Tensor:
    """Those of the norm in R^N and, for a radial state, equally those of the norm along a ray."""
    chart = evaluation.network.chart
    measures = [nodes.weights, nodes.weights / nodes.points[:, 0] ** (chart.dim - 1)][: 1 + chart.radial]
    densities = torch.stack(measures) * torch.exp(p * evaluation.value)
    return (densities / nodes.total(densities.sum(1))[:, None]).sum(0).sqrt()


def _p_laplacian_jacobian(evaluation: Evaluation, points: Tensor, p: float) -> Tensor:
    """The derivative of Δ_p u / u^(p−1) in the weights."""
    slope = torch.linalg.vector_norm(evaluation.gradient, dim=1, keepdim=True).clamp(min=1e-150)
    direction = evaluation.gradient / slope
    along = evaluation.second_derivatives(points, direction)[1][:, None]
    drift = ((p - 2) * along / slope + p * slope) * direction
    rows = evaluation.laplacian_jacobian(points).add_(evaluation.gradient_jacobian(drift[:, None, :]))
    return rows.mul_((p - 1) * slope ** (p - 2))


def _least_squares(augmented: Tensor, damping: float, nodes: Nodes) -> Tensor:
    """The ridge solution for the rows (Jacobian, right-hand side) of all ranks; `damping` is relative."""
    triangles = nodes.ranks.gather(torch.linalg.qr(augmented, mode="r").R.cpu())
    stacked = torch.cat(triangles).to(augmented.device)
    unknowns = stacked.shape[1] - 1
    ridge = damping * stacked[:, :-1].norm() * torch.eye(unknowns, unknowns + 1).to(stacked)
    triangle = torch.linalg.qr(torch.cat([stacked, ridge]), mode="r").R[:unknowns]
    return nodes.agreed(torch.linalg.solve_triangular(triangle[:, :-1], triangle[:, -1:], upper=True)[:, 0])
