"""Newton's method by PETSc's SNES. At a given mass, λ is one more unknown and the mass one more equation."""

import math
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np
from petsc4py import PETSc

from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.fem.descent import downhill
from hybrid.fem.equation import Iterate
from hybrid.mesh import krylov
from hybrid.mesh.assembly import as_vec, destroying, times
from hybrid.mesh.multigrid import Multigrid

_MAX_STEPS = 40
_PATIENCE = 5  # steps that do not halve the distance
_STALE = 12  # linear iterations per digit
_LONGEST_STEP = 0.5  # relative to the state
_NEARLY_LINEAR = 0.05  # B/A


def newton(start: Iterate, inverse: Multigrid, pinned: Array, tolerance: float) -> tuple[Iterate, float]:
    """The best iterate, and its relative distance from a discrete solution. `inverse` is built for `start`."""
    with ExitStack() as held:
        system = _System(start, inverse, pinned, tolerance, held.enter_context(ExitStack()))
        unknown = held.enter_context(as_vec(system.packed(start.vector, start.multiplier), inverse.matrix))
        residual = held.enter_context(destroying(unknown.duplicate()))
        sizes, comm = ((unknown.getLocalSize(), unknown.getSize()),) * 2, unknown.comm
        jacobian = held.enter_context(destroying(PETSc.Mat().createPython(sizes, system, comm)))
        snes: Any = held.enter_context(destroying(PETSc.SNES().create(comm)))
        snes.setFunction(system.residual, residual)
        snes.setJacobian(system.linearise, jacobian)
        snes.setConvergenceTest(system.verdict)
        snes.setTolerances(stol=0, max_it=_MAX_STEPS)
        linear = held.enter_context(destroying(snes.getKSP()))
        linear.setType("preonly")
        linear.setPC(held.enter_context(destroying(PETSc.PC().createPython(_Step(system), comm))))
        held.enter_context(destroying(snes.getLineSearch())).setTolerances(max_its=6)
        try:
            snes.solve(None, unknown)
        except PETSc.Error as error:
            raise error.__cause__ or error from None  # PETSc wraps what a callback raises
        # A stalled line search or too many steps leave a best iterate, whose distance the caller judges.
        if (reason := snes.getConvergedReason()) < 0 and not math.isfinite(system.best[1]):
            raise NotConverged(
                f"Newton's method found no finite residual (SNES reason {reason}). "
                "Give another start, or rescale the problem.",
                "diverged",
            )
    return system.best


def mass_slope(state: Iterate, inverse: Multigrid, pinned: Array, tolerance: float) -> float:
    """d(log m)/dλ, from L₊ dw/dλ = |w|^(p−2) w. Its error is the square of the linear solver's.

    For a nearly linear state, L₊ is so nearly singular on w that the error of λ would decide the result. But
    L₊w = −(q − p) γ|w|^(q−2) w exactly, so only the part of dw/dλ that keeps the mass is solved for.
    """
    equation, sums = state.equation, state.sums

    def compliance(load: Array, rows: Array) -> float:
        with _linearised(inverse, state, state, stale=False) as matrix:
            solved = krylov.Bordered(matrix, inverse.inverse, rows).solve(
                load, np.zeros(len(rows)), tolerance
            )[0]
        if not solved.converged:
            raise NotConverged(
                "The linearised equation is singular at this state. Change the mass or λ slightly.",
                "diverged",
            )
        return equation.space.dot(solved.vector, load)

    if sums.interaction > _NEARLY_LINEAR * sums.kinetic:
        return compliance(state.normal, pinned) / sums.norm
    power = equation.q - equation.p
    focusing = equation.space.load(None, np.abs(state.values) ** power * state.momentum)
    reshaping = power * equation.coupling**2 * compliance(focusing, np.vstack([pinned, state.normal]))
    return -sums.norm / (power * (sums.interaction + reshaping) or 1e-300)


def _linearised(
    inverse: Multigrid, state: Iterate, before: Iterate, stale: bool
) -> AbstractContextManager[PETSc.Mat]:
    """L₊. The preconditioner is kept until it is `stale`, and always for p = 2, whose principal part is fixed."""
    diffusion, confinement, attraction = state.linearised(before)
    if state.equation.p != 2 and (stale or state.equation.space.domain.mesh_dim == 1):
        inverse.rebuild(diffusion, np.abs(confinement))
    return inverse.neighbour(diffusion, confinement - attraction)


