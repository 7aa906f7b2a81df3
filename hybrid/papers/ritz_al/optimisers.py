"""Adam, L-BFGS and Levenberg–Marquardt on a flat tensor of weights, behind one loop."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from hybrid.arrays import Array
from hybrid.ritz.optimiser import add_gram

type Report = Callable[[float, Tensor], None]


class Loss(Protocol):
    def with_gradient(self, weights: Tensor) -> tuple[float, Tensor]:
        """The value is not finite where the loss is not defined."""


class LeastSquares(Protocol):
    def residual(self, weights: Tensor) -> Tensor: ...

    def jacobian(self, weights: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Adam:
    name: ClassVar[str] = "Adam"

    steps: int
    rate: float = 1e-3
    stairs: int = 1  # the run has this many equal parts, and the rate halves between them

    def run(self, loss: Loss, weights: Tensor, report: Report) -> Tensor:
        # torch.optim would load torch's compiler, which takes longer than a short run.
        mean, square = torch.zeros_like(weights), torch.zeros_like(weights)
        for step in range(1, self.steps + 1):
            value, gradient = loss.with_gradient(weights)
            if not math.isfinite(value):
                break
            report(value, weights)
            mean.lerp_(gradient, 0.1)
            square.lerp_(gradient.square(), 0.001)
            rate = self.rate * 0.5 ** ((step - 1) * self.stairs // self.steps) / (1 - 0.9**step)
            weights = weights.addcdiv(mean, (square / (1 - 0.999**step)).sqrt_().add_(1e-8), value=-rate)
        return weights


@dataclass(frozen=True)
class LBFGS:
    """SciPy's, whose line search keeps the strong Wolfe conditions."""

    name: ClassVar[str] = "L-BFGS"

    steps: int
    history: int = 50
    gradient_tolerance: float = 1e-12
    change_tolerance: float = 1e-16

    def run(self, loss: Loss, weights: Tensor, report: Report) -> Tensor:
        lowest = math.inf

        def evaluate(point: Array) -> tuple[float, Array]:
            nonlocal lowest
            value, gradient = loss.with_gradient(weights.new_tensor(point))
            # The line search steps back from a finite wall, but gives up at an infinite one.
            wall = lowest + 1e3 * (1 + abs(lowest))
            if not (value < wall and gradient.isfinite().all()):
                return wall, np.zeros_like(point)
            lowest = min(lowest, value)
            return value, gradient.numpy()

        def on_step(intermediate_result: optimize.OptimizeResult) -> None:
            report(float(intermediate_result.fun), weights.new_tensor(intermediate_result.x))

        options = {
            "maxiter": self.steps,
            "maxfun": 20 * self.steps,
            "maxcor": self.history,
            "gtol": self.gradient_tolerance,
            "ftol": self.change_tolerance,
        }
        found = optimize.minimize(
            evaluate, weights.numpy(), jac=True, method="L-BFGS-B", callback=on_step, options=options
        )
        return weights.new_tensor(found.x)


@dataclass(frozen=True)
class LevenbergMarquardt:
    """Lowers ½‖F‖² by (JJᵀ + μI)α = F, δ = −Jᵀα: there are fewer residuals than weights."""

    name: ClassVar[str] = "Gauss–Newton"

    steps: int
    backtracks: int = 6
    shrink: float = 0.5
    growth: float = 15.0
    damping: float = 1e-3
    least_damping: float = 1e-14
    longest_step: float = math.inf

    def run(self, loss: LeastSquares, weights: Tensor, report: Report) -> Tensor:
        residual, damping, moved = loss.residual(weights), self.damping, True
        identity = torch.eye(len(residual), dtype=weights.dtype, device=weights.device)
        for _ in range(self.steps):
            if moved:
                jacobian, gram = loss.jacobian(weights), torch.zeros_like(identity)
                add_gram(gram, jacobian.T)
            factor, failed = torch.linalg.cholesky_ex(gram + damping * identity)
            step = torch.cholesky_solve(residual[:, None], factor)[:, 0] @ jacobian
            step *= (self.longest_step / step.norm()).clamp(max=1)
            moved = False
            for halvings in range(0 if failed else self.backtracks + 1):
                trial = weights - 0.5**halvings * step
                remaining = loss.residual(trial)
                if moved := bool(remaining @ remaining < residual @ residual):
                    weights, residual = trial, remaining
                    break
            damping = min(max(damping * (self.shrink if moved else self.growth), self.least_damping), 1e12)
            report(float(residual @ residual) / 2, weights)
        return weights


type Optimiser = Adam | LBFGS | LevenbergMarquardt


class Step(NamedTuple):
    optimiser: str
    seconds: float
    value: float  # what that optimiser lowers


@dataclass
class Loop:
    """Runs optimisers one after another, and records their steps. `watch` sees each step and its weights."""

    watch: Callable[[int, Step, Tensor], None] = lambda *_: None
    history: list[Step] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)

    def minimise(self, loss: Any, weights: Tensor, optimisers: Iterable[Optimiser]) -> Tensor:
        """`loss` is a `Loss`, and also a `LeastSquares` if Levenberg–Marquardt is among the optimisers."""
        for optimiser in optimisers:

            def report(value: float, weights: Tensor, name: str = optimiser.name) -> None:
                self.history.append(Step(name, time.perf_counter() - self.began, value))
                self.watch(len(self.history), self.history[-1], weights)

            weights = optimiser.run(loss, weights, report)
        return weights
