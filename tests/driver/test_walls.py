"""Hard walls, by finite elements and by shooting."""

import math

import numpy as np
import pytest
from scipy import optimize, special

import hybrid
from hybrid.problem import Problem


def solve(method, potential, *, symmetry="auto", state="auto", **given):
    problem = Problem(potential=potential, **{"dim": 1, "q": 4} | given)
    return hybrid.solve(problem, method=method, symmetry=symmetry, state=state)


def cnoidal(mass, width):
    """λ and the peak of u = a cn(b x | m), which solves the cubic equation between infinite walls."""

    def norm(m):
        k, e = special.ellipk(m), special.ellipe(m)
        return 8 * k * (e - (1 - m) * k) / width

    m = optimize.brentq(lambda m: norm(m) - mass**2, 1e-9, 1 - 1e-12, xtol=1e-15)
    b = 2 * special.ellipk(m) / width
    return b**2 * (1 - 2 * m), b * math.sqrt(2 * m)


@pytest.mark.parametrize(("method", "symmetry"), [("fem", "auto"), ("fem", "none"), ("shooting", "auto")])
@pytest.mark.parametrize(("left", "right", "height", "mass"), [(0, 1, 1e10, 1), (-7.3, -4.1, 1e30, 1.7)])
def test_a_box_holds_a_cnoidal_wave(method, symmetry, left, right, height, mass):
    box = f"where(x<{left},{height},where(x>{right},{height},0))"
    solution = solve(method, box, mass=mass, symmetry=symmetry)
    exact = cnoidal(mass, right - left + 2 / math.sqrt(height))
    assert (solution.multiplier, solution.peak) == pytest.approx(exact, rel=1e-7)
    assert not solution.translation_saddle


@pytest.mark.parametrize(
    ("potential", "given"),
    [
        ("1e4*(r>1)", {"dim": 3, "multiplier": 0}),
        ("1e8*(r>1)", {"dim": 2, "p": 1.5, "q": 2.5, "multiplier": 0}),
        ("1e14*(r>1)", {"dim": 2, "p": 3, "q": 5.4, "multiplier": -1}),
        ("1e20*(r>2)", {"dim": 5, "q": 2.5, "mass": 3}),
        ("where(r<1,-r,1e14)", {"q": 4.4, "multiplier": -1}),
        ("1e8*(abs(r-2)>0.5)", {"dim": 3, "multiplier": 0}),
        ("1e4*(r<1)+r^2", {"dim": 3, "multiplier": 0}),
        ("1e4*(r<1)+r^2", {"p": 3, "q": 6.6, "multiplier": -1}),
    ],
)
def test_both_methods_agree_between_radial_walls(potential, given):
    first, second = (solve(method, potential, symmetry="radial", **given) for method in ("fem", "shooting"))
    assert (first.energy, first.peak) == pytest.approx((second.energy, second.peak), rel=1e-6)
    assert first.translation_saddle == second.translation_saddle


def test_a_light_state_fills_a_spherical_shell():
    solution = solve("fem", "1e12*(abs(r-2)>0.5)", dim=3, q=3, mass=1e-8)
    assert solution.multiplier == pytest.approx((math.pi / (1 + 2e-6)) ** 2, rel=1e-8)


@pytest.mark.parametrize(
    ("dim", "potential", "level"),
    [
        (1, "where(x<0,1e12,x)", -special.ai_zeros(1)[0][0] - 1e-6),
        (1, "where(x<3,1e20,(x-3)^2)", 3),
        (2, "where(x<0,1e8,x) + y^2", 1 - special.ai_zeros(1)[0][0] - 1e-4),
        (2, "1e10*(max(abs(x-1),2*abs(y))>1)", np.sum((np.pi / (np.array([2, 1]) + 2e-5)) ** 2)),
    ],
)
def test_a_light_state_has_the_linear_level(dim, potential, level):
    solution = solve("fem", potential, dim=dim, q=3, mass=1e-9)
    assert solution.multiplier == pytest.approx(level, rel=2e-7)
