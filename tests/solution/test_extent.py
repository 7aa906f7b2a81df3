"""Where a state lives, and the rules that are fitted to it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pytest
from references import refused

from hybrid.problem import Problem
from hybrid.quadrature import Resolution, sphere
from hybrid.solution.extent import Extent, Hump, Tail
from hybrid.solution.integrals import Integrals
from hybrid.solution.profile import Profile

FINE = Resolution(panels=12, order=8, degree=41, lines=512, per_line=24)


@dataclass
class Gaussian(Profile):
    center: np.ndarray
    matrix: np.ndarray
    radial: bool = False
    height: float = 1.0

    def sample(self, points):
        inner = (points - self.center) @ self.matrix
        values = self.height * np.exp(-(inner**2).sum(axis=1))
        return values, -2 * values[:, None] * inner @ self.matrix


def turned(*rates):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(rates),) * 2)).Q
    return Gaussian(np.arange(len(rates), dtype=float), axes * rates @ axes.T)


@pytest.mark.parametrize("width", [1e-30, 1.0, 1e30])
def test_the_core_is_the_next_rung_past_half_height_at_any_scale(width):
    extent = Extent.of(Gaussian(np.zeros(3), np.eye(3) / width, radial=True))
    assert 1 <= extent.core / (width * math.sqrt(math.log(2))) <= 2 ** (1 / 8)


def test_a_coarse_ladder_is_interpolated():
    profile = turned(1, 1)
    extent = Extent.near(profile, Hump(profile.center, 3.0), 2 ** np.arange(-5, 5, 0.25), sphere(2, 7).points)
    assert extent.core == pytest.approx(math.sqrt(math.log(2)), rel=0.01)


def test_a_state_that_has_vanished_has_no_extent():
    with refused("diverged"):
        Extent.of(replace(turned(1, 1), height=0.0))


@pytest.mark.parametrize("p", [1.5, 2, 3])
def test_the_whitening_map_undoes_a_turned_ellipsoid_and_spares_a_round_state(p):
    profile = turned(0.2, 1, 5)
    whitening = Extent.whitened(profile, p).hump.whitening
    assert np.linalg.cond(np.linalg.solve(whitening, profile.matrix)) < 1.02
    assert np.linalg.det(whitening) == pytest.approx(1)
    assert Extent.whitened(turned(1, 1.1, 1), p).hump.whitening is None


@pytest.mark.parametrize(
    ("profile", "tolerance"),
    [
        (Gaussian(np.ones(7), 2 * np.eye(7), radial=True), 1e-12),
        (turned(3), 1e-12),
        (turned(0.1, 10), 1e-12),
        (turned(0.2, 1, 5), 1e-12),
        (turned(0.3, 1, 1, 2, 3), 2e-3),
    ],
)
def test_each_kind_of_rule_integrates_its_state(profile, tolerance):
    extent = Extent.whitened(profile, 2)
    rule = extent.rule(profile.radial, extent.reach(1, 1e-16), FINE).placed(profile.center)
    exact = math.pi ** (extent.dim / 2) / np.linalg.det(profile.matrix)
    assert rule.weights @ profile.values(rule.points) == pytest.approx(exact, rel=tolerance)


def test_a_rule_around_two_humps_counts_each_once():
    wide, narrow = turned(1, 1), Gaussian(np.array([2.0, 1.5]), 1e3 * np.eye(2), height=1e6)
    extent = Extent.of(wide)
    extent = replace(extent, humps=(*extent.humps, Hump(narrow.center, 1e-3)))
    rule = extent.rule(False, 7.0, replace(FINE, panels=40, degree=255)).placed(wide.center)
    assert rule.weights @ (wide.values(rule.points) + narrow.values(rule.points)) == pytest.approx(
        2 * math.pi
    )


def tail(potential, p=2):
    problem = Problem(dim=1, p=p, q=p + 1, multiplier=-1, potential=potential)
    return Tail.of(Hump(np.zeros(1), 1.0), problem, -1.0, np.linspace(1, 101, 1001), sphere(1, 1).points)


@pytest.mark.parametrize("p", [1.5, 2, 3])
def test_a_tail_reaches_as_far_as_its_slowest_ray(p):
    expected = 1 + 20 * (p - 1) ** (1 / p) / p
    assert tail("8*(x > 0)", p).lower_bound().reach(math.exp(-20)) == pytest.approx(expected, abs=0.11)


def test_a_tail_passes_a_thin_wall_and_needs_a_rate_along_a_channel():
    walled = tail("1e9*exp(-((abs(x) - 2)/0.001)^2)")
    assert walled.reach(math.exp(-20)) == pytest.approx(2)
    assert walled.lower_bound().reach(math.exp(-20)) == pytest.approx(11, abs=0.11)
    channel = tail("-2*(x > 0)")
    assert channel.reach(0.5) == math.inf
    assert channel.at_least(0.5).reach(math.exp(-20)) == pytest.approx(21, abs=0.11)


def test_the_integrals_of_a_multiple_follow_from_those_of_the_state():
    problem, profile = Problem(dim=2, p=2.5, q=3.7, mass=1, potential="x^2 + y"), turned(1, 2)
    rule = Extent.whitened(profile, 2).rule(False, 6.0, FINE).placed(profile.center)
    scaled = Integrals.of(problem, profile, rule).scaled(3.0)
    direct = Integrals.of(problem, replace(profile, height=3.0), rule)
    assert direct.terms.primitive == pytest.approx(3**3.7 * math.pi / (2 * 3.7**2))
    for name in ("mass", "energy", "multiplier", "pohozaev"):
        assert getattr(scaled, name) == pytest.approx(getattr(direct, name), rel=1e-12)
