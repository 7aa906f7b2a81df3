"""The neural solver against reference values, shooting, scaling laws and manufactured solutions."""

import numpy as np
import pytest
import torch
from references import RADIAL, ROWS, energy_error, moved, problem_of

import hybrid
from hybrid import NoSolution, NotConverged, Problem


def assert_matches(solution, row, energy, multiplier):
    assert energy_error(solution, row["energy"]) < energy
    assert solution.multiplier == pytest.approx(row["multiplier"], rel=multiplier)
    assert solution.translation_saddle == row.get("translation_saddle", solution.translation_saddle)


@pytest.mark.parametrize("name", [name for name in RADIAL if not name.startswith("Townes")])
def test_radial_rows_by_mass(name):
    row = ROWS[name]
    solution = hybrid.solve(problem_of(name), state=row.get("state", "auto"), seed=len(name))
    assert_matches(solution, row, energy=1e-10, multiplier=1e-7)
    assert solution.profile.radial
    assert solution.peak == pytest.approx(row["peak"], rel=1e-5)
    assert solution.state == row.get("state", solution.state)


@pytest.mark.parametrize("name", RADIAL)
def test_radial_rows_by_multiplier(name):
    row, problem = ROWS[name], problem_of(name, "multiplier")
    solution, reference = hybrid.solve(problem), hybrid.solve(problem, method="shooting")
    assert solution.action == pytest.approx(reference.action, rel=1e-9)
    assert energy_error(solution, row["energy"]) < 1e-6
    assert solution.mass == pytest.approx(row["mass"], rel=1e-6)
    assert hybrid.compare(solution, reference).profile < (1e-6 if row["p"] == 2 else 1e-5)
    assert (solution.state, solution.translation_saddle) == (reference.state, reference.translation_saddle)
    assert solution.mass_slope == pytest.approx(reference.mass_slope, rel=1e-4, abs=1e-8)


@pytest.mark.parametrize("name", ["free cubic", "bump", "line"])
def test_high_accuracy_goes_past_what_an_energy_resolves(name):
    solution = hybrid.solve(problem_of(name), accuracy="high")
    errors = hybrid.compare(solution, hybrid.solve(problem_of(name), method="shooting"))
    assert errors.profile < 1e-8
    assert errors.multiplier < 1e-10
    assert errors.energy < 1e-12


@pytest.mark.parametrize("name", ["p = 1.5", "free cubic", "p = 3"])
@pytest.mark.parametrize("factor", [0.1, 10])
def test_energy_follows_the_power_law_in_the_mass(name, factor):
    problem = problem_of(name, mass=factor * ROWS[name]["mass"])
    p, q, k = problem.p, problem.q, problem.k
    power = p - p * (q - p) / (k - p)
    assert hybrid.solve(problem).energy == pytest.approx(ROWS[name]["energy"] * factor**power, rel=1e-9)


def test_two_wells():
    row, solution = ROWS["two wells"], hybrid.solve(problem_of("two wells"))
    assert_matches(solution, row, energy=1e-7, multiplier=1e-6)
    assert solution.center == pytest.approx(row["center"], abs=1e-6)


def test_two_bumps_rotated_and_moved_give_a_saddle():
    row = ROWS["two bumps"]
    solution = hybrid.solve(problem_of("two bumps", potential=moved(row["potential"])), seed=3)
    assert_matches(solution, row, energy=1e-7, multiplier=1e-6)
    assert np.linalg.norm(np.subtract(solution.center, (3, -4, 0))) == pytest.approx(
        np.linalg.norm(row["center"]), abs=1e-6
    )


def test_anisotropic_well_in_the_plane():
    name = "anisotropic well, plane"
    assert_matches(hybrid.solve(problem_of(name)), ROWS[name], energy=1e-8, multiplier=1e-6)


