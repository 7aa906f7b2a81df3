"""Each f's values, derivatives, ratios and scaling laws against one another. A new f needs one more row."""

import math

import numpy as np
import pytest
import torch

from hybrid.problem import Problem
from hybrid.quadrature import gauss_panels

# The problem's keys, and f(u) for u > 0, written independently.
ROWS = {
    "cubic": ({"dim": 3, "q": 4}, lambda u: u**3),
    "mass-critical": ({"dim": 1, "q": 6}, lambda u: u**5),
    "nearly linear": ({"dim": 2, "q": 2.05}, lambda u: u**1.05),
    "not Lipschitz": ({"dim": 2, "p": 1.3, "q": 1.7}, lambda u: u**0.7),
    "p = 3": ({"dim": 5, "p": 3, "q": 6.5}, lambda u: u**5.5),
}
POSITIVE = np.geomspace(1e-3, 30, 13)
SIGNED = np.concatenate([-POSITIVE, POSITIVE])
STEP = 1e-5  # of central differences, which are then right to about 1e-9

pytestmark = pytest.mark.parametrize("name", ROWS)


def term(name):
    return Problem(mass=1, **ROWS[name][0]).nonlinearity


def close(expected, rel=1e-12):
    return pytest.approx(expected, rel=rel, abs=0)


@pytest.fixture(params=[np.asarray, torch.from_numpy], ids=["numpy", "torch"])
def at(request):
    """Calls a method on one library's array, and insists on getting the same kind back."""

    def evaluated(method, values):
        given = request.param(values)
        found = method(given)
        assert (type(found), found.dtype) == (type(given), given.dtype)
        return np.asarray(found)

    return evaluated


@pytest.fixture(params=[(0.0, 0.0), (1.7, -0.6)], ids=["own units", "other units"])
def f(request, name):
    return term(name).in_units(*request.param)


def test_f_is_its_formula_and_odd(name, at):
    assert at(term(name), SIGNED) == close(np.sign(SIGNED) * ROWS[name][1](np.abs(SIGNED)))
    assert at(term(name), np.zeros(1)) == at(term(name).primitive, np.zeros(1)) == 0


def test_each_derivative_is_the_limit_of_differences(f, at):
    def slope(method, values, steps):
        return (at(method, values + steps) - at(method, values - steps)) / (2 * steps)

    w = np.log(POSITIVE)
    assert at(f, SIGNED) == close(slope(f.primitive, SIGNED, STEP * SIGNED), 1e-8)
    assert at(f.derivative, SIGNED) == close(slope(f, SIGNED, STEP * SIGNED), 1e-8)
    assert at(f.ratio_slope, w) == close(slope(f.ratio, w, STEP), 1e-8)


def test_autograd_finds_the_same_derivatives(f):
    pairs = [(f.primitive, f, SIGNED), (f, f.derivative, SIGNED), (f.ratio, f.ratio_slope, np.log(POSITIVE))]
    for method, derivative, values in pairs:
        variable = torch.tensor(values, requires_grad=True)
        assert torch.autograd.grad(method(variable).sum(), variable)[0].numpy() == close(derivative(values))


def test_the_ratios_are_those_of_f_and_its_primitive(f, at):
    u, w = POSITIVE, np.log(POSITIVE)
    assert at(f.ratio, w) == close(f(u) / u ** (f.p - 1))
    assert at(f.primitive_ratio, w) == close(f.primitive(u) / u**f.p)


def test_the_ratios_hold_where_u_underflows(f, at):
    for method in (f.ratio, f.ratio_slope, f.primitive_ratio):
        assert np.isfinite(at(method, np.array([-800.0, -1e5]))).all()


def test_the_functions_of_one_number_agree_with_the_ratio(f):
    ratio = f.ratio_of_float()
    for u in POSITIVE.tolist():
        w = math.log(u)
        assert (ratio(u), f(u)) == close((f.ratio(w), f(np.array([u]))[0]))
        assert f.local_exponent(w) == close(f.ratio_slope(w) / f.ratio(w))
        if ratio(u) > 0:
            assert f.ratio(f.log_height(ratio(u))) == close(ratio(u))


def test_a_change_of_units_keeps_the_equation(name, at):
    """With u(x) = height · v(x / length), Δ_p u = height^(p−1) length^(−p) Δ_p v."""
    f, height, length = term(name), 7.0, 0.2
    scaled = f.in_units(math.log(height), math.log(length))
    assert at(scaled, SIGNED) == close(f(height * SIGNED) * length**f.p / height ** (f.p - 1))
    assert at(scaled.in_units(-math.log(height), -math.log(length)), SIGNED) == close(f(SIGNED))


def test_the_scaling_laws(f):
    if (law := f.scaling) is None:
        pytest.skip("only a single power scales")
    factor, w = 1.9, np.log(POSITIVE)
    assert f.primitive(factor * SIGNED) == close(factor**law.degree * f.primitive(SIGNED))
    assert SIGNED * f(SIGNED) == close(law.degree * f.primitive(SIGNED))
    assert f.ratio(w + math.log(factor)) == close(factor**law.excess * f.ratio(w))

    radii, weights = gauss_panels(np.linspace(0, 12, 49), 12)

    def integral(density, height, rate):
        """Of the density of a Gaussian."""
        return weights @ (radii ** (f.dim - 1) * density(height * np.exp(-((rate * radii) ** 2))))

    growth = integral(f.primitive, factor ** (f.dim / f.p), factor) / integral(f.primitive, 1.0, 1.0)
    assert growth == close(factor**law.dilation)
    gain = round(math.log(growth, factor) - f.p, 9)  # over the kinetic term
    assert law.regime == {-1: "subcritical", 0: "critical", 1: "supercritical"}[np.sign(gain)]

    def log_mass(gap, rate):
        """Of a state whose g balances V − λ = `gap`."""
        return math.log(integral(lambda u: u**f.p, math.exp(f.log_height(gap)), rate)) / f.p

    # From s = 0 to s = −1. A free state narrows with the gap, and a nearly linear one keeps its shape.
    assert log_mass(1, 1) - log_mass(math.e, math.exp(1 / f.p)) == pytest.approx(law.free_rate, abs=1e-10)
    assert log_mass(1, 1) - log_mass(math.e, 1) == pytest.approx(law.linear_rate, abs=1e-10)
