"""The network's profile is right at a singularity of V, where an energy cannot see it."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import hybrid
from hybrid import NotConverged, Problem


def on_axis(radii, dim=3):
    return np.asarray(radii, dtype=float)[:, None] * np.eye(dim)[0]


def test_the_profile_reaches_its_peak(tmp_path):
    solution = hybrid.solve(Problem(dim=3, q=4, multiplier=-1, potential="-1/r^1.5"), method="ritz")
    assert solution(on_axis([0]))[0] == solution.peak == pytest.approx(4.403462, rel=2e-6)
    solution.save(tmp_path)
    points = on_axis([0, 1e-30, 1e-9, 1e-3, 1])
    assert np.array_equal(hybrid.load(tmp_path)(points), solution(points))
    assert np.isfinite(solution.gradient(points)).all()
    assert hybrid.verify(solution).error_l2 < 1e-5


@pytest.mark.parametrize(
    ("dim", "p", "strength", "order"), [(3, 2, 0.1, 1.9), (3, 2.5, 0.5, 1.5), (2, 2, 0.5, 1), (3, 2, -1, 1)]
)
def test_the_cusp_obeys_the_radial_equation(dim, p, strength, order):
    """Integrated outwards from the peak, with the flux y = r^(p−1) |u′/u|^(p−2) u′/u against t = log r."""
    problem = Problem(dim=dim, p=p, q=4, multiplier=-2, potential=f"-{strength}/r^{order} + r^2")
    solution = hybrid.solve(problem, method="ritz", symmetry="radial")

    def rates(t, state):
        logarithm, flux = state
        reaction = -strength * np.exp((p - order) * t) + np.exp(p * t) * (
            np.exp(2 * t) + 2 - np.exp((4 - p) * logarithm)
        )
        slope = np.sign(flux) * abs(flux) ** (1 / (p - 1))
        return slope, reaction - (dim - p + (p - 1) * slope) * flux

    times, top = np.linspace(-200, -2, 100), np.log(solution(on_axis([0], dim))[0])
    exact = solve_ivp(rates, (-250, -2), (top, 0), "LSODA", times, rtol=1e-10, atol=1e-16, max_step=1).y[0]
    assert solution(on_axis(np.exp(times), dim)) == pytest.approx(np.exp(exact), rel=1e-4)


def test_a_cusp_far_from_the_origin():
    problem = Problem(dim=3, q=4, multiplier=-1, potential="-1/((x-3)^2 + (y+20)^2 + (z-1)^2)^0.75")
    solution = hybrid.solve(problem, method="ritz")
    assert solution([[3, -20, 1]])[0] == pytest.approx(4.403462, rel=5e-4)


def test_a_cusp_without_symmetry_is_refused():
    """It is too faint to show in the energy, but raises u by 2%."""
    problem = Problem(dim=3, q=4, multiplier=-1, potential="-exp(-x^2-2*y^2-z^2) - 1e-3/r^1.95")
    with pytest.raises(NotConverged, match="fem"):
        hybrid.solve(problem, method="ritz", accuracy="low")
