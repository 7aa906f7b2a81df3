"""The network's Jacobian on a rule. Few experts act at any node, so it is kept in dense blocks of nodes."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hybrid.errors import NotConverged
from hybrid.ritz.mixture.network import Gates, Mixture
from hybrid.ritz.mixture.tying import Tying
from hybrid.ritz.nodes import Nodes
from hybrid.ritz.optimiser import add_gram, mirrored

# The overheads of a block: adding its Gram matrix to the whole, in nodes; and its calls, in products.
_SCATTER, _CALLS = 65, 2e6
_MOST_ENTRIES = 2**28  # of the Jacobian on one rank: 2 GB
_CHUNK_ENTRIES = {"cpu": 2**19, "cuda": 2**27}  # scaled at once, so that they stay in cache


class Block(NamedTuple):
    rows: slice
    columns: Tensor
    jets: Tensor  # (rows, 1 + axes, columns)


class Basis:
    """`nodes` are the given ones, in the `order` of the blocks. Weights are the free ones. Sums are over all ranks."""

    def __init__(self, mixture: Mixture, tying: Tying, nodes: Nodes) -> None:
        self.mixture, self.tying, self.size = mixture, tying, tying.columns[-1].stop
        points, device = nodes.points, nodes.points.device
        gates = mixture.gates(points)
        labels = _labels(gates, tying, len(points))
        self.order = order = labels.argsort(stable=True)
        self.nodes = Nodes(points[order], nodes.weights[order], nodes.ranks)
        rows = order.argsort()[gates.rows]
        entries = (gates.experts * len(points) + rows).argsort()
        self.gates = gates = Gates(gates.experts[entries], rows[entries], gates.jets[entries])

        _, labels, lengths = labels[order].unique_consecutive(return_inverse=True, return_counts=True)
        self._families = torch.tensor(tying.families, device=device)[gates.experts]
        widths = torch.tensor([each.stop - each.start for each in tying.columns], device=device)
        taken = widths.new_zeros(len(lengths), len(widths))  # the columns of each family in each block
        taken[labels[gates.rows], self._families] = widths[self._families]
        if (
            max(nodes.ranks.gather(int((taken.sum(1) * lengths).sum()) * (1 + points.shape[1])))
            > _MOST_ENTRIES
        ):
            raise too_large(mixture.shared)
        owners = torch.repeat_interleave(widths)
        self.blocks = []
        for index, (first, last) in enumerate(pairwise([0, *lengths.cumsum(0).tolist()])):
            columns = taken[index, owners].nonzero()[:, 0]
            jets = points.new_zeros(last - first, 1 + points.shape[1], len(columns))
            self.blocks.append(Block(slice(first, last), columns, jets))
        ends = taken.cumsum(1).tolist()
        for part in mixture.parts(self.nodes.points, gates):
            jets = tying.reduced(part.expert, mixture.jacobian(part))
            met, counts = (each.tolist() for each in labels[part.rows].unique_consecutive(return_counts=True))
            for index, rows, values in zip(met, part.rows.split(counts), jets.split(counts), strict=True):
                block, end = self.blocks[index], ends[index][tying.families[part.expert]]
                block.jets[:, :, end - jets.shape[2] : end].index_add_(0, rows - block.rows.start, values)

    def jets(self, weights: Tensor) -> Tensor:
        """log u and its gradient at the nodes."""
        empty = weights.new_zeros(0, 1 + self.nodes.points.shape[1])
        return torch.cat([empty, *(block.jets @ weights[block.columns] for block in self.blocks)])

    def pull_back(self, loads: Tensor) -> Tensor:
        """The gradient in the weights of Σ loads · jets."""
        total = loads.new_zeros(self.size)
        for block in self.blocks:
            total.index_add_(0, block.columns, loads[block.rows].flatten() @ block.jets.flatten(0, 1))
        return self.nodes.total(total)

    def moments(self, loads: Tensor) -> Tensor:
        """(loads, weights): the same for loads (n, loads) on log u alone."""
        total = loads.new_zeros(loads.shape[1], self.size)
        for block in self.blocks:
            total.index_add_(1, block.columns, loads[block.rows].T @ block.jets[:, 0])
        return self.nodes.total(total)

    def gram(self, scales: Tensor, directed: tuple[Tensor, Tensor] | None = None) -> Tensor:
        """Of the first components of the jets, each times its column of `scales`.

        `directed` = (a, b) adds a (b · ∇) to the scaled gradient.
        """
        total, count = scales.new_zeros(self.size, self.size), scales.shape[1]
        for block in self.blocks:
            size = len(block.columns)
            gram, step = (
                scales.new_zeros(size, size),
                max(_CHUNK_ENTRIES[scales.device.type] // (size * count), 64),
            )
            for first in range(0, len(block.jets), step):
                jets = block.jets[first : first + step, :count]
                rows = slice(block.rows.start + first, block.rows.start + first + len(jets))
                scaled = jets * scales[rows, :, None]
                if directed:
                    scaled[:, 1:].addcmul_(directed[0][rows, :, None], directed[1][rows, None] @ jets[:, 1:])
                add_gram(gram, scaled.flatten(0, 1))
            places = (block.columns[:, None] * self.size + block.columns).flatten()
            total.view(-1).index_add_(0, places, gram.flatten())
        return mirrored(self.nodes.total(total))

    def by_centre(self, values: Tensor) -> Tensor:
        """The sums of node values under the gates of each family that shares space."""
        gates, total = self.gates, values.new_zeros(len(self.tying.columns))
        total.index_add_(0, self._families, gates.jets[:, 0] * values[gates.rows])
        return self.nodes.total(total[: self.tying.shared])

    def blended(self, by_centre: Tensor) -> Tensor:
        """The gates' mean, at each node, of a number for each of those families."""
        gates, windows = self.gates, len(self.tying.columns) - len(by_centre)
        values = torch.nn.functional.pad(by_centre, (0, windows))[self._families]
        return torch.zeros_like(self.nodes.weights).index_add_(0, gates.rows, gates.jets[:, 0] * values)


class TooLarge(NotConverged):
    """A stage would take more memory than it may use."""


def too_large(centres: int) -> TooLarge:
    return TooLarge(
        f"The state spreads over {centres} wells, and to resolve it there takes more memory than the network may use.",
        "unresolved",
    )


def _labels(gates: Gates, tying: Tying, count: int) -> Tensor:
    """The block of each node. One is split by whether some family acts, while that saves work on Gram matrices."""
    widths = np.array([each.stop - each.start for each in tying.columns], dtype=float)
    acts = np.zeros((count, len(widths)), dtype=np.float32)
    acts[gates.rows.cpu().numpy(), np.array(tying.families)[gates.experts.cpu().numpy()]] = 1

    def cost(nodes: np.ndarray, sharing: np.ndarray) -> np.ndarray:
        return (nodes + _SCATTER) * ((sharing > 0) @ widths) ** 2 + _CALLS

    labels, waiting = np.zeros(count, dtype=np.int64), [np.arange(count)]
    while waiting:
        rows = waiting.pop()
        own = acts[rows]
        together = own.T @ own
        met = together.diagonal()
        costs = cost(met, together) + cost(len(rows) - met, met - together)
        if costs.min() < cost(np.array(len(rows)), met):
            is_met = own[:, costs.argmin()] > 0
            waiting += [rows[is_met], rows[~is_met]]
        else:
            labels[rows] = rows[:1]
    return torch.tensor(labels, device=gates.rows.device)
