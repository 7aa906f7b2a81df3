import math
import sys
from pathlib import Path

import numpy as np
import pytest
from launching import mpirun
from references import ROWS, energy_error, problem_of, refused
from scipy import integrate, linalg, special
from sweeping import random_radial_problem

import hybrid
from hybrid.problem import Problem
from hybrid.quadrature import gauss_panels, graded_edges, one_direction, shells, sphere_area
from hybrid.shooting.profile import ShootingProfile
from hybrid.solution.integrals import strong_residual

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from shooting_accuracy import round_trip

RADIAL = [(name, given) for name, row in ROWS.items() if "peak" in row for given in ("multiplier", "mass")]
RADIAL.remove(("Townes (mass-critical)", "mass"))


def solved(state="auto", **problem):
    return hybrid.solve(Problem(**problem), method="shooting", state=state)


@pytest.mark.parametrize(("name", "given"), RADIAL)
def test_reference_rows(name, given):
    row, problem = ROWS[name], problem_of(name, given)
    solution = hybrid.solve(problem, method="shooting", state=row.get("state", "auto"))
    assert energy_error(solution, row["energy"]) < 1e-11
    for key in ("multiplier", "mass", "peak"):
        assert getattr(solution, key) == pytest.approx(row[key], rel=1e-10)
    for key in row.keys() & {"state", "translation_saddle"}:
        assert getattr(solution, key) == row[key]
    assert solution.problem == problem


@pytest.mark.parametrize(("q", "b"), [(4, 1.0), (2.1, 1e-3), (12, 1e40)])
def test_the_profile_on_the_line_is_the_exact_one_into_the_far_tail(q, b):
    solution = solved(dim=1, q=q, multiplier=-b)
    x, rate = np.linspace(-400, 400, 4001) / math.sqrt(b), (q - 2) * math.sqrt(b) / 2
    exact = (q * b / 2) ** (1 / (q - 2)) * np.exp(
        -2 / (q - 2) * (np.logaddexp(rate * x, -rate * x) - math.log(2))
    )
    slope = -math.sqrt(b) * np.tanh(rate * x) * exact
    assert np.abs(solution(x[:, None]) - exact).max() < 1e-12 * exact.max()
    assert np.abs(solution.gradient(x[:, None])[:, 0] - slope).max() < 1e-11 * np.abs(slope).max()
    assert np.log(solution(x[:, None])) == pytest.approx(np.log(exact), rel=1e-2, abs=1e-10)


@pytest.mark.parametrize(("p", "q"), [(1.2, 3), (1.5, 2), (3, 7), (5, 6)])
def test_the_p_laplacian_on_the_line_follows_its_first_integral(p, q):
    """(p−1)|u′|^p = u^p − (p/q) u^q gives the peak, and the mass as a beta function."""
    solution = solved(dim=1, p=p, q=q, multiplier=-1)
    peak = (q / p) ** (1 / (q - p))
    norm = 2 * (p - 1) ** (1 / p) * peak**p / (q - p) * special.beta(p / (q - p), 1 - 1 / p)
    assert (solution.peak, solution.mass) == pytest.approx((peak, norm ** (1 / p)), rel=1e-11)


@pytest.mark.parametrize(
    ("problem", "jump"),
    [
        ({"q": 4, "potential": "-1/r", "multiplier": -1}, 1.0),
        ({"q": 4, "potential": "-2*(r < 1.3)", "mass": 3}, 1.3),
        ({"p": 3, "q": 5, "potential": "2*(r < 1.3)", "multiplier": -1}, 1.3),
        ({"q": 4, "potential": "1/(1+r^2)", "mass": 50}, 1.0),
        ({"dim": 20, "p": 5, "q": 6.6, "potential": "r^2", "multiplier": 1}, 1e-2),
    ],
)
def test_an_independent_integrator_follows_the_profile(problem, jump):
    solution = solved(**problem)
    p, q, dim = solution.problem.p, solution.problem.q, solution.problem.dim
    axis = np.eye(dim)[:1]

    def slopes(r, state):
        u, flux = state
        barrier = solution.problem.potential(r * axis)[0] - solution.multiplier
        force = barrier * u ** (p - 1) - u ** (q - 1) - (dim - 1) * flux / r
        return np.sign(flux) * abs(flux) ** (1 / (p - 1)), force

    def state_at(r):
        slope = solution.gradient(r * axis)[0, 0]
        return [solution(r * axis)[0], np.sign(slope) * abs(slope) ** (p - 1)]

    path = integrate.solve_ivp(
        slopes, (jump / 20, 1.2 * jump), state_at(jump / 20), "DOP853", rtol=1e-13, atol=1e-30
    )
    assert path.y[:, -1] == pytest.approx(state_at(1.2 * jump), rel=1e-8)


