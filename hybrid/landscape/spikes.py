"""Features of V far narrower than a state: spikes, threads, sheets and the cores of poles."""

from typing import NamedTuple

import numpy as np

from hybrid.arrays import Array
from hybrid.landscape.sampling import even_part, sampled
from hybrid.landscape.survey import survey
from hybrid.problem.potential import Potential
from hybrid.quadrature import generic_directions, sphere_area, star

_ROUNDING = 1e-11  # of a coordinate, and of V
_SMOOTH_FALL = 6  # a smooth V's misfit falls 16-fold when the scale is halved, and a kink's 2-fold
_FLAT = 1e-3  # of a misfit or of V: where less changes from one scale to the next, a feature has no flank
_NEEDLE_WIDTH = 4e-15  # of a coordinate: a few of its last digits
_NEEDLE_CONTENT = 1e-9  # a smaller integral changes no figure
_SEAM = 4  # times V nearby: the most that a few overlapping pieces of a formula add up to


class Spike(NamedTuple):
    """A feature of V as it appears on one scale."""

    scale: float
    content: float  # its height times its volume, to a factor of about ten
    place: Array  # at the end of its longest axis
    has_flank: bool  # unlike a box


@np.errstate(all="ignore")
def spikes_at(potential: Potential, mark: Array, length: float, room: float) -> list[Spike]:
    """On each scale below `room` at which V is rough around `mark`, the largest content first.

    None is counted as longer than `length`. A plain jump is no spike.
    """
    dim = potential.dim
    directions = generic_directions(dim, 2 * dim + 4)
    scales = length * 0.5 ** np.arange(-3.0, 40.0)
    scales = scales[(scales > _ROUNDING * np.linalg.norm(mark)) & (scales < room)]
    even = even_part(potential, mark, scales[:, None, None] * directions)
    # What a parabola through the two next larger scales leaves.
    misfit = np.nan_to_num(np.median(np.abs(even[2:] - 1.25 * even[1:-1] + 0.25 * even[:-2]), axis=1))
    rough = (misfit[1:] > misfit[:-1] / _SMOOTH_FALL) & (
        misfit[1:] > _ROUNDING * np.abs(even[3:]).max(axis=1)
    )
    if not rough.any():
        return []
    boxed = np.append(misfit[2:] < _FLAT * misfit[1:-1], False)
    scales, misfit, boxed = scales[3:][rough], misfit[1:][rough], boxed[rough]

    widths, axes = _shape(potential, mark + scales[:, None, None] * directions, scales)
    widths = np.minimum(widths, length)
    contents = 4 * misfit * sphere_area(dim) / dim * widths.prod(axis=1)
    places = mark + widths[:, -1:] * axes[:, -1]
    return [Spike(scales[i], contents[i], places[i], not boxed[i]) for i in np.argsort(-contents)]


@np.errstate(all="ignore")
def needle(potential: Potential) -> Array | None:
    """A landmark that carries a spike too thin for any rule, yet tall enough to count."""
    marks = survey(potential).landmarks
    spacing = _NEEDLE_WIDTH * np.maximum(1.0, np.abs(marks).max(axis=1))
    steps = spacing[:, None, None] * star(potential.dim)
    near, farther = (sampled(potential, marks[:, None] + factor * steps) for factor in (1, 10))
    top = sampled(potential, marks)
    height = np.maximum(top - near.max(axis=1), near.min(axis=1) - top)
    # A singularity has flanks, by which the rules find it.
    bare = np.all(np.abs(near - farther) <= _FLAT * (1 + np.abs(near)), axis=1)
    # Where pieces meet, as in a*(x < 0) + b*(x > 0), the point itself gets none of them, or all.
    seam = np.abs(top) <= _SEAM * np.abs(near).max(axis=1)
    found = marks[bare & ~seam & (height * spacing ** min(potential.dim, 2) > _NEEDLE_CONTENT)]
    return found[0] if len(found) else None


def _shape(potential: Potential, points: Array, scales: Array) -> tuple[Array, Array]:
    """A feature's widths and axes at each scale, narrowest first, from the spread of V's gradient."""
    nudges = 1e-4 * scales[:, None, None, None] * np.eye(potential.dim)
    slopes = np.nan_to_num(
        sampled(potential, points[:, :, None] + nudges) - sampled(potential, points[:, :, None] - nudges)
    )
    slopes -= np.median(slopes, axis=1, keepdims=True)
    # One point that falls next to a singularity must not make a sheet of it.
    sizes = np.linalg.norm(slopes, axis=2, keepdims=True)
    slopes *= np.minimum(1.0, np.nan_to_num(np.median(sizes, axis=1, keepdims=True) / sizes, nan=1.0))
    _, strengths, axes = np.linalg.svd(slopes, full_matrices=False)
    # Between two jumps there is no gradient to go by; a sheet is the shape that holds the most.
    ratios = np.nan_to_num(strengths[:, :1] / strengths, nan=np.inf, posinf=np.inf)
    ratios[:, 0] = 1.0
    return scales[:, None] * np.maximum(ratios / 2, 1.0), axes
