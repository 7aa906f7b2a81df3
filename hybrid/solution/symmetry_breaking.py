"""Whether a radial state lowers its energy by leaving its centre."""

import numpy as np
from scipy import linalg

from hybrid.arrays import Array
from hybrid.landscape.sampling import along_radius
from hybrid.problem import Problem

# Relative changes of V below these are rounding: under the state, and between two single values.
_FELT, _CHANGED = 1e-12, 1e-11
_NEUTRAL = 1.0001  # a translation at V = 0 gains exactly what it costs, up to the rule's error


def is_translation_saddle(
    problem: Problem, center: Array, radii: Array, weights: Array, log_u: Array, log_slope: Array
) -> bool:
    """`radii` rise, and `weights` integrate over R^N, up to a factor; `log_slope` is u′/u."""
    height = np.exp(problem.p * (log_u - log_u.max()))
    reaction = problem.nonlinearity.ratio_slope(log_u)
    return _gains_from_shifting(problem, center, radii, height * log_slope) or _gains_from_a_dipole(
        problem, radii, weights * height, log_slope, reaction
    )


def _gains_from_shifting(problem: Problem, center: Array, radii: Array, density_slope: Array) -> bool:
    """The sign of −∫V′ (u^p)′, by differences of V, which see a jump too."""
    potential = along_radius(problem.potential, center, radii)
    pull = density_slope * (radii / radii[-1]) ** (problem.dim - 1)
    stiffness = -np.diff(potential) @ (pull[1:] + pull[:-1])
    if abs(stiffness) > _FELT * np.abs(pull * potential).max():
        return bool(stiffness < 0)
    # The state is too narrow to feel V change in floating point: is V's first change a fall?
    values = along_radius(problem.potential, center, np.ldexp(radii[np.argmax(np.abs(pull))], np.arange(300)))
    changes = (values - values[0])[np.abs(values - values[0]) > _CHANGED * abs(values[0])]
    return bool(len(changes) and changes[0] < 0)


def _gains_from_a_dipole(
    problem: Problem, radii: Array, density: Array, log_slope: Array, reaction: Array
) -> bool:
    """Whether moving mass to one side lowers the energy, as on a ring, where a rigid shift does not.

    The second variation along u · g(r) · x₁/r needs no V, because u solves the equation.
    `reaction` is the derivative of f(u)/u^(p−1) in log u.
    """
    p, dim = problem.p, problem.dim
    lengths = radii[np.argmax(density)] * np.geomspace(0.03, 4, 14)[:, None]
    g = np.tanh(radii / lengths)
    slopes, weights = (1 - g**2) / lengths, density * (np.abs(log_slope) + 1e-300) ** (p - 2)
    cost = (p - 1) * (slopes * weights) @ slopes.T + (dim - 1) * (g * weights / radii**2) @ g.T
    gain = (g * density * reaction) @ g.T
    # The trial functions are nearly dependent, and two humps with nothing between them part at no cost.
    cost[np.diag_indices_from(cost)] += 1e-11 * np.diag(cost) + 1e-12 * np.diag(gain)
    return bool(linalg.eigvalsh(gain, cost)[-1] > _NEUTRAL)
