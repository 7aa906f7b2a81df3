"""A multilayer perceptron that carries derivatives in space forwards, and derivatives in its weights backwards.

A jet stacks a function's values and derivatives along its first axis. Of order 1, it holds the values and then
one slope for each direction. Of order 2, it holds the values, the slope and the second derivative in one direction.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

import numpy as np
import torch
from torch import Tensor

from hybrid.papers.ritz_al.activations import ACTIVATIONS, Activation, sine


@dataclass(frozen=True)
class Perceptron:
    """The architecture. Its weights are one flat tensor: the frequencies, then each layer's matrix and biases."""

    inputs: int
    depth: int  # hidden layers
    width: int
    activation: str = "tanh"
    frequencies: int = 0  # if any, the layers see sin 2πBx and cos 2πBx, with B among the weights

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        return list(pairwise([2 * self.frequencies or self.inputs, *[self.width] * self.depth, 1]))

    @cached_property
    def sizes(self) -> list[int]:
        return [self.inputs * self.frequencies, *((rows + 1) * columns for rows, columns in self.shapes)]

    def initial_weights(self, rng: np.random.Generator, spread: float = 1.0) -> Tensor:
        """Drawn as torch's `nn.Linear` draws them. The frequencies are normal, of deviation `spread`."""
        frequencies = spread * rng.normal(size=self.sizes[0])
        layers = [rng.uniform(-1, 1, (rows + 1) * columns) / math.sqrt(rows) for rows, columns in self.shapes]
        return torch.from_numpy(np.concatenate([frequencies, *layers]))

    def layers(self, weights: Tensor) -> Iterator[tuple[Tensor, Tensor, Activation | None]]:
        frequencies, *blocks = weights.split(self.sizes)
        if self.frequencies:
            matrix = 2 * math.pi * frequencies.view(self.inputs, -1).repeat(1, 2)
            yield matrix, weights.new_tensor([0, math.pi / 2]).repeat_interleave(self.frequencies), sine
        for position, (flat, (_, columns)) in enumerate(zip(blocks, self.shapes, strict=True)):
            block = flat.view(-1, columns)
            yield block[:-1], block[-1], ACTIVATIONS[self.activation] if position < self.depth else None


class Pass:
    """The network on a jet of inputs (channels, n, inputs). `outputs` is its jet (channels, n)."""

    def __init__(self, perceptron: Perceptron, weights: Tensor, inputs: Tensor, order: int) -> None:
        self.perceptron = perceptron
        self._layers: list[tuple[Tensor, Tensor, _Units | None]] = []
        for matrix, biases, activation in perceptron.layers(weights):
            # BLAS is slow on an outer product.
            mixed = inputs * matrix if len(matrix) == 1 else inputs @ matrix
            mixed[0] += biases
            units = _Units(activation, mixed, order) if activation else None
            self._layers.append((inputs, matrix, units))
            inputs = units.outputs if units else mixed
        self.outputs = inputs[:, :, 0]

    def pull_back(self, cotangent: Tensor) -> Tensor:
        """The gradient of Σ cotangent · outputs in the weights."""
        return self._joined(
            [
                (inputs.flatten(0, 1).T @ pulled.flatten(0, 1), pulled[0].sum(0))
                for inputs, pulled in self._backwards(cotangent)
            ]
        )

    def jacobian(self, cotangent: Tensor) -> Tensor:
        """The same for each point alone, as (n, weights)."""
        blocks = []
        for inputs, pulled in self._backwards(cotangent):
            block = inputs[0, :, :, None] * pulled[0, :, None, :]
            for channel in range(1, len(inputs)):
                block.addcmul_(inputs[channel, :, :, None], pulled[channel, :, None, :])
            blocks.append((block, pulled[0]))
        return self._joined(blocks)

    def _backwards(self, cotangent: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """From the last layer to the first: its inputs, and the cotangent of their affine image."""
        pulled, above = cotangent[:, :, None], None
        for inputs, matrix, units in reversed(self._layers):
            if units and above is not None:
                pulled = units.pull_back(pulled * above.T if above.shape[1] == 1 else pulled @ above.T)
            yield inputs, pulled
            above = matrix

    def _joined(self, blocks: list[tuple[Tensor, Tensor]]) -> Tensor:
        parts = []
        if self.perceptron.frequencies:
            sines, cosines = blocks.pop()[0].chunk(2, -1)
            parts.append(2 * math.pi * (sines + cosines).flatten(-2))
        for by_matrix, by_biases in reversed(blocks):
            parts += [by_matrix.flatten(-2), by_biases]
        return torch.cat(parts, -1)


class _Units:
    """An activation applied to a jet."""

    def __init__(self, activation: Activation, jet: Tensor, order: int) -> None:
        self._jet, self._order, self._higher = jet, order, activation(jet[0])
        value, self._slope = islice(self._higher, 2)
        self.outputs = jet * self._slope
        self.outputs[0] = value
        if order == 2:
            self.outputs[2].addcmul_(self._bend * jet[1], jet[1])

    @cached_property
    def _bend(self) -> Tensor:
        return next(self._higher)

    @cached_property
    def _third(self) -> Tensor:
        return next(self._higher)

    def pull_back(self, cotangent: Tensor) -> Tensor:
        jet, pulled = self._jet, cotangent * self._slope
        for channel in range(1, len(jet)):
            pulled[0].addcmul_(cotangent[channel] * jet[channel], self._bend)
        if self._order == 2:
            sloped = cotangent[2] * jet[1]
            pulled[1].addcmul_(sloped, self._bend, value=2)
            pulled[0].addcmul_(sloped.mul_(jet[1]), self._third)
        return pulled
