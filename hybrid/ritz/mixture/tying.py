"""The output weights that are free, if a mixture is to be even or odd in its layout's mirrors."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hybrid.ritz.mixture.layout import Layout
from hybrid.ritz.mixture.mirrors import flips
from hybrid.ritz.mixture.network import Mixture, direct_powers


class Tie(NamedTuple):
    """An expert's weights, from the free ones of its family."""

    direct: Tensor  # (direct features, free ones): signs
    units: Tensor  # a sign for each image of the hidden layer in the planes through the expert's centre


class Tying:
    """An expert and its images are a family, with one set of weights. The function is odd along `odd`, if given."""

    def __init__(self, layout: Layout, mixture: Mixture, odd: int | None = None) -> None:
        like, powers = mixture.centers, direct_powers(layout.axes)
        is_odd = np.arange(layout.axes) == odd
        originals, families = np.unique(layout.originals, return_inverse=True)
        self.families: list[int] = families.tolist()
        self.shared = self.families[mixture.shared - 1] + 1  # the families that share space
        self.is_free = not layout.mirrors.planes
        self._ties = []
        for signs, is_on in zip(layout.signs, layout.on_planes, strict=True):
            kept = (powers % 2 == is_odd)[:, is_on].all(axis=1)
            direct = np.diag(np.prod(signs ** (powers + is_odd), axis=1))[:, kept]
            units = np.prod((signs * flips(is_on)) ** is_odd, axis=1)
            self._ties.append(Tie(like.new_tensor(direct), like.new_tensor(units)))
        counts = (
            self._ties[k].direct.shape[1] + mixture.hidden[k].shape[1] // len(self._ties[k].units)
            for k in originals
        )
        self.columns = [slice(*pair) for pair in pairwise(accumulate(counts, initial=0))]

    def reduced(self, expert: int, jacobian: Tensor) -> Tensor:
        """From one in the expert's own weights, along the last axis."""
        if self.is_free:
            return jacobian
        direct, signs = self._ties[expert]
        first, *others = jacobian[..., len(direct) :].chunk(len(signs), -1)
        units = first * signs[0]
        for image, sign in zip(others, signs[1:].tolist(), strict=True):
            units.add_(image, alpha=sign)
        return torch.cat([jacobian[..., : len(direct)] @ direct, units], -1)

    def expanded(self, weights: Tensor) -> Tensor:
        """All the mixture's weights, from the free ones."""
        parts = []
        for family, (direct, signs) in zip(self.families, self._ties, strict=True):
            own, count = weights[self.columns[family]], direct.shape[1]
            parts += [direct @ own[:count], torch.outer(signs, own[count:]).flatten()]
        return torch.cat(parts)
