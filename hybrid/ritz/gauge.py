"""Phase conditions: moments of the raw iterate that must vanish, since the energy is constant along the group."""

import torch
from torch import Tensor

from hybrid.ritz.fibre import Group, Shape

_PEAK_WINDOW = 0.12  # in core radii: inside it, the density is dominated by its form at the peak


def phase_conditions(group: Group, shape: Shape, points: Tensor) -> Tensor:
    """One column of node values for each coordinate that the group solves for: the width, and the centre.

    `points` are the nodes in the chart's whitened coordinates.
    """
    nodes, axes = shape.nodes, points.shape[1]
    log_radius = torch.log1p(points.square().sum(1, keepdim=True))
    width = log_radius - nodes.total(shape.density @ log_radius)
    # For p ≠ 2 the state is not smooth at its peak. The envelope has that form at the origin, so the two must meet.
    by_peak = group.problem.p != 2 and group.sector.translates and axes <= 3
    center = _barycentre(shape, points)
    if by_peak:  # alone, that moment would also vanish for a state that has left its window
        center = 3 * _peak(shape, points) + center / 3
    # Off its centre a Monte-Carlo rule is noisy, and training would move there to exploit that.
    weight = 1.0 if axes <= 3 else 5.0 * axes
    wanted = [group.dilation is not None] + [group.sector.translates] * axes
    return weight * torch.cat([width, center], 1)[:, wanted]


def _barycentre(shape: Shape, points: Tensor) -> Tensor:
    return points / shape.nodes.total(shape.density @ points.square().sum(1)).sqrt()


def _peak(shape: Shape, points: Tensor) -> Tensor:
    """The dipole in a small window, scaled to measure the peak's distance from the origin."""
    window = torch.exp(-points.square().sum(1) / _PEAK_WINDOW**2)
    fall = (shape.nodes.points * shape.log_gradient).abs().mean(1)
    return points * window[:, None] / (2 * shape.nodes.total(shape.density @ (window * fall)))
