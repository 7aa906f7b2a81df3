"""Bounds hold where a function hides something from the mesh: a narrow bump, a far hump, or its own rounding."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from exact_residuals import bell, scaled_soliton
from scipy import integrate

import hybrid
from hybrid import Problem, candidate, verify
from hybrid.bridge.bounds import _refine
from hybrid.bridge.plan import first_domain, plan_for
from hybrid.bridge.state import State
from hybrid.process.parallel import ALONE
from hybrid.quadrature import sphere_area


def gaussian(place, width):
    place = torch.tensor(place, dtype=torch.float64)
    return lambda x: torch.exp(-(((x - place) / width) ** 2).sum(dim=1))


def dual_norm(dim, width, symbol):
    """Of the operator with this symbol, applied to exp(−(r/width)²)."""

    def density(s):
        k = math.exp(s)
        return (
            symbol(k) ** 2 / (1 + k * k) * (width**2 / 2) ** dim * math.exp(-((k * width) ** 2) / 2) * k**dim
        )

    return math.sqrt(
        sphere_area(dim) * integrate.quad(density, -30, math.log(20 / width), limit=200, epsabs=0)[0]
    )


def assert_near(report, norm, ratio=1.5):
    assert report.residual_lower <= 1.01 * norm and 0.99 * norm <= report.residual_upper
    assert report.residual_upper <= ratio * report.residual_lower


@pytest.mark.parametrize(
    ("place", "width", "height", "lopsided"),
    [
        ([-0.7371], 1e-4, 1e-2, False),
        ([1.3113], 3e-5, 1e-7, True),
        ([0.613, -1.171], 3e-3, 1e-2, True),
        ([-0.3, 1.2], 5e-3, 1e-6, False),
        ([0.413, -0.871, 0.559], 2e-2, 1e-3, False),
    ],
)
def test_a_narrow_bump_off_the_centre_counts(place, width, height, lopsided):
    """On an exact solution, a bump b leaves the residual −Δb but for terms that are smaller by its width."""
    dim, bump = len(place), gaussian(place, width)
    rates = np.array([1.0, 1.3, 0.8][:dim]) if lopsided else np.ones(dim)
    skew = 0.05 if lopsided and dim == 1 else 0.0

    def exact(x):
        return torch.exp(-(x**2) @ torch.tensor(rates) + skew * torch.sin(x[:, 0]))

    made = hybrid.manufacture(exact, dim=dim, q=4, multiplier=-1)
    found = candidate(
        Problem(dim=dim, q=4, multiplier=-1, potential=made.potential), lambda x: exact(x) + height * bump(x)
    )
    assert not found.profile.radial
    norm = height * dual_norm(dim, width, lambda k: k * k)
    assert_near(verify(found), norm)
    if height > 1e-4:
        assert found.kinetic - candidate(found.problem, exact).kinetic == pytest.approx(
            norm**2 + 2 * cross_term(exact, place, width, height), rel=0.02
        )


def test_a_thin_ellipse_is_not_a_row_of_bumps():
    found = candidate(Problem(dim=2, q=4, multiplier=-1), gaussian([0.0, 0.0], torch.tensor([1, 1 / 16])))
    assert found.mass**2 == pytest.approx(math.pi / 32, rel=1e-9)


def cross_term(function, place, width, height):
    """∫∇w·∇b = −Δw ∫b for a narrow b."""
    hessian = torch.autograd.functional.hessian(lambda x: function(x[None])[0], torch.tensor(place).double())
    return -float(hessian.trace()) * height * (math.sqrt(math.pi) * width) ** len(place)


def test_a_thin_shell_of_a_radial_function_counts():
    problem, exact, _ = bell(5, 2, 3)
    radius, width, height = 0.8123, 1e-4, 1e-6
    found = candidate(
        problem, lambda x: exact(x) + height * torch.exp(-(((x.norm(dim=1) - radius) / width) ** 2))
    )
    assert found.profile.radial
    assert_near(
        verify(found), height * math.sqrt(sphere_area(5) * radius**4 * math.sqrt(math.pi / 2) / width)
    )


@pytest.mark.parametrize(("place", "width"), [([47.3], 0.05), ([-310.7], 1.0), ([21.4, -33.3], 0.5)])
def test_a_faint_hump_far_away_counts(place, width):
    dim = len(place)
    problem = Problem(dim=1, q=4, multiplier=-1) if dim == 1 else bell(2, 2, 4)[0]
    exact = (lambda x: 2**0.5 / torch.cosh(x[:, 0])) if dim == 1 else bell(2, 2, 4)[1]
    level = float(problem.potential(np.array([place]))[0]) + 1
    report = verify(candidate(problem, lambda x: exact(x) + 1e-7 * gaussian(place, width)(x)))
    assert_near(report, 1e-7 * dual_norm(dim, width, lambda k: k * k + level))


@pytest.mark.parametrize("place", [[0.9137], [0.613, -0.571]])
def test_a_false_symmetry_is_caught_at_the_nodes_of_the_bounds(place):
    dim = len(place)
    problem, exact, _ = bell(dim, 2, 4)
    found = candidate(problem, lambda x: exact(x) + 1e-4 * gaussian(place, 0.01)(x))
    trusting = replace(found.profile, radial=True, center=np.zeros(dim), bumps=())
    report = verify(replace(found, profile=trusting))
    assert not report.fields.radial and "taken for radial" in report.notes[0]
    assert_near(report, 1e-4 * dual_norm(dim, 0.01, lambda k: k * k))


def test_a_bump_above_three_dimensions_leaves_null_figures():
    problem, exact, _ = bell(4, 2, 3)
    report = verify(candidate(problem, lambda x: exact(x) + 1e-3 * gaussian([0.4, -0.6, 0.3, 0.7], 0.03)(x)))
    assert report.residual_upper is None and "three dimensions" in report.notes[-1]


@pytest.mark.parametrize(
    ("place", "width", "scale"),
    [
        ([0.77131], 1e-4, 1),
        ([0.613, -0.571], 4e-3, 1),
        ([0.613, -0.571], 1e-2, 1e-3),
    ],
)
def test_a_narrow_bump_of_a_callable_potential_counts(place, width, scale):
    dim, place = len(place), scale * np.array(place)
    problem, exact, _ = bell(dim, 2, 4, width=scale)
    bump = gaussian(place, scale * width)
    bumpy = problem.replace(potential=lambda x: problem.potential.tensor(x) + bump(x))
    report = verify(candidate(bumpy, exact))
    assert not report.fields.radial
    assert_near(
        report, float(exact(torch.tensor(place[None]))) * dual_norm(dim, scale * width, lambda k: 1), 1.6
    )


@pytest.mark.parametrize("q", [3.0, 4.0, 34.0])
@pytest.mark.parametrize("rate", [2.0**-30, 1.0, 1e5])
def test_the_bounds_enclose_the_rounding_of_a_height(rate, q):
    found, norm = scaled_soliton(rate, q)
    report = verify(found)
    assert report.residual_lower <= norm <= report.residual_upper
    if (rate, q) == (1e5, 4):
        assert norm == pytest.approx(6.36e-6, rel=1e-3) and report.residual_upper < 1e-3


@pytest.mark.parametrize("rate", [2.0**-100, 1e10])
def test_the_bounds_stay_sharp_at_extreme_scales(rate):
    found, norm = scaled_soliton(rate, detuning=1e-9)
    report = verify(found)
    assert report.residual_lower <= norm <= report.residual_upper <= 1.03 * report.residual_lower


@pytest.mark.parametrize("width", [2.0**-16, 1.0, 2.0**16])
@pytest.mark.parametrize(("dim", "p", "q"), [(1, 1.5, 3), (2, 2, 4), (3, 5, 7), (8, 2, 2.5)])
def test_an_exact_solution_has_the_lower_bound_zero_in_both_forms(dim, p, q, width):
    problem, exact, _ = bell(dim, p, q, width=width)
    found = candidate(problem, exact)
    assert verify(found).residual_lower == 0
    state = State.of(found)
    plan = plan_for(state, "low")
    assert _refine(state, plan, first_domain(state, plan, ALONE), strong=False).lower == 0
