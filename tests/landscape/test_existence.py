import pytest
from references import refused

from hybrid.landscape.existence import require_possible
from hybrid.problem import Problem, Settings


@pytest.mark.parametrize(
    ("dim", "potential", "multiplier"),
    [
        (1, "2*sin(x)^2", 0.85),
        (2, "2*(sin(x)^2 + sin(y)^2)", 1.6),
        (2, "-3*(cos(x)^2 + cos(y)^2)", -3.7045),
        (1, "5*(mod(x, 1) > 0.5)", 2),
        (2, "4*y^2", 1.9),
        (2, "-0.1*exp(-y^2) + (1 + r^2)^(-0.05)", -0.05),
    ],
)
def test_in_a_lattice_or_a_channel_the_multiplier_may_exceed_the_potentials_least_value(
    dim, potential, multiplier
):
    require_possible(Problem(dim=dim, q=4, multiplier=multiplier, potential=potential), Settings())


@pytest.mark.parametrize(
    ("dim", "potential", "multiplier", "cause"),
    [
        (1, "2*sin(x)^2", 2.1, "above-spectrum"),
        (3, "(1 + r^2)^(-0.25)", 1e-6, "above-spectrum"),
        (3, "(1 + r^2)^(-0.25)", 0, "far-field"),  # a state exists, with the tail exp(−4 r^(3/4) / 3)
        (3, "-exp(-r^2)", 0, "above-spectrum"),
        (3, "-1/r", 0, "above-spectrum"),
        (5, "-exp(-r^2)", 0, "far-field"),  # r^(−3) has a finite mass
        (2, "x^2 - y^2", -1, "unbounded-potential"),
        (1, "x", -1, "unbounded-potential"),
        (3, "-log(1 + r)", -1, "unbounded-potential"),
        (1, "x^2*sin(x)", -1, "unbounded-potential"),
        (2, "x^4*y^2 - x", -1, "far-field"),  # the channel's own level, x² − x, is bounded below
    ],
)
def test_the_far_field_rules_out_only_what_it_can(dim, potential, multiplier, cause):
    with refused(cause):
        require_possible(Problem(dim=dim, q=3, multiplier=multiplier, potential=potential), Settings())
