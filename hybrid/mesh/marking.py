"""Which cells to refine, for the solver and for the bridge."""

import numpy as np
from numpy.typing import NDArray

from hybrid.arrays import Array
from hybrid.mesh.domain import Domain

_CHILDREN = {1: 2, 2: 6, 3: 25}  # new cells per marked cell, its neighbours' included
_LEAST_MARKED = 0.01  # of the cells: marking fewer is not worth another solve


def room_for_marks(domain: Domain, max_cells: int) -> int:
    """How many cells may be marked; none where the mesh could hardly grow."""
    room = (max_cells - domain.cell_count) // _CHILDREN[domain.mesh_dim]
    return room if room > domain.cell_count * _LEAST_MARKED else 0


def largest_indicators(domain: Domain, indicators: Array, share: float, limit: int) -> NDArray[np.bool_]:
    """The fewest cells, and at most `limit`, that hold this share of the error indicators on all ranks."""
    indicators = indicators.clip(min=0) * domain.divisible
    falling = np.sort(np.concatenate(domain.ranks.gather(indicators)))[::-1]
    count = min(int(np.searchsorted(np.cumsum(falling), share * falling.sum())), limit)
    return (indicators >= falling[count]) & (indicators > 0)
