"""A potential's text, parsed into a tree of whitelisted operations. No text is ever evaluated as Python."""

import ast
import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from hybrid.errors import InputError
from hybrid.problem.spelling import unknown_name

MAX_LENGTH = 100_000
MAX_OPERATIONS = 10_000
MAX_DEPTH = 150


@dataclass(frozen=True)
class Node:
    """`operation` is "number", "coordinate" (`value` is its index), "r", "Sum", an operator or a function."""

    operation: str
    arguments: tuple["Node", ...] = ()
    value: float = 0.0

    def walk(self) -> Iterator["Node"]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()


def _library(name: str) -> Callable[..., Any]:
    return lambda xp, *arguments: getattr(xp, name)(*arguments)


def _operator(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda xp, *arguments: function(*arguments)


def _indicator(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda xp, left, right: compare(left, right) * xp.ones_like(left - right)


def _erf(xp: ModuleType, argument: Any) -> Any:
    from scipy import special  # slow to import

    return special.erf(argument) if xp is np else xp.erf(argument)


_SHARED_NAMES = "exp expm1 log log1p log2 log10 sqrt abs sign floor sin cos tan asin acos atan sinh cosh tanh"

# name: (number of arguments, implementation for NumPy or torch as `xp`)
FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    **{name: (1, _library(name)) for name in [*_SHARED_NAMES.split(), "asinh", "acosh", "atanh"]},
    **{f"arc{name}": (1, _library(f"a{name}")) for name in ("sin", "cos", "tan")},
    "ln": (1, _library("log")),
    "erf": (1, _erf),
    "sech": (1, lambda xp, x: 1 / xp.cosh(x)),
    "step": (1, lambda xp, x: (1 + xp.sign(x)) / 2),
    "atan2": (2, _library("atan2")),
    "min": (2, _library("minimum")),
    "max": (2, _library("maximum")),
    "pow": (2, _operator(operator.pow)),
    "where": (3, lambda xp, condition, yes, no: xp.where(condition != 0, yes, no)),
}
_OPERATORS: dict[str, Callable[..., Any]] = {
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
}
_OPERATIONS = _OPERATORS | {name: function for name, (_, function) in FUNCTIONS.items()}

_TYPOGRAPHY = str.maketrans(
    {"−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "π": "pi", "≤": "<=", "≥": ">="}
)
_SHORTER = "Shorten it, or give a torch function in Python."
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>[^\W\d]\w*)"
    r"|(?P<symbol>\*\*|<=|>=|[-+*/^(),<>])|(?P<other>\S)"
)


def variables(dim: int) -> dict[str, Node]:
    """The names that every expression in `dim` dimensions may use."""
    axes = [Node("coordinate", value=axis) for axis in range(dim)]
    numbered = {f"x{axis + 1}": node for axis, node in enumerate(axes)}
    return {
        "r": Node("r"),
        "pi": Node("number", value=math.pi),
        **dict(zip("xyz", axes, strict=False)),
        **numbered,
    }


def parse(text: str, dim: int, parameters: Mapping[str, float]) -> Node:
    if len(text) > MAX_LENGTH:
        raise InputError(
            f"The potential has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. {_SHORTER}"
        )
    names = variables(dim) | {name: Node("number", value=value) for name, value in parameters.items()}
    source, spellings = _python_source(text)
    try:
        return _Builder(names, spellings).build(ast.parse(source, mode="eval").body, depth=0)
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    except SyntaxError as error:
        if "too many" in error.msg:
            raise _too_deep() from None
        unbalanced = text.count("(") != text.count(")")
        cause = "its parentheses do not match" if unbalanced else "an operator or an operand is missing"
        raise InputError(f"The potential {text!r:.200} cannot be read: {cause}.") from None


def names_in(text: str) -> set[str]:
    return {token for kind, token in _tokens(text) if kind == "name"}


def evaluate(node: Node, points: Any, xp: ModuleType = np) -> Any:
    """The tree's value at points (..., dim), which are NumPy arrays or, with `xp=torch`, tensors."""
    match node.operation:
        case "number":
            return xp.asarray(node.value, dtype=points.dtype, device=points.device)
        case "coordinate":
            return points[..., int(node.value)]
        case "r":
            return xp.linalg.norm(points, axis=-1)
        case "Sum":  # term by term, so that a long one takes no more memory than a short one
            return functools.reduce(operator.add, (evaluate(term, points, xp) for term in node.arguments))
    return _OPERATIONS[node.operation](xp, *[evaluate(argument, points, xp) for argument in node.arguments])


def _too_deep() -> InputError:
    return InputError(f"The potential nests more than {MAX_DEPTH} operations or factors. {_SHORTER}")


