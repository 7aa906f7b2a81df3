"""Formulas as the users of other languages type them: each gets its one meaning, or hints that are right formulas."""

import pickle
import re

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from references import refused

from hybrid import InputError, Problem, load, read_problem, solve
from hybrid.problem.formula.expression import SavedText
from hybrid.problem.potential import Formula

POINTS = np.array([[0.3, -1.2, 2.0], [-0.7, 0.4, 0.9], [0.95, 1.7, -0.2]])
PARAMETERS = {"a": 1.5, "k": 0.6, "V0": 4.0, "omega": 2.5}
DISTANCES = ["abs(x - a)", "sqrt((x - a)**2 + y**2 + z**2)", "sqrt((x - a)**2 + (y - a)**2 + (z - a)**2)"]


def value(text, dim=3, **parameters):
    return Formula.parsed(text, dim, PARAMETERS | parameters).unchecked(POINTS[:, :dim])


def python(source):
    names = dict(zip("xyz", POINTS.T, strict=True)) | {"r": np.linalg.norm(POINTS, axis=1)}
    with np.errstate(all="ignore"):
        return eval(source, vars(np) | PARAMETERS | names) + np.zeros(len(POINTS))


def hints(refusal):
    return re.findall(r'"([^"]+)"', str(refusal).rpartition(" Write ")[2])


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("0.5*x.^2", "x**2/2"),
        ("@(x, y, z) x.^2./2 + 2.*y;", "x**2/2 + 2*y"),
        ("x < 0 | y > 1", "(x < 0) | (y > 1)"),
        ("~(x > 0)*5", "5*(x <= 0)"),
        ("1d-3*x^2", "x**2/1000"),
        ("2.5D0*DEXP(-x**2) + 1.0_dp", "2.5*exp(-x**2) + 1"),
        ("merge(1, 2, x.gt.0.and.y.LT.1)", "where((x > 0) & (y < 1), 1, 2)"),
        ("sin^2(x)", "sin(x)**2"),
        ("½ω²x² + cos²(2πy)", "omega**2*x**2/2 + cos(2*pi*y)**2"),
        ("2x (y + 1)", "2*x*(y + 1)"),
        ("(x + 1)(x - 1)", "x**2 - 1"),
        ("-V₀ e^-r²", "-V0*exp(-r**2)"),
        ("sin x cos y + ln r", "sin(x)*cos(y) + log(r)"),
        ("||x| - 1| + |x||y|", "abs(abs(x) - 1) + abs(x*y)"),
        ("V = x^2", "x**2"),
        ("V(x, y, z) = √(1 + x²)", "sqrt(1 + x**2)"),
        ("V(x_1, x_2, x_3, a) = a x_2", "a*y"),
        ("V(x) = x_1^2 + x_2 r", "x**2 + y*r"),
        ("V(r) = x^2 + 2y^2", "x**2 + 2*y**2"),
        ("x·x + y·y + |x - a|", "x**2 + y**2 + abs(x - a)"),
        ("abs(x - a) + 2·x·a + r·r + |r - 1| + ‖r‖", "abs(x - a) + 2*x*a + r**2 + abs(r - 1) + r"),
        ("Clip[y] + airy(2, x) - airybi(x) + airy(0, z) - airyai(z)", "clip(y, -1, 1)"),
        ("x>0 and x<1", "(x > 0) & (x < 1)"),
        ("not x > 0 or y > 1 and z < 0", "(x <= 0) | ((y > 1) & (z < 0))"),
        ("0 < x < 0.5", "(x > 0) & (x < 0.5)"),
        ("1 if x < 0 else y", "where(x < 0, 1, y)"),
        ("lambda x, y, z: np.exp(-np.abs(x)) * np.maximum(y, 0)", "exp(-abs(x))*maximum(y, 0)"),
        ("np.sinc(x) + Sinc[y]", "sinc(x) + sin(y)/y"),
        ("math.log(r, 2) + Log[3, r]", "log2(r) + log(r)/log(3)"),
        ("Exp[-x^2]", "exp(-x**2)"),
        ("V[x_, y_, z_] := -2 Sech[x]^2 Sqrt[Pi y^2]", "-2*sqrt(pi*y**2)/cosh(x)**2"),
        ("ArcTan[x, y] + 2 atan(x, y)", "arctan2(y, x) + 2*arctan2(x, y)"),
        (
            r"1.5*^-3 E^x If[y > 0, \[Omega], Max[x, y, z]]",
            "0.0015*exp(x)*where(y > 0, omega, fmax(fmax(x, y), z))",
        ),
        ("x^{2}", "x**2"),
        (r"\frac{1}{2}\omega^2 \left(x_1^2 + x_{2}^2\right)", "omega**2*(x**2 + y**2)/2"),
        (r"$V(r) = -V_{0}\,\operatorname{sech}^{2}{\left(\frac{r}{a}\right)}$", "-V0/cosh(r/a)**2"),
        (r"\sqrt[3]{y} \cdot \mathrm{e}^{-x^2/2} + \lfloor z \rfloor", "cbrt(y)*exp(-x**2/2) + floor(z)"),
        ("x < 0 || y > 1 && !(z > 0) ? 0.5f : std::pow(M_PI, x)", "where(z < 1, 0.5, pi**x)"),
        ("r -> 2r^2 + abs2(r)*ℯ^r", "2*r**2 + r**2*exp(r)"),
    ],
    ids=lambda text: text[:20],
)
def test_one_meaning(text, meaning):
    assert value(text) == pytest.approx(python(meaning), rel=1e-14)


