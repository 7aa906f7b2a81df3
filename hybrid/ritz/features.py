"""The network's inputs and its envelope, with their derivatives in closed form.

Lengths are in units of the state's core radius. With p′ = p/(p−1), the radius enters through
ρ = (1 + r^p′)^(1/p′), so that log u has its true form at the peak, −r^p′, and in the tail, −r.
"""

from dataclasses import dataclass, field, replace
from math import hypot, inf, log
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hybrid.arrays import Array

_DIRECTION_SCALE = 2.2  # the radius beyond which the directional inputs level off
_SATURATION = 12  # how sharply the radial input levels off at the chart's reach


@dataclass(frozen=True)
class Features:
    """The last column is the envelope −rate · ρ; the others feed the hidden layer."""

    values: Tensor  # (n, inputs + 1)
    gradients: Tensor  # (n, axes, inputs + 1)

    def __getitem__(self, rows: slice) -> "Features":
        return Features(self.values[rows], self.gradients[rows])


@dataclass(frozen=True)
class Chart:
    """The map from points to features. A radial chart takes points with one column, the radius."""

    dim: int
    radial: bool
    p: float
    reach: float  # the radial input saturates here, so that untrained units cannot lift the far tail
    rate: float  # of the exponential tail
    # Symmetric; it makes an anisotropic state isotropic.
    whitening: Array | None = field(default=None, compare=False)
    # Beyond this radius the inputs are constant along each ray. The envelope alone then falls, whatever the weights.
    horizon: float = inf

    @classmethod
    def of(cls, numbers: Array, whitening: Array | None = None, horizon: float = inf) -> Self:
        dim, radial, p, reach, rate = numbers.tolist()
        return cls(int(dim), bool(radial), p, reach, rate, whitening, horizon)

    @property
    def numbers(self) -> Array:
        return np.array([self.dim, self.radial, self.p, self.reach, self.rate], dtype=float)

    @property
    def axes(self) -> int:
        return 1 if self.radial else self.dim

    @property
    def inputs(self) -> int:
        return 1 if self.radial else 1 + self.dim

    def whitened(self, vectors: Tensor) -> Tensor:
        return vectors if self.whitening is None else vectors @ vectors.new_tensor(self.whitening)

    def features(self, points: Tensor) -> Features:
        features = self._isotropic_features(self.whitened(points))
        return Features(features.values, self.whitened(features.gradients.mT).mT)

    def second_derivatives(self, points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        """The features' Laplacians in R^dim, and their second derivatives along unit `directions`."""
        if self.whitening is None:
            return self._isotropic_second_derivatives(points, directions)

        def along(vectors: Tensor) -> Tensor:
            size, unit = _polar(self.whitened(vectors))
            return size**2 * self._isotropic_second_derivatives(self.whitened(points), unit)[1]

        axes = torch.eye(self.dim, dtype=points.dtype, device=points.device)
        return torch.stack([along(axis.expand_as(points)) for axis in axes]).sum(0), along(directions)

    def _isotropic_features(self, points: Tensor) -> Features:
        radius, outward = _polar(points)
        values, slopes, _ = self._of_radius(radius)
        gradients = outward[:, :, None] * slopes[:, None, :]
        if self.radial:
            return Features(values, gradients)
        damping, slope, _ = _damping(radius, self.horizon)
        identity = torch.eye(self.dim, dtype=points.dtype, device=points.device)
        turning = damping[:, :, None] * identity + (slope * outward)[:, :, None] * points[:, None, :]
        return Features(torch.cat([points * damping, values], 1), torch.cat([turning, gradients], 2))

    def _isotropic_second_derivatives(self, points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        radius, outward = _polar(points)
        cosine = (outward * directions).sum(1, keepdim=True)

        def of_radial(slope: Tensor, bend: Tensor) -> tuple[Tensor, Tensor]:
            across = slope / radius
            return bend + (self.dim - 1) * across, across + (bend - across) * cosine**2

        laplacians, along = of_radial(*self._of_radius(radius)[1:])
        if self.radial:
            return laplacians, along
        _, slope, bend = _damping(radius, self.horizon)
        damping_laplacian, damping_along = of_radial(slope, bend)
        return (
            torch.cat([points * damping_laplacian + 2 * slope * outward, laplacians], 1),
            torch.cat([points * damping_along + 2 * slope * cosine * directions, along], 1),
        )

    def _of_radius(self, radius: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The radial input and the envelope, side by side: values, first and second derivatives in r."""
        conjugate = self.p / (self.p - 1)
        exponent = conjugate * radius.log()
        log_rho = torch.logaddexp(exponent, torch.zeros_like(exponent)) / conjugate
        outer = torch.sigmoid(exponent)
        slope = outer / radius
        bend = slope * (conjugate * (1 - outer) - 1) / radius

        beyond = _SATURATION * (log_rho - log(self.reach))
        unsaturated = torch.sigmoid(-beyond)
        span = log(self.reach) / 2
        saturated = (log_rho - torch.logaddexp(beyond, torch.zeros_like(beyond)) / _SATURATION) / span - 1
        saturated_bend = unsaturated * (bend - _SATURATION * (1 - unsaturated) * slope**2) / span
        if self.horizon < inf:
            is_near = radius < self.horizon
            last = replace(self, horizon=inf)._of_radius(radius.new_full((1, 1), self.horizon))[0][0, 0]
            saturated = torch.where(is_near, saturated, last)
            unsaturated, saturated_bend = is_near * unsaturated, is_near * saturated_bend
        envelope = -self.rate * log_rho.exp()
        return (
            torch.cat([saturated, envelope], 1),
            torch.cat([unsaturated * slope / span, envelope * slope], 1),
            torch.cat([saturated_bend, envelope * (bend + slope**2)], 1),
        )


def _polar(points: Tensor) -> tuple[Tensor, Tensor]:
    radius = torch.linalg.vector_norm(points, dim=1, keepdim=True).clamp(min=1e-100)
    return radius, points / radius


def _damping(radius: Tensor, horizon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The factor that turns a point into a bounded direction, with its two derivatives in r."""
    damping = torch.rsqrt(_DIRECTION_SCALE**2 + radius**2)
    slope, bend = -radius * damping**3, damping**3 * (3 * (radius * damping) ** 2 - 1)
    if horizon == inf:
        return damping, slope, bend
    is_near, far = radius < horizon, horizon / hypot(_DIRECTION_SCALE, horizon) / radius
    return (
        torch.where(is_near, damping, far),
        torch.where(is_near, slope, -far / radius),
        torch.where(is_near, bend, 2 * far / radius**2),
    )
