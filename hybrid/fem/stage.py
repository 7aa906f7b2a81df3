"""The discrete solution on one mesh at one degree."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from dolfinx import fem

from hybrid.arrays import Array
from hybrid.errors import Failure, NotConverged, outcome
from hybrid.fem.descent import descend
from hybrid.fem.equation import Equation, Iterate
from hybrid.fem.newton import mass_slope, newton
from hybrid.fem.plan import Plan
from hybrid.fem.translation import Restoring, phase_conditions
from hybrid.mesh.assembly import dof_count, owned
from hybrid.mesh.domain import Domain
from hybrid.mesh.features import unseen_by
from hybrid.mesh.multigrid import Multigrid
from hybrid.mesh.nodes import Nodes, rule_for
from hybrid.mesh.profile import MeshProfile
from hybrid.mesh.space import Space
from hybrid.problem import Problem
from hybrid.problem.sector import Sector
from hybrid.solution.guess import Guess

log = logging.getLogger(__name__)

# Below this stiffness the mesh would move the state more than the potential does, so a phase condition fixes it.
_SOFT = 2e-3
_SOFT_WHEN_ROUGH = 2e-2  # below the degree 3
_UNSEEN = 1e-2  # of the kinetic term: with more of V between the nodes, a Rayleigh quotient proves nothing
_SLOPE_TOLERANCES = {
    1: 1e-9,
    2: 3e-4,
    3: 3e-4,
}  # by the mesh's dimension: the square is below the mesh's error


@dataclass(frozen=True)
class Task:
    problem: Problem
    plan: Plan
    sector: Sector
    minimizing: bool  # whether the state is a minimum of J at its mass
    interim: bool = False  # whether this solve at a given λ is a step towards a given mass

    @property
    def on_interval(self) -> bool:
        """Such a mesh is too small to share among ranks."""
        return self.sector.axes == 1

    @property
    def reports_mass(self) -> bool:
        """Whether the mass is a result. J is then not stationary, for its part λm^p/p feels the mass's error."""
        return self.problem.mass is None and not self.interim

    def amplification(self, state: Iterate) -> float:
        """By how much that part magnifies the state's error, as under a large constant in V."""
        sums = state.sums
        return max(1.0, abs(state.multiplier) * sums.norm / sums.kinetic) if self.reports_mass else 1.0


@dataclass(frozen=True, eq=False)
class Stage:
    state: Iterate
    distance: float  # from the discrete solution, relative
    fixed_axes: Array  # the directions, as rows, in which phase conditions keep the state from moving
    inverse: Multigrid  # alive inside `solved` only

    @property
    def equation(self) -> Equation:
        return self.state.equation

    @property
    def multiplier(self) -> float:
        return self.state.multiplier * self.equation.multiplier_unit

    @cached_property
    def restoring(self) -> Restoring:
        return Restoring.of(self.state).remeasured(self.state)

    @cached_property
    def profile(self) -> MeshProfile:
        """In the user's units, centred at the barycentre."""
        equation, nodes = self.equation, self.equation.nodes
        center = nodes.domain.center
        if not nodes.domain.radial:
            density = nodes.weights * np.abs(self.state.values) ** equation.p / self.state.sums.norm
            middle = equation.space.ranks.sum(np.einsum("cn,cni->i", density, nodes.points))
            center = nodes.domain.physical(middle)[0]
        return equation.space.profile(equation.height * self.state.vector, center)

    def guess(self) -> Guess:
        """The state, moved to where the potential wants it along the fixed axes."""
        sums, length = self.state.sums, self.equation.space.domain.length
        center = self.profile.center + length * self.drift() if len(self.fixed_axes) else self.profile.center
        width = length * (sums.norm / sums.kinetic) ** (1 / self.equation.p)
        return Guess(self.profile, center, width, self.multiplier)

    def drift(self) -> Array:
        """The way towards rest along the fixed axes, of at most half a core."""
        resolved = np.abs(self.restoring.stiffness) > self.restoring.noise
        return (
            (0.5 * np.tanh(2 * self.restoring.way) * resolved)
            @ self.restoring.axes
            @ self.fixed_axes.T
            @ self.fixed_axes
        )

    def mass_slope(self) -> float:
        equation, tolerance = self.equation, _SLOPE_TOLERANCES[self.equation.space.domain.mesh_dim]
        return (
            mass_slope(self.state, self.inverse, phase_conditions(self.state, self.fixed_axes), tolerance)
            / equation.multiplier_unit
        )


@contextmanager
def solved(
    task: Task,
    domain: Domain,
    degree: int,
    start: Guess | Stage,
    tolerance: float,
    fixed_axes: Array | None = None,
) -> Iterator[Stage]:
    """Descend and then run Newton's method, from a guess or from a lower degree on the same mesh."""
    state = _transferred(task, Space(Nodes(domain, rule_for(domain.mesh_dim, degree)), degree), start)
    unstable = fixed_axes = np.zeros((0, 1)) if task.sector.radial else fixed_axes
    if not task.sector.radial:
        restoring = Restoring.of(state)
        limit = _SOFT_WHEN_ROUGH if degree < 3 else _SOFT
        fixed_axes = restoring.axes[np.abs(restoring.stiffness) < limit] if fixed_axes is None else fixed_axes
        unstable = restoring.axes[restoring.stiffness < limit]
    assert fixed_axes is not None and unstable is not None
    with ExitStack() as held:
        inverse = Multigrid(state.equation.space, held)
        descended = outcome(descend, state, inverse, phase_conditions(state, unstable), task.minimizing)
        if isinstance(descended, Failure):
            if descended.is_no_solution:
                _require_no_spike(state)
            raise descended.error()
        state = descended
        stage = Stage(
            *newton(state, inverse, phase_conditions(state, fixed_axes), tolerance), fixed_axes, inverse
        )
        equation = stage.equation
        log.info(
            "Degree %d on %d cells, %d unknowns: energy %.10g",
            degree,
            domain.cell_count,
            dof_count(equation.space.functions),
            stage.state.sums.energy * equation.energy_unit,
        )
        yield stage


def _require_no_spike(state: Iterate) -> None:
    """A node on a spike of V makes any Rayleigh quotient look low, which is then no proof against a solution."""
    equation, space = state.equation, state.equation.space
    profile = space.profile(equation.height * state.vector, space.domain.center)
    if (
        unseen_by(space.nodes, equation.problem, profile)
        > _UNSEEN * state.sums.kinetic * equation.energy_unit
    ):
        raise NotConverged(
            f"λ = {state.multiplier * equation.multiplier_unit:.10g} seems to lie above the spectrum of −Δ_p + V, "
            "but V has a feature that is too narrow for the mesh to tell. Give a smaller multiplier, or a mass.",
            "rough-potential",
        )


def _transferred(task: Task, space: Space, start: Guess | Stage) -> Iterate:
    if isinstance(start, Stage):
        function = fem.Function(space.functions)
        function.interpolate(start.equation.space.function(start.state.vector))
        vector, height = owned(function).copy(), start.equation.height
    else:
        vector = np.abs(start.values(space.domain.physical(space.places())))
        height = max(space.ranks.gather(float(vector.max(initial=1e-300))))
        vector /= height
    equation = Equation(task.problem, space, height, task.plan.tail)
    state = equation.at(space.clamped(vector), start.multiplier / equation.multiplier_unit)
    if task.problem.multiplier is not None:
        return replace(state, multiplier=task.problem.multiplier / equation.multiplier_unit)
    return state
