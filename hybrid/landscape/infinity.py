"""The lower limit of V at infinity, below which λ must lie."""

import itertools

import numpy as np

from hybrid.arrays import Array
from hybrid.landscape.descent import descend
from hybrid.landscape.landmarks import landmarks
from hybrid.landscape.sampling import sampled
from hybrid.problem.potential import Potential
from hybrid.quadrature import generic_directions, star

# Each band's exponents double those of the last, so that even log r grows and r^(−1/4) dies.
_BANDS = 10.0 ** np.outer(2.0 ** np.arange(7), np.linspace(1.0, 1.3, 6))
_PERSISTENT = 1e-3  # of a valley's depth: a floor that changes less from one distance to the next stays
_STEADY = 0.1  # a change of V that shrinks by less than this share from one band to the next goes on for ever
_DYING = 1e-2  # the ratio of two bands' levels below which V tends to zero
_EXPLODING = 1e6  # and above which it is unbounded, however it oscillates


def lower_limit(potential: Potential, extrema: Array) -> float:
    """lim inf V, from rays out of the origin and the `extrema`, and from valleys that run between the rays."""
    on_rays = _limit_on_rays(potential, extrema)
    if on_rays == -np.inf:
        return on_rays
    near, far = _valley_floors(potential, 1 + np.linalg.norm(extrema, axis=1).max())
    gap = on_rays - far if np.isfinite(on_rays) else 1 + abs(near)
    persistent = gap > 1e-12 * abs(far) and abs(far - near) < _PERSISTENT * gap
    return min(near, far) if persistent else on_rays


def ceiling(potential: Potential, limit: float) -> float:
    """The least, over directions, of V's largest value in a wide and distant region.

    A state can spread out there, so the essential spectrum starts no higher.
    """
    dim = potential.dim
    nearby = 1 + 0.05 * generic_directions(1, 64) * np.linspace(0, 1, 64)[:, None]
    regions = star(dim, 16)[:, None] * nearby + 0.05 * generic_directions(dim, 64)
    near, far = (
        np.min(np.nan_to_num(sampled(potential, distance * regions), nan=-np.inf).max(axis=1))
        for distance in (1e8, 1e16)
    )
    if not far > limit + 1e-9 * abs(limit) or far - limit < (1 - _STEADY) * (near - limit):
        return limit
    return float(far) if far - limit < (1 + _STEADY) * (near - limit) else np.inf


def _limit_on_rays(potential: Potential, extrema: Array) -> float:
    dim = potential.dim
    pairs = itertools.combinations(np.eye(dim)[:4], 2)
    diagonals = [sign * (a + turn * b) for a, b in pairs for sign in (1, -1) for turn in (1, -1)]
    directions = np.vstack([star(dim, 16), *diagonals])
    origins = np.vstack([np.zeros(dim), extrema[:3]])
    points = origins[:, None] + _BANDS[..., None, None, None] * directions
    values = sampled(potential, points).reshape(*_BANDS.shape, -1)
    # Far enough out a formula can turn into 0·∞; the last bands before that have to do.
    values = values[np.isnan(values).mean(axis=(1, 2)) < 0.5][-3:]
    if len(values) == 0:
        return np.inf
    lows = np.nanmin(values, axis=(1, 2))
    if np.isinf(lows[-1]) or len(lows) < 3:
        return float(lows[-1])
    if abs(lows[2]) < _DYING * abs(lows[1]):
        return 0.0
    steps = np.diff(lows)
    ray = values[..., np.nanargmin(values[-1]) % values.shape[-1]].ravel()
    steady = np.all(np.diff(ray) * steps[1] > 0) and abs(steps[1]) > (1 - _STEADY) * abs(steps[0])
    if steady or abs(lows[2]) > _EXPLODING * abs(lows[1]) > 0:
        return float(np.copysign(np.inf, steps[1]))
    return float(lows[2])


def _valley_floors(potential: Potential, extent: float) -> tuple[float, float]:
    """The least V that descent finds at two great distances: a lattice or a channel has the same at both."""
    distances = extent * np.array([1e3, 1e5])
    starts = (distances[:, None, None] * generic_directions(potential.dim, 4)).reshape(-1, potential.dim)
    starts = np.vstack([starts, landmarks(potential, starts[::4])])
    ends = descend(lambda _, points: sampled(potential, points), starts, np.full(len(starts), 0.1))
    values, radii = sampled(potential, ends), np.linalg.norm(ends, axis=1)
    near, far = (
        float(np.nanmin(values[(radii > distance / 30) & (radii < 3 * distance)], initial=np.inf))
        for distance in distances
    )
    return near, far