@pytest.mark.parametrize(
    ("text", "meanings"),
    [
        ("1/2x", ["x/2", "1/(2*x)"]),
        ("1/2 x^2 + 1/2 y^2 + 1", ["(x**2 + y**2)/2 + 1", "0.5/x**2 + 0.5/y**2 + 1"]),
        ("sin^-1(x)", ["arcsin(x)", "1/sin(x)"]),
        ("e^2x", ["e**2*x", "exp(2*x)"]),
        ("e^-x^2/2", ["exp(-x**2)/2", "exp(-x**2/2)"]),
        (r"\cos 2x", ["cos(2*x)", "cos(2)*x"]),
        ("|x|^2", ["x**2", "r**2"]),
        ("V(x) = exp(-x^2)", ["exp(-x**2)", "exp(-r**2)"]),
        ("V(r,z) = r^2+4z^2", ["x**2 + y**2 + 4*z**2", "r**2 + 4*z**2"]),
        (r"V(\rho, \theta, z) = z/\rho", ["z/hypot(x, y)", "z/r"]),
        ("@(x, r) x.*r", ["x*hypot(y, z)", "x*r"]),
        ("V(x, y) = x^2 + y^2", ["x**2 + y**2"]),
        ("V(x, y) = x/r", ["x/hypot(x, y)", "x/r"]),
        ("V(x) = (x - y)^2", ["(x - y)**2"]),
        ("V(r) = -z/r", ["-z/r"]),
        ("V(x, a) = (x - a)^2", [f"({distance})**2" for distance in DISTANCES]),
        *[(text, DISTANCES) for text in ("|x - a|", "|a - x|", r"\|x-a\|", "norm(x - a)", "V(x) = |x - a|")],
        ("-1/|x-a|", [f"-1/{distance}" for distance in DISTANCES]),
        ("|(x - a)/2|^2", [f"{distance}**2/4" for distance in DISTANCES]),
        ("(x - a)·(x - a)", [f"{distance}**2" for distance in DISTANCES]),
        ("‖r - a‖", ["abs(r - a)", *DISTANCES[1:]]),
        ("‖x‖^2 + z^2", ["x**2 + z**2", "r**2 + z**2"]),
        ("|-2x|", ["2*abs(x)", "2*r"]),
        *[(text, ["2*x**2", "2*r**2"]) for text in ("2x·x", r"2 x\cdot x", "x⋅2x", "x·2·x")],
        ("e^-x·x", ["exp(-x)*x", "exp(-x**2)", "exp(-r**2)"]),
        ("x_1^2 + |x|^2", ["x**2 + r**2"]),
        ("abs(x)^1/2", ["sqrt(abs(x))", "abs(x)/2"]),
        ("r**1./3.*y", ["cbrt(r)*y", "r*y/3"]),
        ("r^-1/2", ["r**-0.5", "0.5/r"]),
        ("r^(1)/2x", ["r*x/2", "r/(2*x)"]),
        ("-2e-x²", ["-2*exp(-x**2)"]),
        ("e(-r)", ["exp(-r)", "-e*r"]),
        *[(text, ["x**2/1000"]) for text in ("1e(-3)*x^2", "1e - 3*x^2")],
        ("1E^3*x^2", ["1000*x**2", "e**3*x**2", "exp(3*x**2)"]),
        ("|2|y| - 1|", ["2*y", "abs(2*abs(y) - 1)"]),
        ("log(r, 2)", ["log2(r)", "1/log2(r)"]),
        ("sinc(x).^2", ["sinc(x)**2", "(sin(x)/x)**2"]),
        ("y % 1", ["mod(y, 1)", "fmod(y, 1)"]),
        ("r.^2.^3", ["r**8", "r**6"]),
        ("x[1]", ["y", "x"]),
        ("x[0]**2 + x[:, 2]", ["x**2 + z"]),
        ("1,500*x", ["1500*x", "1.5*x"]),
        ("exp(-0,5*r^2) + 1,25", ["exp(-r**2/2) + 1.25"]),
        ("cos(kx) + ay^2", ["cos(k*x) + a*y**2"]),
        ("a(x + 1)", ["a*(x + 1)"]),
        ("E*x", ["e*x"]),
        ("0.5D0*X**2", ["x**2/2"]),
        (r"\theta(x)", ["x > 0"]),
        ("\frac{1}{2}x^2", ["x**2/2"]),  # with a form feed, as double quotes make it
        ("sn(x, k)*0 + 1", ["1", "1"]),
    ],
    ids=lambda text: str(text)[:20],
)
def test_hints_are_the_possible_meanings(text, meanings):
    with refused("bad-formula") as refusal:
        value(text)
    offered = np.array([value(hint) for hint in hints(refusal.value)])
    assert offered == pytest.approx(np.array([python(meaning) for meaning in meanings]), rel=1e-14)


