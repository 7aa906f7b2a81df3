"""The neural solver against reference values, shooting, scaling laws and manufactured solutions."""

from functools import partial

import numpy as np
import pytest
import torch
from references import RADIAL, ROWS, energy_error, moved, problem_of, refused

import hybrid
from hybrid import Problem

solve = partial(hybrid.solve, method="ritz")


def assert_matches(solution, row, energy, multiplier):
    assert energy_error(solution, row["energy"]) < energy
    assert solution.multiplier == pytest.approx(row["multiplier"], rel=multiplier)
    assert solution.translation_saddle == row.get("translation_saddle", solution.translation_saddle)


@pytest.mark.parametrize("name", [name for name in RADIAL if not name.startswith("Townes")])
def test_radial_rows_by_mass(name):
    row = ROWS[name]
    solution = solve(problem_of(name), state=row.get("state", "auto"), seed=len(name))
    assert_matches(solution, row, energy=1e-10, multiplier=1e-7)
    assert solution.profile.radial
    assert solution.peak == pytest.approx(row["peak"], rel=1e-5)
    assert solution.state == row.get("state", solution.state)


@pytest.mark.parametrize("name", RADIAL)
def test_radial_rows_by_multiplier(name):
    row, problem = ROWS[name], problem_of(name, "multiplier")
    solution, reference = solve(problem), solve(problem, method="shooting")
    assert solution.action == pytest.approx(reference.action, rel=1e-9)
    assert energy_error(solution, row["energy"]) < 1e-6
    assert solution.mass == pytest.approx(row["mass"], rel=1e-6)
    assert hybrid.compare(solution, reference).profile < (1e-6 if row["p"] == 2 else 1e-5)
    assert (solution.state, solution.translation_saddle) == (reference.state, reference.translation_saddle)
    assert solution.mass_slope == pytest.approx(reference.mass_slope, rel=1e-4, abs=1e-8)


@pytest.mark.parametrize("name", ["free cubic", "bump", "line"])
def test_high_accuracy_goes_past_what_an_energy_resolves(name):
    solution = solve(problem_of(name), accuracy="high")
    errors = hybrid.compare(solution, solve(problem_of(name), method="shooting"))
    assert errors.profile < 1e-8
    assert errors.multiplier < 1e-10
    assert errors.energy < 1e-12


@pytest.mark.parametrize("name", ["p = 1.5", "free cubic", "p = 3"])
@pytest.mark.parametrize("factor", [0.1, 10])
def test_energy_follows_the_power_law_in_the_mass(name, factor):
    problem = problem_of(name, mass=factor * ROWS[name]["mass"])
    p, q, k = problem.p, problem.q, problem.dim * (problem.q - problem.p) / problem.p
    power = p - p * (q - p) / (k - p)
    assert solve(problem).energy == pytest.approx(ROWS[name]["energy"] * factor**power, rel=1e-9)


def test_two_wells():
    row, solution = ROWS["two wells"], solve(problem_of("two wells"))
    assert_matches(solution, row, energy=1e-7, multiplier=1e-6)
    assert solution.center == pytest.approx(row["center"], abs=1e-6)


def test_two_bumps_rotated_and_moved_give_a_saddle():
    row = ROWS["two bumps"]
    solution = solve(problem_of("two bumps", potential=moved(row["potential"])), seed=3)
    assert_matches(solution, row, energy=1e-7, multiplier=1e-6)
    assert np.linalg.norm(np.subtract(solution.center, (3, -4, 0))) == pytest.approx(
        np.linalg.norm(row["center"]), abs=1e-6
    )


def test_anisotropic_well_in_the_plane():
    name = "anisotropic well, plane"
    assert_matches(solve(problem_of(name)), ROWS[name], energy=1e-8, multiplier=1e-6)


@pytest.mark.parametrize(("p", "q"), [(1.5, 3.2), (2, 6), (2.5, 7)])
def test_off_centre_radial_potential_without_symmetry(p, q):
    problem = Problem(dim=2, p=p, q=q, multiplier=-1, potential="1/(1 + (x-1)^2 + (y+2)^2)")
    reference = solve(problem, method="shooting")
    solution = solve(problem.replace(mass=reference.mass), symmetry="none")
    errors = hybrid.compare(solution, reference)
    assert not solution.profile.radial
    assert solution.translation_saddle
    assert errors.energy < 1e-7
    assert errors.multiplier < 1e-6
    assert errors.profile < 1e-4


