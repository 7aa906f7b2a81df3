"""Several wells, lattices, rings and elongated traps. The values are from independent grid codes."""

import json
import math

import numpy as np
import pytest
from grading import RIGHT, verdict_on
from launching import mpirun
from ordinary import draw
from references import refused

import hybrid
from hybrid import Problem
from hybrid.fem.spectrum import spectrum

TRIPLE = "-5*(exp(-(x-5)^2)+exp(-x^2)+exp(-(x+5)^2))"
LATTICE = {"dim": 2, "multiplier": 1.6, "potential": "2*(sin(x)^2+sin(y)^2)"}


def fem(settings=None, **problem):
    return hybrid.solve(Problem(**{"dim": 1, "q": 4} | problem), method="fem", **settings or {})


@pytest.mark.parametrize(
    ("potential", "multiplier", "energy", "mass"),
    [
        ("-6*sech(x-2.5)^2-6*sech(x+2.5)^2", -4.091, -0.3471269588, 0.4142071958),
        ("-2.9*(exp(-(x-4.7)^2)+0.97*exp(-x^2)+exp(-(x+4.7)^2))", -2.58, -2.241657419, 1.477844295),
        ("2*sin(x)^2", 0.85, 0.2433580053, 0.7484141479),
        ("50*step(abs(x)-4.4)", 0.076, 0.01273503549, 0.5099765819),
    ],
)
def test_the_lowest_state_of_a_multiplier_on_the_line(potential, multiplier, energy, mass):
    solution = fem(potential=potential, multiplier=multiplier)
    assert (solution.energy, solution.mass) == pytest.approx((energy, mass), rel=1e-7)


@pytest.mark.parametrize(
    ("potential", "q", "mass", "energy", "multiplier"),
    [
        (TRIPLE, 4, 0.16, -0.04029606251, -3.153179721),
        ("-5.9*exp(-(x-3.2)^2)-5.9*exp(-(x+3.2)^2)", 4, 0.24, -0.1112570430, -3.878308425),
        ("-4*(exp(-(x-3)^2)+exp(-(x+3)^2))", 4, 0.05, -0.002971226990, -2.377266439),
        ("-2*sech(x-3.8)^2-2*sech(x+3.8)^2", 6, 0.15, -0.01127271946, -1.002030587),
        ("0.01*x^2+8.2*cos(2*x)^2", 4, 0.45, 0.3713340944, 3.651919364),
    ],
)
def test_the_lowest_state_of_a_mass_on_the_line(potential, q, mass, energy, multiplier):
    solution = fem(potential=potential, q=q, mass=mass)
    assert (solution.energy, solution.multiplier) == pytest.approx((energy, multiplier), rel=2e-9)
    assert solution.state == "minimizer"


def test_the_middle_of_three_equal_wells_wins_by_tunnelling():
    assert fem(potential=TRIPLE, mass=0.16).center == pytest.approx([0], abs=1e-4)


def test_a_state_in_one_well_has_its_part_in_the_other():
    problem = {"potential": "-5.9*exp(-(x-3.2)^2)-5.9*exp(-(x+3.2)^2)", "mass": 0.24}
    states = fem(**problem), hybrid.solve(Problem(dim=1, q=4, **problem), method="spectral")
    found, truth = (np.sort(state([[-3.2], [3.2]])) for state in states)
    assert found == pytest.approx(truth, rel=1e-4) and found[0] > 1e-3 * found[1]


@pytest.mark.parametrize(
    ("problem", "energy", "mass"),
    [
        (LATTICE, 4.028901811, 2.118974908),
        ({"dim": 2, "multiplier": -3.7045, "potential": "-3*(cos(x)^2+cos(y)^2)"}, -5.2560044, 1.7320733),
    ],
)
def test_a_planar_lattice_has_solitons_above_its_least_potential(problem, energy, mass):
    solution = fem(**problem)
    assert solution.energy == pytest.approx(energy, abs=2e-5 * solution.kinetic)
    assert solution.mass == pytest.approx(mass, rel=2e-5)