def test_a_heavy_state_on_a_bump_peaks_off_the_origin():
    light, heavy = (solved(q=4, potential="1/(1+r^2)", mass=mass) for mass in (10, 50))
    assert light([[0, 0, 0]])[0] == pytest.approx(light.peak, rel=1e-14)
    assert heavy(np.linspace(0, 200, 20001)[:, None] * np.eye(3)[0]).max() == pytest.approx(
        heavy.peak, rel=1e-7
    )
    assert heavy([[0, 0, 0]])[0] < heavy.peak / 2
    assert heavy.translation_saddle


def test_a_tall_bump_pushes_the_state_onto_a_distant_ring():
    solution = solved(dim=2, p=3.63, q=4.1745, multiplier=-0.0255, potential="1.46/(1+(r/2.06)^2)")
    assert solution([[0, 0]])[0] < 1e-3 * solution.peak


def test_the_mass_slope_is_the_derivative_along_the_branch():
    below, at, above = (solved(p=2.5, q=6, potential="r^2", multiplier=1 + step) for step in (-1e-4, 0, 1e-4))
    assert at.mass_slope == pytest.approx(math.log(above.mass / below.mass) / 2e-4, rel=1e-6)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_peaks_obey_the_scaling_law(scale):
    row = ROWS["bump"]
    solution = solved(q=4, multiplier=-(scale**2), potential="s^2/(1 + (s*r)^2)", parameters={"s": scale})
    assert (solution.peak / scale, solution.energy / scale) == pytest.approx(
        (row["peak"], row["energy"]), rel=1e-11
    )


def test_a_moved_potential_moves_the_state():
    solution = solved(q=4, mass=ROWS["well"]["mass"], potential="-exp(-((x-500)^2 + (y+3)^2 + (z-1)^2))")
    assert solution.center == (500, -3, 1)
    assert energy_error(solution, ROWS["well"]["energy"]) < 1e-11


def test_a_spike_acts_as_its_integral():
    """−u″ − δ u = −u + u³ has u = √2 sech(|x| + artanh ½), with ∫u² = 2."""
    solution = solved(dim=1, q=4, multiplier=-1, potential="-1e8/sqrt(pi) * exp(-(1e8*x)^2)")
    assert solution.mass**2 == pytest.approx(2, rel=1e-7)


def test_a_hard_wall_gives_the_balls_eigenvalue():
    solution = solved("minimizer", q=4, mass=1e-4, potential="1e8*(r > 2)")
    assert solution.multiplier == pytest.approx((math.pi / (2 + 1e-4)) ** 2, rel=1e-8)


def test_a_radial_state_on_a_ring_is_a_saddle_unless_it_is_nearly_linear():
    light, heavy = (solved(dim=2, q=4, mass=mass, potential="(r^2 - 9)^2") for mass in (0.1, 5))
    assert heavy([[3, 0]])[0] > 0.9 * heavy.peak
    assert (light.translation_saddle, heavy.translation_saddle) == (False, True)


def least_actions(problem, multiplier, radii):
    """On a fine grid, by inverse iteration from a hump at each of the radii."""
    edges = np.linspace(0, 16, 1601)
    r, area = (edges[1:] + edges[:-1]) / 2, sphere_area(problem.dim)
    volumes, links = (
        area * np.diff(edges**problem.dim) / problem.dim,
        area * edges[1:] ** (problem.dim - 1) / 0.01,
    )
    barrier = problem.potential(r[:, None] * np.eye(problem.dim)[0]) - multiplier
    bands = [np.append(0, -links[:-1]), links + np.append(0, links[:-1]) + volumes * barrier]
    factor, u, q = linalg.cholesky_banded(bands), np.exp(-4 * (r[:, None] - radii) ** 2), problem.q
    for _ in range(200):
        source = volumes[:, None] * u ** (q - 1)
        u = linalg.cho_solve_banded((factor, False), source)
        u = u * ((u * source).sum(axis=0) / (volumes @ u**q)) ** (1 / (q - 2)) + 1e-50
    return (1 / 2 - 1 / q) * volumes @ u**q


