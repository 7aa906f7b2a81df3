"""The moments of the raw iterate that training holds at zero, since the energy does not change along the group."""

import torch
from torch import Tensor

from hybrid.ritz.fibre import Group, Shape

_PEAK_WINDOW = 0.12  # in core radii


def held_moments(group: Group, shape: Shape) -> Tensor:
    """One column of node values for each coordinate that the group solves for: the width, and the centre."""
    nodes, axes = shape.nodes, shape.nodes.points.shape[1]
    log_radius = torch.log1p(nodes.points.square().sum(1, keepdim=True))
    width = log_radius - nodes.total(shape.density @ log_radius)
    # For p ≠ 2 the state is not smooth at its peak. The envelope has that form at the origin, so the two must meet.
    center = _peak(shape) if group.problem.p != 2 and group.slides and axes <= 3 else _barycentre(shape)
    # Off its centre a Monte-Carlo rule is noisy, and training would move there to exploit that.
    firmness = 1.0 if axes <= 3 else 5.0 * axes
    wanted = [group.dilation is not None] + [group.slides] * axes
    return firmness * torch.cat([width, center], 1)[:, wanted]


def _barycentre(shape: Shape) -> Tensor:
    points = shape.nodes.points
    return points / shape.nodes.total(shape.density @ points.square().sum(1)).sqrt()


def _peak(shape: Shape) -> Tensor:
    """The dipole in a small window, scaled to measure the peak's distance from the origin."""
    points = shape.nodes.points
    dipole = points * torch.exp(-points.square().sum(1, keepdim=True) / _PEAK_WINDOW**2)
    response = shape.nodes.total(shape.density @ (dipole * shape.log_gradient).abs().mean(1))
    return dipole / (2 * response)
