"""The cut of a mesh of tetrahedra by a plane, for a flat picture."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hybrid.arrays import Array

if TYPE_CHECKING:
    from hybrid.bridge import Fields

# By the number of corners below the plane: the cut's triangles, each as three edges from below to above.
_TRIANGLES = {
    1: [[(0, 1), (0, 2), (0, 3)]],
    2: [[(0, 2), (0, 3), (1, 3)], [(0, 2), (1, 3), (1, 2)]],
    3: [[(0, 3), (1, 3), (2, 3)]],
}


def section(fields: "Fields", height: float) -> "Fields":
    """The triangles in the plane z = `height`, with the fields on them."""
    z = fields.points[:, 2] - height
    cells = np.take_along_axis(fields.cells, np.argsort(z[fields.cells], axis=1), axis=1)
    counts = (z[cells] < 0).sum(axis=1)
    edges = [cells[counts == count][:, triangles].reshape(-1, 2) for count, triangles in _TRIANGLES.items()]
    below, above = np.concatenate(edges).T
    share = z[below] / (z[below] - z[above])

    def cut(values: Array) -> Array:
        return ((1 - share) * values[below].T + share * values[above].T).T

    return replace(
        fields,
        points=cut(fields.points[:, :2]),
        cells=np.arange(len(share)).reshape(-1, 3),
        residual=None if fields.residual is None else cut(fields.residual),
        error=None if fields.error is None else cut(fields.error),
    )
