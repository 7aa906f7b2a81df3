"""What a rule misses of V between its nodes.

A finer rule reveals a poorly resolved feature, but not one that falls between the nodes of both.
"""

import numpy as np
from scipy.spatial.distance import cdist

from hybrid.arrays import Array
from hybrid.landscape.landmarks import landmarks
from hybrid.landscape.sampling import sampled
from hybrid.landscape.survey import survey
from hybrid.problem import Problem
from hybrid.problem.potential import Potential
from hybrid.quadrature import Rule, generic_directions, sphere_area
from hybrid.solution.profile import Profile

_NARROW = 1 / 6  # a scale of V counts as unseen below this fraction of the distance between nodes


def unseen_potential(problem: Problem, profile: Profile, rule: Rule, walls: Array | None = None) -> float:
    """The part of ∫V|u|^p in spikes, threads, sheets and singularities much narrower than the nodes' spacing.

    It is good to a factor of about ten, and exactly zero for a V that is smooth at that spacing. A plain jump
    does not count: every rule sees it, so two rules disagree. `rule` is the whole rule, in the user's units.
    `walls` (2, N) bound a box whose faces the rule follows.
    """
    potential, dim = problem.potential, problem.dim
    landscape = survey(potential)
    if landscape.constant:
        return 0.0
    some = np.random.default_rng(0).permutation(len(rule))[:2048]
    density = rule.weights[some] * np.abs(profile.values(rule.points[some])) ** problem.p
    offsets = rule.points[some] - profile.center
    length = float(np.sqrt(density @ np.sum(offsets**2, axis=1) / density.sum() / dim))
    with np.errstate(all="ignore"):
        # A sheet is met again from the state, because the survey's point on it may lie far out in the tail.
        nearby = landmarks(potential, 0.1 * length * generic_directions(dim, 1), origin=profile.center)
        marks = np.vstack([landscape.landmarks, nearby[np.isfinite(nearby).all(axis=1)]])
        heights = np.abs(profile.values(marks)) ** problem.p
        rooms = (
            np.full(len(marks), np.inf)
            if walls is None
            else np.minimum(marks - walls[0], walls[1] - marks).min(axis=1)
        )
        parts = [
            height * _unseen_at(potential, mark, rule, length, room)
            for mark, height, room in zip(marks, heights, rooms, strict=True)
            if height > 0
        ]
    # Several landmarks may lie on one feature, so a sum would count it many times.
    return float(max(parts, default=0.0))


def _unseen_at(potential: Potential, mark: Array, rule: Rule, length: float, room: float) -> float:
    """The largest height times volume over the scales at which V is rough near `mark` and the rule coarse."""
    dim = potential.dim
    directions = generic_directions(dim, 2 * dim + 4)
    scales = length * 0.5 ** np.arange(-3.0, 40.0)
    scales = scales[(scales > 1e-11 * np.linalg.norm(mark)) & (scales < room)]
    steps = scales[:, None, None] * directions
    even = (sampled(potential, mark + steps) + sampled(potential, mark - steps)) / 2
    # What a parabola through the two next larger scales leaves; for a smooth V it falls 16-fold per scale.
    excess = np.nan_to_num(np.median(np.abs(even[2:] - 1.25 * even[1:-1] + 0.25 * even[:-2]), axis=1))
    rough = (excess[1:] > excess[:-1] / 6) & (excess[1:] > 1e-11 * np.abs(even[3:]).max(axis=1))
    if not rough.any():
        return 0.0
    # A box has no flank by which a node nearby could notice it, so it must hold nodes itself.
    boxed = np.append(excess[2:] < 1e-3 * excess[1:-1], False)
    scales, excess, narrow = scales[3:][rough], excess[1:][rough], np.where(boxed, 1 / 2, _NARROW)[rough]

    widths, axes = _shape(potential, mark + scales[:, None, None] * directions, scales)
    widths = np.minimum(widths, length)
    contents = 4 * excess * sphere_area(dim) / dim * widths.prod(axis=1)
    # A sheet through the rule's crowded centre is still unseen further out.
    places = mark + widths[:, -1:] * axes[:, -1]
    for index in np.argsort(-contents):
        distances = cdist(places[index, None], rule.points)[0]
        if scales[index] < narrow[index] * np.partition(distances, dim)[dim]:
            return float(contents[index])
    return 0.0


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
