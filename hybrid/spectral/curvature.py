"""What L₊ says of a solution: whether a second direction descends, in any symmetry sector, and dm/dλ."""

from dataclasses import dataclass

import numpy as np

from hybrid.spectral.grid import Field
from hybrid.spectral.iterate import Iterate

_PROBE_TOLERANCE = 1e-4  # far below the part that a random field has in any one smooth mode
_LIVES = 0.03  # of the peak
_FELT = 1e-11  # of V under the state: a smaller change under translations is rounding


@dataclass(frozen=True)
class Curvature:
    softest: float  # within the grid's own sector, relative to the preconditioner
    margin: float  # the same over all sectors: if it is small, a finer grid may decide otherwise
    error: float  # of both
    descent: Field | None = None
    mirror: int | None = None  # the axis in which `descent` is odd


def curvature(iterate: Iterate, normal: Field, error: float, seed: int) -> Curvature:
    """Across `normal`, and then odd at each mirror. Being odd at two mirrors only raises the eigenvalues.

    Conjugate gradients from a random field cannot converge without meeting a negative direction, if there is one.
    Eigenvalues within the grid's `error` of zero count as positive, for a symmetry has such.
    """
    hamiltonian, probe = iterate.hamiltonian, _probe(iterate, seed)
    mirrors = [index for index, axis in enumerate(hamiltonian.grid.axes) if axis.parity]
    softest = []
    for mirror in (None, *mirrors):
        sector = hamiltonian if mirror is None else hamiltonian.odd_in(mirror)
        hessian = iterate.hessian_on(sector, normal if mirror is None else None)
        found = hessian.solve(hessian.projected(probe), _PROBE_TOLERANCE, definite=True, shift=error)
        softest.append(found.softest if found.converged or found.descent is not None else error)
        if found.descent is not None:
            return Curvature(softest[0], 0.0, error, found.descent, mirror)
    return Curvature(softest[0], min(softest), error)


def gains_from_shifting(iterate: Iterate) -> bool:
    """Whether ∫V u² is concave along a rigid translation. That shows a barrier too faint for `curvature`."""
    grid, get = iterate.hamiltonian.grid, iterate.hamiltonian.device.get
    density = get(iterate.field) ** 2 / iterate.terms.norm
    potential = get(iterate.hamiltonian.potential)
    varying = potential - density @ potential
    tables = [axis.basis(axis.nodes, 1)[1] for axis in grid.axes]
    weights = grid.roots**2
    slopes = np.array([grid.along(table, density / weights, index) for index, table in enumerate(tables)])
    force = np.array([_slope(grid.slabs(varying, k), axis.nodes) for k, axis in enumerate(grid.axes)])
    stiffness = -(force * weights) @ slopes.T
    mirrored = np.array([bool(axis.parity) for axis in grid.axes])
    stiffness[(mirrored[:, None] | mirrored) & ~np.eye(len(mirrored), dtype=bool)] = 0
    curvatures = np.linalg.eigvals(stiffness).real
    size = abs(iterate.hamiltonian.offset) + density @ np.abs(potential)
    # Differences of V are crude, so only a curvature that stands out among the others counts.
    return bool(
        curvatures.min() < -max(_FELT * size * iterate.wavenumber**2, 0.05 * np.abs(curvatures).max())
    )


def mass_slope(solved: Iterate, tolerance: float) -> float:
    """d(log m)/dλ, from L₊ ∂u/∂λ = u. Its error is the square of the solve's.

    L₊u is a multiple of f(u), so that direction splits off, and L₊ is inverted only across it.
    """
    field, force, terms = solved.field, solved.force, solved.terms
    hessian = solved.hessian_on(solved.hamiltonian, force)
    across = hessian.solve(hessian.projected(field), tolerance, definite=False).solution
    along = -terms.norm / terms.interaction / solved.problem.nonlinearity.scaling.excess
    return along + float(field @ across) / terms.norm


def _probe(iterate: Iterate, seed: int) -> Field:
    """Noise where the state lives or could live."""
    hamiltonian = iterate.hamiltonian
    heights = abs(iterate.field) / hamiltonian.roots
    lives = (heights > _LIVES * float(heights.max())) | (hamiltonian.potential < iterate.multiplier)
    return hamiltonian.device.put(np.random.default_rng(seed).normal(size=hamiltonian.grid.size)) * lives


def _slope(slabs: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    return np.gradient(slabs, nodes, axis=1).ravel()
