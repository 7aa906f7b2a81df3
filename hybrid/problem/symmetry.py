"""Whether V is radial, and about which point. On the line that means even."""

import numpy as np

from hybrid.arrays import Array
from hybrid.problem.potential import Potential
from hybrid.problem.sampling import along_radius, sampled, star

_EPSILON = np.finfo(float).eps
_SECTIONS = 16


def radial_center(potential: Potential, guesses: Array, witnesses: Array) -> Array | None:
    """A centre near the origin or one of `guesses`. V must also be radial at all `witnesses`, to rounding."""
    origin = np.zeros(potential.dim)
    if _is_radial(potential, origin, witnesses):
        return origin
    for guess in guesses:
        center = _chord_midpoints(potential, guess)
        if center is not None and center.any():
            # A centre that the user typed has few digits, and a singular V needs every one of them.
            typed = np.round(center, 12 - int(np.ceil(np.log10(np.abs(center).max())))) + 0.0
            for candidate in (typed, center):
                if _is_radial(potential, candidate, witnesses):
                    return candidate
    return None


def _is_radial(potential: Potential, center: Array, witnesses: Array) -> bool:
    spheres = center + np.geomspace(1e-9, 1e9, 121)[:, None, None] * star(potential.dim, 4)
    size = np.nanmax(np.abs(along_radius(potential, center, np.array([0.53, 1.07, 2.11]))), initial=0.0)
    size = min(size, 1e6)  # a hard wall must not hide what lies inside it
    # A witness on the reference ray agrees with itself, so its mirror image is asked too.
    for points in (
        witnesses[:64],
        witnesses[64:],
        2 * center - witnesses,
        spheres.reshape(-1, potential.dim),
    ):
        radii = np.linalg.norm(points - center, axis=1)
        blur = 16 * _EPSILON * (radii + np.linalg.norm(center))
        band = along_radius(potential, center, radii + blur * np.array([[-1.0], [0.0], [1.0]]))
        values = sampled(potential, points)
        slack = 1e-12 * (np.abs(band[1]) + size) + 1e-300
        outside = (values < band.min(axis=0) - slack) | (values > band.max(axis=0) + slack)
        outside |= np.isnan(band).all(axis=0) & np.isfinite(values)  # sin(x)/x · sin(y)/y is 0/0 on the axes
        if np.any(outside & (radii > 4 * blur)):
            return False
    return True


def _chord_midpoints(potential: Potential, guess: Array) -> Array | None:
    """The centre's coordinate halves each chord of a level sphere, even if V jumps or is singular."""
    dim, distance = potential.dim, np.linalg.norm(guess)
    rays, radii = star(dim)[:, None], (distance or 1.0) * 1.9 ** np.arange(-45.5, 30)
    values = sampled(potential, guess + radii[:, None] * rays)
    levels = (values[0, 1:] + values[0, :-1]) / 2
    crossed = np.all(np.sign(values[:, 1:] - levels) * np.sign(values[:, :-1] - levels) < 0, axis=0)
    if not crossed.any():
        return None
    noise = np.abs(levels) + np.nanmax(np.abs(values[0, 42:47]), initial=0.0)
    rounding = radii[1:] * (1 + noise / np.abs(np.diff(values[0])))
    best = np.argmin(np.where(crossed, rounding, np.inf))
    inner, width = np.full(2 * dim, radii[best]), radii[best + 1] - radii[best]
    below = values[:, best, None] < levels[best]
    for _ in range(14):
        width /= _SECTIONS
        trial = inner[:, None] + width * np.arange(1, _SECTIONS)
        inside = (sampled(potential, guess + trial[..., None] * rays) < levels[best]) == below
        inner += width * np.cumprod(inside, axis=1).sum(axis=1)
    return guess + (inner[:dim] - inner[dim:]) / 2
