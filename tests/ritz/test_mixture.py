"""The network with several centres, on double wells, lattices and rings."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import torch
from references import refused

import hybrid
from hybrid import Problem

solve = partial(hybrid.solve, method="ritz")

TRIPLE = "(exp(-(x-{0})^2) + {1}*exp(-x^2) + exp(-(x+{0})^2))"
# The dimension, q, V, what is given, the energy, and λ or the mass. Grid codes gave the values.
ORDINARY = {
    "just past the pitchfork": (
        1,
        4,
        "-6*sech(x-2.5)^2 - 6*sech(x+2.5)^2",
        {"multiplier": -4.091},
        -0.3471269588,
        0.4142071958,
    ),
    "an outer well": (
        1,
        4,
        "-2.9*" + TRIPLE.format(4.7, 0.97),
        {"multiplier": -2.58},
        -2.241657419,
        1.477844295,
    ),
    "the middle well": (1, 4, "-5*" + TRIPLE.format(5, 1), {"mass": 0.16}, -0.04029606251, -3.153179721),
    "a trace in the other well": (
        1,
        4,
        "-5.9*exp(-(x-3.2)^2) - 5.9*exp(-(x+3.2)^2)",
        {"mass": 0.24},
        -0.1112570430,
        -3.878308425,
    ),
    "near a band": (1, 4, "2*sin(x)^2", {"multiplier": 0.85}, 0.2433580053, 0.7484141479),
    "wide, in a smooth lattice": (
        1,
        5,
        "2.05*sin(1.4*x)^2",
        {"multiplier": 0.9335},
        0.7713065526,
        1.270970171,
    ),
    "near a planar band": (2, 4, "2*(sin(x)^2 + sin(y)^2)", {"multiplier": 1.6}, 4.028901811, 2.118974908),
    "a deep planar lattice": (
        2,
        4,
        "-3*(cos(x)^2 + cos(y)^2)",
        {"multiplier": -3.7045},
        -5.2560044,
        1.7320733,
    ),
    "past the survey's cells": (
        2,
        3,
        "5.22*(sin(0.98*x)^2+sin(0.98*y)^2)",
        {"multiplier": 3.5941},
        0.75364843,
        0.64132096,
    ),
    "a ring in space": (
        3,
        2.5,
        "0.58*(x^2+y^2)+6.72*exp(-(x^2+y^2)/1.2)+1.05*z^2",
        {"mass": 4.49},
        40.758784,
        3.8902071,
    ),
    "light in both": (
        1,
        4,
        "-4*(exp(-(x-3)^2) + exp(-(x+3)^2))",
        {"mass": 0.05},
        -0.002971226990,
        -2.377266439,
    ),
    "light and critical": (
        1,
        6,
        "-2*sech(x-3.8)^2 - 2*sech(x+3.8)^2",
        {"mass": 0.15},
        -0.01127271946,
        -1.002030587,
    ),
    "a lattice in a trap": (1, 4, "0.01*x^2 + 8.2*cos(2*x)^2", {"mass": 0.45}, 0.3713340944, 3.651919364),
}
PLANAR = "-5*(exp(-(x-1.5)^2 - y^2) + exp(-(x+1.5)^2 - y^2))"
# Turned and moved, with one well a little the deeper.
SLANTED = "-5*exp(-(x-2.9)^2 - (y-0.2)^2) - 4.9*exp(-(x-1.1)^2 - (y+2.2)^2)"


@cache
def slanted():
    return solve(Problem(dim=2, q=4, mass=0.8, potential=SLANTED))


def points_around(solution, count=200):
    return solution.center + 2 * np.random.default_rng(0).normal(size=(count, solution.problem.dim))


@pytest.mark.parametrize("name", ORDINARY)
def test_the_lowest_state_of_an_ordinary_potential(name):
    dim, q, potential, given, energy, other = ORDINARY[name]
    found = solve(Problem(dim=dim, q=q, potential=potential, **given))
    assert found.energy == pytest.approx(energy, abs=2e-5 * found.kinetic)
    assert (found.multiplier if "mass" in given else found.mass) == pytest.approx(other, rel=2e-5)
    assert not found.translation_saddle


@pytest.mark.parametrize(
    ("p", "q", "mass", "is_even"),
    [(1.7, 2.7, 0.1, True), (1.7, 2.7, 2.5, False), (2.6, 3.8, 0.05, True), (2.6, 3.8, 2, False)],
)
def test_the_p_laplacian_in_a_double_well_agrees_with_finite_elements(p, q, mass, is_even):
    problem = Problem(dim=2, p=p, q=q, mass=mass, potential=PLANAR)
    found = solve(problem)
    assert found.energy == pytest.approx(solve(problem, method="fem").energy, rel=1e-5)
    assert (abs(found.center[0]) < 1e-3) if is_even else (abs(found.center[0]) > 1)


def test_two_seeds_agree_in_a_double_well_in_four_dimensions():
    """V is a sum, so a light state's λ is that on the line plus the oscillator's 3."""
    line = "-4*(exp(-(x-1.5)^2) + exp(-(x+1.5)^2))"
    problem = Problem(dim=4, q=3, mass=0.1, potential=f"{line.replace('(x', '(x1')} + x2^2 + x3^2 + x4^2")
    one, other = (solve(problem, seed=seed) for seed in (0, 1))
    assert abs(one.energy - other.energy) < 2 * np.hypot(one.energy_stderr, other.energy_stderr)
    assert one.profile.kind == "mixture" and abs(one.center[0]) < 0.1
    level = solve(Problem(dim=1, q=4, mass=1e-3, potential=line), method="spectral").multiplier
    assert 0 < level + 3 - one.multiplier < 0.03


@pytest.mark.parametrize(("mass", "is_even"), [(1.0, True), (4.0, False)])
def test_a_double_well_in_space_agrees_with_the_grid(mass, is_even):
    across = "(0.6*x + 0.8*y)"
    potential = f"0.5*({across}^2 + 1.5*(0.8*x - 0.6*y)^2 + 2*z^2) + 6*exp(-2*{across}^2)"
    problem = Problem(dim=3, q=3, mass=mass, potential=potential)
    found, grid = solve(problem), solve(problem, method="spectral")
    assert found.energy == pytest.approx(grid.energy, abs=1e-5 * grid.kinetic)
    assert np.abs(found.center) == pytest.approx(np.abs(grid.center), abs=2e-3)
    assert (np.linalg.norm(found.center) < 1e-6) == is_even
    assert found.state == "minimizer"


def test_a_mountain_pass_in_the_deeper_of_two_wells():
    problem = Problem(dim=2, q=6, mass=1.5, potential=SLANTED)
    found, grid = solve(problem), solve(problem, method="spectral")
    assert found.state == grid.state == "mountain-pass"
    assert hybrid.compare(found, grid).profile < 1e-3
    assert found.energy == pytest.approx(grid.energy, abs=1e-5 * grid.kinetic)


def test_a_faint_second_well_is_filled_or_the_state_refused():
    problem = Problem(dim=2, q=4, multiplier=2.9996, potential="0.43*(x^2 - 4.84)^2 + 1.02*y^2")
    wells = [[-2.2, 0], [2.2, 0]]
    found, grid = (sorted(solve(problem, method=method)(wells)) for method in ("ritz", "spectral"))
    assert found == pytest.approx(grid, rel=0.05)
    with refused("unresolved", "second well"):
        solve(Problem(dim=2, p=2.7, q=4.4, multiplier=3.2576, potential="0.46*(x^2 - 6.58)^2 + 0.54*y^2"))


def test_a_branch_keeps_the_even_state_past_its_pitchfork():
    problem = Problem(dim=2, q=4, mass=0.5, potential=PLANAR)
    chain = [solve(problem)]
    for mass in (0.9, 1.3, 1.7):
        chain.append(solve(problem.replace(mass=mass), start=chain[-1]))
    assert (chain[0].state, chain[-1].state) == ("minimizer", "saddle")
    assert abs(chain[-1].center[0]) < 1e-6
    even = solve(chain[-1].problem, method="spectral", center=[0, 0])
    assert chain[-1].energy == pytest.approx(even.energy, rel=1e-6)


def test_a_multiplier_just_above_the_spectrum_has_no_solution():
    level = solve(Problem(dim=2, q=4, mass=1e-3, potential=PLANAR), method="spectral").multiplier
    with refused("above-spectrum"):
        solve(Problem(dim=2, q=4, multiplier=level + 2e-3, potential=PLANAR))
    assert solve(Problem(dim=2, q=4, multiplier=level - 2e-3, potential=PLANAR)).state == "minimizer"


def test_the_profile_and_its_gradient_match_the_grid():
    found = slanted()
    grid, points = solve(found.problem, method="spectral"), points_around(found)
    assert found.profile.kind == "mixture"
    assert found(points) == pytest.approx(grid(points), abs=1e-3 * grid.peak)
    steps = 1e-5 * np.eye(2)
    differences = np.column_stack([(found(points + step) - found(points - step)) / 2e-5 for step in steps])
    assert found.gradient(points) == pytest.approx(differences, abs=1e-6 * found.peak)


def test_the_tail_decays_however_far_away():
    found, angles = slanted(), np.linspace(0, 2 * np.pi, 50)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    heights = [found(found.center + radius * rays).max() / found.peak for radius in (8, 16, 40, 1e4, 1e200)]
    assert np.all(np.array(heights) <= [1e-3, 1e-6, 1e-15, 0, 0])
    assert not found.gradient(1e200 * rays).any()


def test_it_is_saved_verified_and_a_start_for_every_method(tmp_path):
    slanted().save(tmp_path)
    loaded, points = hybrid.load(tmp_path), points_around(slanted())
    assert np.array_equal(loaded(points), slanted()(points))
    heavier = loaded.problem.replace(mass=0.85)
    energies = [solve(heavier, method=method, start=loaded).energy for method in ("ritz", "spectral", "fem")]
    assert energies == pytest.approx([solve(heavier, method="spectral").energy] * 3, rel=1e-5)
    assert hybrid.verify(loaded).stable


def test_a_saved_mixture_keeps_its_meaning():
    """The gates, the windows and the features are part of the format. With others, the mass would differ."""
    saved = hybrid.load(Path(__file__).with_name("saved_double_well"))
    axis, step = np.linspace(-9, 9, 181, retstep=True)
    values = saved(np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2))
    assert np.sum(values**saved.problem.p) * step**2 == pytest.approx(saved.mass**saved.problem.p, rel=1e-5)


def test_the_seed_decides_and_the_state_of_torch_does_not():
    problem, points = slanted().problem, points_around(slanted())
    with torch.inference_mode(), torch.autocast("cpu"), torch.device("meta"):
        again = solve(problem)
        values = again(points)
    assert np.array_equal(values, slanted()(points))
    assert 0 < abs(solve(problem, seed=1).energy / again.energy - 1) < 1e-6


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("p", "potential"), [(2, SLANTED), (2.6, PLANAR)])
def test_the_gpu_gives_the_same_answer(p, potential, tmp_path):
    problem = Problem(dim=2, p=p, q=4, mass=0.8, potential=potential)
    found = solve(problem, device="cuda")
    assert found.energy == pytest.approx(solve(problem).energy, rel=1e-5)
    found.save(tmp_path)
    points = points_around(found)
    assert hybrid.load(tmp_path)(points) == pytest.approx(found(points), abs=1e-8 * found.peak)
