"""Double wells, triple wells and lattices on which a solver with one centre goes wrong. Grid codes gave the values."""

import numpy as np
import pytest
from references import refused

import hybrid
from hybrid import Problem

TRIPLE = "(exp(-(x-{0})^2) + {1}*exp(-x^2) + exp(-(x+{0})^2))"
# The problem, on the line with q = 4 unless it says otherwise; its energy; and its λ or its mass.
CASES = {
    "just past the pitchfork": (
        {"multiplier": -4.091, "potential": "-6*sech(x-2.5)^2 - 6*sech(x+2.5)^2"},
        -0.3471269588,
        0.4142071958,
    ),
    "an outer well": (
        {"multiplier": -2.58, "potential": "-2.9*" + TRIPLE.format(4.7, 0.97)},
        -2.241657419,
        1.477844295,
    ),
    "the middle well": (
        {"mass": 0.16, "potential": "-5*" + TRIPLE.format(5, 1)},
        -0.04029606251,
        -3.153179721,
    ),
    "a trace in the other well": (
        {"mass": 0.24, "potential": "-5.9*exp(-(x-3.2)^2) - 5.9*exp(-(x+3.2)^2)"},
        -0.1112570430,
        -3.878308425,
    ),
    "near a band": ({"multiplier": 0.85, "potential": "2*sin(x)^2"}, 0.2433580053, 0.7484141479),
    "near a planar band": (
        {"dim": 2, "multiplier": 1.6, "potential": "2*(sin(x)^2 + sin(y)^2)"},
        4.028901811,
        2.118974908,
    ),
    "a deep planar lattice": (
        {"dim": 2, "multiplier": -3.7045, "potential": "-3*(cos(x)^2 + cos(y)^2)"},
        -5.2560044,
        1.7320733,
    ),
    "light in both": (
        {"mass": 0.05, "potential": "-4*(exp(-(x-3)^2) + exp(-(x+3)^2))"},
        -0.002971226990,
        -2.377266439,
    ),
    "light and critical": (
        {"q": 6, "mass": 0.15, "potential": "-2*sech(x-3.8)^2 - 2*sech(x+3.8)^2"},
        -0.01127271946,
        -1.002030587,
    ),
    "a lattice in a trap": (
        {"mass": 0.45, "potential": "0.01*x^2 + 8.2*cos(2*x)^2"},
        0.3713340944,
        3.651919364,
    ),
    "a wide box": ({"multiplier": 0.076, "potential": "50*step(abs(x)-4.4)"}, 0.01273503549, 0.5099765819),
}


@pytest.mark.parametrize("name", CASES)
def test_the_default_finds_the_lowest_state(name):
    keys, energy, other = CASES[name]
    found = hybrid.solve(Problem(**{"dim": 1, "q": 4} | keys))
    assert found.energy == pytest.approx(energy, rel=1e-7)
    assert (found.multiplier if "mass" in keys else found.mass) == pytest.approx(other, rel=1e-7)
    assert found.attempts == ()


def test_a_power_next_to_sobolevs_is_solved():
    assert hybrid.solve(Problem(dim=3, q=5.999, mass=1)).energy == pytest.approx(4.279693780, rel=1e-8)


def test_a_long_cigar_is_near_its_one_dimensional_limit():
    """With the transverse Gaussian frozen it is the cubic equation on the line, with the mass m/√(2π)."""
    cigar = hybrid.solve(Problem(dim=3, q=4, mass=2, potential="x^2 + y^2 + (0.05*z)^2"))
    line = hybrid.solve(
        Problem(dim=1, q=4, mass=2 / np.sqrt(2 * np.pi), potential="(0.05*x)^2"), method="shooting"
    )
    assert (cigar.method, cigar.state, cigar.attempts) == ("spectral", "minimizer", ())
    assert 0 < 2 * np.pi * line.energy + 2**2 - cigar.energy < 0.01


def test_the_even_state_past_its_pitchfork_is_a_saddle():
    problem = Problem(dim=1, q=4, mass=1, potential="-3*exp(-(x-2)^2) - 3*exp(-(x+2)^2)")
    even, lowest = hybrid.solve(problem, center=[0], state="minimizer"), hybrid.solve(problem)
    assert (even.state, lowest.state) == ("saddle", "minimizer")
    assert lowest.energy < even.energy - 0.01 and abs(lowest.center[0]) > 1.5
    assert hybrid.solve(problem, method="shooting").energy == pytest.approx(even.energy, rel=1e-8)


def test_shooting_refuses_where_a_side_well_has_a_lower_state():
    problem = Problem(dim=1, q=4, multiplier=-5, potential="-3*exp(-x^2) - 3.5*exp(-(r-6)^2)")
    radial = hybrid.solve(problem, method="shooting", symmetry="radial")
    assert not radial.translation_saddle
    lowest = hybrid.solve(problem)
    assert abs(lowest.center[0]) == pytest.approx(6, abs=1e-3) and lowest.level < radial.level - 0.1
    with refused("other-well", match="radial"):
        hybrid.solve(problem, method="shooting")


