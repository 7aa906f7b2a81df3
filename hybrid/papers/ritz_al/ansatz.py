"""Equation 32 of the paper: u = c · softplus(net(x)) · exp(−aρ), with ρ = ⟨x⟩ or |x|²."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hybrid.arrays import Array
from hybrid.papers.ritz_al.activations import ACTIVATIONS, softplus
from hybrid.papers.ritz_al.perceptron import Pass, Perceptron
from hybrid.process.torch_state import own_torch_state
from hybrid.solution import Profile

_CHUNK = 4096
_FARTHEST = 1e50  # in units of the length: u has long underflowed to zero, and powers of x are still finite


@dataclass(frozen=True)
class Ansatz:
    """Its weights are c, log a, and the network's. A radial one takes points with one column, the radius."""

    network: Perceptron
    gaussian: bool

    def exponent(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """ρ, and the factor that makes ∇ρ of x."""
        square = points.square().sum(1)
        if self.gaussian:
            return square, torch.full_like(square, 2.0)
        rho = (1 + square).sqrt()
        return rho, 1 / rho

    def second_derivative(self, weights: Tensor, points: Tensor, directions: Tensor) -> Tensor:
        """Of u, along unit `directions`."""
        inputs = torch.stack([points, directions, torch.zeros_like(points)])
        net = Pass(self.network, weights[2:], inputs, 2).outputs
        positive, slope, bend = islice(softplus(net[0]), 3)
        rate, (rho, factor) = weights[1].exp(), self.exponent(points)
        rho_slope = factor * (points * directions).sum(1)
        rho_bend = factor if self.gaussian else factor * (1 - rho_slope**2)
        inner = bend * net[1] ** 2 + slope * (net[2] - 2 * rate * rho_slope * net[1])
        return (
            weights[0] * torch.exp(-rate * rho) * (inner + positive * rate * (rate * rho_slope**2 - rho_bend))
        )


class Sample:
    """The ansatz at fixed points (n, axes): u, ∇u/u, and derivatives in the weights."""

    def __init__(self, ansatz: Ansatz, weights: Tensor, points: Tensor) -> None:
        count, axes = points.shape
        directions = torch.eye(axes).to(points)[:, None].expand(axes, count, axes)
        self._net = Pass(ansatz.network, weights[2:], torch.cat([points[None], directions]), 1)
        net = self._net.outputs
        # Far below, softplus is an exponential that would underflow in the quotients.
        positive, slope, bend = islice(softplus(net[0].clamp(min=-500)), 3)
        self._scale, rate, (rho, factor) = weights[0], weights[1].exp(), ansatz.exponent(points)
        self._decay, self._decay_gradient = -rate * rho, (-rate * factor)[:, None] * points
        self._slope = slope / positive
        self._bend = bend / positive - self._slope**2
        self.value = self._scale * positive * self._decay.exp()
        self.log_gradient = self._slope[:, None] * net[1:].T + self._decay_gradient

    def pull_back(self, source: Tensor, flux: Tensor) -> Tensor:
        """The gradient in the weights of Σ source · log u + flux · ∇u/u."""
        by_value = source * self._slope + self._bend * (flux.T * self._net.outputs[1:]).sum(0)
        by_rate = source @ self._decay + (flux * self._decay_gradient).sum()
        by_net = self._net.pull_back(torch.cat([by_value[None], flux.T * self._slope]))
        return torch.cat([torch.stack([source.sum() / self._scale, by_rate]), by_net])


@dataclass(eq=False)
class AnsatzProfile(Profile):
    """The ansatz at (x − center)/length."""

    kind = "ansatz"

    ansatz: Ansatz
    weights: Tensor
    length: float
    center: Array
    radial: bool

    def amplified(self, factor: float) -> Self:
        return replace(self, weights=torch.cat([factor * self.weights[:1], self.weights[1:]]))

    def sample(self, points: Array) -> tuple[Array, Array]:
        def jet(chunk: Tensor) -> Tensor:
            sample = Sample(self.ansatz, self.weights, chunk)
            return sample.value[:, None] * torch.nn.functional.pad(sample.log_gradient, (1, 0), value=1.0)

        jets, offsets = self._map(points, jet), self._offsets(points)
        gradients = jets[:, 1:] / self.length
        if self.radial:
            gradients = gradients * offsets / np.linalg.norm(offsets, axis=1, keepdims=True).clip(min=1e-300)
        return jets[:, 0], gradients

    def p_laplacian(self, points: Array, p: float) -> Array | None:
        dim = len(self.center)
        # A network of r has a cusp at the centre. Its Laplacian there, 1/r, is in L^p′ only for p′ < N.
        if self.radial and dim * (p - 1) <= p:
            return None

        def of_chunk(chunk: Tensor) -> Tensor:
            sample = Sample(self.ansatz, self.weights, chunk)
            slope = torch.linalg.vector_norm(sample.log_gradient, dim=1).clamp(min=1e-150)
            along = self.ansatz.second_derivative(self.weights, chunk, sample.log_gradient / slope[:, None])
            if self.radial:
                across = sample.value * sample.log_gradient[:, 0] / chunk[:, 0].clamp(min=1e-100)
                laplacian = along + (dim - 1) * across
            else:
                axes = torch.eye(dim).to(chunk)[:, None].expand(dim, *chunk.shape)
                bends = [self.ansatz.second_derivative(self.weights, chunk, axis) for axis in axes]
                laplacian = torch.stack(bends).sum(0)
            return (sample.value * slope).clamp(min=1e-300) ** (p - 2) * (laplacian + (p - 2) * along)

        return self._map(points, of_chunk) * math.exp(-p * math.log(self.length))

    def to_arrays(self) -> dict[str, np.ndarray]:
        network = self.ansatz.network
        return {
            "architecture": np.array(
                [network.depth, network.width, self.ansatz.gaussian, self.radial], dtype=int
            ),
            f"weights.{network.activation}": self.weights.numpy().copy(),
            "placement": np.array([self.length, *self.center]),
        }

    @classmethod
    @own_torch_state()
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        depth, width, gaussian, radial = arrays["architecture"].tolist()
        length, *center = arrays["placement"].tolist()
        (activation,) = (name for name in ACTIVATIONS if f"weights.{name}" in arrays)
        ansatz = Ansatz(Perceptron(1 if radial else len(center), depth, width, activation), bool(gaussian))
        weights = torch.tensor(arrays[f"weights.{activation}"], device="cpu")
        return cls(ansatz, weights, length, np.array(center), bool(radial))

    def _offsets(self, points: Array) -> Array:
        reach = _FARTHEST * self.length
        return (points - self.center).clip(-reach, reach) / self.length

    @own_torch_state()
    def _map(self, points: Array, work: Callable[[Tensor], Tensor]) -> Array:
        offsets = self._offsets(points)
        if self.radial:
            offsets = np.linalg.norm(offsets, axis=1, keepdims=True)
        return torch.cat([work(chunk) for chunk in self.weights.new_tensor(offsets).split(_CHUNK)]).numpy()
