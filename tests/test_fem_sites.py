"""Where the finite-element solver puts a state, among wells, barriers, steps and channels."""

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
