"""Where V is not smooth on the scale of a state."""

import numpy as np
from numpy.polynomial import chebyshev

from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.landscape.poles import poles
from hybrid.landscape.sampling import sampled
from hybrid.landscape.survey import landmarks_near
from hybrid.problem.potential import Potential
from hybrid.quadrature import generic_directions, star

_STEPS = np.linspace(-1, 1, 129)
_BASIS = chebyshev.chebvander(_STEPS, 12)
_REACH = 4  # in the state's length: further out it is too small to feel V
_MISFIT = 3e-3  # of V's range on a line: no polynomial follows a kink this closely
_ROUNDING = 1e-12  # of V
_SLIGHT = 1e-6  # of V's range under the whole state: a smaller misfit changes no figure
_LOGARITHMIC = 0.1  # a pole of a lower order has no power worth counting


@np.errstate(all="ignore")
def rough_spot(potential: Potential, center: Array, length: float) -> Array | None:
    """The nearest point, within a few `length` of `center`, at which no polynomial follows V along a short line."""
    dim = potential.dim
    offsets = length * np.linspace(0, 3, 16)[:, None, None] * star(dim)
    known = landmarks_near(potential, center, 0.1 * length * star(dim))
    marks = np.vstack([known, center + offsets.reshape(-1, dim)])
    marks = marks[np.linalg.norm(marks - center, axis=1) < _REACH * length]
    # The lines just miss their marks, where a formula may be 0/0.
    lines = marks[:, None] + 0.15 * length * (_STEPS[:, None] + 1e-6) * generic_directions(dim, 1)
    values = np.nan_to_num(sampled(potential, lines), posinf=1e100, neginf=-1e100)
    misfit = np.abs(values - values @ np.linalg.pinv(_BASIS).T @ _BASIS.T)
    noticeable = _MISFIT * np.ptp(values, axis=1) + _ROUNDING * np.abs(values).max(axis=1)
    noticeable += _SLIGHT * np.ptp(values)
    spots = lines[np.arange(len(marks)), misfit.argmax(axis=1)][misfit.max(axis=1) > noticeable]
    if len(spots) == 0:
        return None
    nearest = spots[np.argmin(np.linalg.norm(spots - center, axis=1))]
    return np.round(nearest, 1 - int(np.floor(np.log10(length))))


def singularities(potential: Potential) -> Array:
    """The order s of each singularity c / r^s of V, with the sign of c."""
    return np.array(
        [
            (-1 if pole.attractive else 1) * pole.order
            for pole in poles(potential)
            if pole.order > _LOGARITHMIC
        ]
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
