"""Which cells to refine, for the solver and for the bridge."""

import numpy as np
from numpy.typing import NDArray

from hybrid.arrays import Array
from hybrid.mesh.bisection import Numbers
from hybrid.mesh.domain import Domain

_CHILDREN = {1: 2, 2: 6, 3: 25}  # new cells per marked cell, its neighbours' included
_LEAST_MARKED = 0.01  # of the cells: marking fewer is not worth another solve
_MOST_HALVINGS = 2  # of a cell's size at once: a prediction holds no further
_CLOSURE = 1.3  # cells after a bisection, for each that was asked for


def room_for_marks(domain: Domain, max_cells: int) -> int:
    """How many cells may be marked; none where the mesh could hardly grow."""
    room = (max_cells - domain.cell_count) // _CHILDREN[domain.mesh_dim]
    return room if room > domain.cell_count * _LEAST_MARKED else 0


def predicted_bisections(
    domain: Domain, indicators: Array, degree: int, reduction: float, max_cells: int
) -> Numbers:
    """How often to cut each cell, for a smooth function's energy error at this degree to fall by this factor.

    The new cells then have equal errors, which takes the fewest of them.
    """
    dim, own = domain.mesh_dim, indicators.clip(min=1e-300) * np.where(domain.divisible, 1, 1e-20)
    everywhere, gain = np.concatenate(domain.ranks.gather(own)), 2.0 ** (2 * degree / dim)

    def counts(errors: Array, log_error: float) -> Numbers:
        needed = np.ceil((np.log(errors + 1e-300) - log_error) / np.log(2 * gain))
        return needed.clip(0, _MOST_HALVINGS * dim).astype(np.int64)

    high = float(np.log(everywhere.max())) - 1e-3
    low = high - 30
    for _ in range(12):
        trial = counts(everywhere, middle := (low + high) / 2)
        enough = everywhere @ gain**-trial < reduction * everywhere.sum()
        affordable = len(trial) + _CLOSURE * np.sum(2**trial - 1) < max_cells
        low, high = (middle, high) if enough or not affordable else (low, middle)
    return counts(own, high)


def largest_indicators(domain: Domain, indicators: Array, share: float, limit: int) -> NDArray[np.bool_]:
    """The fewest cells, and at most `limit`, that hold this share of the error indicators on all ranks."""
    indicators = indicators.clip(min=0) * domain.divisible
    falling = np.sort(np.concatenate(domain.ranks.gather(indicators)))[::-1]
    count = min(int(np.searchsorted(np.cumsum(falling), share * falling.sum())), limit)
    return (indicators >= falling[count]) & (indicators > 0)
