"""The energy along the mass-preserving dilations of a solution, from its profile alone."""

import numpy as np

from hybrid import quadrature
from hybrid.arrays import Array
from hybrid.solution import Extent, Solution
from hybrid.solution.whitening import stretch_of


def fibre_map(solution: Solution, dilations: Array) -> Array:
    """φ(t) = t^p A/p + ∫V(c + y/t)|u(c + y)|^p dy / p − t^k B/q, to the accuracy of a picture."""
    problem = solution.problem
    quadratic = dilations**problem.p * solution.kinetic + potential_energies(solution, dilations)
    return (
        quadratic / problem.p
        - dilations**problem.nonlinearity.scaling.dilation * solution.interaction / problem.q
    )


def potential_energies(solution: Solution, dilations: Array) -> Array:
    """∫V|u_t|^p for each dilation t."""
    problem, center, rule = solution.problem, solution.profile.center, _rule(solution)
    density = rule.weights * np.abs(solution(center + rule.points)) ** problem.p
    density *= (
        solution.mass**problem.p / density.sum()
    )  # so that a constant added to V only shifts the result
    # `unchecked`, because a widened state may reach where a formula overflows.
    return np.array([density @ problem.potential.unchecked(center + rule.points / t) for t in dilations])


def _rule(solution: Solution) -> quadrature.Rule:
    dim, radial = solution.problem.dim, solution.profile.radial
    stretch = stretch_of(solution.profile, solution.problem.p)
    extent = Extent.of(solution.profile, stretch)
    core, reach = extent.core, extent.reach(solution.problem.p, 1e-8)
    if dim > 3 and not radial:
        return quadrature.sobol_lines(dim, core, reach, 512, 24, np.random.default_rng(0)).stretched(stretch)
    edges = quadrature.graded_edges(core, reach, 200 if radial or dim == 1 else 8, levels=2)
    directions = quadrature.one_direction(dim) if radial else quadrature.sphere(dim, 19)
    return quadrature.shells(*quadrature.gauss_panels(edges, 6), directions).stretched(stretch)
