import math
import re

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from references import refused
from scipy.spatial.distance import cdist

from hybrid import InputError
from hybrid.landscape.landmarks import landmarks
from hybrid.problem.formula.expression import MAX_LENGTH
from hybrid.problem.formula.functions import FUNCTIONS, RESERVED
from hybrid.problem.formula.tree import MAX_DEPTH, MAX_OPERATIONS
from hybrid.problem.potential import Formula

X, Y, Z = 0.3, -1.2, 2.0
R = math.hypot(X, Y, Z)
POINT = np.array([[X, Y, Z]])


def formula(text, **parameters):
    return Formula.parsed(text, 3, parameters)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-r^2", -(R**2)),
        ("2*x^2 + y", 2 * X**2 + Y),
        ("2^3^2", 512),
        ("2**-z", 0.25),
        ("1/2*z", 1),
        ("x1 - x2*x3", X - Y * Z),
        ("x*x1 + x - x2", X**2 + X - Y),
        ("z^3/2 + z^(1)/2 + z^1*2 + z··2", 13),
        ("1e-3 + .5 + 4. + 007", 11.501),
        ("−exp(−r²)", -math.exp(-(R**2))),
        ("2·π×z⁻¹", math.pi),
        ("x\u00a0+\n y", X + Y),
        ("(r < 3)*(x >= 0) - (y > 0)", 1),
        ("where(y < 0, 5, sqrt(y))", 5),
        ("max(x, 1) + min(0, y) + step(z)", 2 + Y),
        ("erf(x) + sech(y) + atan2(y, 2)", math.erf(X) + 1 / math.cosh(Y) + math.atan2(Y, 2)),
    ],
)
def test_value(text, value):
    assert formula(text)(POINT) == pytest.approx([value], rel=1e-14)
    assert formula(text).tensor(torch.tensor(POINT)).item() == pytest.approx(value, rel=1e-14)


def test_a_parameter_may_be_a_python_keyword_or_greek():
    assert formula("lambda * ω", **{"lambda": 2.0, "ω": 3.0})(POINT) == [6]


@pytest.mark.parametrize("name", RESERVED)
def test_gradient_of_every_function_matches_differences(name):
    arguments = ["1.5 + x*y*z/9" if name == "acosh" else "0.5 + x*y*z/9", "z", "x"][: FUNCTIONS[name][0]]
    potential, steps = formula(f"{name}({', '.join(arguments)})"), 1e-6 * np.eye(3)
    differences = (potential(POINT + steps) - potential(POINT - steps)) / 2e-6
    assert potential.gradient(POINT)[0] == pytest.approx(differences, abs=1e-8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x 2", "no operator"),
        ("exp(-x^2)\n exp(-y^2)", "no operator"),
        ("exp + r", "Write exp(…)"),
        ("1,5*r", "decimals with a point"),
        ("exp(-1,5*r)", "decimals with a point"),
        ("epx(r)", "Did you mean 'exp'"),
        ("x4", "Unknown name 'x4'"),
        ("(x - x_1)^2", "Unknown name 'x_1'"),
        ("|x - x_1|", "Unknown name 'x_1'"),
        ("V(x) = (x - x_1)^2", "Unknown name 'x_1'"),
        ("x*x_1", "Unknown name 'x_1'"),
        ("-exp(-(x-x1)^2)", "If x1 is meant as a parameter"),
        ("V(x) = (x + x1)^2", "If x1 is meant as a parameter"),
        ("1 + x2/2 - 3*y", "If x2 is meant as a parameter"),
        ("(z^2 - x3^2)^2", "If x3 is meant as a parameter"),
        ("where(x < x1, 0, 1)", "If x1 is meant as a parameter"),
        ("V(x1, x2, x3, x4) = x1", "lists x4, but the coordinates of dim = 3"),
        ("norm(x, 1)", "takes 1 argument"),
        ("norm(sin(x))", "norm takes x, scaled or shifted"),
        ("airy(1, x)", "must be 0, for airyai, or 2"),
        ("clip(x)", "takes 3 argument"),
        (r"\gamma x^2", "needs a value"),
        ("5*(x > 0) & (x < 1)", "no comparison"),
        ("besselj(r, 0)", "order"),
        ("a = 2; a*r", "under [parameters]"),
        (
            "clip(" * 40 + "r" + ", 0, 1)" * 40 + " < " + "step(" * 40 + "r" + ", 1)" * 40,
            f"{MAX_OPERATIONS:,}",
        ),
        ("exp(-(r^2)", "parentheses"),
        ("r +", "missing"),
        ("1 < r > 2", "chains"),
        ("1e999", "not finite"),
        (" ", "empty"),
        ("__import__('os')", "not part of a formula"),
        ("exp(*r)", "missing"),
        ("exp(**r)", "missing"),
        ("(" * 5000 + "r" + ")" * 5000, str(MAX_DEPTH)),
        ("-" * 9000 + "r", str(MAX_DEPTH)),
        ("*".join("r" * 9000), str(MAX_DEPTH)),
        ("+".join("r" * 40_000), f"{MAX_OPERATIONS:,}"),
        ("r" * (MAX_LENGTH + 1), f"{MAX_LENGTH:,}"),
    ],
    ids=lambda text: text[:20],
)
def test_a_refusal_names_the_fault_or_the_limit(text, message):
    with refused("limit" if message[0].isdigit() else "bad-formula", re.escape(message)):
        formula(text)


