"""The one result type of every method."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from hybrid.arrays import Array
from hybrid.errors import InputError
from hybrid.problem import Problem, Settings
from hybrid.solution.profile import Profile

type State = Literal["minimizer", "mountain-pass", "critical"]

# Below this, the relative change of m per relative change of λ cannot be told from zero.
_FLAT_SLOPE = 1e-7


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    problem: Problem
    settings: Settings | None  # None for a candidate, which no solver of ours vouches for
    profile: Profile = field(repr=False)
    energy: float  # J
    multiplier: float  # λ
    mass: float  # ‖u‖_p
    kinetic: float  # A = ‖∇u‖_p^p
    interaction: float  # B = ‖u‖_q^q
    peak: float
    center: tuple[float, ...]  # barycentre of |u|^p
    mass_slope: float | None  # d(log m)/dλ along the branch
    translation_saddle: bool | None
    diagnostics: Mapping[str, float | None]
    energy_stderr: float | None = None
    seconds: float = 0.0
    history: tuple[tuple[float, float], ...] = field(default=(), repr=False)  # (seconds, objective) per step

    @property
    def action(self) -> float:
        return self.energy - self.multiplier * self.mass**self.problem.p / self.problem.p

    @property
    def width(self) -> float:
        """(m^p / A)^(1/p)."""
        return self.mass / self.kinetic ** (1 / self.problem.p)

    @property
    def state(self) -> State | None:
        if self.mass_slope is None:
            return None
        if abs(self.mass_slope) * self.kinetic / self.mass**self.problem.p < _FLAT_SLOPE:
            return "critical"
        return "mountain-pass" if self.mass_slope > 0 else "minimizer"

    @np.errstate(all="ignore")
    def __call__(self, points: ArrayLike) -> Array:
        """u at points (n, dim), as (n,)."""
        return self.profile.values(self._checked(points))

    @np.errstate(all="ignore")
    def gradient(self, points: ArrayLike) -> Array:
        """∇u at points (n, dim), as (n, dim)."""
        return self.profile.sample(self._checked(points))[1]

    def figures(self) -> dict[str, Any]:
        """The fields of the JSON report."""
        names = ("energy", "multiplier", "mass", "peak", "center", "state", "translation_saddle")
        figures = {name: getattr(self, name) for name in (*names, "action", "kinetic", "seconds")}
        if self.energy_stderr is not None:
            figures["energy_stderr"] = self.energy_stderr
        return figures | {"diagnostics": dict(self.diagnostics)}

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the folder that `hybrid.load` reads."""
        from hybrid.storage import save  # storage knows every kind of profile, so it sits above this module

        save(self, path, overwrite=overwrite)

    def _checked(self, points: ArrayLike) -> Array:
        array = np.asarray(points, dtype=float)
        if array.ndim != 2 or array.shape[1] != self.problem.dim:
            raise InputError(f"Points must have the shape (n, {self.problem.dim}), not {array.shape}.")
        return array
