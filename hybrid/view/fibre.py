"""The energy along the mass-preserving dilations of a solution, from its profile alone."""

import numpy as np

from hybrid import quadrature
from hybrid.arrays import Array
from hybrid.solution import Extent, Solution


def fibre_map(solution: Solution, dilations: Array) -> Array:
    """φ(t) = t^p A/p + ∫V(c + y/t)|u(c + y)|^p dy / p − t^k B/q, to the accuracy of a picture."""
    problem, profile = solution.problem, solution.profile
    rule = _rule(solution)
    density = rule.weights * np.abs(solution(profile.center + rule.points)) ** problem.p
    # `unchecked`, because a widened state may reach where a formula overflows.
    potential = [density @ problem.potential.unchecked(profile.center + rule.points / t) for t in dilations]
    interaction = dilations**problem.k * solution.interaction / problem.q
    return (dilations**problem.p * solution.kinetic + np.array(potential)) / problem.p - interaction


def _rule(solution: Solution) -> quadrature.Rule:
    dim, radial = solution.problem.dim, solution.profile.radial
    extent = Extent.of(solution.profile)
    core, reach = extent.core, extent.reach(solution.problem.p, 1e-8)
    if dim > 3 and not radial:
        return quadrature.sobol_lines(dim, core, reach, 512, 24, np.random.default_rng(0))
    edges = quadrature.graded_edges(core, reach, 200 if radial or dim == 1 else 12, levels=2)
    directions = quadrature.one_direction(dim) if radial else quadrature.sphere(dim, 29)
    return quadrature.shells(*quadrature.gauss_panels(edges, 6), directions)
