"""Negative directions of L₊ and the growth rate in one sector, by Rayleigh–Ritz on a growing basis."""

import numpy as np
from scipy import linalg

from hybrid.arrays import Array
from hybrid.fem.spectrum.operators import Sector
from hybrid.fem.translation import FLAT

_MAX_ROUNDS = 30
_TRACKED = 4
_LEVEL_ERROR = 1e-6  # the eigensolver's tolerance. The state's own error comes on top


class Modes:
    """`rotations` of the translations are known to be zero modes."""

    def __init__(self, sector: Sector, rotations: int) -> None:
        self.sector, self._rotations = sector, rotations
        # A translation's stiffness is lessened as the state gives way, which takes L₊⁻¹ on the other functions.
        for _ in range(4 if len(sector.translations) else 0):
            plus, moves, others = sector.reduced(sector.plus), sector.translations, self._others
            given_way = np.linalg.solve(plus[np.ix_(others, others)], plus[np.ix_(others, moves)])
            sector.extend(sector.solved(sector.plus[moves] - given_way.T @ sector.plus[others]))
        plus, stiffness, axes = self._plus()
        self.falling_axes: Array = axes[stiffness < 0]  # directions of space, as rows
        self.deformations = int(np.sum(np.linalg.eigvalsh(plus[np.ix_(self._others, self._others)]) < 0))

    @property
    def count(self) -> int:
        """By Haynsworth's formula, the inertia is a block's plus its Schur complement's."""
        return self.deformations + len(self.falling_axes)

    @property
    def has_lower_level(self) -> bool:
        """Whether L₋ is negative on something. The other functions are orthonormal with respect to P."""
        rest = slice(self.sector.known, None)
        levels = np.linalg.eigvalsh(self.sector.reduced(self.sector.minus)[rest, rest])
        return bool(levels.min(initial=0.0) < -_LEVEL_ERROR - self.sector.defect)

    def mass_slope(self) -> float:
        """⟨L₊⁻¹w, w⟩ / ‖w‖², which is d(log m)/dλ."""
        sector, slope = self.sector, np.inf
        for _ in range(_MAX_ROUNDS):
            load = sector.reduced(sector.mass)[0]
            plus, _, _ = self._plus(zero_modes=1.0)
            response = np.linalg.solve(plus, load)
            slope, last = float(load @ response / load[0]), slope
            if abs(slope - last) < 1e-9 + 1e-4 * abs(slope):
                break
            sector.extend(sector.solved((sector.mass[0] - response @ sector.plus)[None]))
        return slope

    def growth_rate(self) -> float:
        """√−ν for the lowest ν with L₋v = u and L₊u = νv.

        For a positive state L₋ is positive but on w, so ν is real whatever the Morse index.
        """
        sector, inverse, lowest = self.sector, None, np.inf
        tolerance = 1e-6 if sector.space.domain.mesh_dim == 3 else 1e-8
        for _ in range(_MAX_ROUNDS):
            values, us, vs = self._lowest_pairs()
            lowest, last = values[0], lowest
            if lowest < 0 and abs(lowest - last) < tolerance * abs(lowest):
                break
            if inverse is None and lowest < -0.1:
                inverse = sector.shifted_inverse((-lowest) ** 0.5)
            first = us @ sector.plus - values[:, None] * vs @ sector.mass
            if sector.has_state:  # v is known up to a multiple of w
                along = sector.space.ranks.sum(np.vstack([first, sector.mass[0]]) @ sector.basis[0])
                first -= np.outer(along[:-1] / along[-1], sector.mass[0])
            sector.extend(sector.solved(np.vstack([first, vs @ sector.minus - us @ sector.mass]), inverse))
        return float(max(-lowest, 0.0) ** 0.5)

    @property
    def _others(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.sector.basis)), self.sector.translations)

    def _plus(self, zero_modes: float = 0.0) -> tuple[Array, Array, Array]:
        """Reduced L₊ with this stiffness in the zero modes; the translations' stiffnesses, and their axes."""
        sector, others, moves = self.sector, self._others, self.sector.translations
        plus = sector.reduced(sector.plus)
        rigid, coupling = plus[np.ix_(moves, moves)], plus[np.ix_(others, moves)]
        relaxed = rigid - coupling.T @ np.linalg.solve(plus[np.ix_(others, others)], coupling)
        stiffness, axes = np.linalg.eigh(relaxed)
        norms = sector.space.ranks.sum(np.sum(sector.mass[moves] * sector.basis[moves]))
        flat = np.abs(stiffness) <= FLAT * np.abs(stiffness).max(initial=0) + sector.rounding * norms
        flat[np.argsort(np.abs(stiffness))[: self._rotations]] = True
        plus[np.ix_(moves, moves)] += axes * np.where(flat, zero_modes - stiffness, 0) @ axes.T
        return plus, np.where(flat, 0, stiffness), axes.T

    def _lowest_pairs(self) -> tuple[Array, Array, Array]:
        """The lowest ν and its rivals, with u and v as rows of coefficients."""
        sector = self.sector
        plus, minus, mass = self._plus()[0], sector.reduced(sector.minus), sector.reduced(sector.mass)
        # Orthonormal functions that keep the mass.
        frame = linalg.null_space(mass[:1]) if sector.has_state else np.eye(len(mass))
        sizes, turns = np.linalg.eigh(frame.T @ mass @ frame)
        kept = sizes > 1e-13 * sizes[-1]
        frame = frame @ turns[:, kept] / np.sqrt(sizes[kept])
        energies, turns = np.linalg.eigh(frame.T @ minus @ frame)
        energies = np.abs(energies)  # only rounding makes one negative
        root = frame @ turns * np.sqrt(energies)
        values, shapes = np.linalg.eigh(root.T @ plus @ root)
        shapes = shapes[:, : np.clip(np.sum(values < values[0] / 4), 1, _TRACKED)].T
        us = shapes @ root.T
        # The Rayleigh quotient keeps its digits, however large the matrix's other eigenvalues are.
        return np.einsum("ki,ij,kj->k", us, plus, us), us, shapes / energies @ root.T
