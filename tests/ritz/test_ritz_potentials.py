"""The neural solver on potentials as users bring them: each is solved rightly, or refused with its cause."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from references import energy_error, refused

import hybrid
from hybrid import Problem
from hybrid.errors import Failure, outcome

solve = partial(hybrid.solve, method="ritz")


def test_a_ring_breaks_the_symmetry():
    problem = Problem(dim=2, q=6, multiplier=-2, potential="-exp(-(r-3)^2)")
    lump, radial = solve(problem, accuracy="low"), solve(problem, symmetry="radial")
    assert np.linalg.norm(lump.center) == pytest.approx(3, abs=0.1)
    assert not lump.translation_saddle
    assert radial.translation_saddle
    assert lump.action < radial.action


@pytest.mark.parametrize(
    "potential", ["-1/r", "-(r < 1)", "-sin(r)/r", "-5*exp(-(r/0.02)^2)", "7 - exp(-r^2)"]
)
def test_rough_radial_potentials(potential):
    problem = Problem(q=4, multiplier=5.5 if potential.startswith("7") else -1.5, potential=potential)
    assert energy_error(solve(problem), solve(problem, method="shooting").energy) < 1e-6


def test_a_faint_singularity_past_hardys_has_no_solution():
    """No rule comes near enough to the origin to feel it."""
    with refused("too-singular"):
        solve(Problem(q=3, multiplier=-1, potential="-1e-3/r^2.5"))


def test_a_slope_that_levels_off_holds_no_state():
    with refused("no-start"):
        solve(Problem(dim=2, q=6, multiplier=-2, potential="tanh(x)"))


@pytest.mark.parametrize("dim", [1, 2])
def test_a_spike_between_the_nodes_is_refused(dim):
    spike = "(x - 0.3)^2" + " + y^2" * (dim - 1)
    potential = f"-exp(-r^2) - {10 ** (5 * dim - 1)}*exp(-({spike})/1e-10)"
    with refused("rough-potential", r"near \(0\.3"):
        solve(Problem(dim=dim, q=8, multiplier=-2, potential=potential))


DOUBLE_WELL = "-exp(-(x-2)^2) - exp(-(x+2)^2)"


def test_the_best_of_many_wells_is_not_the_deepest():
    spikes = "".join(f" - 1.1{index}*exp(-10*(x - {15 * index})^2)" for index in range(1, 5))
    solution = solve(Problem(dim=1, q=4, mass=2, potential="-exp(-x^2/4)" + spikes))
    alone = solve(Problem(dim=1, q=4, mass=2, potential="-exp(-x^2/4)"), method="shooting")
    assert solution.energy == pytest.approx(alone.energy, rel=1e-8)


def test_a_mass_too_large_for_the_best_well_is_solved_in_the_next():
    problem = Problem(dim=1, q=8, mass=1.3, potential="-8*exp(-4*x^2) - 0.5*exp(-(x-20)^2/4)")
    alone = solve(problem.replace(potential="-0.5*exp(-x^2/4)"), method="shooting")
    assert solve(problem).energy == pytest.approx(alone.energy, rel=1e-8)


def test_a_light_state_spans_a_double_well_and_a_heavier_one_leaves_its_middle():
    light = Problem(dim=1, q=4, mass=0.75, potential=DOUBLE_WELL)
    even = solve(light, method="shooting")
    assert solve(light).energy == pytest.approx(even.energy, rel=1e-7)
    assert not even.translation_saddle
    assert solve(light.replace(mass=0.85), symmetry="radial").translation_saddle


def test_a_well_on_the_flank_of_a_bump():
    problem = Problem(dim=1, q=4, mass=1.5, potential="3*exp(-x^2) - 0.5*exp(-(x-1.5)^2)")
    assert solve(problem).energy == pytest.approx(solve(problem, method="fem").energy, rel=1e-7)


def test_a_lattice_takes_a_multiplier_above_its_lowest_value():
    by_mass = solve(Problem(dim=1, q=4, mass=1, potential="cos(x)"))
    assert by_mass.multiplier > -1
    assert solve(by_mass.problem.replace(multiplier=by_mass.multiplier)).mass == pytest.approx(1, rel=1e-6)


def test_a_start_yields_to_the_symmetry_and_the_center():
    problem = Problem(dim=1, q=4, mass=2, potential=DOUBLE_WELL)
    right = solve(problem, center=[2])
    assert solve(problem, center=[-2], start=right).center[0] == pytest.approx(-right.center[0], rel=1e-5)
    assert solve(problem, symmetry="radial", start=right).center == (0,)


def test_a_constant_that_dwarfs_the_state_only_shifts_it():
    free, lifted = (solve(Problem(q=3, mass=1, potential=level)) for level in (0, 5))
    assert lifted.multiplier - 5 == pytest.approx(free.multiplier, rel=1e-7)
    assert lifted.peak == pytest.approx(free.peak, rel=1e-6)


@pytest.mark.parametrize(
    ("placed", "central"),
    [
        ("-1/sqrt((x-100)^2 + (y-30)^2 + (z-7.3)^2)", "-1/r"),
        ("-exp(-((x-1e6)^2 + y^2 + z^2))", "-exp(-r^2)"),
        ("sqrt((x-1)^2 + y^2 + z^2)", "r"),
    ],
)
def test_a_potential_far_from_the_origin(placed, central):
    problem = Problem(q=4, multiplier=-2, potential=central)
    reference = solve(problem, method="shooting")
    assert energy_error(solve(problem.replace(potential=placed)), reference.energy) < 1e-7


@pytest.mark.parametrize("potential", ["abs(x) + 0.3*x", "0.3*tanh(x) - exp(-x^2)", "0.1*tanh(x) - sin(x)/x"])
def test_lopsided_potentials_on_the_line(potential):
    problem = Problem(dim=1, q=8, multiplier=-2, potential=potential)
    assert energy_error(solve(problem), solve(problem, method="fem").energy) < 1e-5


def test_a_jump_without_symmetry_is_refused_with_its_place():
    with refused("rough-potential", r"near \((5|6)\)"):
        solve(Problem(dim=1, q=8, multiplier=-2, potential="0.5*(x >= 6) - (x > 5)*(x < 6)"))


@pytest.mark.parametrize(("p", "q"), [(1.6, 2.5), (2.57, 2.96)])
def test_a_skewed_state_of_the_p_laplacian(p, q):
    problem = Problem(dim=1, p=p, q=q, multiplier=-1.3, potential="0.9*exp(-2*(x-0.7)^2) - 0.8*exp(-x^2)")
    # For p > 2 the residual at the peak lies near its limit, and up to half of the seeds are refused.
    found = [outcome(solve, problem, seed=seed) for seed in range(2 if p < 2 else 8)]
    actions = [each.action for each in found if not isinstance(each, Failure)]
    expected = solve(problem, method="fem").action
    assert len(actions) >= 2
    assert np.median(actions) == pytest.approx(expected, rel=1e-6)
    assert actions == pytest.approx([expected] * len(actions), rel=1e-5)


@pytest.mark.parametrize(
    ("p", "q", "multiplier", "potential"),
    [
        (2.32, 8.05, -1.52, "1.48*exp(-(x/1.7)^2) - 0.54*exp(-((x+0.24)/1.96)^2)"),
        (2, 6.42, -0.577, "0.18*x^2 + 1.06/(1 + ((x+0.47)/1.34)^2) + 1.29*exp(-((x-0.45)/2.13)^2)"),
    ],
    ids=["a faint well", "the deeper of two wells"],
)
def test_a_nearly_critical_state_that_the_scan_misjudges(p, q, multiplier, potential):
    problem = Problem(dim=1, p=p, q=q, multiplier=multiplier, potential=potential)
    reference = solve(problem, method="fem")
    solution = solve(problem.replace(mass=reference.mass), state=reference.state, accuracy="low")
    assert energy_error(solution, reference.energy) < 1e-5


@pytest.mark.parametrize("potential", ["r^2", "-exp(-r^2)"])
def test_a_large_constant_is_solved_by_mass_and_refused_by_multiplier(potential):
    plain = solve(Problem(dim=2, q=3, multiplier=-2, potential=potential), method="shooting")
    lifted = plain.problem.replace(mass=plain.mass, potential=f"1e6 + {potential}")
    energy = solve(lifted).energy - 1e6 * plain.mass**2 / 2
    assert energy == pytest.approx(plain.energy, abs=1e-8 * plain.kinetic)
    with refused("rounding"):
        solve(lifted.replace(multiplier=1e6 - 2))


def test_a_wide_state_on_a_smooth_bump_is_refused_for_the_right_reason():
    problem = Problem(dim=1, q=2.96, multiplier=-0.59, potential="1.9*exp(-2.4*x^2) + 0.4/(1 + (x-1)^2)")
    with refused("diverged", "splits"):
        solve(problem)
    assert solve(problem.replace(multiplier=-100)).translation_saddle


def test_a_slanted_needle_of_a_state_is_solved_and_saved(tmp_path):
    problem = Problem(dim=2, q=4, mass=1, potential="(0.6*x + 0.8*y)^2 + 900*(0.6*y - 0.8*x)^2")
    solution = solve(problem, accuracy="low")
    assert energy_error(solution, solve(problem, method="fem").energy) < 1e-6
    solution.save(tmp_path)
    points = 0.3 * np.random.default_rng(0).normal(size=(20, 2))
    assert np.array_equal(hybrid.load(tmp_path)(points), solution(points))


def test_a_light_state_in_a_pancake_trap_follows_perturbation_theory():
    solution = solve(Problem(q=4, mass=0.1, potential="x^2 + y^2 + 25*z^2"), accuracy="low")
    attraction = 0.1**2 * np.sqrt(5 / (2 * np.pi) ** 3)  # m² ∫φ⁴ for the oscillator's ground state
    assert 7 - solution.multiplier == pytest.approx(attraction, rel=1e-2)


def test_a_saved_anisotropic_network_still_loads():
    solution = hybrid.load(Path(__file__).parents[1] / "saved_oblong")
    reference = solve(solution.problem, method="fem")
    assert hybrid.compare(solution, reference).profile < 1e-3