def test_a_multiplier_in_the_lattices_band_has_no_solution():
    with refused("above-spectrum"):
        fem(potential="2*sin(x)^2", multiplier=0.88)  # Mathieu's equation puts the band's bottom at 0.8782


@pytest.mark.parametrize(
    "problem",
    [
        {"dim": 2, "mass": 0.002, "potential": "-6*(exp(-(x-3)^2-(y-4)^2)+exp(-(x+3)^2-(y+4)^2))"},
        {"dim": 1, "mass": 0.01, "potential": TRIPLE},
    ],
)
def test_a_grids_light_state_in_far_wells_is_verified_sharply(problem):
    report = hybrid.verify(hybrid.solve(Problem(q=4, **problem), method="spectral"))
    assert 0 < report.residual_lower <= report.residual_upper < 1.1 * report.residual_lower
    assert (report.morse_index, report.stable) == (1, True) and report.error_l2 < 1e-7


def test_a_lattice_soliton_is_stable_although_its_tail_crosses_endless_wells():
    found = spectrum(hybrid.solve(Problem(q=4, **LATTICE)))
    assert (found.morse_index, found.stable) == (1, True)


@pytest.mark.parametrize(
    "problem",
    [{"q": 3, "multiplier": 1.78}, {"p": 2.5, "q": 3.5, "mass": 0.4}, {"p": 1.7, "q": 2.7, "mass": 0.5}],
)
def test_of_a_wide_state_on_a_well_and_on_a_barrier_the_higher_is_the_saddle(problem):
    on_well, on_barrier = (
        fem({"center": [0]}, potential=f"4.21*{wave}(1.41*x)^2", **problem) for wave in ("sin", "cos")
    )
    assert on_well.level < on_barrier.level
    assert (on_well.state, on_barrier.state) == ("minimizer", "saddle")


def test_the_tail_across_a_lattice_is_resolved_although_the_energy_does_not_feel_it():
    case = draw(1, 30)
    assert (case.family, case.problem["p"]) == ("lattice", 3)
    verdict, remark = verdict_on(case, fem(**case.problem))
    assert verdict == RIGHT, remark


@pytest.mark.parametrize("dim", [2, 3])
def test_the_lowest_radial_state_may_be_a_ring_around_a_central_well(dim):
    problem = {"dim": dim, "q": 3, "mass": 0.5, "potential": "-7*exp(-r^2) - 6*exp(-(r-6)^2)"}
    solution, shot = (
        fem({"symmetry": "radial"}, **problem),
        hybrid.solve(Problem(**problem), method="shooting"),
    )
    assert solution.energy == pytest.approx(shot.energy, rel=1e-8)
    assert solution(6 * np.eye(1, dim))[0] > 100 * solution(np.zeros((1, dim)))[0]


def test_a_long_cigar():
    problem = {"dim": 3, "mass": 2, "potential": "x^2+y^2+(0.05*z)^2"}
    solution = fem({"accuracy": "low"}, **problem)
    truth = hybrid.solve(Problem(q=4, **problem), method="spectral")
    assert solution.energy == pytest.approx(truth.energy, abs=2e-6 * truth.kinetic)
    assert solution.state == "minimizer"


@pytest.mark.parametrize("mass", [0.03, 1])
def test_two_ranks_share_the_mass_between_two_wells_as_one_does(mass):
    problem = {"dim": 2, "q": 4, "mass": mass, "potential": "-6*(exp(-(x-2)^2-y^2)+exp(-(x+2)^2-y^2))"}
    options = [f"--{key}={value}" for key, value in problem.items()]
    run = mpirun(2, "hybrid", "solve", *options, "--method=fem", "--json")
    assert run.returncode == 0, run.stderr
    figures, alone = json.loads(run.stdout), fem(**problem)
    assert figures["energy"] == pytest.approx(alone.energy, rel=1e-7)
    assert math.hypot(*figures["center"]) == pytest.approx(math.hypot(*alone.center), abs=1e-4)
