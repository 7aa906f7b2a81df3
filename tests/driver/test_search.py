import dataclasses
import math
import re

import pytest
from references import FOLDS, ROWS, energy_error, problem_of
from scipy import special

import hybrid
from hybrid.driver.mass_curve import Sample
from hybrid.driver.search import at_mass
from hybrid.errors import Failure, NoSolution, NotConverged, outcome
from hybrid.problem import Problem, Settings
from hybrid.solution.classifier import wanted_state

TOWNES = ROWS["Townes (mass-critical)"]["mass"]


def searched(problem, state="auto", start=None, noise=0.0):
    """The solution and the multipliers tried. `noise` shifts λ inside the solver, as a coarse one does."""
    tried = []

    def solve_at(multiplier, near):
        tried.append(multiplier)
        shifted = problem.replace(multiplier=multiplier * (1 + noise * math.sin(1e15 * multiplier)))
        found = outcome(hybrid.solve, shifted, method="shooting", start=near)
        return found if isinstance(found, Failure) else dataclasses.replace(found, multiplier=multiplier)

    if isinstance(found := at_mass(problem, Settings(state=state), solve_at, start), Failure):
        raise found.error()
    return found, tried


def stated_mass(refusal, word):
    return float(re.search(rf"{word} mass that has one is ([\d.]+\d)", str(refusal.value))[1])


@pytest.mark.parametrize(
    ("problem", "state"),
    [
        ({"q": 4}, "mountain-pass"),
        ({"q": 3}, "minimizer"),
        ({"q": 4, "potential": "r^2"}, "minimizer"),
        ({"q": 4, "potential": "-6*exp(-r^2)"}, "mountain-pass"),
        ({"q": 4, "dim": 2, "potential": "-exp(-r^2)"}, "minimizer"),
        ({"q": 4, "dim": 2, "potential": "exp(-r^2)"}, "mountain-pass"),
    ],
)
def test_the_default_state(problem, state):
    assert wanted_state(Problem(mass=1, **problem), Settings()) == state


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if "state" in row])
def test_each_state_of_a_mass_takes_few_solves(name):
    solution, tried = searched(problem_of(name), ROWS[name]["state"])
    assert energy_error(solution, ROWS[name]["energy"]) < 1e-11
    assert len(tried) <= 7
    _, warm = searched(problem_of(name, mass=1.02 * solution.mass), solution.state, start=solution)
    assert len(warm) <= 4


@pytest.mark.parametrize("fold", FOLDS)
def test_a_fold_bounds_the_mass_and_both_states_reach_it(fold):
    problem = Problem(q=fold["q"], potential=fold["potential"], mass=2 * fold["mass"])
    with pytest.raises(NoSolution, match="at a fold") as refusal:
        searched(problem)
    assert stated_mass(refusal, "largest") == pytest.approx(fold["mass"], rel=1e-8)
    with pytest.raises(NoSolution):
        searched(problem.replace(mass=fold["mass"] * (1 + 1e-7)))
    below = problem.replace(mass=fold["mass"] * (1 - 1e-6))
    stable, unstable = (searched(below, state)[0] for state in ("minimizer", "mountain-pass"))
    assert unstable.multiplier < fold["multiplier"] < stable.multiplier < unstable.multiplier + 0.1


def test_a_branch_that_ends_at_the_limit_of_the_potential():
    problem = Problem(q=4, potential="(1+r^2)^(-0.25)", mass=6)
    with pytest.raises(NoSolution, match="ends at λ = V") as refusal:
        searched(problem)
    last = hybrid.solve(problem.replace(multiplier=-1e-10), method="shooting")
    assert stated_mass(refusal, "largest") == pytest.approx(last.mass, rel=1e-6)


@pytest.mark.parametrize(
    ("potential", "mass", "word"), [("r^2", 3.5, "largest"), ("1/(1+r^2)", 3, "smallest")]
)
def test_the_critical_mass_bounds_a_critical_branch(potential, mass, word):
    with pytest.raises(NoSolution) as refusal:
        searched(Problem(dim=2, q=4, potential=potential, mass=mass))
    assert stated_mass(refusal, word) == pytest.approx(TOWNES, rel=1e-6)


def test_without_a_potential_the_critical_mass_is_named():
    with pytest.raises(NoSolution, match=f"{TOWNES:.9f}"):
        searched(Problem(dim=2, q=4, mass=1))


