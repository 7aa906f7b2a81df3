"""Strong singularities, by finite elements and by shooting."""

import math

import numpy as np
import pytest
from references import refused
from scipy import integrate

import hybrid
from hybrid.problem import Problem

METHODS = ["fem", "shooting"]


def crosses_zero(problem, strength, order, height):
    """Whether the shot from u(0) = `height` does, for V = −strength / r^order."""
    p, q, dim = problem.p, problem.q, problem.dim

    def slopes(t, state):
        u, flux = state  # the flux times r^(p−1)
        force = -strength * math.exp((p - order) * t) - (problem.multiplier + abs(u) ** (q - p)) * math.exp(
            p * t
        )
        return [math.copysign(abs(flux) ** (1 / (p - 1)), flux), force * abs(u) ** (p - 1) - (dim - p) * flux]

    def zero(_, state):
        return state[0]

    def turn(_, state):
        return state[1]

    zero.terminal = turn.terminal = True
    turn.direction = 1
    first = -25 * (p - 1) / (p - order)  # log r, below which u changes by e^(−25)
    start = [height, -strength * math.exp(first * (p - order)) * height ** (p - 1) / (dim - order)]
    options = {"rtol": 1e-10, "atol": 1e-300, "max_step": 0.5, "first_step": 0.1, "events": (zero, turn)}
    return len(integrate.solve_ivp(slopes, (first, 4), start, "DOP853", **options).t_events[0]) > 0


@pytest.mark.parametrize(
    ("dim", "p", "q", "strength", "order"),
    [
        (3, 2, 4, 1, 1.5),
        (3, 2, 4, 0.2, 1.9),
        (2, 2, 3, 0.05, 1.8),
        (5, 2, 3, 1, 1.9),
        (1, 2, 4, 0.03, 0.9),
        (3, 1.5, 2.5, 0.2, 1.3),
        (3, 3, 4, 0.1, 1.5),
        (10, 2, 2.3, 3, 1.5),
    ],
)
def test_the_profile_is_right_at_the_cusp(dim, p, q, strength, order):
    problem = Problem(dim=dim, p=p, q=q, multiplier=-1, potential=f"-{strength}/r^{order}")
    meshed, shot = (hybrid.solve(problem, method=method) for method in METHODS)
    assert [crosses_zero(problem, strength, order, shot.peak * (1 + error)) for error in (-1e-6, 1e-6)] == [
        False,
        True,
    ]
    for solution in (meshed, shot):
        assert solution(np.zeros((1, dim)))[0] == pytest.approx(solution.peak, rel=1e-9)
    assert meshed.peak == pytest.approx(shot.peak, rel=1e-5)
    assert meshed.energy == pytest.approx(shot.energy, rel=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_a_cusp_moves_with_its_pole(method):
    here = Problem(q=4, multiplier=-1, potential="-0.3/r^1.8")
    there = hybrid.solve(here.replace(potential="-0.3/((x-1)^2+(y-2)^2+(z-3)^2)^0.9"), method=method)
    assert there([[1, 2, 3]])[0] == pytest.approx(hybrid.solve(here, method="shooting").peak, rel=2e-6)


def test_an_order_near_the_limit_is_solved_or_refused_as_that():
    problem = Problem(q=4, multiplier=-1, potential="-0.1/r^1.99")
    tip = hybrid.solve(problem, method="shooting")(np.zeros((1, 3)))[0]
    assert [crosses_zero(problem, 0.1, 1.99, tip * (1 + error)) for error in (-1e-5, 1e-5)] == [False, True]
    with refused("rough-potential", match=r"order 1\.99"):
        hybrid.solve(problem, method="fem")
    with refused("too-singular"):
        hybrid.solve(problem.replace(potential="-0.1/r^1.998"), method="shooting")


@pytest.mark.parametrize(("dim", "potential"), [(3, "-1/abs(r-1)^0.5"), (2, "-0.2/abs(r-2)^0.9")])
def test_an_integrable_shell_is_solved(dim, potential):
    problem = Problem(dim=dim, q=4, multiplier=-5, potential=potential)
    meshed, shot = (hybrid.solve(problem, method=method, symmetry="radial") for method in METHODS)
    assert (meshed.energy, meshed.peak) == pytest.approx((shot.energy, shot.peak), rel=1e-6)


@pytest.mark.parametrize("method", [*METHODS, "ritz"])
@pytest.mark.parametrize("potential", ["-1/abs(r-1)", "5 - 0.01/abs(x-1)^1.2 + r^2"])
def test_a_sheet_that_is_not_integrable_is_named(method, potential):
    with refused("too-singular", match="on a surface"):
        hybrid.solve(Problem(q=4, multiplier=-5, potential=potential), method=method)


def test_a_singular_ring_that_the_mesh_cannot_follow_is_named():
    with refused("rough-potential", match='"radial"'):
        hybrid.solve(Problem(dim=2, q=4, multiplier=-5, potential="-1/abs(r-1)^0.5"), method="fem")


def test_a_coulomb_centre_in_the_plane_needs_no_symmetry():
    problem = Problem(dim=2, q=3, multiplier=-2, potential="-1/r")
    meshed = hybrid.solve(problem, method="fem", symmetry="none", accuracy="low")
    exact = hybrid.solve(problem, method="shooting").peak
    assert (meshed.peak, meshed([[0, 0]])[0]) == pytest.approx((exact, exact), rel=1e-3)
