"""The equation −Δ_p u + V|u|^(p−2)u = λ|u|^(p−2)u + |u|^(q−2)u on R^N, with ‖u‖_p or λ given."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from hybrid.errors import InputError
from hybrid.problem.counts import finite_number, whole_number
from hybrid.problem.formula.expression import variables
from hybrid.problem.formula.functions import RESERVED
from hybrid.problem.nonlinearity import Nonlinearity
from hybrid.problem.potential import Formula, MissingPotential, Potential, TorchFunction, TorchPotential
from hybrid.problem.spelling import unknown_name
from hybrid.process.state import without_warnings

MAX_DIM = 20
P_RANGE = (1.2, 5.0)

_ROUNDING = 1e-12  # a q this near to p* is p*, as typed in decimals


@dataclass(frozen=True, init=False)
class Problem:
    """What is asked. `mass` is the norm ‖u‖_p, not its p-th power; give it or the `multiplier` λ."""

    dim: int
    p: float
    q: float
    mass: float | None
    multiplier: float | None
    potential: Potential
    parameters: Mapping[str, float] = field(hash=False)

    @without_warnings()
    def __init__(
        self,
        *,
        dim: int = 3,
        p: float = 2.0,
        q: float | None = None,
        mass: float | None = None,
        multiplier: float | None = None,
        potential: str | float | TorchFunction | Potential = "0",
        parameters: Mapping[str, float] | None = None,
        **unknown: object,
    ) -> None:
        for name in unknown:
            raise InputError(unknown_name("key", name, self.__dataclass_fields__))
        if q is None:
            raise InputError("The exponent q is missing. The cubic equation has q = 4.")
        dim = whole_number("dim", dim, 1, MAX_DIM)
        values = _checked_parameters(parameters or {}, dim)
        vars(self).update(
            dim=dim,
            p=finite_number("p", p),
            q=finite_number("q", q),
            mass=None if mass is None else finite_number("mass", mass),
            multiplier=None if multiplier is None else finite_number("multiplier", multiplier),
            potential=_checked_potential(potential, dim, values),
            parameters=MappingProxyType(values),
        )
        self._check_exponents()
        self._check_constraint()

    @cached_property
    def nonlinearity(self) -> Nonlinearity:
        return Nonlinearity(self.dim, self.p, self.q)

    @property
    def sobolev_exponent(self) -> float:
        return self.dim * self.p / (self.dim - self.p) if self.p < self.dim else math.inf

    def replace(self, **changes: Any) -> "Problem":
        """A changed copy. A new mass removes the multiplier, and the other way round."""
        dropped = dict.fromkeys(("mass", "multiplier")) if changes.keys() & {"mass", "multiplier"} else {}
        return _from_keywords(self._keys() | dropped | changes)

    def description(self) -> dict[str, Any]:
        """The keys of a problem file, as plain values. A callable potential has no text, and gives None."""
        text = self.potential.text if isinstance(self.potential, Formula) else None
        return self._keys() | {"potential": text, "parameters": dict(self.parameters)}

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_keywords, (self._keys() | {"parameters": dict(self.parameters)},)

    def _keys(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def _check_exponents(self) -> None:
        if not P_RANGE[0] <= self.p <= P_RANGE[1]:
            raise InputError(
                f"p must lie between {P_RANGE[0]:g} and {P_RANGE[1]:g}, not {self.p:g}.", "limit"
            )
        if not self.p < self.q < self.sobolev_exponent * (1 - _ROUNDING):
            raise InputError(
                f"q must lie strictly between p = {self.p:g} and the Sobolev exponent p* = "
                f"{self.sobolev_exponent:g} of dimension {self.dim}, not {self.q:g}."
            )

    def _check_constraint(self) -> None:
        if self.mass is None and self.multiplier is None:
            raise InputError("Neither mass nor multiplier is given. Give one of them.")
        if self.mass is not None and self.multiplier is not None:
            raise InputError(
                "Both mass and multiplier are given. Give one: the other follows from the solution."
            )
        if self.mass is not None and self.mass <= 0:
            raise InputError(f"mass is the norm ‖u‖_p and must be positive, not {self.mass:g}.")


def _from_keywords(keywords: dict[str, Any]) -> Problem:
    return Problem(**keywords)


def _checked_parameters(parameters: Mapping[str, float], dim: int) -> dict[str, float]:
    if not isinstance(parameters, Mapping):
        raise InputError(f"parameters must map names to numbers, not be {parameters!r}.")
    for name in parameters:
        if not str(name).isidentifier():
            raise InputError(
                f"The parameter name {name!r} must be letters, digits and _, and start with a letter."
            )
        if name in variables(dim) or name in RESERVED:
            raise InputError(
                f"The parameter {name!r} would hide a built-in name of the potential. Rename it."
            )
    return {name: finite_number(f"The parameter {name}", value) for name, value in parameters.items()}


def _checked_potential(given: object, dim: int, parameters: Mapping[str, float]) -> Potential:
    potential: Potential
    match given:
        case MissingPotential():
            return given
        case Formula(text=text) if given.dim != dim:  # a new formula, even if its text was saved
            potential = Formula.parsed(str(text), dim, parameters)
        case Formula(text=text) | str(text):
            potential = Formula.parsed(text, dim, parameters)
        case TorchPotential(function=function):
            potential = TorchPotential(dim, function)
        case _ if callable(given):
            potential = TorchPotential(dim, given)
        case _:
            potential = Formula.parsed(repr(finite_number("A constant potential", given)), dim, parameters)
    # Generic points: a singularity at one point, as in −1/r, is integrable and allowed.
    directions = np.random.default_rng(0).normal(size=(256, dim))
    radii = np.geomspace(1e-3, 9.7, len(directions))
    potential(directions * (radii / np.linalg.norm(directions, axis=1))[:, None])
    return potential