@pytest.mark.parametrize(("p", "q"), [(1.5, 3.2), (2, 6), (2.5, 7)])
def test_off_centre_radial_potential_without_symmetry(p, q):
    problem = Problem(dim=2, p=p, q=q, multiplier=-1, potential="1/(1 + (x-1)^2 + (y+2)^2)")
    reference = hybrid.solve(problem, method="shooting")
    solution = hybrid.solve(problem.replace(mass=reference.mass), symmetry="none")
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
    solution = hybrid.solve(Problem(dim=2, q=3, multiplier=-1, potential=made.potential), accuracy="low")
    points = np.random.default_rng(0).normal(size=(50, 2))
    assert solution(points) == pytest.approx(profile(torch.tensor(points)).numpy(), abs=1e-3)
    assert energy_error(solution, made.energy) < 1e-5


def test_monte_carlo_in_four_dimensions():
    name = "anisotropic well, four dimensions"
    solution = hybrid.solve(problem_of(name), accuracy="low")
    assert 0 < solution.energy_stderr < 1e-4 * solution.kinetic
    assert abs(solution.energy - ROWS[name]["energy"]) < 4 * solution.energy_stderr + 1e-5 * solution.kinetic
    assert solution.multiplier == pytest.approx(-1, rel=1e-3)


def test_a_ring_breaks_the_symmetry():
    problem = Problem(dim=2, q=6, multiplier=-2, potential="-exp(-(r-3)^2)")
    lump, radial = hybrid.solve(problem, accuracy="low"), hybrid.solve(problem, symmetry="radial")
    assert np.linalg.norm(lump.center) == pytest.approx(3, abs=0.1)
    assert not lump.translation_saddle
    assert radial.translation_saddle
    assert lump.action < radial.action


@pytest.mark.parametrize(
    "potential", ["-1/r", "-(r < 1)", "-sin(r)/r", "-5*exp(-(r/0.02)^2)", "7 - exp(-r^2)"]
)
def test_rough_radial_potentials(potential):
    problem = Problem(q=4, multiplier=5.5 if potential.startswith("7") else -1.5, potential=potential)
    assert energy_error(hybrid.solve(problem), hybrid.solve(problem, method="shooting").energy) < 1e-6


def test_a_start_from_another_method_gives_the_same_state():
    start = hybrid.solve(problem_of("well", mass=4.0), method="shooting")
    assert_matches(hybrid.solve(problem_of("well"), start=start), ROWS["well"], energy=1e-10, multiplier=1e-7)


def test_the_critical_mass_is_named():
    with pytest.raises(NoSolution, match=r"3\.420657"):
        hybrid.solve(Problem(dim=2, q=4, mass=3))


def test_a_multiplier_above_the_linear_spectrum_has_no_solution():
    with pytest.raises(NoSolution, match="spectrum"):
        hybrid.solve(Problem(q=4, multiplier=3.5, potential="r^2"))


def test_a_slope_that_levels_off_holds_no_state():
    with pytest.raises(NotConverged, match=r"well or (a )?bump"):
        hybrid.solve(Problem(dim=2, q=6, multiplier=-2, potential="tanh(x)"))


@pytest.mark.parametrize("dim", [1, 2])
def test_a_spike_between_the_nodes_is_refused(dim):
    spike = "(x - 0.3)^2" + " + y^2" * (dim - 1)
    potential = f"-exp(-r^2) - {10 ** (5 * dim - 1)}*exp(-({spike})/1e-10)"
    with pytest.raises(NotConverged, match="too narrow"):
        hybrid.solve(Problem(dim=dim, q=8, multiplier=-2, potential=potential))


@pytest.mark.parametrize("device", ["cuda:99", "gpu"])
def test_an_absent_device_is_bad_input(device):
    with pytest.raises(hybrid.InputError, match=device):
        hybrid.solve(problem_of("well"), device=device)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_gives_the_same_answer():
    solution = hybrid.solve(problem_of("two wells"), device="cuda")
    assert_matches(solution, ROWS["two wells"], energy=1e-7, multiplier=1e-6)