@pytest.mark.parametrize(
    ("dim", "depths", "multiplier", "winner"),
    [
        (1, (5, 5.6, 4), -3.9, 1),  # V < λ at the centre, where the ring's state has a hump of its own
        (1, (5, 4, 5.6), -3.9, 2),
        (1, (5, 4, 5.6), -6, 0),
        (2, (7, 4, 5.4), -3.6, 2),
        (2, (11, 4.4, 5.7), -11.3, 0),
    ],
)
def test_among_several_rings_the_state_of_least_action_is_found(dim, depths, multiplier, winner):
    radii = np.array([0.0, 4.0, 8.0])
    potential = " ".join(
        f"- {depth}*exp(-(r - {radius})^2)" for depth, radius in zip(depths, radii, strict=True)
    )
    problem = Problem(dim=dim, q=3, multiplier=multiplier, potential=potential)
    actions = least_actions(problem, multiplier, radii)
    assert actions[winner] == pytest.approx(actions.min()) and np.ptp(actions) > 0.1 * actions.min()
    found = hybrid.solve(problem, method="shooting", symmetry="radial")
    assert found.action == pytest.approx(actions.min(), rel=5e-3)


@pytest.mark.parametrize("mass", [1.5, 2.5, 3.5])
def test_among_several_rings_the_state_of_least_energy_is_found(mass):
    """For a subcritical power, that is the least over λ of the least action plus λm²/2."""
    problem = Problem(dim=1, q=3, mass=mass, potential="-5*exp(-x^2) - 5.6*exp(-(r - 5)^2)")
    found = hybrid.solve(problem, method="shooting", symmetry="radial")
    energies = [
        least_actions(problem, multiplier, np.array([0.0, 5.0])).min() + multiplier * mass**2 / 2
        for multiplier in found.multiplier + np.array([0, -0.9, -0.6, -0.3, 0.2, 0.4, 0.6])
        if multiplier < -3.7
    ]
    assert found.energy == pytest.approx(min(energies), abs=1e-3 * found.kinetic)


@pytest.mark.parametrize("name", ["bump", "p = 1.5", "p = 3"])
def test_the_profile_has_a_p_laplacian_and_survives_saving(name):
    solution = hybrid.solve(problem_of(name, "multiplier"), method="shooting")
    profile = ShootingProfile.from_arrays(solution.profile.to_arrays())
    rule = shells(*gauss_panels(graded_edges(0.3, 30, 30, 4), 7), one_direction(solution.problem.dim))
    assert strong_residual(solution.problem, profile, -1.0, rule)[1] < 1e-10 * solution.kinetic
    assert np.array_equal(profile.values(rule.points), solution(rule.points))


@pytest.mark.parametrize(
    ("problem", "settings", "cause"),
    [
        ({"potential": "x^2 + y^2 + 2*z^2"}, {}, "unsupported"),
        ({}, {"symmetry": "none"}, "unsupported"),
        ({"potential": "1/r^2"}, {}, "unsupported"),
        ({"potential": "1/((x-1)^2 + (y-2)^2 + (z-3)^2)"}, {}, "unsupported"),
        ({"potential": "1/r^6 + r^2"}, {}, "unsupported"),
        ({"potential": "r^2", "multiplier": 3.5}, {}, "above-spectrum"),
        ({"potential": "r^2", "multiplier": 2}, {"state": "mountain-pass"}, "not-on-branch"),
        ({}, {"state": "minimizer"}, "no-such-state"),
        ({"q": 3}, {"state": "mountain-pass"}, "no-such-state"),
    ],
)
def test_refusals(problem, settings, cause):
    with refused(cause):
        hybrid.solve(Problem(**{"q": 4, "multiplier": -1} | problem), method="shooting", **settings)


def test_random_problems_come_back_by_mass():
    rng = np.random.default_rng(1)
    outcomes = [round_trip(random_radial_problem(rng, 20, (1.2, 5.0))) for _ in range(8)]
    assert sum(outcome == "solved" for outcome, _ in outcomes) >= 6
    assert max(error for _, error in outcomes) < 1e-10


def test_every_rank_gets_the_solution():
    script = (
        "import hybrid; from hybrid.process.parallel import world;"
        "energies = world().gather(hybrid.solve(hybrid.Problem(q=4, multiplier=-1), method='shooting').energy);"
        "world().rank or print(*energies)"
    )
    energies = [float(word) for word in mpirun(2, sys.executable, "-c", script).stdout.split()]
    assert energies == pytest.approx([ROWS["free cubic"]["energy"]] * 2, rel=1e-11)


def test_a_state_too_wide_to_shoot_is_refused():
    with pytest.raises(hybrid.NotConverged):
        hybrid.solve(hybrid.Problem(dim=1, q=4, mass=1e-200), method="shooting")
