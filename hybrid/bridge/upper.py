"""The upper bound. For any H(div) field σ with σ·n = 0, R(φ) = ∫ (F − σ)·∇φ + (f − div σ) φ."""

import math
from contextlib import ExitStack

import numpy as np
import ufl
from dolfinx import fem
from dolfinx.fem import petsc
from ufl import dot

from hybrid.arrays import Array
from hybrid.bridge.state import State, modulus
from hybrid.fem import krylov
from hybrid.fem.assembly import as_function, as_vec, assembled_matrix, assembled_vector, destroying, times
from hybrid.fem.compiling import compiled
from hybrid.fem.nodes import Nodes

_DIVERGENCE_WEIGHT = 0.3
_SHARES = (0.0, 0.5, 0.9, 1.0)  # of a cell's defect, tried for the Poincaré inequality


def fitted_flux(nodes: Nodes, degree: int, flux: Array, divergence: Array, tolerance: float) -> fem.Function:
    """The Raviart–Thomas field σ nearest to `flux` whose divergence is near `divergence`.

    The divergence is weighted by the cell size, so the fit is local and its condition independent of the mesh.
    """
    domain = nodes.domain
    space = domain.fluxes(degree)
    fixed = domain.boundary_dofs(space, with_origin=True)
    h2 = fem.Function(fem.functionspace(domain.mesh, ("DG", 0)))
    sizes = np.minimum(domain.diameters, math.pi / domain.length)
    h2.x.array[h2.function_space.dofmap.list[:, 0]] = _DIVERGENCE_WEIGHT * sizes**2
    sigma, tau, div = ufl.TrialFunction(space), ufl.TestFunction(space), domain.div
    dx = nodes.dx if domain.radial else ufl.dx
    form = (dot(sigma, tau) + h2 * div(sigma) * div(tau)) * domain.weight * dx
    wanted = dot(nodes.coefficient(flux), tau) + h2 * nodes.coefficient(divergence) * div(tau)
    load = assembled_vector(compiled(wanted * domain.weight * nodes.dx), fixed)
    with (
        assembled_matrix(compiled(form), space, fixed) as matrix,
        krylov.preconditioner(matrix, "jacobi") as jacobi,
    ):
        return as_function(space, krylov.solve(matrix, jacobi, load, tolerance).vector)


def balancing_flux(assembly: Nodes, excess: Array) -> fem.Function:
    """A small lowest-order field whose divergence has nearly the integral `excess` over each cell.

    It minimises the dual norm of the field and of what is left, with a lumped mass: a diffusion between cells.
    """
    domain = assembly.domain
    fluxes, cells = domain.fluxes(1), fem.functionspace(domain.mesh, ("DG", 0))
    fixed, order = domain.boundary_dofs(fluxes, with_origin=True), np.argsort(cells.dofmap.list[:, 0])
    sigma, tau, dx = ufl.TrialFunction(fluxes), ufl.TestFunction(fluxes), assembly.dx
    outflow = compiled(domain.div(sigma) * ufl.TestFunction(cells) * domain.weight * dx)
    with ExitStack() as stack:
        mass = stack.enter_context(
            assembled_matrix(compiled(dot(sigma, tau) * domain.weight * dx), fluxes, fixed)
        )
        with destroying(mass.getDiagonal()) as diagonal:
            conductance = 1 / diagonal.array
        conductance[fixed[fixed < len(conductance)]] = 0
        divergence = stack.enter_context(destroying(petsc.assemble_matrix(outflow)))
        divergence.assemble()
        gradient = stack.enter_context(destroying(divergence.copy())).transpose()
        gradient.diagonalScale(L=stack.enter_context(as_vec(conductance, mass)))
        laplacian = stack.enter_context(destroying(divergence.matMult(gradient)))
        leak = domain.length**2 * assembly.weights.sum(axis=1)[order]
        laplacian.setDiagonal(stack.enter_context(as_vec(leak, mass)), addv=True)
        amg = stack.enter_context(krylov.preconditioner(laplacian))
        return as_function(fluxes, times(gradient, krylov.solve(laplacian, amg, excess[order], 1e-12).vector))


def cell_bounds(state: State, nodes: Nodes, flux: Array, source: Array, defect: Array) -> Array:
    """Numbers b for this rank's cells with ∫ flux·∇φ + source φ ≤ (Σ b)^(1/p′) ‖φ‖ for every φ.

    The mean-free part of `defect`, which is a part of `source`, may be paid for with ∇φ instead of φ. On a
    convex cell of diameter h that costs h/π_p, also under the log-concave weight r^(N−1).
    """
    p, power = state.p, state.conjugate

    def powers(values: Array) -> Array:
        return nodes.cell_integrals(np.abs(values) ** power)

    pi_p = 2 * math.pi * (p - 1) ** (1 / p) / (p * math.sin(math.pi / p))
    swing = defect - (nodes.cell_integrals(defect) / nodes.weights.sum(axis=1))[:, None]
    flux_norm = powers(modulus(flux)) ** (1 / power)
    swing_norm = nodes.domain.diameters / pi_p * powers(swing) ** (1 / power)
    choices = [
        (flux_norm + share * swing_norm) ** power + powers((source - share * swing) / state.length)
        for share in _SHARES
    ]
    return np.min(choices, axis=0)
