"""Activation functions. Each yields its value and then its first three derivatives, as far as they are asked for."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

type Activation = Callable[[Tensor], Iterator[Tensor]]


def tanh(x: Tensor) -> Iterator[Tensor]:
    value = x.mul(2).sigmoid_().mul(2).sub_(1)  # faster than torch's tanh
    yield value
    slope = torch.addcmul(x.new_ones(()), value, value, value=-1)
    yield slope
    yield (value * slope).mul_(-2)
    yield torch.addcmul(4 * slope, slope, slope, value=-6)


def sigmoid(x: Tensor) -> Iterator[Tensor]:
    value = x.sigmoid()
    yield value
    slope = torch.addcmul(value, value, value, value=-1)
    yield slope
    yield torch.addcmul(slope, slope, value, value=-2)
    yield torch.addcmul(slope, slope, slope, value=-6)


def softplus(x: Tensor) -> Iterator[Tensor]:
    yield torch.nn.functional.softplus(x, threshold=40)
    yield from sigmoid(x)


def silu(x: Tensor) -> Iterator[Tensor]:
    return _times(x, sigmoid(x))


def siluplus(x: Tensor) -> Iterator[Tensor]:
    """x / (1 + exp(−x²))."""

    def gate() -> Iterator[Tensor]:
        square = x * x
        value, slope, bend, third = sigmoid(square)
        yield value
        yield 2 * x * slope
        yield 2 * slope + 4 * square * bend
        yield x * (12 * bend + 8 * square * third)

    return _times(x, gate())


def gaussian(x: Tensor) -> Iterator[Tensor]:
    square = x * x
    value = torch.exp(-square)
    yield value
    yield -2 * x * value
    yield (4 * square - 2) * value
    yield (12 - 8 * square) * x * value


def super_gaussian(x: Tensor) -> Iterator[Tensor]:
    """exp(−x⁴)."""
    square = x * x
    fourth = square * square
    value = torch.exp(-fourth)
    yield value
    yield -4 * x * square * value
    yield (16 * fourth - 12) * square * value
    yield ((144 - 64 * fourth) * fourth - 24) * x * value


def sech(x: Tensor) -> Iterator[Tensor]:
    decay = torch.exp(-x.abs())
    value = 2 * decay / (1 + decay * decay)
    yield value
    slope = -value * next(tanh(x))
    yield slope
    square = value * value
    yield torch.addcmul(value, value, square, value=-2)
    yield torch.addcmul(slope, slope, square, value=-6)


def sine(x: Tensor) -> Iterator[Tensor]:
    value = x.sin()
    yield value
    slope = x.cos()
    yield slope
    yield -value
    yield -slope


def _times(x: Tensor, gate: Iterator[Tensor]) -> Iterator[Tensor]:
    lower = next(gate)
    yield x * lower
    for order, derivative in enumerate(gate, 1):
        yield (x * derivative).add_(lower, alpha=order)
        lower = derivative


ACTIVATIONS: dict[str, Activation] = {
    "tanh": tanh,
    "silu": silu,
    "siluplus": siluplus,
    "gaussian": gaussian,
    "super-gaussian": super_gaussian,
    "sech": sech,
}