def test_a_sum_of_hundreds_of_wells_has_its_value_and_one_landmark_for_each():
    centers = np.random.default_rng(0).uniform(1, 9, (300, 3))
    widths = np.append(np.ones(299), 1e-4)
    potential = formula(
        " ".join(
            f"- exp(-((x - {x})^2 + (y - {y})^2 + (z - {z})^2) / {width}^2)"
            for (x, y, z), width in zip(centers, widths, strict=True)
        )
    )
    expected = -np.exp(-((cdist(centers, centers) / widths) ** 2)).sum(axis=1)
    assert potential(centers) == pytest.approx(expected, rel=1e-13)
    assert potential.tensor(torch.tensor(centers)).numpy() == pytest.approx(expected, rel=1e-13)
    assert landmarks(potential, np.full((1, 3), 1e-3)) == pytest.approx(centers, abs=1e-6)


def test_a_tower_of_powers_overflows_at_once():
    with refused("bad-input"):
        formula("9^9^9^9^9")(POINT)


LEAVES = st.sampled_from(["x", "y", "z", "r", "pi", "2.0", "0.5", "3.0", "1e-1"])
FORMULAS = st.recursive(
    LEAVES,
    lambda inner: (
        st.tuples(inner, st.sampled_from(["+", " - ", "*", "/", "^", "**"]), inner).map("".join)
        | st.tuples(st.sampled_from(["", "-", "sin", "tanh", "abs"]), inner).map("{0[0]}({0[1]})".format)
        | inner.map("-{}".format)
    ),
    max_leaves=8,
)


@settings(max_examples=200)
@given(FORMULAS)
def test_a_formula_means_what_python_means_by_it(text):
    names = {name: np.float64(x) for name, x in {"x": X, "y": Y, "z": Z, "r": R, "pi": math.pi}.items()}
    source = re.sub(r"\d\.\d|1e-1", r"real(\g<0>)", text.replace("^", "**"))
    with np.errstate(all="ignore"):
        expected = eval(source, {"real": np.float64, "sin": np.sin, "tanh": np.tanh} | names)
    assume(abs(expected) < 1e6)
    assert formula(text)(POINT) == pytest.approx([expected], rel=1e-7, abs=1e-9)


PIECES = [*"xr12.ed+-*/^(),<=² |[]{}&%?:!_\\", "exp", "max", "sin", "sn", "norm", " if ", r"\frac", r"\sqrt"]


@settings(max_examples=600)
@given(st.text(max_size=12) | st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_text_is_a_formula_or_an_input_error(text):
    try:
        potential = formula(text)
    except InputError as error:
        assert "potential" in str(error)
    else:
        assert potential.unchecked(POINT).shape == potential.tensor(torch.tensor(POINT)).shape == (1,)
