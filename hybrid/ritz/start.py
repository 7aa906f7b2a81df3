"""Where to put a first shape: V's wells and bumps, in the order in which they are worth trying."""

import math

import numpy as np

from hybrid.errors import InputError
from hybrid.problem import Problem, Settings
from hybrid.problem.existence import no_place
from hybrid.problem.landscape import survey
from hybrid.ritz.fibre import Group
from hybrid.ritz.scan import Place, Scan, Site
from hybrid.solution import Profile

MAX_DIM_WITHOUT_SYMMETRY = 10


def choose_site(group: Group, settings: Settings, shape: Profile) -> Site:
    for place in rank_places(group, settings, shape):
        if place.site:
            return place.site
    raise no_place()


def rank_places(group: Group, settings: Settings, shape: Profile) -> list[Place]:
    """The wells that beat the level at infinity, the best first; then, if none holds the radial `shape`, the bumps."""
    landscape, scan = survey(group.problem.potential), Scan(group, shape)
    if settings.symmetry == "radial" or landscape.constant:
        given = (
            np.array(settings.center) if landscape.constant and settings.center else landscape.radial_center
        )
        assert given is not None
        return [Place(given, scan.dilated(given, radial=True), in_well=False)]

    starts = landscape.sites if settings.center is None else np.array([settings.center])
    # Around each site rather than at it, where a formula may be 0/0 or infinite.
    heights = np.array(
        [scan.mean_potential(start, 1e-9 * (1 + np.abs(start).max()), False) for start in starts]
    )
    # A well that only reaches the level at infinity holds a state all the same.
    low = heights <= landscape.ceiling + 1e-12 * max(1.0, float(np.ptp(heights.clip(-1e6, 1e6))))
    if settings.center is None:
        low &= [not scan.is_summit(start) for start in starts]
    # Rounded, so that of equal wells the first stays the nearest to the origin.
    with np.errstate(over="ignore"):
        order = np.argsort(heights.astype(np.float32), kind="stable")
    wells = [scan.at_rest(starts[index], +1)._replace(floor=heights[index]) for index in order if low[index]]
    held = _distinct(sorted((place for place in wells if place.site), key=_level))
    others = [place for place in wells if not place.site]
    if held:
        return held + others
    bumps = [scan.at_rest(starts[index], -1) for index in order[::-1][:3] if not low[index]]
    return others + _distinct(sorted(bumps, key=lambda place: -_level(place) if place.site else math.inf))


def _level(place: Place) -> float:
    return float(f"{place.site.level:.11e}") if place.site else math.inf


def _distinct(places: list[Place]) -> list[Place]:
    """Wide states slide to one place from several wells."""
    kept: list[Place] = []
    for place in places:
        reach = 0.3 * place.site.placement.length if place.site else 0.0
        if all(math.dist(place.center, other.center) > reach for other in kept):
            kept.append(place)
    return kept


def require_dimension(problem: Problem, settings: Settings) -> None:
    radial = survey(problem.potential).radial_center is not None
    if problem.dim > MAX_DIM_WITHOUT_SYMMETRY and (settings.symmetry == "none" or not radial):
        raise InputError(
            f"Without radial symmetry the dimension is at most {MAX_DIM_WITHOUT_SYMMETRY}, not {problem.dim}."
        )
