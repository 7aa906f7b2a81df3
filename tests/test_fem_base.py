"""Meshes, quadrature nodes, form compilation and Krylov solvers, against closed forms."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import ufl

from hybrid.bridge.fluxes import Fluxes
from hybrid.fem import krylov
from hybrid.fem.assembly import as_function, assembled_matrix, owned
from hybrid.fem.ball import ball, diameters, marched_edges
from hybrid.fem.compiling import compiled
from hybrid.fem.domain import Domain
from hybrid.fem.nodes import Nodes
from hybrid.fem.space import Space
from hybrid.parallel import ALONE


def size(r):
    return 0.3 + 0.4 * r


def domain_of(dim, radial):
    if radial:
        return Domain.ray(marched_edges(8, size), np.zeros(dim), 1.0, ALONE)
    return Domain.ball(8, size, np.zeros(dim), 1.0, ALONE)


@pytest.mark.parametrize("dim", [2, 3])
def test_a_steeply_graded_ball_is_fine_at_its_centre_and_the_same_each_time(dim, capfd):
    handler = signal.getsignal(signal.SIGINT)
    first, second = (ball(dim, 300, lambda r: 0.05 + 0.6 * r) for _ in range(2))
    corners = first.vertices[first.cells]
    assert diameters(corners)[np.linalg.norm(corners, axis=2).min(axis=1) == 0].max() < 0.25
    assert np.array_equal(first.vertices, second.vertices) and np.array_equal(first.cells, second.cells)
    assert signal.getsignal(signal.SIGINT) is handler
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("dim", "radial"), [(1, False), (2, False), (3, False), (1, True), (7, True)])
def test_nodes_integrate_a_gaussian_and_obey_the_divergence_theorem(dim, radial):
    coarse = domain_of(dim, radial)
    domain = coarse.refined(coarse.diameters < 0.6)
    nodes = Nodes(domain, 8)
    gaussian = np.exp(-np.sum(nodes.points**2, axis=-1))
    assert nodes.weights.min() > 0
    assert nodes.integral(gaussian) == pytest.approx(np.pi ** (dim / 2), rel=1e-4)

    def random_function(space):
        function = as_function(space, np.random.default_rng(0).normal(size=space.dofmap.index_map.size_local))
        function.x.array[domain.boundary_dofs(space, with_origin=True)] = 0
        return function

    nodes = Nodes(domain, 12)
    values, gradients = nodes.sample(random_function(domain.lagrange(3)))
    space = domain.fluxes(3)
    fluxes, sigma = Fluxes(nodes, space), owned(random_function(space))
    flux, divergence = fluxes.sample(sigma)
    by_parts = -nodes.integral(np.sum(flux * gradients, axis=-1))
    assert nodes.integral(divergence * values) == pytest.approx(by_parts, rel=1e-9)
    assert fluxes.load(-gradients, values) @ sigma == pytest.approx(2 * by_parts, rel=1e-9)


def test_a_bordered_solve_copes_with_a_singular_indefinite_operator():
    # −u″ + (y² − 3)u has the eigenvalues −2, 0, 2, … on the Hermite functions h₀, h₁, h₂, …
    domain = Domain.ball(8, lambda r: 0.1, np.zeros(1), 1.0, ALONE)
    nodes, space = Nodes(domain, 10), domain.lagrange(4)
    fixed, y = domain.boundary_dofs(space), nodes.points[..., 0]
    h0, h1, h2 = (factor * np.exp(-(y**2) / 2) for factor in (1, y, 2 * y**2 - 1))
    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)

    def operator(values):
        form = (ufl.dot(ufl.grad(u), ufl.grad(v)) + nodes.coefficient(values) * u * v) * nodes.dx
        return assembled_matrix(compiled(form), space, fixed)

    def load(values):
        return Space(nodes, 4).load(None, values)

    with operator(y**2 - 3) as matrix, operator(y**2 + 1) as positive, krylov.preconditioner(positive) as amg:
        system = krylov.Bordered(matrix, amg, load(h1)[None])
        solved, multipliers = system.solve(load(h0 + 5 * h1 + h2), np.array([nodes.integral(h1**2)]), 1e-10)
    assert solved.converged
    assert multipliers == pytest.approx([5])
    assert nodes.sample(as_function(space, solved.vector))[0] == pytest.approx(h1 + (h2 - h0) / 2, abs=1e-6)


LENGTH_OF_AN_INTERVAL = """
import numpy, ufl
from dolfinx import fem
from hybrid.fem.compiling import compiled
from hybrid.fem.domain import Domain
from hybrid.fem.space import Space
from hybrid.parallel import ALONE
domain = Domain.ray(numpy.array([0.0, 2.0]), numpy.zeros(1), 1.0, ALONE)
print(fem.assemble_scalar(compiled(1 * ufl.dx(domain.mesh))))
"""


def test_forms_compile_after_a_killed_compiler_and_without_a_writable_cache(tmp_path):
    def length(cache):
        environment = dict(os.environ, XDG_CACHE_HOME=str(cache))
        command = [sys.executable, "-c", LENGTH_OF_AN_INTERVAL]
        return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)

    assert length(tmp_path) == 2
    (mark,) = tmp_path.rglob("*.c.cached")
    for lost in (mark, *tmp_path.rglob("*.so")):  # to a kill, and to a cache cleaner
        lost.unlink()
        assert length(tmp_path) == 2
    assert length(mark / "below a file") == 2
