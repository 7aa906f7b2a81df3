"""Where the finite-element solver puts a state, among wells, barriers, steps and channels."""

import numpy as np
import pytest

import hybrid
from hybrid.errors import NotConverged
from hybrid.fem.spectrum import morse_index
from hybrid.problem import Problem

DOUBLE_WELL = "-exp(-(x-1)^2) - exp(-(x+1)^2)"


def fem(problem, **settings):
    return hybrid.solve(problem, method="fem", **settings)


def test_the_best_of_many_wells_is_not_the_deepest():
    spikes = "".join(f" - 1.1{index}*exp(-10*(x - {15 * index})^2)" for index in range(1, 5))
    alone = Problem(dim=1, q=4, mass=2, potential="-exp(-x^2/4)")
    assert fem(alone.replace(potential="-exp(-x^2/4)" + spikes)).energy == pytest.approx(
        hybrid.solve(alone, method="shooting").energy, rel=1e-8
    )


@pytest.mark.parametrize("depth", [0.85, 0.87, 0.89])
def test_wells_that_come_close_are_told_apart(depth):
    problem = Problem(dim=1, q=4, mass=0.5, potential=f"-4*exp(-16*(x-20)^2) - {depth}*exp(-(x+20)^2/8)")
    best = min(fem(problem, center=[x]).energy for x in (-20, 20))
    assert fem(problem).energy == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("dim, potential", [(1, "tanh(x)"), (2, "y^2 + tanh(x)")])
def test_a_step_holds_no_state(dim, potential):
    with pytest.raises(NotConverged):
        fem(Problem(dim=dim, q=3, multiplier=-2, potential=potential))


@pytest.mark.parametrize("symmetry", ["auto", "none"])
def test_a_state_just_past_the_symmetry_breaking_leans(symmetry):
    problem = Problem(dim=1, q=4, mass=2, potential=DOUBLE_WELL)
    even, leaning = fem(problem, symmetry=symmetry, center=[0]), fem(problem, symmetry=symmetry)
    assert (even.translation_saddle, morse_index(even)) == (True, 2)
    assert (leaning.translation_saddle, morse_index(leaning)) == (False, 1)
    assert leaning.energy < even.energy


def test_a_state_in_the_middle_of_three_wells_is_no_saddle():
    potential = "-2*exp(-4*x^2) - 2.1*exp(-4*(x-2)^2) - 2.1*exp(-4*(x+2)^2)"
    solution = fem(Problem(dim=1, q=4, mass=1, potential=potential), symmetry="radial")
    assert (solution.translation_saddle, morse_index(solution)) == (False, 1)


def test_a_channel_takes_a_multiplier_above_its_floor():
    problem = Problem(dim=2, q=4, multiplier=0.5, potential="y^2")
    solution = fem(problem)
    # Pohozaev's and Nehari's identities give this for a quadratic V in the plane.
    assert solution.kinetic == pytest.approx(
        0.75 * solution.interaction + 0.5 * problem.multiplier * solution.mass**2, rel=1e-6
    )


@pytest.mark.parametrize(
    ("potential", "given", "top"),
    [
        ("4*y^2 + 0.001*exp(-x^2)", {"multiplier": 0}, (0, 0)),
        ("4*y^2 + 1e-6*exp(-(x-3)^2)", {"mass": 5}, (3, 0)),
        ("-3*sech(y-0.5*x)^2 + 0.001*exp(-(x-2)^2-(y-1)^2)", {"multiplier": -4}, (2, 1)),
    ],
)
def test_a_state_sits_on_a_faint_bump_in_a_channel(potential, given, top):
    solution = fem(Problem(dim=2, q=3, potential=potential, **given))
    assert solution.center == pytest.approx(top, abs=1e-2)
    assert solution.translation_saddle


def test_a_faint_well_in_a_channel_lowers_the_energy_by_its_mean():
    level = fem(Problem(dim=2, q=3, mass=3, potential="4*y^2"))
    dented = fem(level.problem.replace(potential="4*y^2 - 1e-3*exp(-(x-3)^2)"))
    x, y = np.meshgrid(*[np.linspace(-6, 6, 121)] * 2)
    density = level(np.column_stack([x.ravel(), y.ravel()]) + level.center) ** 2
    assert dented.energy - level.energy == pytest.approx(
        -1e-3 * density @ np.exp(-(x.ravel() ** 2)) / 200, rel=5e-3
    )
    assert not dented.translation_saddle and not level.translation_saddle


def test_a_center_on_a_barrier_keeps_the_state_there():
    solution = fem(
        Problem(dim=1, q=4, multiplier=-4, potential="-exp(-(x-2)^2) - 1.2*exp(-(x+2)^2)"), center=[0]
    )
    assert abs(solution.center[0]) < 0.1 and solution.translation_saddle


def test_a_flat_stretch_of_a_channel_is_no_answer():
    problem = Problem(dim=2, q=3, multiplier=0, potential="4*y^2 + 0.001*exp(-x^2)")
    with pytest.raises(NotConverged, match="no state at rest near the center"):
        fem(problem, center=[12, 0])
    aside = fem(problem.replace(potential="4*y^2 - exp(-(x-9)^2)"))
    assert fem(problem, start=aside).center == pytest.approx((0, 0), abs=1e-2)


@pytest.mark.parametrize(
    ("potential", "is_saddle"),
    [
        ("4*y^2 + 0.001*exp(-x^2)", True),
        ("4*(0.6*y - 0.8*x)^2 + 1e-5*exp(-(0.6*x + 0.8*y)^2)", True),
        ("4*(0.6*y - 0.8*x)^2", False),
        ("4*y^2 - 0.001*exp(-x^2)", False),
    ],
)
def test_the_default_feels_a_faint_bump_in_a_channel(potential, is_saddle):
    found = hybrid.solve(Problem(dim=2, q=3, multiplier=0, potential=potential), accuracy="low")
    assert found.translation_saddle == is_saddle
    assert found.energy == pytest.approx(12.0763, abs=0.011)  # the plain channel, and the bump to first order
