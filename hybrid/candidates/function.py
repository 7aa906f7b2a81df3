"""A user's torch function as a profile, with derivatives by autograd."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor

from hybrid.arrays import Array
from hybrid.errors import InputError
from hybrid.landscape.narrow import Bump
from hybrid.problem.calling import call_on_points, derivative
from hybrid.problem.potential import TorchFunction
from hybrid.process.torch_state import own_torch_state
from hybrid.solution.profile import Profile

SUBJECT = "The candidate"
_CHUNK = 4096  # points in one autograd graph


@dataclass(eq=False)
class FunctionProfile(Profile):
    kind = "candidate"

    function: TorchFunction
    center: Array
    radial: bool = False
    support: float = math.inf  # further from the centre it has underflowed, and may give ∞/∞
    bumps: tuple[Bump, ...] = ()  # too narrow for a rule or a mesh that is graded around the centre alone
    jump: Bump | None = None  # its largest, if that is too slight to count in its integrals
    record: tuple[Array, Array] | None = None  # points, and the values that it had when it was measured

    def values(self, points: Array) -> Array:
        return self._map(points, torch.no_grad()(lambda x: self._call(x)[:, None]), 1)[:, 0]

    def sample(self, points: Array) -> tuple[Array, Array]:
        def jet(x: Tensor) -> Tensor:
            values = self._call(x.requires_grad_())
            return torch.column_stack([values, derivative(values, x, SUBJECT).nan_to_num(nan=0.0)])

        table = self._map(points, jet, 1 + len(self.center))
        return table[:, 0], table[:, 1:]

    def p_laplacian(self, points: Array, p: float) -> Array | None:
        def divergence(x: Tensor) -> Tensor:
            gradient = derivative(self._call(x.requires_grad_()), x, SUBJECT, again=True)
            hessian = torch.stack([derivative(column, x, SUBJECT) for column in gradient.T], dim=1)
            # Scaled first, because in a tail the gradient's square underflows long before the gradient.
            largest = gradient.detach().abs().amax(dim=1, keepdim=True).clamp(min=1e-300)
            scaled = gradient.detach() / largest
            slope = torch.linalg.vector_norm(scaled, dim=1, keepdim=True).clamp(min=1)
            along = torch.einsum("ni,nij,nj->n", scaled / slope, hessian, scaled / slope)
            bending = torch.einsum("nii->n", hessian) + (p - 2) * along
            return ((largest * slope) ** (p - 2) * bending[:, None]).nan_to_num(nan=0.0)

        return self._map(points, divergence, 1)[:, 0] if self._has_hessian else None

    @cached_property
    @own_torch_state()
    def _has_hessian(self) -> bool:
        """Some operations, such as torch.cdist, have a first derivative only."""
        x = torch.tensor(self.center[None], requires_grad=True)
        gradient = derivative(self._call(x), x, SUBJECT, again=True)
        try:
            derivative(gradient, x, SUBJECT)
        except InputError:
            return False
        return True

    def to_arrays(self) -> NoReturn:
        raise InputError(
            "A candidate is a Python function, which cannot be saved. Save it with torch instead.",
            "unsupported",
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> NoReturn:
        raise InputError("A candidate is a Python function, which cannot be loaded.", "unsupported")

    def _call(self, points: Tensor) -> Tensor:
        return call_on_points(self.function, points, SUBJECT)

    @own_torch_state()
    def _map(self, points: Array, work: Callable[[Tensor], Tensor], columns: int) -> Array:
        table = np.zeros((len(points), columns))
        inside = np.flatnonzero(~(np.linalg.norm(points - self.center, axis=1) > self.support))
        for first in range(0, len(inside), _CHUNK):
            rows = inside[first : first + _CHUNK]
            table[rows] = work(torch.tensor(points[rows], dtype=torch.float64, device="cpu")).detach().numpy()
        return table
