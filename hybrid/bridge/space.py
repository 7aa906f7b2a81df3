"""The Lagrange functions that vanish on the boundary, with the two forms that the bridge needs on them."""

from contextlib import AbstractContextManager

import numpy as np
import ufl
from dolfinx import fem
from petsc4py import PETSc
from ufl import dot, grad

from hybrid.arrays import Array
from hybrid.fem.assembly import as_function, assembled_matrix, assembled_vector
from hybrid.fem.compiling import compiled
from hybrid.fem.nodes import Nodes


class Space:
    """Coefficients are data at the nodes, so one compiled form serves every problem and exponent."""

    def __init__(self, nodes: Nodes, degree: int) -> None:
        self.nodes, self.domain, self.degree = nodes, nodes.domain, degree
        self.functions = self.domain.lagrange(degree)
        self.fixed = self.domain.boundary_dofs(self.functions)

    def function(self, vector: Array) -> fem.Function:
        return as_function(self.functions, vector)

    def load(self, flux: Array | None, source: Array) -> Array:
        """φ ↦ ∫ flux·∇φ + source φ."""
        nodes, phi = self.nodes, ufl.TestFunction(self.functions)
        F = nodes.coefficient(np.zeros_like(nodes.points) if flux is None else flux)
        f = nodes.coefficient(source)
        form = (dot(F, grad(phi)) + f * phi) * self.domain.weight * nodes.dx
        return assembled_vector(compiled(form), self.fixed)

    def operator(
        self, diffusion: Array, reaction: Array, diagonal: float = 1.0
    ) -> AbstractContextManager[PETSc.Mat]:
        """−div(diffusion ∇u) + reaction u, where the diffusion is a number or a matrix at each node."""
        nodes, u, phi = self.nodes, ufl.TrialFunction(self.functions), ufl.TestFunction(self.functions)
        K, c = nodes.coefficient(diffusion), nodes.coefficient(reaction)
        form = (dot(K * grad(u), grad(phi)) + c * u * phi) * self.domain.weight * nodes.dx
        return assembled_matrix(compiled(form), self.functions, self.fixed, diagonal)
