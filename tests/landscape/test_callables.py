"""A callable's narrow features, against the same potential given as a formula."""

import numpy as np
import pytest
import torch

import hybrid
from hybrid.errors import outcome
from hybrid.landscape.survey import survey


def gaussian(x, place, width):
    return torch.exp(-(x - x.new_tensor(place)).square().sum(1) / width**2)


def well(x):
    return -torch.exp(-x.square().sum(1))


CASES = {
    "well on the line": (
        1,
        "-exp(-x^2) - 2000*exp(-((x-0.7313)/1e-4)^2)",
        lambda x: well(x) - 2000 * gaussian(x, [0.7313], 1e-4),
    ),
    "box on the line": (
        1,
        "x^2 + 300*(abs(x+0.4171) < 5e-4)",
        lambda x: x[:, 0] ** 2 + 300 * ((x[:, 0] + 0.4171).abs() < 5e-4),
    ),
    "shell": (
        3,
        "-exp(-r^2) + 1000*exp(-((r-0.7313)/1e-4)^2)",
        lambda x: well(x) + 1000 * gaussian(x.norm(dim=1, keepdim=True), [0.7313], 1e-4),
    ),
    "shell in five dimensions": (
        5,
        "r^2 - 1000*exp(-((r-1.2171)/1e-4)^2)",
        lambda x: x.square().sum(1) - 1000 * gaussian(x.norm(dim=1, keepdim=True), [1.2171], 1e-4),
    ),
    "bump in the plane": (
        2,
        "x^2 + 2*y^2 + 3000*exp(-((x-0.5313)^2 + (y+0.2171)^2)/0.004^2)",
        lambda x: x[:, 0] ** 2 + 2 * x[:, 1] ** 2 + 3000 * gaussian(x, [0.5313, -0.2171], 0.004),
    ),
    "pole": (3, "-1/r", lambda x: -1 / x.norm(dim=1)),
    "step": (3, "-0.5*(r < 1.3)", lambda x: -0.5 * (x.norm(dim=1) < 1.3).double()),
}


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("well on the line", "fem"),
        ("well on the line", "ritz"),
        ("box on the line", "fem"),
        ("shell", "shooting"),
        ("shell", "fem"),
        ("shell", "ritz"),
        ("shell in five dimensions", "shooting"),
        ("bump in the plane", "fem"),
        ("bump in the plane", "auto"),
        ("pole", "shooting"),
        ("step", "shooting"),
    ],
)
def test_a_callable_is_solved_or_refused_like_its_formula(name, method):
    dim, *potentials = CASES[name]
    written, called = (
        outcome(hybrid.solve, hybrid.Problem(dim=dim, q=3, multiplier=-2, potential=each), method=method)
        for each in potentials
    )
    if method == "ritz":  # which would succeed only by missing the feature
        assert called.cause == written.cause
    else:
        assert called.energy == pytest.approx(written.energy, abs=1e-5 * written.kinetic)


@pytest.mark.parametrize(("dim", "width"), [(1, 3e-5), (2, 3e-3), (3, 2e-2)])
def test_a_bump_of_the_stated_width_becomes_a_landmark(dim, width):
    rng = np.random.default_rng(dim)
    for place, height in zip(rng.uniform(-3, 3, (4, dim)), (-50, -0.1, 0.1, 50), strict=True):
        size = width * (1 + np.linalg.norm(place))

        def potential(x, place=place, height=height, size=size):
            return x.square().sum(1) + height * gaussian(x, place, size)

        landscape = survey(hybrid.Problem(dim=dim, q=3, mass=1, potential=potential).potential)
        assert np.linalg.norm(landscape.landmarks - place, axis=1).min() < 2 * size
        assert landscape.radial_center is None


def test_a_narrow_well_that_moves_between_solves_is_found_again():
    place = [0.0]
    problem = hybrid.Problem(dim=1, q=3, mass=1, potential=lambda x: well(x) - 50 * gaussian(x, place, 1e-4))
    for position in (0.7313, -1.2171, 2.4313):
        place[0] = position
        assert survey(problem.potential).extrema[0] == pytest.approx(place, abs=1e-6)
