"""A slice of benchmarks/sweep.py: random problems that no solver was tuned on."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import ordinary
import pytest
from grading import FALSE_CLAIM, RIGHT, WRONG, graded, verdict_on
from judge import Judge, Potential
from sweeping import asymmetric_verdicts, radial_verdicts

import hybrid

ROOT = Path(__file__).parents[2]
ON_THE_LINE, IN_THE_PLANE, IN_SPACE = (
    [index for index, row in enumerate(ordinary.ROWS) if row["problem"]["dim"] == dim] for dim in (1, 2, 3)
)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_radial_problem_agrees_with_shooting(seed):
    for verdict in radial_verdicts(np.random.default_rng(seed)):
        assert verdict.name == "solved", verdict


@pytest.mark.parametrize(("seed", "dim"), [(0, 1), (1, 1), (2, 2)])
def test_a_random_asymmetric_problem_agrees_with_finite_elements_however_it_is_placed(seed, dim):
    for verdict in asymmetric_verdicts(np.random.default_rng(seed), dim):
        assert verdict.name == "solved", verdict


@pytest.mark.parametrize("index", ON_THE_LINE + IN_THE_PLANE[::3] + IN_SPACE[::4])
def test_the_default_solves_a_row_of_the_ordinary_potentials(index):
    result = graded(ordinary.row(index), "auto")
    assert result["verdict"] == RIGHT, result


@pytest.mark.parametrize("index", range(12))
def test_the_default_solves_a_random_ordinary_potential(index):
    case = ordinary.draw(0, index)
    result = graded(case, "auto")
    assert result["verdict"] == RIGHT, (case.problem, result)


def test_the_judge_finds_the_answer_of_every_row():
    for index, row in enumerate(ordinary.ROWS):
        state, answer = ordinary.row(index).states[0], row["answer"]
        assert state.energy == pytest.approx(answer["energy"], abs=1e-6 * answer["kinetic"]), row
        assert state.mass == pytest.approx(answer["mass"], rel=1e-6), row
        assert np.linalg.norm(state.center) == pytest.approx(answer["offset"] or 0, abs=1e-5), row


@pytest.mark.parametrize(
    ("dim", "p", "q", "formula", "mass"),
    [
        (1, 1.6, 3, "-3*exp(-r^2)", 1),
        (1, 3, 5, "r^2", 1),
        (2, 1.7, 2.5, "-6*exp(-r^2)", 1),
        (2, 2.6, 4, "r^2", 1),
        (3, 2, 4, "r^2", 1.5),  # the local minimizer
        (3, 2, 4, "-8*exp(-r^2)", 2.8),  # the mountain pass
    ],
)
def test_the_judge_agrees_with_shooting_on_any_p_and_on_the_state_of_a_mass(dim, p, q, formula, mass):
    potential = Potential(formula, ((0.0,) * dim,), trap=formula == "r^2")
    (state,) = Judge(potential, p, q).lowest(8.0, mass=mass)
    shot = hybrid.solve(hybrid.Problem(dim=dim, p=p, q=q, potential=formula, mass=mass), method="shooting")
    assert state.energy == pytest.approx(shot.energy, abs=2e-5 * shot.kinetic)
    case = ordinary.Case("", "", {"p": p}, potential, np.eye(dim), np.zeros(dim), [state])
    assert verdict_on(case, shot)[0] == RIGHT


def test_the_judge_tells_three_equal_wells_apart_by_tunnelling():
    wells = Potential("-5*(exp(-(x-5)^2)+exp(-x^2)+exp(-(x+5)^2))", ((5.0,), (0.0,)))
    (state,) = Judge(wells, 2, 4).lowest(1.0, mass=0.16)
    assert state.energy == pytest.approx(-0.04029606251, abs=1e-9)


def test_a_draw_depends_on_its_seed_and_index_alone(tmp_path):
    first = ordinary.cached(tmp_path, ordinary.draw, 3, 5)
    assert ordinary.draw(3, 2).problem != first.problem != ordinary.draw(4, 5).problem
    assert (
        ordinary.draw(3, 5).problem == first.problem == ordinary.cached(tmp_path, ordinary.draw, 3, 5).problem
    )


@pytest.mark.parametrize("index", [9, 12, 407, 455])
def test_a_turned_and_moved_formula_is_the_potential_that_the_judge_solved(index):
    case = ordinary.draw(1, index)
    points = np.random.default_rng(0).normal(size=(9, case.potential.dim))
    posed = dataclasses.replace(case.potential, formula=case.problem["potential"])
    assert posed(*(case.shift + points @ case.rotation.T).T) == pytest.approx(case.potential(*points.T))


class Pretender:
    """The figures of a state on the line, with any profile."""

    def __init__(self, state, profile):
        vars(self).update(vars(state), profile=profile)

    def __call__(self, points):
        return self.profile(points[:, 0])


def test_a_profile_is_right_in_the_mirror_image_but_wrong_with_a_trace_in_the_other_well():
    case = ordinary.row(1)
    (state,) = case.states
    assert verdict_on(case, Pretender(state, lambda x: state.on([-x])))[0] == RIGHT
    assert verdict_on(case, Pretender(state, lambda x: state.on([x]) + 2e-3 * state.on([-x])))[0] == WRONG
    assert verdict_on(case, Pretender(state, lambda x: np.nan * x))[0] == WRONG


def test_no_solution_is_right_only_where_the_judge_has_no_state():
    case = dataclasses.replace(
        ordinary.row(0), problem={"dim": 1, "q": 4, "potential": "x^2", "multiplier": 2}
    )
    assert graded(case, "auto")["verdict"] == FALSE_CLAIM
    assert graded(dataclasses.replace(case, states=[]), "auto")["verdict"] == RIGHT


def test_the_script_shares_a_run_between_parts_and_merges_them(tmp_path):
    def sweep(*arguments):
        command = [sys.executable, ROOT / "benchmarks/sweep.py", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    out = tmp_path / "part.jsonl"
    table = sweep("--file", "--only", "0", "2", "7", "--part", "1/2", "--methods", "fem", "--out", out)
    assert [json.loads(line)["case"] for line in out.read_text().splitlines()] == ["row:0", "row:7"]
    assert table.endswith(sweep("--merge", out))
    assert table.splitlines()[-1].split()[:6] == ["fem", "1", "2", "0", "0", "0"]
