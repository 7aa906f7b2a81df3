import contextlib
import math

import numpy as np
import pytest
import torch
from references import refused
from scipy import special

from hybrid.landscape.existence import require_possible
from hybrid.landscape.poles import continued_along_radius, pole_at
from hybrid.landscape.resolution import resolving_edges
from hybrid.landscape.survey import survey
from hybrid.problem import Problem, Settings
from hybrid.quadrature import gauss_panels, graded_edges


def potential_of(potential, dim=3):
    return Problem(dim=dim, q=2.1, mass=1, potential=potential).potential


@pytest.mark.parametrize(
    ("potential", "center"),
    [
        ("1/(1+r^2)", [0, 0, 0]),
        ("-exp(-((x-500)^2 + (y-3.3)^2 + z^2))", [500, 3.3, 0]),
        ("3 - exp(-1e8*((x-pi)^2 + (y-3)^2 + z^2))", [math.pi, 3, 0]),
        ("-exp(-((x-7)^2 + y^2)/1e10)", [7, 0]),
        ("-exp(-(x-500)^2) * exp(-(y-300)^2)", [500, 300]),
        ("-exp(-100*(sqrt((x-50)^2 + (y+7)^2) - 5)^2)", [50, -7]),
        ("-1/sqrt((x-5)^2 + (y-1.1)^2 + (z-2)^2)", [5, 1.1, 2]),
        ("-((x-7)^2 + y^2 < 2)", [7, 0]),
        ("((x-3)^2 - 4)^2", [3]),
        ("sin(r)/r", [0] * 20),
        (lambda x: -torch.exp(-(x - torch.tensor([3.0, -4.0, 0.5])).square().sum(1)), [3, -4, 0.5]),
        (lambda x: 1 / (1 + (x - torch.tensor([300.0, 400.0, 1.0])).square().sum(1)), [300, 400, 1]),
        (lambda x: -torch.exp(-(x - torch.tensor([300.0, 400.0, 1.0])).square().sum(1)), [300, 400, 1]),
    ],
)
def test_the_centre_of_a_radial_potential_is_found(potential, center):
    found = survey(potential_of(potential, len(center))).radial_center
    assert found == pytest.approx(center, rel=1e-14, abs=1e-10 if "1e10" in str(potential) else 1e-14)


@pytest.mark.parametrize(
    "potential",
    [
        "x^2 + y^2 + 1.000001*z^2",
        "r^2 - exp(-1e10*((x-2)^2 + y^2 + z^2))",
        "-exp(-r^2) - exp(-((x-500)^2 + y^2 + z^2))",
        "-exp(-r^2) * (1 + 1e-6*x*y*z)",
        "-(r < 1) - (abs(x-0.3) < 1e-6)",
        "cos(x) + cos(y) + cos(z)",
    ],
)
def test_a_slightly_or_locally_non_radial_potential_is_not_called_radial(potential):
    assert survey(potential_of(potential)).radial_center is None


@pytest.mark.parametrize(
    ("potential", "limit"),
    [
        ("2", 2),
        ("7 - exp(-r^2)", 7),
        ("(1+r^2)^(-0.25)", 0),
        ("sin(r)/r", 0),
        ("r^4*exp(-r)", 0),
        ("-1/r", 0),
        ("tanh(x) - exp(-r^2)", -1),
        ("cos(x) + cos(y) + cos(z)", -3),
        ("(x - 0.3*y)^2", 0),
        ("-exp(-(x - 0.3*y - 2)^2)", -1),
        ("x^2 + y^2 + 4*z^2", math.inf),
        ("log(1+r^2)", math.inf),
        ("r^2*(2 + sin(x))", math.inf),
        ("exp(r^2)", math.inf),
        ("x", -math.inf),
        ("x^2 + y^2 - 1e-3*z^2", -math.inf),
    ],
)
def test_the_lower_limit_at_infinity(potential, limit):
    landscape = survey(potential_of(potential))
    assert landscape.limit == pytest.approx(limit, abs=1e-12)
    assert landscape.constant == (potential == "2")


def test_extrema_come_lowest_and_highest_first():
    terms = [(-1, 0, 1), (-2, 40, 1e6), (3, -500, 1e-2)]
    text = " + ".join(f"({height})*exp(-{rate}*((x-({place}))^2 + (y-1)^2))" for height, place, rate in terms)
    extrema = survey(potential_of(text, 2)).extrema
    assert extrema == pytest.approx(np.array([[40, 1], [-500, 1], [0, 1]]), abs=1e-5)


def test_a_ring_and_a_lattice_offer_extrema_near_the_origin():
    assert survey(potential_of("-exp(-1e4*(r-5)^2)")).extrema == pytest.approx(
        np.array([[5, 0, 0], [0, 0, 0]])
    )
    assert np.abs(survey(potential_of("cos(x) + cos(y)", 2)).extrema[0]) == pytest.approx([math.pi] * 2)


