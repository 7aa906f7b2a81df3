"""Panels in the radius on which a radial V is as good as a polynomial."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from hybrid.arrays import Array
from hybrid.landscape.sampling import along_radius
from hybrid.landscape.survey import survey
from hybrid.problem.potential import Potential

_MAX_ADDED = 1500  # a V that oscillates for ever has no last edge
_TOLERANCE = 1e-13  # of ∫|V|, for one panel: near rounding, as shooting's accuracy is
_FAINT = 1e-9  # of V near a landmark: a smaller feature gets no edges of its own
_INTERPOLATED = 1e-6  # of V: an edge at which a merged panel misses it by more marks a feature
_NODES = legendre.leggauss(10)[0]
# Probes hug the edges, because a jump between an edge and the outermost node would go unseen.
_PROBES = np.concatenate([[-1 + 1e-14], (_NODES - 1) / 2, (_NODES + 1) / 2, [1 - 1e-14]])
_TO_COEFFICIENTS = np.linalg.inv(legendre.legvander(_NODES, 9))


def resolving_edges(potential: Potential, center: Array, edges: Array) -> Array:
    """`edges` with more added, until a 10-node Gauss rule on each panel integrates V times a smooth function.

    V is radial about `center`. Jumps and kinks get an edge of their own. At most `_MAX_ADDED` are added.
    """
    landscape = survey(potential)
    if landscape.constant:
        return edges
    with np.errstate(all="ignore"):
        marks = np.linalg.norm(landscape.landmarks - center, axis=1)
        seeded = np.union1d(edges, _around(potential, center, edges, marks))
        heights = np.abs(along_radius(potential, center, (seeded[1:] + seeded[:-1]) / 2))
        mean = np.nan_to_num(heights, posinf=0.0) @ np.diff(seeded) / (edges[-1] - edges[0])
        panels = _Panels(potential, center, edges, 1e-2 * mean)
        resolved = panels.merged(panels.refined(seeded))
    # Nodes inside a smaller panel would round onto a distant centre, where V may be infinite.
    return resolved[(resolved == edges[0]) | (resolved > 1e-13 * np.abs(center).max())]


def _around(potential: Potential, center: Array, edges: Array, marks: Array) -> Array:
    """Edges that close in on each mark down to the width of its feature, which bisection might step over."""
    found = []
    for mark in marks[(marks >= edges[0]) & (marks < edges[-1])]:
        panel = np.searchsorted(edges, mark, side="right")
        offsets = (edges[panel] - edges[panel - 1]) * 0.25 ** np.arange(1, 22)
        values = along_radius(potential, center, np.abs(mark + offsets * np.array([[1.0], [-1.0]])))
        changes = np.nan_to_num(np.abs(np.diff(values))).max(axis=0)
        # Where V is smooth, each step inwards changes it by a quarter as much as the last, or less.
        rough = np.flatnonzero(
            (changes[1:] > changes[:-1] / 2) & (changes[1:] > _FAINT * np.nanmax(np.abs(values)))
        )
        if len(rough):
            used = offsets[: rough[-1] + 3]
            found += [mark, *(mark + used), *(mark - used)]
    added = np.array(found)
    return added[(added > edges[0]) & (added < edges[-1])]


@dataclass(frozen=True)
class _Panels:
    """Splits and merges panels by an error indicator for ∫V."""

    potential: Potential
    center: Array
    given: Array  # the caller's edges
    negligible: float  # a size of V next to which its far tail is nothing

    def values(self, radii: Array) -> Array:
        return along_radius(self.potential, self.center, radii)

    def unresolved(self, left: Array, right: Array) -> np.ndarray:
        """Whether a panel's error counts, next to ∫|V| r^(N−1) dr up to the next given edge."""
        dim = self.potential.dim
        middle, half = (left + right)[:, None] / 2, (right - left)[:, None] / 2
        blur = 4e-16 * (right + np.abs(self.center).min())
        probes = np.clip(middle + half * _PROBES, (left + blur)[:, None], (right - blur)[:, None])
        # The volume's factor makes a polynomial of Coulomb's potential.
        coarse, fine = (
            self.values(radii) * (radii / right[:, None]) ** min(dim - 1, 2)
            for radii in (middle + half * _NODES, probes)
        )
        misfit = np.nan_to_num(np.abs(fine - coarse @ _interpolation(_PROBES).T), posinf=0.0).max(axis=1)
        spread = np.ptp(coarse, axis=1)
        rounding = 1e-14 * np.abs(coarse).max(axis=1) + 8 * blur / half[:, 0] * spread
        # The misfit of degree 9 is about the root of the rule's error, which is of degree 19.
        error = misfit * np.minimum(1.0, 30 * misfit / (spread + misfit))

        outer = self.given[np.searchsorted(self.given, middle[:, 0]).clip(1, len(self.given) - 1)]
        inward = np.abs(self.values(outer[:, None] * np.array([0.13, 0.37, 0.71, 0.97])))
        size = np.nanmax(inward, axis=1, initial=self.negligible)
        share = 2 * half[:, 0] / outer * (right / outer) ** (dim - 1)
        return (misfit > rounding) & (error * share > _TOLERANCE * size) & (half[:, 0] > 16 * blur)

    def refined(self, edges: Array) -> Array:
        left, right = edges[:-1], edges[1:]
        for _ in range(200):
            split = np.flatnonzero(self.unresolved(left, right))
            split = split[np.argsort(left[split])][: max(_MAX_ADDED + len(self.given) - len(edges), 0)]
            if len(split) == 0:
                break
            middle = (left[split] + right[split]) / 2
            edges = np.union1d(edges, middle)
            left, right = np.append(left[split], middle), np.append(middle, right[split])
        return edges

    def merged(self, edges: Array) -> Array:
        """Without the edges that only led the bisection to a jump or a kink."""
        idle = 0
        for sweep in range(200):
            spare = np.flatnonzero(~np.isin(edges, self.given))
            if len(spare) == 0:
                break
            spare = spare[spare % 2 == sweep % 2]
            left, right = edges[spare - 1], edges[spare + 1]
            # A narrow feature at the edge itself would be invisible to the merged panel's nodes.
            values = self.values((left + right)[:, None] / 2 + (right - left)[:, None] / 2 * _NODES)
            basis = _interpolation((2 * edges[spare] - left - right) / (right - left))
            gap = np.abs(np.sum(basis * values, axis=1) - self.values(edges[spare]))
            smooth = gap <= _INTERPOLATED * np.abs(values).max(axis=1) + _TOLERANCE * self.negligible
            spare = spare[smooth & ~self.unresolved(left, right)]
            edges = np.delete(edges, spare)
            idle = 0 if len(spare) else idle + 1
            if idle == 2:
                break
        return edges


def _interpolation(positions: Array) -> Array:
    """The matrix from values at the Gauss nodes to values at `positions` in [−1, 1]."""
    return legendre.legvander(positions, 9) @ _TO_COEFFICIENTS
