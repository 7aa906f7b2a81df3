"""This rank's share of a quadrature rule, as tensors."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from hybrid.process.parallel import Ranks
from hybrid.quadrature import Rule


@dataclass(frozen=True)
class Nodes:
    points: Tensor  # (n, axes): one column, the radius, for radial functions
    weights: Tensor
    ranks: Ranks

    @classmethod
    def of(cls, rule: Rule, axes: int, ranks: Ranks, device: torch.device) -> Self:
        local = rule.share(ranks)
        return cls(
            torch.tensor(local.points[:, :axes], device=device),
            torch.tensor(local.weights, device=device),
            ranks,
        )

    def total(self, local: Tensor) -> Tensor:
        """The sum over ranks."""
        if self.ranks.size == 1:
            return local
        return torch.from_numpy(self.ranks.sum(local.cpu().numpy())).to(local.device)

    def log_norm(self, logarithm: Tensor, p: float) -> float:
        """log ‖e^f‖_p. Nothing holds the constant in f, so e^f itself may be out of range."""
        parts = self.ranks.gather(float(torch.logsumexp(p * logarithm + self.weights.log(), 0)))
        return float(torch.logsumexp(logarithm.new_tensor(parts), 0)) / p

    def agreed(self, local: Tensor) -> Tensor:
        """The first rank's tensor."""
        return self.total(local if self.ranks.rank == 0 else torch.zeros_like(local))
