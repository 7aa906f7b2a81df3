"""The spectrum on one mesh: count each sector's negative directions, and name the instabilities."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from hybrid.fem.equation import Equation, Iterate
from hybrid.fem.spectrum.modes import Modes
from hybrid.fem.spectrum.operators import Background, Sector
from hybrid.fem.translation import varying_part
from hybrid.landscape.survey import survey
from hybrid.mesh.features import unseen_by
from hybrid.mesh.nodes import Nodes
from hybrid.mesh.space import Space
from hybrid.solution import Solution

_MAX_ORDER = 200


@dataclass(frozen=True)
class Spectrum:
    """A figure that cannot be had is None, and one of the `notes` says why."""

    morse_index: int | None = None  # negative eigenvalues of L₊ on the whole space; zero modes do not count
    growth_rate: float | None = None
    stable: bool | None = None
    notes: tuple[str, ...] = ()


@dataclass
class Sectors:
    """Goes through the angular sectors of a radial state, or through the one sector of any other."""

    solution: Solution
    nodes: Nodes
    degree: int
    flat_slope: float  # below this relative slope of m(λ), its sign is not trusted
    dynamics: bool  # whether the growth rate and the stability are wanted, or the index alone
    index: int = 0
    rate: float = 0.0
    positive: bool = True
    lower_levels: bool = False  # whether L₋ is negative on something
    decided: bool = True
    instabilities: list[str] = field(default_factory=list)
    orders: list[int] = field(default_factory=list)  # above 1, with a negative eigenvalue

    def run(self, tolerance: float) -> bool:
        """Whether the state obeys its identities to this tolerance on this mesh."""
        domain, space = self.nodes.domain, Space(self.nodes, self.degree)
        equation = Equation(self.solution.problem, space, self.solution.peak, tolerance=0.0)
        state = self._background(equation)
        if self._misses_a_spike(equation, state):
            return False
        negative = self.nodes.integral((-state.values).clip(0) ** 2)
        self.positive = negative < 1e-6 * self.nodes.integral(state.values**2)
        for order in range(2 if domain.dim == 1 else _MAX_ORDER) if domain.radial else [None]:
            if order == 1:
                space = Space(self.nodes, self.degree, zero_at_origin=True)
            with ExitStack() as held:
                sector = Sector(space, state, order, held)
                if not sector.defect <= tolerance:
                    return False
                modes = Modes(sector, self._rotations())
                self.index += modes.count * _harmonics(domain.dim, order or 0)
                self.lower_levels |= modes.has_lower_level
                if self.dynamics and self.is_ground_state and self._grows(modes, order):
                    self.rate = max(self.rate, modes.growth_rate() / domain.length**2)
            if order and modes.count == 0:  # the centrifugal term only rises from here
                return True
        return order != _MAX_ORDER - 1

    @property
    def is_ground_state(self) -> bool:
        """Of L₋, as every positive solution is."""
        return self.positive and not self.lower_levels

    def verdict(self) -> Spectrum:
        if not self.positive:
            note = (
                "There is no growth rate: the function changes sign, and only positive states are analysed."
            )
            return Spectrum(self.index, notes=(note,))
        if self.lower_levels:
            note = (
                "No positive solution on all of R^N lies near this function: another well has a level below λ, "
                "and moving mass there lowers the energy. There is no growth rate."
            )
            return Spectrum(self.index, stable=False, notes=(note,))
        ways = self.instabilities
        if self.orders:
            highest = f" to {self.orders[-1]}" if len(self.orders) > 1 else ""
            ways = [*ways, f"deformations of the angular order {self.orders[0]}{highest}"]
        if ways:
            return Spectrum(self.index, self.rate, False, (f"It is unstable to {', and to '.join(ways)}.",))
        if not self.decided:
            note = (
                "Stability is undecided: the state is too near a fold, where the mass does not change with λ."
            )
            return Spectrum(self.index, notes=(note,))
        return Spectrum(self.index, 0.0, True)

    def _grows(self, modes: Modes, order: int | None) -> bool:
        """Note the sector's instabilities; whether one is exponential. Keeping the mass may remove one."""
        deformations, axes = modes.deformations, modes.falling_axes
        if not order:
            state = self._state(modes) if deformations else "minimizer"
            self.decided = state is not None
            if state == "critical":
                self.instabilities.append("a collapse or spreading that is slower than exponential")
            elif state == "mountain-pass":
                self.instabilities.append("collapse or spreading")
            if deformations > 1:
                self.instabilities.append("changes of its shape")
            deformations -= state != "mountain-pass"
        elif order > 1 and deformations:
            self.orders.append(order)
        elif deformations:
            self.instabilities.append("gathering on one side")
        if len(axes):
            anywhere = order == 1 or len(axes) == self.solution.problem.dim
            listed = " or ".join(f"({', '.join(f'{x:.2g}' for x in axis.round(2) + 0.0)})" for axis in axes)
            self.instabilities.append("moving in any direction" if anywhere else f"moving along {listed}")
        return deformations + len(axes) > 0

    def _state(self, modes: Modes) -> str | None:
        """By the slope of m(λ). Where the mesh cannot tell its sign, the solver's own figure stands."""
        problem = self.solution.problem
        if survey(problem.potential).constant:
            return {"subcritical": "minimizer", "supercritical": "mountain-pass"}.get(
                problem.nonlinearity.scaling.regime, "critical"
            )
        slope = modes.mass_slope()
        if abs(slope) < self.flat_slope:
            return self.solution.state
        return "mountain-pass" if slope > 0 else "minimizer"

    def _rotations(self) -> int:
        """How many directions of translation are rotations about the centre of a radial V."""
        solution, landscape = self.solution, survey(self.solution.problem.potential)
        if landscape.constant:
            return solution.problem.dim
        if landscape.radial_center is None:
            return 0
        offset = np.linalg.norm(solution.center - landscape.radial_center)
        return (solution.problem.dim - 1) * bool(offset > 1e-2 * solution.width)

    def _misses_a_spike(self, equation: Equation, state: Background) -> bool:
        """One that is too faint to show in the identities can still decide whether the state stays in place."""
        density = state.values**2
        seen = self.nodes.integral(np.abs(varying_part(self.nodes, state.potential, density)[0]) * density)
        return (
            unseen_by(self.nodes, equation.problem, self.solution.profile) > 0.1 * seen * equation.energy_unit
        )

    def _background(self, equation: Equation) -> Background:
        solution, domain, shape = self.solution, self.nodes.domain, self.nodes.weights.shape
        with domain.ranks.jointly():
            values, gradients = solution.profile.sample(domain.physical(self.nodes.points))
        values = np.nan_to_num(values).reshape(shape) / solution.peak
        sign = math.copysign(1, self.nodes.integral(values**3))  # −w solves the equation too
        gradients = np.nan_to_num(gradients[:, : domain.mesh_dim]).reshape(self.nodes.points.shape)
        values, gradients = sign * values, sign * domain.length / solution.peak * gradients
        multiplier = solution.multiplier / equation.multiplier_unit
        if solution.settings is None:  # a candidate's own λ may be wrong
            multiplier = Iterate(equation, np.zeros(0), multiplier, values, gradients).sums.multiplier
        focusing = equation.coupling * np.abs(values) ** (equation.q - 2)
        return Background(values, gradients, equation.potential, multiplier, focusing, equation.q)


def _harmonics(dim: int, order: int) -> int:
    """The number of spherical harmonics of this order."""
    return math.comb(dim + order - 1, order) - (math.comb(dim + order - 3, order - 2) if order > 1 else 0)
