"""Special functions for NumPy or torch as `xp`. Autograd differentiates each any number of times."""

import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

_SINC_SERIES = [
    (-1) ** k / math.factorial(2 * k + 1) for k in range(11)
]  # to rounding for |x| < 1, with sinc″
_LANDEN_STEPS = 9  # take the largest m below 1 to less than 1e-32
_FAR = 1e6  # SciPy gives up not far beyond, where two terms of Airy's asymptotic series are exact to rounding


def erf(xp: ModuleType, x: Any) -> Any:
    return _scipy().erf(x) if xp is np else xp.erf(x)


def erfc(xp: ModuleType, x: Any) -> Any:
    return _scipy().erfc(x) if xp is np else xp.erfc(x)


def erfcx(xp: ModuleType, x: Any) -> Any:
    return _scipy().erfcx(x) if xp is np else xp.special.erfcx(x)


def sinc(xp: ModuleType, x: Any) -> Any:
    """sin(x)/x. Near zero the quotient's derivatives would cancel to nothing."""
    near = xp.abs(x) < 1
    square, far = xp.where(near, x, 0.0) ** 2, xp.where(near, 1.0, x)
    series = functools.reduce(lambda total, factor: total * square + factor, reversed(_SINC_SERIES))
    return xp.where(near, series, xp.sin(far) / far)


def csch(xp: ModuleType, x: Any) -> Any:
    """Without sinh, whose overflow would make the slope 0·∞."""
    sign = xp.copysign(xp.ones_like(x), x)
    return -2 * sign * xp.exp(-sign * x) / xp.expm1(-2 * sign * x)


def hypot(xp: ModuleType, a: Any, b: Any) -> Any:
    """With the slope 0 at its tip, as r has."""
    tip = (a == 0) & (b == 0)
    return xp.where(tip, 0.0, xp.hypot(xp.where(tip, 1.0, a), b))


def cbrt(xp: ModuleType, x: Any) -> Any:
    return _with_slope(xp, np.cbrt, lambda t: 1 / (3 * cbrt(xp, t) ** 2), x)


def gamma(xp: ModuleType, x: Any) -> Any:
    return _with_slope(xp, _scipy().gamma, lambda t: gamma(xp, t) * _polygamma(xp, 0, t), x)


def lgamma(xp: ModuleType, x: Any) -> Any:
    return _with_slope(xp, _scipy().gammaln, lambda t: _polygamma(xp, 0, t), x)


def bessel(kind: str, xp: ModuleType, order: Any, x: Any) -> Any:
    """J, Y, I or K, as `kind` says in lower case. The order is a constant."""
    lower, upper = {"j": (1, -1), "y": (1, -1), "i": (1, 1), "k": (-1, -1)}[kind]

    def value(t: Any) -> Any:
        values = getattr(_scipy(), f"{kind}v")(order if xp is np else float(order), t)
        return np.where(np.isnan(values) & (t > _FAR), np.inf if kind == "i" else 0.0, values)

    def slope(t: Any) -> Any:
        return (lower * bessel(kind, xp, order - 1, t) + upper * bessel(kind, xp, order + 1, t)) / 2

    return _with_slope(xp, value, slope, x)


def airy(index: int, xp: ModuleType, x: Any) -> Any:
    """Ai, Ai′, Bi or Bi′, by `index`."""

    def slope(t: Any) -> Any:
        return t * airy(index - 1, xp, t) if index % 2 else airy(index + 1, xp, t)

    return _with_slope(xp, lambda t: _airy(index, t), slope, x)


def jacobi(index: int, xp: ModuleType, u: Any, m: Any) -> Any:
    """sn, cn or dn, by `index`, of the parameter m = k² ≤ 1. SciPy's lose all digits for m near 1 and large u."""
    steps = _landen(xp, xp.where(m == 1, 0.0, m))
    angle = u / math.prod(1 + modulus for modulus, _ in steps)
    sn, cn, dn = xp.sin(angle), xp.cos(angle), 1.0
    for modulus, rest in reversed(steps):
        shift = modulus * sn**2
        gap = xp.where(shift < 0.5, 1 - shift, cn**2 + rest * sn**2)
        sn, cn, dn = (1 + modulus) * sn / (1 + shift), cn * dn / (1 + shift), gap / (1 + shift)
    limit = 1 / xp.cosh(xp.clip(u, -700.0, 700.0)) if index else xp.tanh(u)
    return xp.where(m == 1, limit, (sn, cn, dn)[index])


def ellipk(xp: ModuleType, m: Any) -> Any:
    quarter = math.pi / 2 * math.prod(1 + modulus for modulus, _ in _landen(xp, m))
    return xp.where(m == 1, math.inf, quarter)


def _landen(xp: ModuleType, m: Any) -> list[tuple[Any, Any]]:
    """The moduli k of the descending Landen transformation, each with 1 − k."""
    steps, complement = [], xp.sqrt(1 - m)
    for _ in range(_LANDEN_STEPS):
        steps.append(((1 - complement) / (1 + complement), 2 * complement / (1 + complement)))
        complement = 2 * xp.sqrt(complement) / (1 + complement)
    return steps


def _polygamma(xp: ModuleType, order: int, x: Any) -> Any:
    return _with_slope(xp, lambda t: _scipy().polygamma(order, t), lambda t: _polygamma(xp, order + 1, t), x)


@np.errstate(all="ignore")
def _airy(index: int, x: Any) -> Any:
    depth, is_slope = np.clip(-x, _FAR, 1e200), index % 2
    phase = 2 / 3 * depth**1.5
    angle = phase + np.pi / 4 * (-1, -3, 1, -1)[index] + (7 if is_slope else -5) / (72 * phase)
    waves = np.cos(angle) * depth ** (0.25 if is_slope else -0.25) / math.sqrt(math.pi)
    near = _scipy().airy(x)[index]
    return np.where(x < -_FAR, waves, np.where(np.isnan(near) & (x > 0), 0.0 if index < 2 else np.inf, near))


def _scipy() -> ModuleType:
    from scipy import special  # slow to import

    return special


def _with_slope(xp: ModuleType, value: Callable[[Any], Any], slope: Callable[[Any], Any], x: Any) -> Any:
    """`value` takes arrays. torch lacks it, or its derivative, or its last digits."""
    return value(x) if xp is np else _differentiable().apply(x, value, slope)


@functools.cache
def _differentiable() -> Any:
    import torch

    class Differentiable(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: torch.Tensor, value: Any, slope: Any) -> torch.Tensor:
            context.save_for_backward(x)
            context.slope = slope
            return x.new_tensor(value(x.numpy(force=True)))

        @staticmethod
        def backward(context: Any, *weights: torch.Tensor) -> tuple[torch.Tensor, None, None]:
            return weights[0] * context.slope(*context.saved_tensors), None, None

    return Differentiable