def test_a_parameter_makes_a_second_meaning():
    assert value("|x|", dim=1) == pytest.approx(python("abs(x)"))
    assert value("e^-x^2/2", e=3) == pytest.approx(python("3**-x**2/2"))
    with refused("bad-formula") as refusal:
        value("1d-3", d=5)
    assert [value(hint, d=5)[0] for hint in hints(refusal.value)] == [0.001, 2]
    with refused("bad-formula", "hides the function"):
        value("gamma(x)", gamma=2)


def test_on_the_line_a_vector_is_its_coordinate():
    assert value("V(x) = x·x + ‖x - a‖ + norm(x - 1)", dim=1) == pytest.approx(
        python("x**2 + abs(x - a) + abs(x - 1)")
    )


def test_a_value_settles_what_a_name_means():
    assert value("x - x_1", x_1=2) == pytest.approx(python("x - 2"))
    assert value("2e^2 + 2e-x", e=3) == pytest.approx(python("24 - x"))


@pytest.mark.parametrize(("text", "meaning"), [("x·x", "x**2"), ("r^2 + (x - x1)", "r**2"), ("r^1/2", "r/2")])
def test_a_saved_formula_keeps_its_meaning(text, meaning):
    with refused("bad-formula"):
        Problem(q=4, mass=1, potential=text)
    saved = Problem(q=4, mass=1, potential=SavedText(text))
    for problem in (saved, saved.replace(mass=2, parameters={"a": 1}), pickle.loads(pickle.dumps(saved))):
        assert problem.potential(POINTS) == pytest.approx(python(meaning))
    with refused("bad-formula"):
        saved.replace(dim=2)


