"""What every method's answer u looks like from outside."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from hybrid.arrays import Array
from hybrid.errors import InputError
from hybrid.quadrature import one_direction


class Profile(ABC):
    """A function on all of R^N, in the user's units. Any rank can evaluate it anywhere, without the others."""

    kind: ClassVar[str]  # its name in a saved result

    center: Array  # the point around which it is concentrated
    radial: bool  # whether it depends on |x − center| alone

    @abstractmethod
    def sample(self, points: Array) -> tuple[Array, Array]:
        """Values (n,) and gradients (n, dim) at points (n, dim)."""

    def values(self, points: Array) -> Array:
        return self.sample(points)[0]

    def p_laplacian(self, points: Array, p: float) -> Array | None:
        """div(|∇u|^(p−2) ∇u), or None where that is not a function, as for finite elements."""
        return None

    def amplified(self, factor: float) -> Self:
        """factor · u. A profile that a method returns has this, and the two below."""
        raise NotImplementedError

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Everything that `from_arrays` needs to give the same values."""
        raise NotImplementedError

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        raise NotImplementedError


@dataclass(frozen=True)
class Extent:
    """How far a profile reaches from its centre: its largest modulus on each of a ladder of spheres."""

    radii: Array
    heights: Array
    dim: int

    @classmethod
    def of(cls, profile: Profile, stretch: Array | None = None) -> Self:
        """A symmetric matrix `stretch` turns the spheres into ellipsoids."""
        dim = len(profile.center)
        directions = one_direction(dim).points
        if not profile.radial:
            normal = np.random.default_rng(0).normal(size=(24, dim))
            unit = np.vstack([np.eye(dim), normal / np.linalg.norm(normal, axis=1, keepdims=True)])
            directions = np.vstack([unit, -unit]) @ (np.eye(dim) if stretch is None else stretch)

        def heights(radii: Array) -> Array:
            points = profile.center + (radii[:, None, None] * directions).reshape(-1, dim)
            values = np.abs(profile.values(points)).reshape(len(radii), -1)
            return np.nan_to_num(values, nan=0.0, posinf=np.finfo(float).max).max(axis=1)

        decades = np.geomspace(1e-60, 1e60, 121, dtype=float)
        coarse = heights(decades)
        if not coarse.any():  # a thin shell lies between two decades
            decades = np.geomspace(1e-12, 1e12, 2401, dtype=float)
            coarse = heights(decades)
        alive = np.flatnonzero(coarse > 1e-100 * coarse.max())
        if len(alive) == 0:
            raise InputError("The function is zero everywhere around its centre.")
        outer = min(decades[alive[-1]] * 10, 1e12 * decades[np.flatnonzero(coarse > coarse.max() / 2)[-1]])
        radii = outer * 2.0 ** (np.arange(-480, 1) / 8)
        return cls(radii, heights(radii), dim)

    @property
    def core(self) -> float:
        """The radius at which the profile has fallen to half its peak for good."""
        return self.radius_below(0.5)

    def radius_below(self, fraction: float) -> float:
        """The radius beyond which |u| stays under `fraction` of its peak; infinite if it never does."""
        return self._past(self.heights > fraction * self.heights.max())

    def reach(self, p: float, tolerance: float) -> float:
        """The radius outside which lies about `tolerance` of ∫|u|^p; infinite if u does not decay."""
        with np.errstate(divide="ignore"):
            log_shell_mass = p * np.log(self.heights) + self.dim * np.log(self.radii)
        return self._past(log_shell_mass > log_shell_mass.max() + np.log(tolerance))

    def _past(self, significant: np.ndarray) -> float:
        return float(np.append(self.radii, np.inf)[np.flatnonzero(significant)[-1] + 1])
