import numpy as np
import pytest

from hybrid import Problem
from hybrid.landscape.roughness import rough_spot


def spot(dim, potential, length):
    return rough_spot(Problem(dim=dim, q=3, mass=1, potential=potential).potential, np.zeros(dim), length)


@pytest.mark.parametrize(
    ("dim", "potential", "length"),
    [
        (1, "8*cos(2*x)^2", 30),
        (3, "2*(sin(9*x)^2 + sin(y)^2)", 10),
        (2, "-exp(-r^2/0.01)", 50),
        (2, "0.01*r^2 + 30*exp(-((x-1)^2 + y^2)/1e-3)", 5),
        (1, "x^20", 1),
        (2, "exp(r^2)", 8),
        (1, "50*tanh(50*(x-1))", 1),
        (3, "sin(r)/r", 2),
        (1, "1e8 + x^2", 1),
        (1, "1 - exp(-x^2)", 1e-3),
        (1, "x^2 + exp(-x^2)*abs(x-5)", 1.5),
    ],
)
def test_a_smooth_potential_is_not_rough_however_fine_or_steep(dim, potential, length):
    assert spot(dim, potential, length) is None


@pytest.mark.parametrize(
    ("dim", "potential", "length", "distance"),
    [
        (1, "x^2 + 0.05*abs(x-1)", 1, 1),
        (1, "8*cos(2*x)^2 + abs(x-3)", 30, 3),
        (1, lambda x: x[:, 0] ** 2 + (x[:, 0] - 0.7).abs(), 1, 0.7),
        (2, "(r-3)^2", 2, 0),
        (2, "r < 1.3", 1, 1.3),
        (1, "x^20 + 5*(x > 0.2)", 1.5, 0.2),
        (1, "1e10*(abs(x) > 1)", 1, 1),
        (3, "-1/r", 1, 0),
        (3, "r^2 + 0.1/sqrt((x-1)^2 + y^2 + z^2)", 1, 1),
        (1, "x^2 - 1e4*exp(-((x-0.4)/1e-5)^2)", 1, 0.4),
    ],
)
def test_kinks_jumps_poles_and_spikes_are_found(dim, potential, length, distance):
    assert np.linalg.norm(spot(dim, potential, length)) == pytest.approx(distance, abs=0.07 * length)