def test_manufactured_solution_without_symmetry():
    def profile(x):
        return 2 * torch.exp(0.2 * torch.tanh(x[:, 0]) - torch.sqrt(1 + x[:, 0] ** 2 + 1.5 * x[:, 1] ** 2))

    made = hybrid.manufacture(profile, dim=2, p=2, q=3, multiplier=-1)
    solution = solve(Problem(dim=2, q=3, multiplier=-1, potential=made.potential), accuracy="low")
    points = np.random.default_rng(0).normal(size=(50, 2))
    assert solution(points) == pytest.approx(profile(torch.tensor(points)).numpy(), abs=1e-3)
    assert energy_error(solution, made.energy) < 1e-5


def test_monte_carlo_in_four_dimensions():
    name = "anisotropic well, four dimensions"
    solution = solve(problem_of(name), accuracy="low")
    assert 0 < solution.energy_stderr < 1e-4 * solution.kinetic
    assert abs(solution.energy - ROWS[name]["energy"]) < 4 * solution.energy_stderr + 1e-5 * solution.kinetic
    assert solution.multiplier == pytest.approx(-1, rel=1e-3)


def test_a_start_from_another_method_gives_the_same_state():
    start = solve(problem_of("well", mass=4.0), method="shooting")
    assert_matches(solve(problem_of("well"), start=start), ROWS["well"], energy=1e-10, multiplier=1e-7)


def test_a_peak_too_sharp_is_not_blamed_on_a_constant_potential():
    with pytest.raises(hybrid.NotConverged, check=lambda error: error.cause != "rough-potential"):
        solve(Problem(dim=3, q=5.999, mass=1))


def test_the_critical_mass_is_named():
    with refused("critical-mass", r"3\.420657"):
        solve(Problem(dim=2, q=4, mass=3))


def test_a_multiplier_above_the_linear_spectrum_has_no_solution():
    with refused("above-spectrum"):
        solve(Problem(q=4, multiplier=3.5, potential="r^2"))


@pytest.mark.parametrize("device", ["cuda:99", "gpu"])
def test_an_absent_device_is_bad_input(device):
    with refused("bad-input", device):
        solve(problem_of("well"), device=device)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_gives_the_same_answer():
    solution = solve(problem_of("two wells"), device="cuda")
    assert_matches(solution, ROWS["two wells"], energy=1e-7, multiplier=1e-6)


def test_a_solve_is_reproducible_and_leaves_torch_as_it_was():
    state = torch.get_rng_state()
    first, second, other = (solve(problem_of("well"), seed=seed) for seed in (1, 1, 2))
    points = np.linspace(0, 3, 12).reshape(4, 3)
    assert np.array_equal(first(points), second(points))
    assert not np.array_equal(first(points), other(points))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_default_dtype() == torch.float32


def test_the_state_is_checked_at_a_given_multiplier():
    with refused("not-on-branch"):
        solve(problem_of("well", "multiplier"), state="minimizer")


@pytest.mark.parametrize(
    "problem",
    [
        Problem(dim=2, q=3, multiplier=-5, potential="-2/r"),
        Problem(dim=18, q=2.0336, multiplier=-0.276, potential="1.58*exp(-(r/0.576)^2)"),
    ],
)
def test_a_peak_that_the_energy_cannot_see(problem):
    assert solve(problem).peak == pytest.approx(solve(problem, method="shooting").peak, rel=1e-5)


@pytest.mark.parametrize("symmetry", ["radial", "none"])
def test_the_profile_vanishes_however_far_away(symmetry):
    solution = solve(
        Problem(dim=2, q=3, multiplier=-1, potential="-exp(-r^2)"), symmetry=symmetry, accuracy="low"
    )
    points = [[1e200, 0], [-1e308, 1e308], [np.inf, 1]]
    assert not solution(points).any()
    assert not solution.gradient(points).any()