def test_the_search_goes_on_past_a_fold_that_is_not_the_largest_mass():
    """A well just too shallow to bind: m rises, falls, and rises again without bound."""
    solution, _ = searched(Problem(q=4, potential="-2.6*exp(-r^2)", mass=10))
    assert hybrid.solve(
        solution.problem.replace(multiplier=solution.multiplier), method="shooting"
    ).mass == pytest.approx(10)


def test_a_mass_on_a_ring_shaped_family_is_found_although_the_central_one_lacks_it():
    problem = Problem(q=4, potential="100*exp(-r^2)", multiplier=-1e-3)
    ring = hybrid.solve(problem, method="shooting")
    assert ring([[0, 0, 0]])[0] < 1e-3 * ring.peak
    assert searched(problem.replace(mass=ring.mass), ring.state)[0].multiplier == pytest.approx(-1e-3)


def test_a_family_that_exists_in_a_window_of_multipliers_is_found():
    problem = Problem(dim=2, p=3.69, q=11.5803, potential="2.36*exp(-(r/2.07)^2)", multiplier=-0.14)
    ring = hybrid.solve(problem, method="shooting")
    again = hybrid.solve(problem.replace(mass=ring.mass), method="shooting", state=ring.state)
    assert again.multiplier == pytest.approx(-0.14)


def test_no_solution_is_not_claimed_where_there_are_several_families():
    with pytest.raises(NotConverged, match="families"):
        hybrid.solve(Problem(q=4, potential="100*exp(-r^2)", mass=1), method="shooting", state="minimizer")


def test_a_state_that_the_branch_lacks_is_refused():
    with pytest.raises(NotConverged, check=lambda error: error.cause == "not-on-branch"):
        searched(Problem(q=3, potential="r^2", mass=5), "mountain-pass")


def test_a_limit_of_one_wells_branch_rules_out_no_state_in_two():
    """The quintic's mass tends to (√3 π/2)^½ = 1.65 in one well, and to √2 times that in two."""
    problem = Problem(dim=1, q=6, mass=2, potential="-2*sech(x-3)^2 - 2*sech(x+3)^2")

    def solve_at(multiplier, near):
        return outcome(
            hybrid.solve, problem.replace(multiplier=multiplier), method="fem", center=[3], start=near
        )

    assert at_mass(problem, Settings(), solve_at, None).kind is NotConverged
    assert hybrid.solve(problem, method="shooting", symmetry="radial").mass == 2


def test_the_critical_mass_itself_is_not_said_to_have_no_solution():
    with pytest.raises(NotConverged):
        searched(Problem(dim=2, q=4, mass=TOWNES))


def test_with_a_constant_potential_one_failure_ends_the_search():
    tried = []

    def solve_at(multiplier, _):
        tried.append(multiplier)
        return Failure(NotConverged, "unresolved", "Too sharp.")

    assert at_mass(Problem(q=5.999, mass=1), Settings(), solve_at, None).cause == "unresolved"
    assert len(tried) == 1


def test_in_a_lattice_the_search_climbs_above_the_potentials_least_value():
    """The band starts at Mathieu's a₀(½) + 1 = 0.878."""
    problem, solves = Problem(dim=1, q=4, mass=0.7484141479, potential="2*sin(x)^2"), []

    def solve_at(multiplier, near):
        solves.append(
            outcome(hybrid.solve, problem.replace(multiplier=multiplier), method="spectral", start=near)
        )
        return solves[-1]

    found = at_mass(problem, Settings(), solve_at, None)
    assert (found.multiplier, found.energy) == pytest.approx((0.85, 0.2433580053), rel=1e-7)
    assert len(solves) <= 10
    assert found.multiplier + Sample.of(found, 1.0, 2.0).gap == pytest.approx(
        special.mathieu_a(0, 0.5) + 1, abs=1e-3
    )


def test_a_noisy_solver_is_stopped_at_its_floor():
    solution, tried = searched(problem_of("trap, stable"), noise=1e-8)
    assert energy_error(solution, ROWS["trap, stable"]["energy"]) < 1e-11
    assert len(tried) <= 9


def test_a_tiny_mass_in_a_trap_gives_the_linear_state():
    problem = Problem(q=4, potential="r^2", mass=1e-9)
    solution = hybrid.solve(problem, method="shooting")
    assert (solution.energy, solution.peak) == pytest.approx(
        (1.5e-18, 1e-9 * math.pi**-0.75), rel=1e-8, abs=0
    )
    assert solution.state == "minimizer"
