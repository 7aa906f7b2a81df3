"""Hard walls: jumps of V behind which u decays within a sliver of the state's size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybrid.arrays import Array
from hybrid.landscape.sampling import potential_near, sampled
from hybrid.problem.energy import decay_rate
from hybrid.problem.potential import Potential
from hybrid.quadrature import star

HARD = 30.0  # decay lengths behind a wall, over its distance from the centre: even steps then miss the layer
_SUDDEN = 8.0  # the decay rate's growth from one step to the next, which no smooth V has on resolving steps
_TAIL = 40.0  # in widths of a trial shape, which a hard wall that far off still repels


class Wall(NamedTuple):
    distance: float
    rate: float  # of the decay behind it


def is_wall(before: Array, behind: Array, radii: Array) -> NDArray[np.bool_]:
    """At which `radii` a hard wall stands, given the decay rates on the steps before and behind each."""
    return (behind > _SUDDEN * before) & (behind * radii > HARD)


def first_wall(rates: Callable[[Array], Array], way: Array, reach: float, least: float) -> Wall | None:
    """The first jump by `least` or more of the decay `rates` at points, on a ray from the origin."""
    ladder = np.geomspace(1e-2, reach, 200)
    rises = np.diff(rates(ladder[:, None] * way))
    if rises.max() < least:
        return None
    near, far = ladder[np.argmax(rises >= least) + np.arange(2)]
    for _ in range(12):
        ladder = np.linspace(near, far, 17)
        heights = rates(ladder[:, None] * way)
        near, far = ladder[np.argmax(np.diff(heights)) + np.arange(2)]
    return Wall(far, heights[-1]) if np.ptp(heights) >= least else None


@np.errstate(all="ignore")
def is_walled(potential: Potential, p: float, center: Array, length: float) -> bool:
    """Whether a hard wall, for a state of this `length`, stands on an axis within its tail."""
    floor = potential_near(potential, center[None])[0]

    def rates(points: Array) -> Array:
        barrier = np.nan_to_num(sampled(potential, center + length * points) - floor).clip(max=1e100)
        return length * decay_rate(barrier, p)

    for way in star(potential.dim):
        wall = first_wall(rates, way, _TAIL, 1.0)
        # Far up a steep trap, rounding alone makes jumps, but they are small beside the rate before them.
        if wall and is_wall(
            rates((1 - 1e-9) * wall.distance * way[None]), *np.array([[wall.rate], [wall.distance]])
        ):
            return True
    return False
