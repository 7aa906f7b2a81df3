"""Trial functions of the unit equation, as jets: lists of the value and its first one or two derivatives in x."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hybrid.papers.ritz_al.activations import softplus
from hybrid.papers.soliton.equation import Equation

type Jet = Sequence[Tensor]


def product(left: Jet, right: Jet) -> Jet:
    """To the order of `right`."""
    jet = [left[0] * right[0], left[0] * right[1] + left[1] * right[0]]
    if len(right) > 2:
        jet.append(left[0] * right[2] + 2 * left[1] * right[1] + left[2] * right[0])
    return jet


def composed(outer: Iterable[Tensor], inner: Jet) -> Jet:
    """`outer` is a function's value and derivatives at inner[0]."""
    derivatives = [derivative for _, derivative in zip(inner, outer, strict=False)]
    jet = [derivatives[0], derivatives[1] * inner[1]]
    if len(inner) > 2:
        jet.append(derivatives[1] * inner[2] + derivatives[2] * inner[1] ** 2)
    return jet


@dataclass(frozen=True)
class Trial(ABC):
    """A trial function at the fixed points `x`."""

    equation: Equation
    x: Tensor

    @abstractmethod
    def inputs(self) -> Jet:
        """What the network is given."""

    @abstractmethod
    def shaped(self, net: Jet) -> Jet:
        """The function, from the network's output."""

    def _fraction(self) -> Jet:
        """x/L."""
        length = self.equation.length
        return [self.x / length, torch.full_like(self.x, 1 / length), torch.zeros_like(self.x)]


class Plain(Trial):
    """net(x)."""

    def inputs(self) -> Jet:
        return [self.x, torch.ones_like(self.x), torch.zeros_like(self.x)]

    def shaped(self, net: Jet) -> Jet:
        return net


class Decaying(Trial):
    """Q₀(1 − (x/L)²)³ / (1 + x² softplus(net(x/L)))."""

    def inputs(self) -> Jet:
        return self._fraction()

    def shaped(self, net: Jet) -> Jet:
        x, peak = self.x, self.equation.exact_peak
        square = [x * x, 2 * x, torch.full_like(x, 2.0)]
        z = [part / self.equation.length**2 for part in square]
        rest = 1 - z[0]
        envelope = composed([peak * rest**3, -3 * peak * rest**2, 6 * peak * rest], z)
        growth = product(square, composed(softplus(net[0]), net))
        inverse = 1 / (1 + growth[0])
        return product(envelope, composed([inverse, -(inverse**2), 2 * inverse**3], growth))


class Pinned(Trial):
    """Q₀(1 − ξ) + ξ(1 − ξ) net(ξ), with ξ = x/L."""

    def inputs(self) -> Jet:
        return self._fraction()

    def shaped(self, net: Jet) -> Jet:
        fraction = self._fraction()
        value, *derivatives = product(fraction, net)
        return product(_complement(fraction), [self.equation.exact_peak + value, *derivatives])


class Even(Trial):
    """(1 − z) softplus(net(z)), with z = (x/L)². Its height is left to the objective."""

    def inputs(self) -> Jet:
        fraction = self._fraction()
        return product(fraction, fraction)

    def shaped(self, net: Jet) -> Jet:
        return product(_complement(self.inputs()), composed(softplus(net[0]), net))


def _complement(jet: Jet) -> Jet:
    return [1 - jet[0], -jet[1], -jet[2]]