class _System:
    """The equations as SNES sees them: scaled by the diagonal, so that its line search weighs cells fairly.

    The first rank holds λ and the mass's equation. The forces of the pins are projected out.
    """

    def __init__(self, start: Iterate, inverse: Multigrid, pinned: Array, tolerance: float, held: ExitStack):
        self.equation, self.space = start.equation, start.equation.space
        self.inverse, self.pinned, self.tolerance, self.held = inverse, pinned, tolerance, held
        self.state = self.linearised_at = start
        self.stale = False
        self.best, self.distance, self.idle = (start, math.inf), math.inf, 0
        self.scale = (inverse.diagonal() * start.sums.kinetic) ** -0.5
        self.scaled_pins = pinned * self.scale
        self.pin_gram = self.space.ranks.sum(self.scaled_pins @ self.scaled_pins.T)

    def packed(self, vector: Array, number: float) -> Array:
        return np.append(vector, [number] * (self.space.ranks.rank == 0))

    def unpacked(self, both: PETSc.Vec) -> tuple[Array, float]:
        vector, number = np.split(np.array(both.array_r, dtype=float), [self.space.size])
        return vector, float(self.space.ranks.sum(np.array(number.sum())))

    def residual(self, _snes: PETSc.SNES, unknown: PETSc.Vec, result: PETSc.Vec) -> None:
        self.state = self.equation.at(*self.unpacked(unknown))
        result.array[:] = self._equations(self.state.residual, self._excess)

    def verdict(self, _snes: PETSc.SNES, _step: int, _norms: tuple[float, ...]) -> int:
        sums, reasons = self.state.sums, PETSc.SNES.ConvergedReason
        distance = downhill(self.inverse, self.state, self.pinned)[1]
        if self.equation.norm is None:
            distance /= min(1, sums.interaction / sums.kinetic)
        self.distance = math.hypot(distance, self._excess / sums.norm)
        self.idle = 0 if self.distance < self.best[1] / 2 else self.idle + 1
        self.best = min(self.best, (self.state, self.distance), key=lambda pair: pair[1])
        if self.distance <= self.tolerance:
            return reasons.CONVERGED_FNORM_ABS
        hopeful = self.idle < _PATIENCE and math.isfinite(self.distance)
        return reasons.CONVERGED_ITERATING if hopeful else reasons.DIVERGED_LOCAL_MIN

    def linearise(self, *_: object) -> None:
        self.held.close()
        before, self.linearised_at = self.linearised_at, self.state
        self.matrix = self.held.enter_context(_linearised(self.inverse, self.state, before, self.stale))

    def mult(self, _matrix: PETSc.Mat, given: PETSc.Vec, result: PETSc.Vec) -> None:
        (vector, shift), normal = self.unpacked(given), self.linearised_at.normal
        growth = 0.0 if self.equation.norm is None else self.space.dot(normal, vector)
        result.array[:] = self._equations(times(self.matrix, vector) - shift * normal, growth)

    def step(self) -> Array:
        state, rows, values = self.state, self.pinned, np.zeros(len(self.pinned))
        if self.equation.norm is not None:
            rows, values = np.vstack([rows, state.normal]), np.append(values, self._excess)
        # Solving more exactly than the linearisation holds, or than the goal needs, is wasted.
        accuracy = min(max(self.distance, 0.3 * self.tolerance / self.distance), 1e-2)
        system = krylov.Bordered(self.matrix, self.inverse.inverse, rows)
        solved, reactions = system.solve(state.residual, values, accuracy)
        self.stale = solved.iterations > -_STALE * math.log10(accuracy)
        size = self.space.dot(solved.vector, times(self.inverse.matrix, solved.vector)) / state.sums.kinetic
        damping = min(1, _LONGEST_STEP / (math.sqrt(abs(size)) + 1e-300))
        return damping * self.packed(solved.vector, 0.0 if self.equation.norm is None else -reactions[-1])

    @property
    def _excess(self) -> float:
        wanted = self.equation.norm
        return 0.0 if wanted is None else (self.state.sums.norm - wanted) / self.equation.p

    def _equations(self, load: Array, excess: float) -> Array:
        load = load * self.scale
        load -= (
            np.linalg.solve(self.pin_gram, self.space.ranks.sum(self.scaled_pins @ load)) @ self.scaled_pins
        )
        return self.packed(load, excess / (self.equation.norm or 1.0))


class _Step:
    """SNES's linear solver: it only ever solves for the residual of the current iterate."""

    def __init__(self, system: _System) -> None:
        self.system = system

    def apply(self, _self: PETSc.PC, _residual: PETSc.Vec, result: PETSc.Vec) -> None:
        result.array[:] = self.system.step()