def test_a_folder_loads_though_its_formula_would_be_refused(tmp_path):
    problem = Problem(dim=1, q=4, multiplier=-1, potential=SavedText("r^1/2"))
    solve(problem, method="shooting").save(tmp_path / "out")
    assert load(tmp_path / "out").problem == problem


def test_a_file_with_latex(tmp_path):
    file = tmp_path / "trap.toml"
    file.write_text("q = 4\nmass = 1\npotential = '\\omega_{0}^2 r^2'\n[parameters]\nomega0 = 2\n")
    assert read_problem(file, parameters={"omega0": 3})[0].potential(POINTS) == pytest.approx(
        python("9*r**2")
    )
    with refused("bad-input", "Did you mean 'omega0'"):
        read_problem(file, parameters={"omega": 3})
    file.write_text(file.read_text().replace("'", '"'))
    with refused("bad-input", "single quotes"):
        read_problem(file)


# Each habit, with what its writer means by it. A and B are operands, which `typed` puts in parentheses.
HABITS = [
    *[(f"A{sign}B", "A*B") for sign in ("*", ".*", "", " ", r" \cdot ", "×")],
    *[(text, "A/B") for text in ("A./B", r"\frac{A}{B}", "A//B")],
    *[(text, "A**2") for text in ("A.^2", "A^{2}", "A²", "np.square(A)")],
    *[(text, "exp(-A)") for text in ("e^-A", "E^{-A}", "Exp[-A]", "np.exp(-A)")],
    *[(text, "sin(A)**2") for text in ("sin^2A", r"\sin^{2}\left[A\right]", "Sin[A]^2", "DSIN(A)**2")],
    *[
        (text, "float64(1)*((A > 0) & (B < 1))")
        for text in ("A>0 and B<1", "A>0&&B<1", "(A.gt.0).and.(B.lt.1)")
    ],
    ("A+B", "A+B"),
    ("A−B", "A-B"),
    ("|A|", "abs(A)"),
    ("1/2A", "A/2"),
    ("1/2 A", "1/(2*A)"),
    ("e^2A", "exp(2*A)"),
    ("y^2A", "y**2*A"),
    ("cos 2A", "cos(2*A)"),
    ("tan^-1A", "arctan(A)"),
    ("cosh^{-1}A", "1/cosh(A)"),
    ("0,5*A", "0.5*A"),
    ("1d-1A", "0.1*A"),
    ("ay^2+A", "a*y**2+A"),
    ("ArcTan[A,B]", "arctan2(B, A)"),
    ("A%0.7", "mod(A, 0.7)"),
]


def typed(habit, first, second):
    return tuple(
        re.sub(r"A(?![a-z]c)|B", lambda match, a=a, b=b: f"({a if match[0] == 'A' else b})", pattern)
        for pattern, a, b in zip(habit, first, second, strict=True)
    )


LEAVES = st.sampled_from([("y", "y"), ("r", "r"), ("x_3", "z"), (r"\omega", "omega"), ("π", "pi")])
FORMULAS = st.recursive(
    LEAVES, lambda inner: st.builds(typed, st.sampled_from(HABITS), inner, inner), max_leaves=4
)


@settings(max_examples=400, derandomize=True)
@given(FORMULAS)
def test_the_value_or_one_of_the_hints_is_what_was_meant(formula):
    text, meaning = formula
    expected = python(meaning)
    assume(np.all(np.abs(expected) < 1e6))
    try:
        offered = [value(text)]
    except InputError as refusal:
        assert "is not clear" in str(refusal)
        offered = [value(hint) for hint in hints(refusal) if " Write " in str(refusal)]
        assume(offered)  # with more than eight readings, only the causes are named
    assert any(np.allclose(each, expected, rtol=1e-9, atol=1e-12) for each in offered)
