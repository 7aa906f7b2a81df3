"""Where V is not smooth: its jumps and kinks on the scale of a state, its needles and its singularities."""

import numpy as np
from numpy.polynomial import chebyshev

from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.landscape.landmarks import landmarks
from hybrid.landscape.poles import poles
from hybrid.landscape.sampling import sampled
from hybrid.landscape.survey import survey
from hybrid.problem.potential import Potential
from hybrid.quadrature import generic_directions, star

_STEPS = np.linspace(-1, 1, 129)
_BASIS = chebyshev.chebvander(_STEPS, 12)


@np.errstate(all="ignore")
def rough_spot(potential: Potential, center: Array, length: float) -> Array | None:
    """The nearest point, within a few `length` of `center`, at which no polynomial follows V along a short line."""
    dim = potential.dim
    offsets = length * np.linspace(0, 3, 16)[:, None, None] * star(dim)
    marks = np.vstack(
        [
            survey(potential).landmarks,
            landmarks(potential, 0.1 * length * star(dim), origin=center),
            center + offsets.reshape(-1, dim),
        ]
    )
    marks = marks[np.linalg.norm(marks - center, axis=1) < 4 * length]
    # The lines just miss their marks, where a formula may be 0/0.
    lines = marks[:, None] + 0.15 * length * (_STEPS[:, None] + 1e-6) * generic_directions(dim, 1)
    values = np.nan_to_num(sampled(potential, lines), posinf=1e100, neginf=-1e100)
    misfit = np.abs(values - values @ np.linalg.pinv(_BASIS).T @ _BASIS.T)
    noticeable = 3e-3 * np.ptp(values, axis=1) + 1e-12 * np.abs(values).max(axis=1) + 1e-6 * np.ptp(values)
    spots = lines[np.arange(len(marks)), misfit.argmax(axis=1)][misfit.max(axis=1) > noticeable]
    if len(spots) == 0:
        return None
    nearest = spots[np.argmin(np.linalg.norm(spots - center, axis=1))]
    return np.round(nearest, 1 - int(np.floor(np.log10(length))))


@np.errstate(all="ignore")
def needle(potential: Potential) -> Array | None:
    """A landmark that carries a spike too thin for any rule, yet tall enough to count."""
    marks = survey(potential).landmarks
    spacing = 4e-15 * np.maximum(1.0, np.abs(marks).max(axis=1))
    steps = spacing[:, None, None] * star(potential.dim)
    near, farther = (sampled(potential, marks[:, None] + factor * steps) for factor in (1, 10))
    top = sampled(potential, marks)
    height = np.maximum(top - near.max(axis=1), near.min(axis=1) - top)
    # A singularity has flanks, by which the rules find it.
    bare = np.all(np.abs(near - farther) <= 1e-3 * (1 + np.abs(near)), axis=1)
    # Where pieces meet, as in a*(x < 0) + b*(x > 0), the point itself gets none of them, or all.
    seam = np.abs(top) <= 4 * np.abs(near).max(axis=1)
    found = marks[bare & ~seam & (height * spacing ** min(potential.dim, 2) > 1e-9)]
    return found[0] if len(found) else None


def singularities(potential: Potential) -> Array:
    """The order s of each singularity c / r^s of V, with the sign of c."""
    return np.array(
        [(-1 if pole.attractive else 1) * pole.order for pole in poles(potential) if pole.order > 0.1]
    )


def too_rough(spot: Array) -> NotConverged:
    """For a method that needs a smooth V."""
    return NotConverged(
        f"The potential has a jump, a kink or a spike near {spelt(spot)}, "
        "which the network resolves only in a radial state. Smooth it.",
        "rough-potential",
    )


def spelt(point: Array) -> str:
    return f"({', '.join(f'{x + 0.0:.4g}' for x in point)})"
