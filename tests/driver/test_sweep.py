"""A slice of benchmarks/sweep.py: random problems that no solver was tuned on."""

import numpy as np
import pytest
from sweeping import asymmetric_verdicts, radial_verdicts


@pytest.mark.parametrize("seed", range(6))
def test_a_random_radial_problem_agrees_with_shooting(seed):
    for verdict in radial_verdicts(np.random.default_rng(seed)):
        assert verdict.name == "solved", verdict


@pytest.mark.parametrize(("seed", "dim"), [(0, 1), (1, 1), (2, 2)])
def test_a_random_asymmetric_problem_agrees_with_finite_elements_however_it_is_placed(seed, dim):
    for verdict in asymmetric_verdicts(np.random.default_rng(seed), dim):
        assert verdict.name == "solved", verdict