def _tokens(text: str) -> list[tuple[str | None, str]]:
    """Each token's kind and text, with typographic signs and superscripts spelt out."""
    plain = str.maketrans(_SUPERSCRIPTS, "0123456789-")
    text = re.sub(
        f"[{_SUPERSCRIPTS}]+", lambda run: f"^({run[0].translate(plain)})", text.translate(_TYPOGRAPHY)
    )
    return [(match.lastgroup, match[0]) for match in _TOKEN.finditer(text)]


def _python_source(text: str) -> tuple[str, list[str]]:
    """The text with Python's power operator, and with numbered names, so that `lambda` can be a parameter."""
    tokens = _tokens(text)
    if not tokens:
        raise InputError('The potential is empty. Write "0" for no potential.')
    for kind, token in tokens:
        if kind == "other":
            hint = {"|": " Write abs(x) for |x|.", ".": " Write exp(x), not np.exp(x)."}.get(token, "")
            raise InputError(f"The potential contains {token!r}, which is not part of a formula.{hint}")
        if kind == "number" and not math.isfinite(float(token)):
            raise InputError(f"The number {token} in the potential is not finite.")
    count = sum(token in FUNCTIONS or (kind == "symbol" and token not in "(),") for kind, token in tokens)
    if count > MAX_OPERATIONS:
        raise InputError(
            f"The potential has {count:,} operations, and the limit is {MAX_OPERATIONS:,}. {_SHORTER}"
        )
    for (left_kind, left), (right_kind, right) in itertools.pairwise(tokens):
        ends_operand = left_kind != "symbol" or left == ")"
        if ends_operand and (right_kind != "symbol" or (right == "(" and left_kind != "name")):
            remedy = f"{left}(…)" if left in FUNCTIONS else f"{left}*{right}"
            raise InputError(f"The potential has no operator between {left!r} and {right!r}. Write {remedy}.")
    spellings = sorted(names_in(text))
    numbered = {name: f"n{index}" for index, name in enumerate(spellings)} | {"^": "**"}
    words = [repr(float(token)) if kind == "number" else numbered.get(token, token) for kind, token in tokens]
    return " ".join(words), spellings


def _terms(tree: ast.expr) -> list[ast.expr]:
    """Python nests a + b − c from the left, which would make a long sum a deep one."""
    terms: list[ast.expr] = []
    while isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add | ast.Sub):
        terms.append(tree.right if isinstance(tree.op, ast.Add) else ast.UnaryOp(ast.USub(), tree.right))
        tree = tree.left
    return [tree, *reversed(terms)]


@dataclass(frozen=True)
class _Builder:
    names: Mapping[str, Node]
    spellings: list[str]

    def build(self, tree: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise _too_deep()
        match tree:
            case ast.Constant(value=float(value)):
                return Node("number", value=value)
            case ast.Name():
                return self._variable(self._spelling(tree))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                operation, arguments = "Sum", _terms(tree)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                operation, arguments = type(sign).__name__, [left, right]
            case ast.UnaryOp(unary, operand):
                operation, arguments = type(unary).__name__, [operand]
            case ast.Call(ast.Name() as function, arguments, []):
                operation = self._function(self._spelling(function), len(arguments))
            case ast.Compare():
                raise InputError("The potential chains comparisons. Write (1 < r)*(r < 2) for 1 < r < 2.")
            case ast.Tuple([_, *_]):
                raise InputError(
                    "The potential has a comma outside a function call. Write decimals with a point: 1.5."
                )
            case _:
                raise SyntaxError("not a formula")
        return Node(operation, tuple(self.build(argument, depth + 1) for argument in arguments))

    def _spelling(self, name: ast.Name) -> str:
        return self.spellings[int(name.id[1:])]

    def _variable(self, name: str) -> Node:
        if name in self.names:
            return self.names[name]
        if name in FUNCTIONS:
            raise InputError(f"{name!r} in the potential is a function. Write {name}(…).")
        if name == "e":
            raise InputError("Unknown name 'e' in the potential. Write exp(x) for e^x, or give e a value.")
        message = unknown_name("name", name, self.names, place=" in the potential")
        raise InputError(f"{message} A parameter needs a value, under [parameters] or with --param.")

    def _function(self, name: str, count: int) -> str:
        if name in self.names:
            raise InputError(f"{name!r} in the potential is not a function. Write {name}*(…) for a product.")
        if name not in FUNCTIONS:
            raise InputError(unknown_name("function", name, FUNCTIONS, place=" in the potential"))
        expected = FUNCTIONS[name][0]
        if count != expected:
            hint = " Write decimals with a point: 1.5." if count > expected else ""
            raise InputError(
                f"{name} takes {expected} argument(s), but the potential gives it {count}.{hint}"
            )
        return name
