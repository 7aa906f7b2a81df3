"""A way into Newton's basin: conjugate gradients on the energy, with the amplitude solved for."""

import math
from dataclasses import replace

import numpy as np
from scipy import optimize

from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.fem.equation import Iterate
from hybrid.landscape.existence import above_the_spectrum
from hybrid.mesh.multigrid import Multigrid

_NEAR = 0.03  # the relative distance from which Newton's method converges
_MAX_STEPS = 80
_REBUILD = 8  # steps between preconditioners for p = 2, where only λ changes them
_REACHES = (2.5, 0.1, 4e-3)  # of the line search, in turn: an exact preconditioner would give the step 1


def _precondition(inverse: Multigrid, state: Iterate, before: Iterate | None = None) -> None:
    """Build `inverse` for a positive definite operator with the principal part of L₊."""
    diffusion, confinement, _ = state.linearised(before)
    inverse.rebuild(diffusion, np.abs(confinement))


def downhill(inverse: Multigrid, state: Iterate, rows: Array) -> tuple[Array, float]:
    """The preconditioned residual within the constraints `rows`, and the state's relative distance by it."""
    space, sums = state.equation.space, state.sums
    lifted = inverse(rows)
    reactions = np.linalg.solve(space.ranks.sum(rows @ lifted.T), space.ranks.sum(lifted @ state.residual))
    free = state.residual - reactions @ rows
    direction = inverse(free)
    return direction, math.sqrt(abs(space.dot(direction, free)) / sums.kinetic)


def descend(state: Iterate, inverse: Multigrid, phase_rows: Array, keep_mass: bool) -> Iterate:
    """Lower J at the given mass, or else the action on the Nehari manifold. Leaves `inverse` built."""
    space, before = state.equation.space, None
    state = _normalised(state, keep_mass)
    heading, last_slope, last_gradient = np.zeros(space.size), math.inf, np.zeros(space.size)
    for step in range(_MAX_STEPS):
        if step % _REBUILD == 0 or state.equation.p != 2:
            _precondition(inverse, state, before)
        gradient, distance = downhill(inverse, state, np.vstack([phase_rows, *[state.normal] * keep_mass]))
        # The amplitude of a nearly linear state hangs on a small difference.
        if distance < _NEAR * (1 if keep_mass else min(1, state.sums.interaction / state.sums.kinetic)):
            break
        memory = max(0.0, space.dot(state.residual, gradient - last_gradient) / last_slope)
        heading = gradient + memory * heading
        if space.dot(state.residual, heading) <= 0:
            heading = gradient
        last_slope, last_gradient = space.dot(state.residual, gradient), gradient
        lower = _along(state, heading, keep_mass)
        if lower is None:
            break
        before, state = state, _normalised(lower, keep_mass)
    return state


def _along(state: Iterate, heading: Array, keep_mass: bool) -> Iterate | None:
    """The lowest state on a line, unless it is no lower."""
    values, gradients = state.equation.space.sample(heading)

    def moved(t: float) -> Iterate:
        arrays = state.values - t * values, state.gradients - t * gradients
        return Iterate(state.equation, state.vector - t * heading, state.multiplier, *arrays)

    for longest in _REACHES:
        best = optimize.minimize_scalar(
            lambda t: _level(moved(t), keep_mass), bounds=(0, longest), options={"xatol": longest / 30}
        )
        if best.fun < _level(state, keep_mass):
            return moved(best.x)
    return None


def _level(state: Iterate, keep_mass: bool) -> float:
    """What is minimised, whatever the state's amplitude."""
    equation, sums = state.equation, state.sums
    order = equation.nonlinearity.scaling.degree / equation.p  # of ∫F in the norm, along the amplitude
    if keep_mass and equation.norm:
        ratio = equation.norm / sums.norm
        return ratio * (sums.kinetic + sums.potential) / equation.p - ratio**order * sums.primitive
    return (sums.kinetic + sums.potential - state.multiplier * sums.norm) / sums.interaction ** (1 / order)


def _normalised(state: Iterate, keep_mass: bool) -> Iterate:
    equation, sums = state.equation, state.sums
    if not 0 < sums.interaction < math.inf:
        raise NotConverged("The state has vanished from the mesh. Give another start or center.", "diverged")
    if keep_mass and equation.norm:
        state = state.scaled((equation.norm / sums.norm) ** (1 / equation.p))
        return replace(state, multiplier=state.sums.multiplier)
    linear = sums.kinetic + sums.potential - state.multiplier * sums.norm
    if linear <= 0:
        raise above_the_spectrum(state.multiplier * equation.multiplier_unit)
    return state.scaled((linear / sums.interaction) ** (1 / equation.nonlinearity.scaling.excess))