def test_a_callable_whose_parameter_changes_is_surveyed_again():
    shift = torch.zeros(2)
    potential = potential_of(lambda x: (x - shift).square().sum(1), 2)
    assert survey(potential).radial_center == pytest.approx([0, 0])
    shift += 2
    assert survey(potential).radial_center == pytest.approx([2, 2])


@pytest.mark.parametrize(
    ("potential", "dim", "exact"),  # ∫ V e^(−r) r^(N−1) dr
    [
        ("r < 1.3", 1, 1 - math.exp(-1.3)),
        ("abs(r - 1.2)", 1, 0.2 + 2 * math.exp(-1.2)),
        ("1e4*exp(-1e8*(r-2)^2)", 1, math.sqrt(math.pi) * math.exp(0.25e-8 - 2)),
        ("1e3*(abs(r-2) < 1e-3)", 1, 2e3 * math.exp(-2) * math.sinh(1e-3)),
        ("1 + sin(40*r)", 1, 1 + 40 / 1601),
        ("r^-0.5", 1, special.gamma(0.5)),
        ("r^-1.5", 3, special.gamma(1.5)),
        ("1/r", 3, 1.0),
    ],
)
def test_resolving_edges_integrate_rough_potentials(potential, dim, exact):
    function, given = potential_of(potential, dim), graded_edges(1.0, 40.0, 20)
    edges = resolving_edges(function, np.zeros(dim), given)
    radii, weights = gauss_panels(edges, 10)
    integrand = function(radii[:, None] * np.eye(dim)[0]) * np.exp(-radii) * radii ** (dim - 1)
    assert weights @ integrand == pytest.approx(exact, rel=1e-10)
    assert np.isin(given, edges).all()


def test_a_smooth_potential_needs_no_more_edges_and_a_jump_few():
    given = graded_edges(1.0, 40.0, 20)
    assert len(resolving_edges(potential_of("1/(1+r^2)"), np.zeros(3), given)) == len(given)
    assert len(resolving_edges(potential_of("r < 1.3"), np.zeros(3), given)) <= len(given) + 3


@pytest.mark.parametrize(
    ("problem", "settings", "cause"),
    [
        ({"multiplier": 0}, {}, "above-spectrum"),
        ({"multiplier": -0.5, "potential": "tanh(x)"}, {}, "above-spectrum"),
        ({"mass": 1, "potential": "-r^2"}, {}, "unbounded-potential"),
        ({"mass": 1, "potential": "-1/r^2"}, {}, "too-singular"),
        ({"mass": 1, "potential": "x^2 + 2*y^2 + z^2"}, {"symmetry": "radial"}, "bad-input"),
        ({"mass": 1}, {"center": (0, 0)}, "bad-input"),
    ],
)
def test_impossible_problems_are_refused_with_their_cause(problem, settings, cause):
    with refused(cause):
        require_possible(Problem(**{"q": 4} | problem), Settings(**settings))


@pytest.mark.parametrize(("dim", "offset"), [(1, "(x - 0.77)^2"), (3, "(x - 0.77)^2 + y^2 + z^2")])
def test_a_spike_on_the_first_axis_breaks_the_symmetry(dim, offset):
    problem = Problem(dim=dim, q=4, mass=1, potential=f"-exp(-r^2) - exp(-({offset})/1e-10)")
    assert survey(problem.potential).radial_center is None


@pytest.mark.parametrize(
    ("potential", "too_thin"),
    [
        ("-1e18*exp(-(x/1e-18)^2)", True),
        ("x^2 - 1e40*(abs(x - 0.5) < 1e-40)", True),
        ("-1e9*exp(-(x/1e-9)^2)", False),
        ("1e20*step(abs(x) - 1)", False),
        ("1/(x - 0.1*3)^2", False),
        ("sin(x)/x", False),
    ],
)
def test_only_a_spike_too_thin_for_any_rule_is_refused_at_once(potential, too_thin):
    problem = Problem(dim=1, q=4, multiplier=-2, potential=potential)
    with refused("too-singular") if too_thin else contextlib.nullcontext():
        require_possible(problem, Settings())


@pytest.mark.parametrize(("law", "order"), [("5 - 1/{}", 1), ("0.3/{}^1.5 - 40", 1.5), ("log({})", 0)])
def test_a_moved_pole_keeps_its_law_where_rounding_blurs_the_radius(law, order):
    center, radii = np.array([1.0, 2.0, 3.0]), np.geomspace(1e-30, 1, 31)
    moved = potential_of(law.format("sqrt((x-1)^2 + (y-2)^2 + (z-3)^2)"))
    assert pole_at(moved, center).order == pytest.approx(order, abs=1e-6)
    assert pole_at(moved, 0 * center) is None
    exact = potential_of(law.format("r"))(radii[:, None] * np.eye(3)[0])
    assert continued_along_radius(moved, center, radii) == pytest.approx(exact, rel=1e-5)
