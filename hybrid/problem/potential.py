"""V, from a formula or a torch callable, for NumPy arrays and for tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from hybrid.arrays import Array
from hybrid.errors import InputError
from hybrid.problem.expression import Node, evaluate, parse
from hybrid.torch_state import own_torch_state

if TYPE_CHECKING:
    from torch import Tensor

type TorchFunction = Callable[["Tensor"], "Tensor"]


class Potential(ABC):
    """Points have the shape (n, dim). torch is loaded only when a tensor or a derivative is wanted."""

    dim: int

    @abstractmethod
    def unchecked(self, points: Array) -> Array:
        """V, with NaN or infinity where the formula gives them."""

    @abstractmethod
    def tensor(self, points: "Tensor") -> "Tensor":
        """V as a differentiable function of a tensor."""

    def __call__(self, points: Array) -> Array:
        values = self.unchecked(points)
        require_finite(values, points)
        return values

    def tensor_with_gradient(self, points: "Tensor") -> tuple["Tensor", "Tensor"]:
        import torch

        with own_torch_state():
            variable = points.detach().clone().requires_grad_()
            values = self.tensor(variable)
            if not values.requires_grad:
                return values, torch.zeros_like(points)
            (gradient,) = torch.autograd.grad(values.sum(), variable, materialize_grads=True)
        # Where an inner term overflows, as in 1/cosh(r), the chain rule gives 0·∞ for a slope that is zero.
        return values.detach(), gradient.nan_to_num(nan=0.0)

    @own_torch_state()
    def gradient(self, points: Array) -> Array:
        import torch

        return self.tensor_with_gradient(torch.tensor(points, device="cpu"))[1].numpy()


def require_finite(values: Array, points: Array) -> None:
    bad = np.flatnonzero(~np.isfinite(values))
    if len(bad):
        place = ", ".join(f"{coordinate:.4g}" for coordinate in points[bad[0]])
        raise InputError(
            f"The potential is not finite: it is {values[bad[0]]} at ({place}). Define it on all of space."
        )


@dataclass(frozen=True)
class Formula(Potential):
    dim: int
    text: str
    tree: Node = field(repr=False)

    @classmethod
    def parsed(cls, text: str, dim: int, parameters: Mapping[str, float]) -> "Formula":
        return cls(dim, text, parse(text, dim, parameters))

    def unchecked(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return evaluate(self.tree, points) + np.zeros(len(points))

    def tensor(self, points: "Tensor") -> "Tensor":
        import torch

        return evaluate(self.tree, points, torch).expand(len(points))

    def tensor_with_gradient(self, points: "Tensor") -> tuple["Tensor", "Tensor"]:
        """In blocks, since autograd keeps each operation's values: gigabytes, for hundreds of wells."""
        import torch

        blocks = map(super().tensor_with_gradient, points.split(2**28 // len(self.text)))
        values, gradients = map(torch.cat, zip(*blocks, strict=True))
        return values, gradients


@dataclass(frozen=True)
class TorchPotential(Potential):
    dim: int
    function: TorchFunction

    def unchecked(self, points: Array) -> Array:
        import torch

        with own_torch_state(), torch.no_grad():
            return self.tensor(torch.tensor(points, device="cpu")).numpy()

    def tensor(self, points: "Tensor") -> "Tensor":
        # Always on the CPU, where the tensors that the function holds must then live too.
        return call_on_points(self.function, points.cpu(), "The potential").to(points.device)


def call_on_points(function: TorchFunction, points: "Tensor", subject: str) -> "Tensor":
    """A user's function at float64 points (n, dim), as (n,); `subject` names it in messages."""
    import torch

    count, dim = points.shape
    expected = f"{subject} must map a float64 tensor of shape (n, {dim}) to a float64 tensor of shape (n,)"
    try:
        with torch.random.fork_rng(devices=[]):
            values = function(points)
    except Exception as error:
        raise InputError(f"{expected}, but raised {type(error).__name__}: {error}") from error
    if not isinstance(values, torch.Tensor):
        raise InputError(f"{expected}, but returned a {type(values).__name__}.")
    if values.shape not in ((count,), (count, 1)) or values.dtype != torch.float64:
        raise InputError(
            f"{expected}, but returned {values.dtype} of shape {tuple(values.shape)} for n = {count}."
        )
    return values.reshape(count)


@dataclass(frozen=True)
class MissingPotential(Potential):
    """Stands in a loaded problem for a callable, which cannot be saved."""

    dim: int
    samples: tuple[tuple[float, ...], ...] = field(default=(), repr=False)  # rows (x₁, …, x_N, V(x))

    def unchecked(self, points: Array) -> NoReturn:
        self._refuse()

    def tensor(self, points: "Tensor") -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise InputError(
            "This solution's potential was a Python callable, which is not saved. "
            "Load it from Python with hybrid.load(path, potential=…)."
        )
