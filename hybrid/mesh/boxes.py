"""Which of many boxes meet, however much their sizes differ."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from hybrid.arrays import Array

type Numbers = NDArray[np.int64]

_BATCH = 50_000  # pairs at a time, which bounds the memory


class Boxes:
    """A binary tree of bounding boxes. Each is stored as (low, −high), so that a minimum unites two."""

    def __init__(self, corners: Array, margins: Array | float = 0.0) -> None:
        """Around each set of `corners` (n, points, dim)."""
        bounds = np.vstack([corners.min(axis=1).T, -corners.max(axis=1).T]) - margins
        self._order = KDTree(corners.mean(axis=1), leafsize=1).indices  # neighbours in space stay together
        # A level halves the runs of the last, as the k-d tree did.
        depth = (len(corners) - 1).bit_length()
        starts, ends = np.array([0]), np.array([len(corners)])
        for _ in range(depth):
            middles = (starts + ends) // 2
            starts, ends = np.ravel([starts, middles], "F"), np.ravel([middles, ends], "F")
        self._order = self._order[starts]
        self._levels = [np.where(starts < ends, bounds[:, self._order], np.inf)]
        for _ in range(depth):
            self._levels.append(np.minimum(self._levels[-1][:, ::2], self._levels[-1][:, 1::2]))

    def meeting(self, other: "Boxes") -> Iterator[tuple[Numbers, Numbers]]:
        """The numbers of own and of the other's boxes, for all pairs that meet, in batches."""
        root = np.zeros(1, dtype=np.int64)
        pending = [(len(self._levels) - 1, root, len(other._levels) - 1, root)]
        while pending:
            level, mine, other_level, theirs = pending.pop()
            opposite = np.roll(other._levels[other_level].take(theirs, axis=1), len(self._levels[0]) // 2, 0)
            meet = np.all(self._levels[level].take(mine, axis=1) <= -opposite, axis=0)
            mine, theirs = mine[meet], theirs[meet]
            if level == other_level == 0:
                yield self._order[mine], other._order[theirs]
                continue
            mine, theirs, halves = mine.repeat(2), theirs.repeat(2), np.tile([0, 1], len(mine))
            if level >= other_level:
                level, mine = level - 1, 2 * mine + halves
            else:
                other_level, theirs = other_level - 1, 2 * theirs + halves
            for start in range(0, len(mine), _BATCH):
                batch = slice(start, start + _BATCH)
                pending.append((level, mine[batch], other_level, theirs[batch]))
