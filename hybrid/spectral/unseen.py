"""A feature of V that lies between the nodes, so that any two grids agree without it."""

import numpy as np

from hybrid.landscape.roughness import too_rough
from hybrid.landscape.sampling import potential_near
from hybrid.landscape.survey import landmarks_near
from hybrid.problem import Problem
from hybrid.quadrature import generic_directions
from hybrid.spectral.grid import Grid
from hybrid.spectral.profile import GridProfile

_STENCIL = np.arange(-2.5, 3)  # in steps of the grid
_MIDPOINT = np.array([3, -25, 150, 150, -25, 3]) / 256  # Lagrange's weights for the value at 0
_STANDS_OUT = 0.2  # of V's range on the stencil: no V that the grid resolves is that far from its interpolant
_BESIDE = 1e-9  # of a step, for a landmark at which a formula is 0/0


def require_seen(problem: Problem, grid: Grid, profile: GridProfile, allowed: float) -> None:
    """At V's landmarks. `allowed` is the change of the mean of V that may go unseen."""
    dim, potential = problem.dim, problem.potential
    finest = min(axis.step * axis.length for axis in grid.axes)
    marks = landmarks_near(potential, profile.center, finest * generic_directions(dim, 1))
    marks = marks[profile.covers(marks)] + _BESIDE * finest
    if len(marks) == 0:
        return
    places = grid.coordinates(marks).T
    steps = np.array([a.spacing(x) for a, x in zip(grid.axes, places, strict=True)]).T
    lines = potential_near(
        potential, marks[:, None, None] + (steps[:, :, None] * _STENCIL)[..., None] * grid.rotation[:, None]
    )
    with np.errstate(all="ignore"):
        misfits = np.abs(lines @ _MIDPOINT - potential_near(potential, marks)[:, None])
        noise = _STANDS_OUT * np.ptp(lines, axis=2) + 1e-12 * np.abs(lines).max(axis=2)
        misfit = np.where(misfits > noise, misfits, 0.0).max(axis=1)
    if not misfit.any():
        return
    norm = np.sum((profile.grid.roots * profile.nodal_values()) ** 2)
    effects = misfit * profile.values(marks) ** 2 * steps.prod(axis=1) / norm
    if effects.max() > allowed:
        raise too_rough(marks[np.argmax(effects)].round(6))
