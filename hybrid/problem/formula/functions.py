"""The whitelisted operations of a formula. Each takes NumPy or torch as `xp`, and then its arguments."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from hybrid.problem.formula import special

type Operation = Callable[..., Any]


def _library(name: str) -> Operation:
    return lambda xp, *arguments: getattr(xp, name)(*arguments)


def _reciprocal(name: str) -> Operation:
    return lambda xp, x: 1 / getattr(xp, name)(x)


def _operator(function: Callable[..., Any]) -> Operation:
    return lambda xp, *arguments: function(*arguments)


def _indicator(compare: Callable[[Any, Any], Any]) -> Operation:
    return lambda xp, left, right: compare(left, right) * xp.ones_like(left - right)


_SHARED_NAMES = "exp expm1 log log1p log2 log10 sqrt abs sign floor sin cos tan asin acos atan sinh cosh tanh"

# name: (number of arguments, implementation). No parameter may take one of these names.
RESERVED: dict[str, tuple[int, Operation]] = {
    **{name: (1, _library(name)) for name in [*_SHARED_NAMES.split(), "asinh", "acosh", "atanh"]},
    **{f"arc{name}": (1, _library(f"a{name}")) for name in ("sin", "cos", "tan")},
    "ln": (1, _library("log")),
    "erf": (1, special.erf),
    "sech": (1, _reciprocal("cosh")),
    "step": (1, lambda xp, x: (1 + xp.sign(x)) / 2),
    "atan2": (2, _library("atan2")),
    "min": (2, _library("minimum")),
    "max": (2, _library("maximum")),
    "pow": (2, _operator(operator.pow)),
    "where": (3, lambda xp, condition, yes, no: xp.where(condition != 0, yes, no)),
}
# A new function belongs here: a parameter of the same name hides it, so saved problems keep their meaning.
FUNCTIONS: dict[str, tuple[int, Operation]] = RESERVED | {
    **{name: (1, _library(name)) for name in ("ceil", "round", "trunc")},
    **{name: (1, _reciprocal(of)) for name, of in {"sec": "cos", "csc": "sin", "cot": "tan"}.items()},
    "coth": (1, _reciprocal("tanh")),
    "csch": (1, special.csch),
    "sinc": (1, special.sinc),
    "cbrt": (1, special.cbrt),
    "erfc": (1, special.erfc),
    "erfcx": (1, special.erfcx),
    "gamma": (1, special.gamma),
    "lgamma": (1, special.lgamma),
    "hypot": (2, special.hypot),
    "mod": (2, _library("remainder")),
    "fmod": (2, _library("fmod")),
    **{f"bessel{kind}": (2, partial(special.bessel, kind)) for kind in "jyik"},
    "airyai": (1, partial(special.airy, 0)),
    "airybi": (1, partial(special.airy, 2)),
    **{name: (2, partial(special.jacobi, index)) for index, name in enumerate(("sn", "cn", "dn"))},
    "ellipk": (1, special.ellipk),
}
OPERATIONS: dict[str, Operation] = {
    "Sub": _operator(operator.sub),
    "Mult": _operator(operator.mul),
    "Div": _operator(operator.truediv),
    "Pow": _operator(operator.pow),
    "USub": _operator(operator.neg),
    "UAdd": _operator(operator.pos),
    "Lt": _indicator(operator.lt),
    "LtE": _indicator(operator.le),
    "Gt": _indicator(operator.gt),
    "GtE": _indicator(operator.ge),
    "Eq": _indicator(operator.eq),
    "NotEq": _indicator(operator.ne),
    **{name: function for name, (_, function) in FUNCTIONS.items()},
}
