"""The last stretch before a pole of V, for solvers that work along a radius or on the line.

No cells reach down to a pole, and what they leave out shrinks only like a small power of their size. So within a
tiny radius the equation is solved for V's leading power alone. A solver sees there the constant that gives the
same flux, and is told how much higher u is at the pole than at that radius.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import integrate, special

from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.landscape.poles import Pole, poles
from hybrid.landscape.sampling import along_radius
from hybrid.problem.potential import Potential
from hybrid.problem.problem import Problem

_SPAN = 16.0  # between the distances at which V's power is measured
_GRADING = 3.0  # of the cells that lead to a cusp, in up to three dimensions
_UNFELT = 1e-26  # a share of the kinetic term whose root no residual shows
_SMALL_FLUX = 1e-5  # |r u′/u|^(p−1), to whose second order the constant stands for V
_MOST_KINETIC = 1e-6  # the share of the kinetic term that may lie within a cusp's radius
_MOST_RISE = 1.0  # of log u within it: beyond this, the peak is a needle that no profile holds
_WIDEST = 1e-4  # of the state's length: within a larger radius V's leading power is not the whole equation
_SAME_ORDER = 0.1  # a side whose order differs more from the pole's is not singular
_WEAK = 0.5  # an order below which the flux is too small for its own square to count
_DIVERGED = 1e3  # the flux over its first order, from which on the inner solution has no finite height


@dataclass(frozen=True, eq=False)
class Cusp:
    place: float  # the distance from V's centre or, on a line without symmetry, x
    radius: float
    levels: Array  # what stands for V within the radius, before and behind the place
    rise: float  # of log u, from the radius to the place
    kinetic: float  # about the share of the kinetic term that lies within the radius
    pole: Pole


def require_resolved(found: list[Cusp], p: float, remedy: str) -> None:
    for cusp in found:
        if not (cusp.kinetic < _MOST_KINETIC and cusp.rise < _MOST_RISE):
            raise NotConverged(
                f"The potential's singularity of order {cusp.pole.order:.4g} is too near the limit "
                f"{cusp.pole.limit(p):g}: the state still changes within {cusp.radius:.0e} of it, where floating "
                f"point ends. {remedy}",
                "rough-potential",
            )


def cusps(problem: Problem, center: Array | None, length: float, finest: float) -> list[Cusp]:
    """On the radii from `center` or, without one, on the line. No radius is below `finest` times the `length`."""
    found: list[Cusp] = []
    length = 10.0 ** round(math.log10(length))  # so that neighbouring states get the same cusps
    origin = (0.0,) if center is None else tuple(center.tolist())
    for pole in poles(problem.potential):
        place = float(pole.place[0] if center is None else np.linalg.norm(pole.place - center))
        central = center is not None and pole.lies_at(center)
        # This balances the rounding of the coordinates against what the constant leaves out.
        least = max(finest * length, 1e-8 * math.sqrt(length * np.abs(pole.place).max()) * (not central))
        least = max(least, 1e-8 * math.sqrt(length * max(map(abs, origin))))
        known = any(abs(place - other.place) < other.radius + pole.place_error for other in found)
        if pole.is_mild(problem.p) and least < _WIDEST * length and not known:
            place = 0.0 if central else place
            found.append(_cusp(problem.potential, problem.p, pole, origin, place, central, length, least))
    return found


def tempered(values: Array, places: Array, found: list[Cusp]) -> Array:
    """V's `values` at `places`, with each cusp's constant within its radius."""
    for cusp in found:
        offsets = places - cusp.place
        values = np.where(np.abs(offsets) < cusp.radius, np.where(offsets < 0, *cusp.levels), values)
    return values


def graded(edges: Array, found: list[Cusp], origin: float = 0.0, length: float = 1.0) -> Array:
    """`edges` of the places origin + length · edge, with one cell on each side of a cusp and a grading up to it."""
    for cusp in found:
        place, radius = (cusp.place - origin) / length, cusp.radius / length
        if not edges[0] <= place < edges[-1]:
            continue
        offsets = edges - place
        kept = np.abs(offsets) > _GRADING * radius
        added = [np.array([edges[0], place, edges[-1]])]
        for side in (-1, 1):
            if len(beyond := side * offsets[kept & (side * offsets > 0)]):
                count = math.ceil(
                    math.log(beyond.min() / radius, _GRADING) * max(cusp.pole.codimension - 2, 1)
                )
                added.append(place + side * np.geomspace(radius, beyond.min(), count, endpoint=False))
        edges = np.union1d(edges[kept], np.concatenate(added))
    return edges


@lru_cache(maxsize=64)
def _cusp(
    potential: Potential,
    p: float,
    pole: Pole,
    origin: tuple[float, ...],
    place: float,
    central: bool,
    length: float,
    least: float,
) -> Cusp:
    dim = potential.dim if central else 1
    radii = np.geomspace(max(1e-6 * length, least), least, 2 + round(abs(math.log10(least / length))))
    sides = np.array([1.0 if central else -1.0, 1.0])[:, None, None]
    places = place + sides * radii[:, None] * _SPAN ** np.arange(3)
    values = along_radius(potential, np.array(origin), places)
    with np.errstate(all="ignore"):
        rises = -np.diff(values)
        orders = np.log(rises[..., 0] / rises[..., 1]) / math.log(_SPAN)
        singular = np.abs(orders - pole.order) < _SAME_ORDER
        orders = np.where(singular, orders, pole.order)
        # −r V′ at the radius, which is right for a logarithm too.
        slopes = singular * rises[..., 0] / (math.log(_SPAN) * special.exprel(-orders * math.log(_SPAN)))
        means = values[..., 0] + slopes / (dim - orders)
        fluxes = np.abs(singular * means).max(axis=0) * radii**p / dim
        kinetic = fluxes ** (p / (p - 1)) * (radii / length) ** (dim - p)
    best = np.append(np.flatnonzero((kinetic < _UNFELT) & (fluxes < _SMALL_FLUX)), -1)[0]
    radius, levels, rise = float(radii[best]), means[:, best], 0.0
    if dim > 1 and pole.order > _WEAK:
        flux, rise = _inner_solution(p, dim, orders[1, best], means[1, best] * radius**p / dim)
        conjugate = p / (p - 1)
        levels = np.full(2, dim * (flux + (p - 1) * abs(flux) ** conjugate / (dim + conjugate)) / radius**p)
    return Cusp(place, radius, levels, rise, float(kinetic[best]), pole)


def _inner_solution(p: float, dim: int, order: float, linear: float) -> tuple[float, float]:
    """z = |r u′/u|^(p−2) r u′/u at the cusp's radius, and log u(0) − log u there. `linear` is z to first order.

    In t = log(r / radius), z′ = V r^p − (N − p) z − (p − 1) |z|^p′, and V r^p is a multiple of e^((p − s) t).
    """
    rate, root = p - order, 1 / (p - 1)

    def slopes(t: float, state: Array) -> list[float]:
        """Of z over its first order, and of −log u."""
        z = state[0] * linear * math.exp(rate * t)
        log_slope = math.copysign(abs(z) ** root, z)
        return [(dim - order) * (1 - state[0]) - (p - 1) * log_slope * state[0], -log_slope]

    def diverges(_: float, state: Array) -> float:
        return state[0] - _DIVERGED

    diverges.terminal = True  # type: ignore[attr-defined]
    start = -30 / (rate * root)  # where u′ has fallen below the tolerance
    path = integrate.solve_ivp(
        slopes, (start, 0), [1.0, 0.0], "LSODA", rtol=1e-11, atol=1e-13, events=diverges
    )
    return (float(linear * path.y[0, -1]), float(path.y[1, -1])) if path.status == 0 else (linear, math.inf)