def test_a_solve_is_reproducible_and_leaves_torch_as_it_was():
    state = torch.get_rng_state()
    first, second, other = (hybrid.solve(problem_of("well"), seed=seed) for seed in (1, 1, 2))
    points = np.linspace(0, 3, 12).reshape(4, 3)
    assert np.array_equal(first(points), second(points))
    assert not np.array_equal(first(points), other(points))
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_default_dtype() == torch.float32


DOUBLE_WELL = "-exp(-(x-2)^2) - exp(-(x+2)^2)"


def test_the_best_of_many_wells_is_not_the_deepest():
    spikes = "".join(f" - 1.1{index}*exp(-10*(x - {15 * index})^2)" for index in range(1, 5))
    solution = hybrid.solve(Problem(dim=1, q=4, mass=2, potential="-exp(-x^2/4)" + spikes))
    alone = hybrid.solve(Problem(dim=1, q=4, mass=2, potential="-exp(-x^2/4)"), method="shooting")
    assert solution.energy == pytest.approx(alone.energy, rel=1e-8)


def test_a_mass_too_large_for_the_best_well_is_solved_in_the_next():
    problem = Problem(dim=1, q=8, mass=1.3, potential="-8*exp(-4*x^2) - 0.5*exp(-(x-20)^2/4)")
    alone = hybrid.solve(problem.replace(potential="-0.5*exp(-x^2/4)"), method="shooting")
    assert hybrid.solve(problem).energy == pytest.approx(alone.energy, rel=1e-8)


def test_a_light_state_spans_a_double_well_and_a_heavier_one_leaves_its_middle():
    light = Problem(dim=1, q=4, mass=0.75, potential=DOUBLE_WELL)
    even = hybrid.solve(light, method="shooting")
    assert hybrid.solve(light).energy == pytest.approx(even.energy, rel=1e-7)
    assert not even.translation_saddle
    assert hybrid.solve(light.replace(mass=0.85), symmetry="radial").translation_saddle


def test_a_well_on_the_flank_of_a_bump():
    problem = Problem(dim=1, q=4, mass=1.5, potential="3*exp(-x^2) - 0.5*exp(-(x-1.5)^2)")
    assert hybrid.solve(problem).energy == pytest.approx(hybrid.solve(problem, method="fem").energy, rel=1e-7)


def test_a_lattice_takes_a_multiplier_above_its_lowest_value():
    by_mass = hybrid.solve(Problem(dim=1, q=4, mass=1, potential="cos(x)"))
    assert by_mass.multiplier > -1
    assert hybrid.solve(by_mass.problem.replace(multiplier=by_mass.multiplier)).mass == pytest.approx(
        1, rel=1e-6
    )


def test_a_start_yields_to_the_symmetry_and_the_center():
    problem = Problem(dim=1, q=4, mass=2, potential=DOUBLE_WELL)
    right = hybrid.solve(problem, center=[2])
    assert hybrid.solve(problem, center=[-2], start=right).center[0] == pytest.approx(
        -right.center[0], rel=1e-5
    )
    assert hybrid.solve(problem, symmetry="radial", start=right).center == (0,)


def test_the_state_is_checked_at_a_given_multiplier():
    with pytest.raises(NoSolution, match="not a minimizer"):
        hybrid.solve(problem_of("well", "multiplier"), state="minimizer")


@pytest.mark.parametrize(
    "problem",
    [
        Problem(dim=2, q=3, multiplier=-5, potential="-2/r"),
        Problem(dim=18, q=2.0336, multiplier=-0.276, potential="1.58*exp(-(r/0.576)^2)"),
    ],
)
def test_a_peak_that_the_energy_cannot_see(problem):
    assert hybrid.solve(problem).peak == pytest.approx(
        hybrid.solve(problem, method="shooting").peak, rel=1e-5
    )


def test_a_constant_that_dwarfs_the_state_only_shifts_it():
    free, lifted = (hybrid.solve(Problem(q=3, mass=1, potential=level)) for level in (0, 5))
    assert lifted.multiplier - 5 == pytest.approx(free.multiplier, rel=1e-7)
    assert lifted.peak == pytest.approx(free.peak, rel=1e-6)