@pytest.mark.parametrize("method", ["auto", "spectral"])
def test_a_lump_in_a_ring_beats_the_state_at_its_centre(method):
    problem = Problem(dim=2, q=6, multiplier=-2, potential="-exp(-(r-3)^2)")
    found, central = hybrid.solve(problem, method=method), hybrid.solve(problem, symmetry="radial")
    assert np.linalg.norm(found.center) == pytest.approx(3, abs=0.1) and found.level < central.level - 1


@pytest.mark.parametrize(
    ("q", "multiplier", "potential", "action"),
    [
        (6, 2.1921, "0.0036*x^2 + 3.72*sin(1.24*x)^2 + 1.31*sin(2.97*x + 1.9)^2", 0.0612865),
        (
            3,
            -0.317,
            "0.0017*x^2 + 1.12*cos(6.15*x+4.36) + 0.9*cos(1.58*x+3.5) + 0.85*cos(5.1*x+0.5)",
            0.00693933,
        ),
        (
            6,
            -0.2423,
            "0.0037*x^2 + 1.3*cos(6.39*x+5.96) + 1.17*cos(2.4*x+5.06) + 1.4*cos(4.51*x+3.4)",
            0.0861959,
        ),
    ],
    ids=["a lopsided cell", "a cluster of weak wells", "under another well's state"],
)
def test_the_lowest_state_in_disorder_is_found(q, multiplier, potential, action):
    found = hybrid.solve(Problem(dim=1, q=q, multiplier=multiplier, potential=potential))
    assert found.level == pytest.approx(action, rel=2e-6)


@pytest.mark.parametrize(
    ("given", "potential", "place"),
    [
        ({"multiplier": 2.5487}, "4.52*sin(1.3*x)^2 + 1.69*sin(3.9*x + 2.02)^2", 0.3),
        (
            {"mass": 0.29},
            "5.96*sin(0.97*x)^2 - 0.23*exp(-((x+12.24)/0.73)^2) - 0.12*exp(-((x-13.24)/3.5)^2)",
            13,
        ),
        ({"mass": 0.1}, "6*sin(x)^2 - 0.2*exp(-x^2)", 0),
    ],
)
def test_far_copies_of_a_lattices_cells_do_not_count(given, potential, place):
    problem = Problem(dim=1, q=4, potential=potential, **given)
    found = hybrid.solve(problem, method="spectral")
    assert found.center == pytest.approx(hybrid.solve(problem, method="fem", center=[place]).center, abs=1e-3)


def test_a_state_above_the_level_of_another_well_is_not_positive():
    wells = Problem(dim=1, q=4, mass=1, potential="-4*exp(-(x+5)^2) - 2*exp(-(x-5)^2)")
    with pytest.raises(hybrid.NotConverged, match="above the level of another well"):
        hybrid.solve(wells, method="spectral", center=[5])


@pytest.mark.parametrize("method", ["spectral", "fem"])
def test_a_start_keeps_its_family_at_a_pitchfork(method):
    def solve(mass, **settings):
        problem = Problem(dim=2, q=3, mass=mass, potential="0.3*(x^2-3)^2 + y^2")
        return hybrid.solve(problem, method=method, **settings)

    lopsided, even = solve(3, start=solve(1)), solve(1.3, start=solve(0.7))
    assert lopsided.energy == pytest.approx(solve(3).energy, rel=1e-6)
    assert (lopsided.state, even.state, even.center[0]) == ("minimizer", "saddle", pytest.approx(0, abs=1e-3))


def test_for_small_p_the_state_between_two_sites_of_a_lattice_is_lower():
    problem = Problem(dim=1, p=1.6, q=3.3, mass=1.9, potential="2.39*sin(1.63*x)^2")
    found, on_site = hybrid.solve(problem), hybrid.solve(problem, center=[0])
    assert (found.method, found.state, on_site.state) == ("fem", "minimizer", "saddle")
    assert np.sin(1.63 * found.center[0]) ** 2 == pytest.approx(1, abs=1e-4)
    assert found.energy < on_site.energy - 1e-3 * found.kinetic


@pytest.mark.parametrize("method", ["ritz", "fem"])
def test_a_heavy_state_in_a_shallow_lattice_neglects_no_well(method):
    lattice = "1.87*(sin(1.09*(0.8*y - 0.6*x))^2 + sin(1.09*(0.8*x + 0.6*y))^2)"
    problem = Problem(dim=2, q=4, multiplier=-0.9109, potential=lattice)
    found = hybrid.solve(problem, method=method)
    assert found.energy == pytest.approx(hybrid.solve(problem).energy, abs=1e-5 * found.kinetic)
