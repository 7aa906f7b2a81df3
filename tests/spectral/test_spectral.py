"""The spectral solver against closed forms, shooting and the reference rows."""

import sys

import numpy as np
import pytest
import torch
from launching import finished, mpirun
from references import NOT_RADIAL, ROWS, placed, placed_points, problem_of, refused

import hybrid
from hybrid import Problem
from hybrid.driver import starts
from hybrid.problem import Settings
from hybrid.spectral.device import Device
from hybrid.spectral.solver import Solver

# The energy, over the kinetic term, and the profile.
TARGETS = {"default": (1e-10, 1e-7), "high": (1e-12, 1e-9)}
ROW_DIGITS = 1e-10  # the rows' own two grids agree to this
LATTICE_IN_A_TRAP = Problem(dim=3, q=4, mass=1.5, potential="0.2*x^2+y^2+2*z^2+4*cos(x)^2")


def solve(problem, **settings):
    return hybrid.solve(problem, method="spectral", **settings)


def relative(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("name", NOT_RADIAL)
@pytest.mark.parametrize("given", ["mass", "multiplier"])
def test_a_row_without_symmetry_is_met_however_it_is_placed(name, given):
    problem, row = problem_of(name, given), ROWS[name]
    plain, turned = solve(problem), solve(placed(problem))
    for found in (plain, turned):
        assert found.energy == pytest.approx(row["energy"], abs=ROW_DIGITS * found.kinetic)
        assert (found.mass, found.multiplier) == pytest.approx((row["mass"], row["multiplier"]), rel=2e-9)
        assert found.translation_saddle == row.get("translation_saddle", False)
        assert (found.state, found.attempts) == ("mountain-pass", ())
    assert plain.center == pytest.approx(row.get("center", [0] * problem.dim), abs=1e-7)


@pytest.mark.parametrize("accuracy", TARGETS)
def test_two_placements_of_two_wells_agree_to_the_accuracys_target(accuracy):
    """The turned grid has no mirror, and shares no node with the other."""
    problem, (energy, profile) = problem_of("two wells"), TARGETS[accuracy]
    plain, turned = solve(problem, accuracy=accuracy), solve(placed(problem), accuracy=accuracy)
    points = np.random.default_rng(0).normal(size=(2000, 3))
    assert turned.energy == pytest.approx(plain.energy, abs=energy * plain.kinetic)
    assert relative(turned(placed_points(points)), plain(points)) < profile


@pytest.mark.parametrize("accuracy", TARGETS)
@pytest.mark.parametrize("dim", [2, 3])
def test_an_oblique_gaussian_is_met(dim, accuracy):
    """u = exp(−x·Mx/2) solves the cubic equation at λ = 0 for V = |Mx|² − tr M + u²."""
    matrix = np.array([[2, 0.5, 0.25], [0.5, 1, 0], [0.25, 0, 3]])[:dim, :dim]
    rows = [
        "(" + "+".join(f"{entry}*{x}" for entry, x in zip(row, "xyz", strict=False)) + ")" for row in matrix
    ]
    form = "+".join(f"{x}*{row}" for x, row in zip("xyz", rows, strict=False))
    potential = "+".join(f"{row}^2" for row in rows) + f"-{np.trace(matrix)}+exp(-({form}))"
    found = solve(Problem(dim=dim, q=4, multiplier=0, potential=potential), accuracy=accuracy)
    points = np.random.default_rng(0).normal(size=(2000, dim))
    truth = np.exp(-np.sum(points @ matrix * points, axis=1) / 2)
    interaction = np.linalg.det(2 * matrix / np.pi) ** -0.5
    assert found.energy == pytest.approx(interaction / 4, abs=TARGETS[accuracy][0] * found.kinetic)
    assert relative(found(points), truth) < TARGETS[accuracy][1]
    assert relative(found.gradient(points), -points @ matrix * truth[:, None]) < 30 * TARGETS[accuracy][1]


@pytest.mark.parametrize("accuracy", TARGETS)
@pytest.mark.parametrize("name", ["well", "bump", "trap, stable", "trap, unstable", "plane"])
def test_a_radial_state_on_a_cartesian_grid_is_that_of_shooting(name, accuracy):
    problem, settings = problem_of(name), {"state": ROWS[name].get("state", "auto")}
    found = solve(problem, accuracy=accuracy, symmetry="none", **settings)
    shot = hybrid.solve(problem, method="shooting", accuracy="high", **settings)
    assert found.energy == pytest.approx(shot.energy, abs=TARGETS[accuracy][0] * shot.kinetic)
    assert hybrid.compare(found, shot).profile < TARGETS[accuracy][1]
    assert found.mass_slope == pytest.approx(shot.mass_slope, rel=1e-5)
    assert found.peak == pytest.approx(shot.peak, rel=1e-6)


def test_a_narrow_state_rests_where_the_potential_is_least():
    """It feels V by 1e-8 of its kinetic term, far less than the grid's error."""
    found = solve(Problem(dim=1, q=4, multiplier=-1e6, potential="x^4 + x^2 + 0.75*x - 0.25*x^3"))
    lowest = np.roots([4, -0.75, 2, 0.75])
    assert found.center[0] == pytest.approx(
        lowest[np.argmin(abs(lowest.imag))].real, abs=2e-6
    )  # the width squared
    assert (found.mass**2, found.translation_saddle) == (pytest.approx(4e3, rel=1e-6), False)


def test_a_level_channel_ends_at_its_published_fold():
    """A cigar without axial confinement holds N|a|/a⊥ = 0.676 atoms, and m² is 8π times that."""
    channel = Problem(dim=3, q=4, mass=(8 * np.pi * 0.67) ** 0.5, potential="x^2 + y^2")
    assert solve(channel, state="minimizer").state == "minimizer"
    with refused("mass-out-of-range"):
        solve(channel.replace(mass=(8 * np.pi * 0.685) ** 0.5))


def test_mirrors_are_found_in_a_turned_potential():
    plain, turned = solve(problem_of("anisotropic well")), solve(placed(problem_of("anisotropic well")))
    assert plain.diagnostics["mirrors"] == turned.diagnostics["mirrors"] == 3


def test_the_tail_is_positive_and_decays_beyond_the_box():
    found = solve(problem_of("two wells"))
    values = found(np.linspace(30, 150, 12)[:, None] * [0.6, 0.0, 0.8])
    assert np.all(values > 0) and np.all(np.diff(np.log(values)) < -5) and values[0] < 1e-9
    assert found([[1e200, 0, -1e30]]) == [0]


def test_the_bridge_verifies_it_and_it_is_saved(tmp_path):
    found = solve(Problem(dim=2, q=4, mass=0.3, potential="-5*exp(-(x-2)^2-y^2) - 5*exp(-(x+2)^2-y^2)"))
    found.save(tmp_path)
    loaded, points = hybrid.load(tmp_path), np.random.default_rng(0).normal(size=(50, 2)) * 9
    assert np.array_equal(loaded(points), found(points))
    report = hybrid.verify(loaded)
    assert report.residual_upper < 1e-4 and (report.morse_index, report.stable) == (1, True)


@pytest.mark.parametrize("method", ["spectral", "ritz", "fem"])
def test_every_method_starts_from_it_and_it_from_every_method(method):
    problem = problem_of("anisotropic well, plane", "multiplier")
    there = hybrid.solve(problem.replace(multiplier=-1.2), method=method, start=solve(problem))
    back = solve(problem, start=there)
    assert back.energy == pytest.approx(ROWS["anisotropic well, plane"]["energy"], rel=1e-9)
    assert there.attempts == back.attempts == ()


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (Problem(dim=2, p=2.5, q=4, mass=1), "unsupported"),
        (Problem(dim=4, q=3, multiplier=-1), "unsupported"),
        (Problem(dim=2, q=3, mass=2, potential="-3*(abs(x)<1)*(abs(y)<2)"), "rough-potential"),
        # A state over some 1e6 cells of a lattice.
        (
            Problem(dim=3, q=3, mass=0.3, potential="0.00001*r^2 + sin(9*x)^2 + sin(8*y)^2 + sin(7*z)^2"),
            "unresolved",
        ),
    ],
)
def test_what_it_cannot_take_is_refused(problem, cause):
    with refused(cause):
        solve(problem)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("problem", [LATTICE_IN_A_TRAP, problem_of("two bumps", mass=0.5)])
def test_torch_gives_the_same_answer_as_numpy(device, problem):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    expected = solve(problem)
    start = starts.continuing(problem, Settings(), solve(problem.replace(mass=1.05 * problem.mass)))
    found = Solver(problem, start, Settings(), Device(torch.device(device))).solve()
    assert found.energy == pytest.approx(expected.energy, abs=1e-12 * found.kinetic)
    assert found.translation_saddle == expected.translation_saddle


def test_the_command_needs_no_torch_and_gives_the_same_answer_on_two_ranks():
    script = (
        "import sys, hybrid;"
        f"problem = hybrid.Problem(dim=3, q=4, mass=1.5, potential={LATTICE_IN_A_TRAP.potential.text!r});"
        "found = hybrid.solve(problem);"
        "assert found.method == 'spectral' and 'torch' not in sys.modules;"
        "sys.stdout.write(f'{found.energy!r}\\n')"
    )
    alone, shared = finished(sys.executable, "-c", script), mpirun(2, sys.executable, "-c", script)
    assert alone.returncode == shared.returncode == 0, alone.stderr + shared.stderr
    assert list(map(float, shared.stdout.split())) == pytest.approx([float(alone.stdout)] * 2, rel=1e-13)
