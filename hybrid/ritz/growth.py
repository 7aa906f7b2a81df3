"""New hidden units, placed where they are needed, and a network fitted to a given profile."""

import os
import numpy as np
import torch

from hybrid.arrays import Array
from hybrid.parallel import Ranks
from hybrid.quadrature import Rule
from hybrid.ritz.features import Chart
from hybrid.ritz.frame import Frame
from hybrid.ritz.network import Evaluation, Network
from hybrid.solution import Profile

E = lambda k, d: float(os.environ.get(k, d))


def widened(network: Network, width: int, rule: Rule, need: Array, rng: np.random.Generator) -> Network:
    """Add random units up to `width`. Each has its steepest part at a node, drawn with probability ∝ `need`."""
    chart, count = network.chart, width - network.width
    cumulative = np.cumsum(need)
    strata = (np.arange(count) + rng.random(count)) / count
    anchors = rule.points[np.searchsorted(cumulative, strata * cumulative[-1]), : chart.axes]
    features = chart.features(torch.tensor(anchors, device="cpu"))
    slopes = _slopes(chart, width, anchors, features.gradients[:, 0, 0].numpy(), rng)
    biases = -np.sum(slopes * features.values[:, :-1].numpy(), axis=1)
    return network.widened(network.hidden.new_tensor(np.column_stack([slopes, biases]).T))


def _slopes(
    chart: Chart, width: int, anchors: Array, radial_slopes: Array, rng: np.random.Generator
) -> Array:
    """(units, inputs). The wider the network, the finer the detail that its units resolve."""
    count = len(anchors)
    if chart.radial:
        # Each unit switches over a share of its own radius, so that those near the origin can resolve a cusp.
        sharpness = np.exp(rng.uniform(0, np.log(1 + width / E("RS", 12)), count))
        return np.minimum(
            sharpness / (anchors[:, 0] * radial_slopes).clip(min=1e-300), E("CAP", 1) * width**2 / 16
        )[:, None]
    steepness = E("ST", 0.25) * width ** (E("EX", 0.5) / chart.dim)
    slopes = (
        steepness * rng.normal(size=(count, chart.inputs)) * np.exp(E("SP", 0) * rng.normal(size=(count, 1)))
    )
    slopes[:, -1] *= E("WR", 3)
    return slopes


def fitted(
    frame: Frame, target: Profile, width: int, rule: Rule, device: torch.device, rng: np.random.Generator
) -> Network:
    """The least-squares fit of log u, up to a constant."""
    values = target.values(frame.center + frame.length * rule.points)
    values = np.abs(values) / np.abs(values).max()
    need = np.sqrt(rule.weights * values**frame.chart.p)
    network = widened(Network.bare(frame.chart, device), width, rule, need, rng)
    points, roots, logarithm = map(
        network.linear.new_tensor, (rule.points, np.sqrt(need), np.log(values + 1e-300))
    )
    evaluation = Evaluation.at(network, frame.chart.features(points[:, : frame.chart.axes]))
    rows = roots[:, None] * torch.nn.functional.pad(evaluation.value_jacobian(), (0, 1), value=1.0)
    gram = rows.T @ rows
    # Small weights keep the hidden layer trainable.
    gram.diagonal().add_(E("RIDGE", 1e-8) * gram.trace())
    return network.with_weights(
        torch.linalg.solve(gram, rows.T @ (roots * (logarithm - evaluation.value)))[:-1]
    )
