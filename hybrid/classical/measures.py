"""A matched profile's figures, and the checks that it must pass, on nodes that the matching never saw."""

import numpy as np

from hybrid.arrays import Array
from hybrid.classical.equation import RadialEquation
from hybrid.classical.matching import STAGES, Matched
from hybrid.classical.panels import turning_points
from hybrid.errors import NotConverged
from hybrid.problem import Settings
from hybrid.problem.sampling import along_radius
from hybrid.quadrature import gauss_panels, sphere_area
from hybrid.solution import Solution
from hybrid.solution.integrals import Integrals, signed_power

_LARGEST_DEFECT = 1e-7


def checked_solution(equation: RadialEquation, matched: Matched, settings: Settings) -> Solution:
    problem, profile = equation.problem.replace(multiplier=equation.multiplier), matched.profile
    p, q, dim = problem.p, problem.q, problem.dim
    radii, weights = gauss_panels(profile.edges, STAGES + 5)
    w, y = profile.at_radii(radii)
    potential = equation.potential(radii)
    w_slope, y_slope = equation.slopes(radii, potential - equation.multiplier, w, y)
    density = np.exp(p * w + (dim - 1) * np.log(radii) + np.log(sphere_area(dim) * weights))
    reaction = np.exp((q - p) * w)
    norm, kinetic, interaction = density.sum(), density @ (y * w_slope), density @ reaction
    if not all(1e-290 < value < 1e290 for value in (norm, kinetic, interaction)):
        raise NotConverged(
            f"At λ = {equation.multiplier:.7g} the state's peak is about 1e{w.max() / np.log(10):.0f}, "
            "and its integrals leave the range of floating point. Rescale the problem, or move q away from p."
        )

    # `Integrals.of` would load torch for ∇V, which also misses a jump; differences of V do not.
    varying = potential - density @ potential / norm
    pull = density / weights * p * w_slope
    stiffness = float(-np.diff(potential) @ (pull[1:] + pull[:-1]) / (2 * dim))
    resolved = abs(stiffness) > 1e-13 * np.abs(pull * potential).max()
    summits = np.append(0.0, turning_points(profile))
    heights = profile.at_radii(summits)[0]
    integrals = Integrals(
        problem,
        norm=float(norm),
        kinetic=float(kinetic),
        interaction=float(interaction),
        potential=float(density @ potential),
        virial=float(-(density * varying) @ (dim + p * radii * w_slope)),
        force=np.zeros(dim),
        center=profile.center,
        stiffness=stiffness * np.eye(dim),
        summit=profile.center + summits[np.argmax(heights)] * np.eye(dim)[0],
    )
    defects = integrals.defects(equation.multiplier)
    defects["residual_defect"] = float(density @ np.abs(profile.y_slope(radii) - y_slope) / kinetic)
    for name, defect in defects.items():
        if not defect < _LARGEST_DEFECT:
            raise NotConverged(
                f"Shooting at λ = {equation.multiplier:.7g} left a {name.replace('_', ' ')} of {defect:.1e}. "
                "The potential is too rough, or too large next to the state's kinetic energy: "
                "smooth it, or remove its constant part."
            )
    lopsided = _gains_from_leaning(equation, radii, density, w_slope, reaction)
    return Solution(
        problem=problem,
        settings=settings,
        profile=profile,
        energy=integrals.energy,
        multiplier=equation.multiplier,
        mass=integrals.mass,
        kinetic=integrals.kinetic,
        interaction=integrals.interaction,
        peak=float(np.exp(heights.max())),
        center=tuple(profile.center.tolist()),
        mass_slope=matched.mass_slope,
        translation_saddle=(stiffness < 0 if resolved else _on_a_summit(equation, integrals.width))
        or lopsided,
        diagnostics={**defects, "panels": len(profile.edges) - 1},
    )


def _on_a_summit(equation: RadialEquation, width: float) -> bool:
    """For a state too narrow to feel V change in floating point: whether V's first change is a fall."""
    values = along_radius(
        equation.problem.potential, equation.center, np.ldexp(width, np.arange(300), dtype=float)
    )
    changes = (values - values[0])[np.abs(values - values[0]) > 1e-11 * abs(values[0])]
    return bool(len(changes) and changes[0] < 0)


def _gains_from_leaning(
    equation: RadialEquation, radii: Array, density: Array, w_slope: Array, reaction: Array
) -> bool:
    """Whether moving mass to one side lowers the energy, as on a ring, where a rigid shift does not.

    The second variation along u · g(r) · x₁/r needs no V, because u solves the equation.
    """
    p, q, dim = equation.problem.p, equation.problem.q, equation.problem.dim
    lengths = radii[np.argmax(density)] * np.array([[0.1], [0.3], [1.0], [3.0]])
    g = np.tanh(radii / lengths)
    bending = (p - 1) * ((1 - g**2) / lengths) ** 2 + (dim - 1) * (g / radii) ** 2
    cost = bending @ (density * signed_power(np.abs(w_slope) + 1e-300, p - 2))
    return bool(np.any((q - p) * g**2 @ (density * reaction) > 1.001 * cost))
