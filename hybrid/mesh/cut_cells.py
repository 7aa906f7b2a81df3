"""V in the cells that a jump cuts. There a rule's few nodes are far less accurate than the elements are.

So V is replaced by its nearest polynomial, from many samples. Against a smooth |u|^p that has the same integral.
"""

from collections.abc import Callable
from functools import cache

import basix
import numpy as np
from numpy.typing import NDArray

from hybrid.arrays import Array
from hybrid.mesh.nodes import Nodes

_SAMPLES = 4096
_CHUNK = 64  # cells at a time, which bounds the memory
_INSIDE = 1e-3  # of the way to the centroid: a jump on a cell's face does not cut it
_HALVINGS, _SUDDEN = 12, 0.25  # a jump keeps this share of V's range in the cell on so short a segment
_FAINT = 1e-9  # of V: a smaller range may be rounding
_HIGHEST = 30.0  # times diameter^(−p): beside a higher jump, the polynomial's dips could hold a state


def projected_at_jumps(nodes: Nodes, potential: Callable[[Array], Array], values: Array, p: float) -> Array:
    """`values` are those of `potential` at the nodes, in mesh units."""
    domain = nodes.domain
    cut = _cut(nodes, potential, values, _HIGHEST * domain.diameters**-p)
    if len(cut) == 0:
        return values
    samples, fit = _least_squares(domain.mesh.basix_cell(), nodes.degree)
    at_nodes = fit @ _polynomials(domain.mesh.basix_cell(), nodes.degree, nodes.reference)
    projected = values.copy()
    for first in range(0, len(cut), _CHUNK):
        cells = cut[first : first + _CHUNK]
        projected[cells] = (
            potential(domain.corners[cells, :1] + samples @ domain.jacobians[cells].mT) @ at_nodes
        )
    return projected


def _cut(
    nodes: Nodes, potential: Callable[[Array], Array], values: Array, highest: Array
) -> NDArray[np.intp]:
    """By bisection, between each cell's lowest and highest known points."""
    corners = nodes.domain.corners
    corners = corners + _INSIDE * (corners.mean(axis=1, keepdims=True) - corners)
    values = np.hstack([values, potential(corners)])
    ranges = np.ptp(values, axis=1)
    cells = np.flatnonzero((ranges > _FAINT * np.abs(values[:, 0])) & (ranges < highest))
    extremes = np.column_stack([values.argmin(axis=1), values.argmax(axis=1)])[cells]
    ends = np.hstack([nodes.points, corners])[cells[:, None], extremes]
    heights = values[cells[:, None], extremes]
    for _ in range(_HALVINGS):
        if len(cells) == 0:
            break
        middles = ends.mean(axis=1)
        between, rows = potential(middles), np.arange(len(cells))
        replaced = np.abs(heights - between[:, None]).argmin(axis=1)
        ends[rows, replaced], heights[rows, replaced] = middles, between
        sudden = np.ptp(heights, axis=1) > _SUDDEN * ranges[cells]
        cells, ends, heights = cells[sudden], ends[sudden], heights[sudden]
    return cells


@cache
def _least_squares(cell: basix.CellType, rule: int) -> tuple[Array, Array]:
    """Points of the reference cell, and the map from values there to coefficients.

    Each rule has its own points, so that the difference of two shows the sampling's error too.
    """
    from scipy.stats import qmc  # slow to load, and seldom needed

    dim = len(basix.geometry(cell)) - 1
    cube = qmc.Sobol(dim, seed=rule).random(_SAMPLES)
    samples = np.diff(np.sort(cube, axis=1), axis=1, prepend=0.0)
    return samples, np.linalg.pinv(_polynomials(cell, rule, samples))


def _polynomials(cell: basix.CellType, rule: int, points: Array) -> Array:
    return np.asarray(basix.tabulate_polynomials(basix.PolynomialType.legendre, cell, rule // 2, points))
