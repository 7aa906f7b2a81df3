"""Whether a formula's coordinates are those of the problem: in a head such as V(r, z) =, and under two names."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass

from hybrid.errors import InputError
from hybrid.problem.formula.tokens import known_as
from hybrid.problem.formula.tree import Node

_RADII = ("r", "rho")


@dataclass(frozen=True)
class Head:
    """What a head's arguments say about the formula."""

    doubt: str = ""  # why it cannot be taken as it stands
    is_vector: bool = False  # x may be the whole point
    radii: tuple[str, ...] = ()  # names that may be the distance from an axis or a plane
    across: tuple[str, ...] = ()  # the coordinates in which that distance is measured


def numbered_axes(names: Mapping[str, Node]) -> list[str]:
    return [name for name, node in names.items() if node.operation == "coordinate" and name[1:].isdigit()]


def head_of(arguments: Iterable[str], names: Mapping[str, Node], used: Collection[str]) -> Head:
    axes = numbered_axes(names)
    dim, listed = len(axes), []
    for argument in arguments:
        name = known_as(argument, names) or known_as(argument, _RADII) or argument
        if name not in names and re.fullmatch(r"[yz]|x_?[1-9][0-9]*", name):
            raise InputError(
                f"The potential's head lists {name}, but the coordinates of dim = {dim} are "
                f"{', '.join('xyz'[:dim] if dim <= 3 else axes)}. Set dim, or rename the variable.",
                "bad-formula",
            )
        if not names[name].is_constant if name in names else name in _RADII:
            listed.append(name)
    radii = tuple(name for name in listed if name in _RADII)
    given = {int(names[name].value) for name in listed if name not in _RADII}
    spelt = "xyz"[:dim] if dim <= 3 and not set(listed) & set(axes) else axes
    others = tuple(name for axis, name in enumerate(spelt) if axis not in given)
    if not listed or not others:
        return Head()
    if radii and given:
        return Head(radii=radii, across=others)
    if radii or listed == ["x"]:
        # Either name may be the whole point, with the others as its coordinates. But it is not both.
        strangers = [
            name
            for name in sorted(used)
            if names[name].operation == "coordinate" and (radii or name not in ("x", *axes))
        ]
        if strangers and (not radii or "r" in used):
            return Head(
                f"Its head does not list {strangers[0]}, which is a coordinate here. "
                "A parameter needs another name, and a value."
            )
        return Head(is_vector=not radii)
    return Head(
        f"Its head lists {len(given)} of the {dim} coordinates: set dim, or list them all.",
        radii=("r",),
        across=tuple(name for name in spelt if name not in others),
    )


def twins(terms: Iterable[Node]) -> tuple[str, str] | None:
    """A coordinate's letter and its numbered name, if two terms differ only in those and in constant factors."""
    seen: dict[Hashable, list[str]] = {}
    for term in map(_without_factors, terms):
        spellings = [node.spelling for node in term.walk() if node.operation == "coordinate"]
        for first, second in zip(seen.setdefault(_shape(term), spellings), spellings, strict=True):
            if first != second:
                return min(first, second, key=len), max(first, second, key=len)
    return None


def _without_factors(term: Node) -> Node:
    match term.operation, term.arguments:
        case "USub" | "UAdd", (operand,):
            return _without_factors(operand)
        case "Mult" | "Div", (left, right) if right.is_constant:
            return _without_factors(left)
        case "Mult", (left, right) if left.is_constant:
            return _without_factors(right)
    return term


def _shape(node: Node) -> Hashable:
    leaf = node.value if node.operation == "coordinate" else node.spelling
    return node.operation, leaf, tuple(map(_shape, node.arguments))
