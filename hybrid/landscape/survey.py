"""What a solver needs to know of V before it starts: its wells and bumps, its symmetry, its limit."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest

import numpy as np
from scipy.spatial.distance import cdist

from hybrid.arrays import Array
from hybrid.landscape.descent import descend
from hybrid.landscape.infinity import ceiling, lower_limit
from hybrid.landscape.landmarks import landmarks
from hybrid.landscape.sampling import sampled
from hybrid.landscape.symmetry import radial_center
from hybrid.problem.potential import Formula, Potential
from hybrid.quadrature import generic_directions, star

MAX_SITES = 16
_SHELLS = 16


@dataclass(frozen=True, eq=False)
class Landscape:
    constant: bool
    limit: float  # lim inf of V at infinity
    ceiling: (
        float  # λ lies below it. It exceeds `limit` where V is low only in a channel or a lattice's wells
    )
    radial_center: Array | None  # a point about which V is radial, to rounding
    extrema: Array  # (k ≥ 1, dim): local minima and maxima in turn, the lowest and the highest first
    landmarks: Array  # (n, dim): the sites, and where a formula has a narrow feature, a kink or a jump


def survey(potential: Potential) -> Landscape:
    """A formula's features are found however narrow or far they are; a callable's only by sampling."""
    if isinstance(potential, Formula):
        return _survey(potential, b"")
    # A callable may depend on state that changes between solves, so its values are part of the key.
    probes = np.geomspace(0.01, 30, 64)[:, None] * generic_directions(potential.dim, 64)
    return _survey(potential, sampled(potential, probes).tobytes())


@lru_cache(maxsize=16)
def _survey(potential: Potential, fingerprint: bytes) -> Landscape:
    dim = potential.dim
    origin = np.zeros((1, dim))
    with np.errstate(all="ignore"):
        found = landmarks(potential, 1e-3 * star(dim, 1)[[dim, -1]])
        marks = _distinct(np.vstack([origin, found[np.linalg.norm(found, axis=1) < 1e14]]))
        cloud = _cloud(potential)
        if not isinstance(potential, Formula) and np.ptp(sampled(potential, cloud)) == 0:
            count = 2**20 // dim  # to call it constant would be a wrong answer, so look harder
            cloud = np.vstack([cloud, np.linspace(1, 1e3, count)[:, None] * generic_directions(dim, count)])
        witnesses = np.vstack([marks, _surroundings(marks), cloud])
        values = sampled(potential, witnesses)
        low, high = np.nanmin(values), np.nanmax(values)
        if high - low <= 4e-16 * abs(low) < np.inf:
            return Landscape(
                True, float(np.nanmedian(values)), float(np.nanmedian(values)), origin[0], origin, origin
            )

        minima, maxima = _extrema(potential, marks, cloud)
        sites = _in_turn(minima, maxima, dim)
        middles = [(points[0] + other) / 2 for points in (minima, maxima) for other in points[1:3]]
        # Every point of a box's floor is a site, and only its walls tell where the middle is.
        floors = [_middle_of_floor(potential, points[0]) for points in (minima, maxima) if points]
        guesses = np.vstack([sites[:4], *middles, marks[1:13], *floors])
        center = radial_center(potential, guesses, np.vstack([sites, witnesses]))
        if center is not None:
            sites = _one_per_sphere(potential, sites, center)
        elif len(sites) == 0:
            sites = marks
        sites = sites[:MAX_SITES]
        limit = lower_limit(potential, sites)
        return Landscape(
            False, limit, ceiling(potential, limit), center, sites, _distinct(np.vstack([sites, marks]))
        )


def _middle_of_floor(potential: Potential, site: Array) -> Array:
    """Half way, along each axis, between the places where V first differs from its value at the site."""
    distances = np.geomspace(1e-9, 1e9, 1500)
    values = sampled(potential, site + distances[:, None, None] * star(potential.dim))
    ahead, behind = np.split(distances[np.argmax(values != sampled(potential, site[None]), axis=0)], 2)
    return site + (ahead - behind) / 2


def _cloud(potential: Potential) -> Array:
    """Points at all scales."""
    dim = potential.dim
    cloud = np.geomspace(1e-4, 1e4, 2048)[:, None] * generic_directions(dim, 2048)
    if isinstance(potential, Formula):
        return cloud
    on_axes = np.geomspace(1, 1e4, 4096 // dim)[:, None, None] * star(dim)
    count = 2**15 // dim
    in_ball = np.geomspace(3, 1e3, count)[:, None] * generic_directions(dim, count)
    return np.vstack([cloud, on_axes.reshape(-1, dim), in_ball])


def _surroundings(marks: Array) -> Array:
    offsets = np.geomspace(1e-12, 1e4, 96)[:, None] * generic_directions(marks.shape[1], 96)
    return (marks[:, None] + offsets).reshape(-1, marks.shape[1])


def _extrema(potential: Potential, marks: Array, cloud: Array) -> tuple[list[Array], list[Array]]:
    """Local minima and local maxima, each from the most extreme on."""
    radii = np.linalg.norm(cloud, axis=1)
    shell_of = np.searchsorted(np.geomspace(1e-3, 3e3, _SHELLS), radii)
    shells = [np.flatnonzero(shell_of == shell) for shell in range(_SHELLS + 1)]
    values = sampled(potential, cloud)
    unbiased = np.geomspace(0.2, 12, 16)[:, None] * generic_directions(potential.dim, 16)
    starts = []
    for sign in (1, -1):
        heights = np.nan_to_num(sign * values, nan=np.inf)
        best = [shell[np.argmin(heights[shell])] for shell in shells]
        starts += [marks, cloud[best], unbiased]
    points = np.vstack(starts)
    signs = np.repeat([1.0, -1.0], len(points) // 2)
    strides = 1e-2 * np.linalg.norm(points, axis=1)
    at_mark = np.arange(len(points)) % (len(points) // 2) < len(marks)
    strides[at_mark] = 1e-4 * strides[at_mark] + 1e-6
    ends = descend(lambda rows, trial: signs[rows, None] * sampled(potential, trial), points, strides)
    return _lowest(potential, ends[signs > 0], 1.0), _lowest(potential, ends[signs < 0], -1.0)


def _lowest(potential: Potential, points: Array, sign: float) -> list[Array]:
    """The distinct true minima of sign·V among `points`. Of equal ones, the two nearest to the origin."""
    points = _distinct(points[np.linalg.norm(points, axis=1) < 1e14])
    distances = np.linalg.norm(points, axis=1)
    radii = (1e-3 + distances[:, None]) * 4.0 ** np.arange(-18, 18)
    around = sign * sampled(
        potential, points[:, None, None] + radii[..., None, None] * star(potential.dim, 2)
    )
    values = sign * sampled(potential, points)
    values = np.where(np.isnan(values), around[:, 0, 0], values)  # as in sin(r)/r
    values = np.clip(values, -1e300, 1e300)
    rises = around - values[:, None, None]
    # A point on a flat tail has no line along which V rises on both sides.
    walls = np.nan_to_num(np.minimum(*np.split(rises, 2, axis=2))).max(axis=2)
    dips = np.minimum.accumulate(np.nan_to_num(rises).min(axis=2), axis=1)
    walled = (walls > 1e-12 * np.abs(values[:, None])) & (dips >= -1e-6 * walls)
    walled &= (radii < 4 * distances[:, None] + 1) | (dips == 0)
    plateaus = np.where(np.all(rises == 0, axis=2) & (radii > 1e-5 * distances[:, None]), radii, 0).max(
        axis=1
    )

    valid = np.flatnonzero(walled.any(axis=1))
    valid = valid[np.argsort(values[valid], kind="stable")]
    tolerance = 1e-9 * (np.abs(values) + np.abs(walls[np.arange(len(points)), 17]).clip(max=1.0))
    flat = np.where(plateaus > 1e-6, plateaus, 0.0)
    fractions = np.array([1e-6, 1e-3, 0.03, 0.31, 0.5, 0.83])[:, None, None]
    kept: list[Array] = []
    for level in np.split(valid, 1 + np.flatnonzero(np.diff(values[valid]) > tolerance[valid[1:]])):
        room = len(kept) + 2
        for index in level[np.lexsort((distances[level], -flat[level]))]:
            paths = points[index] + fractions * (np.reshape(kept, (-1, potential.dim)) - points[index])
            ridges = np.nanmax(sign * sampled(potential, paths), axis=0, initial=-np.inf)
            if np.all(ridges > values[index] + tolerance[index]):
                kept.append(points[index])
            if len(kept) in (room, MAX_SITES):
                break
        if len(kept) == MAX_SITES:
            break
    return kept


def _in_turn(minima: list[Array], maxima: list[Array], dim: int) -> Array:
    mixed = [site for pair in zip_longest(minima, maxima) for site in pair if site is not None]
    return _distinct(np.reshape(mixed, (-1, dim)))


def _one_per_sphere(potential: Potential, sites: Array, center: Array) -> Array:
    """The sites of a radial V, turned onto the first axis; the centre is always among them."""
    radii = np.linalg.norm(sites - center, axis=1)
    inward = sampled(potential, center + np.linspace(0, 1, 9)[:, None, None] * (sites - center))
    level = np.all(np.abs(inward - inward[-1]) <= 1e-11 * np.abs(inward[-1]) + 1e-20, axis=0)
    radii[level | (radii < 1e-9 * (1 + np.linalg.norm(center)))] = 0.0
    return center + _distinct(np.append(radii, 0.0)[:, None], 1e-5) * np.eye(potential.dim)[0]


def _distinct(points: Array, closeness: float = 1e-10) -> Array:
    """Without the points that repeat an earlier one."""
    close = cdist(points, points) <= closeness * np.linalg.norm(points, axis=1) + 1e-15
    return points[~np.tril(close, -1).any(axis=1)]
