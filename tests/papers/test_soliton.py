"""The 1D study, against closed forms. The published methods run shortened; demos/ has the full tables."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from references import refused
from scipy.special import beta

import hybrid
from hybrid.papers.ritz_al.perceptron import Perceptron
from hybrid.papers.soliton.equation import Equation
from hybrid.papers.soliton.objectives import OBJECTIVES, Grid, Sampled
from hybrid.papers.soliton.recipes import published
from hybrid.papers.soliton.result import Curve
from hybrid.papers.soliton.training import Training

SMALL = {"depth": 2, "width": 12}


def closed_form(x, power=3, b=1, gamma=1):
    peak = (b * (power + 1) / (2 * gamma)) ** (1 / (power - 1))
    return peak / np.cosh((power - 1) * math.sqrt(b) * x / 2) ** (2 / (power - 1))


def exact_jet(x, power=3):
    value = closed_form(x, power)
    return np.array([value, -value * np.tanh((power - 1) * x / 2), value - value**power])


@pytest.mark.parametrize(("method", "bound"), [("auto", 1e-9), ("petviashvili", 1e-12)])
@pytest.mark.parametrize("power", [3, 5, 7])
def test_the_accurate_methods(method, bound, power):
    soliton, x = hybrid.solve_soliton(power, method=method), np.linspace(-40, 40, 1001)
    assert np.abs(soliton(x) - closed_form(x, power)).max() < bound
    assert soliton.error_max < bound


@pytest.mark.parametrize("method", ["auto", "petviashvili"])
@pytest.mark.parametrize(("power", "b", "gamma"), [(1.5, 100, 0.01), (2.5, 0.01, 100), (15, 0.01, 0.01)])
def test_any_power_and_scale(method, power, b, gamma):
    soliton, x = (
        hybrid.solve_soliton(power, b=b, gamma=gamma, method=method),
        np.linspace(0, 30, 500) / b**0.5,
    )
    exact = closed_form(x, power, b, gamma)
    assert np.abs(soliton(x) - exact).max() < 1e-8 * exact[0]
    focusing = exact[0] ** (power + 1) * beta((power + 1) / (power - 1), 0.5) / ((power - 1) * b**0.5)
    assert soliton.objective == pytest.approx((1 / 2 - 1 / (power + 1)) * gamma * focusing, rel=1e-8)


@pytest.mark.parametrize(
    ("power", "quotient", "action"),
    [(3, 2.309401, 0.6666667), (5, 2.553766, 0.6801748), (7, 2.5924375, 0.6677476)],
)
def test_the_objectives_have_their_published_values_at_the_soliton(power, quotient, action):
    """For the power 7 the paper has 2.592439, which includes the error of its own profile."""
    grid = Grid.trapezoidal(30, 512)
    function = Sampled(Equation(power), grid, torch.from_numpy(exact_jet(grid.x.numpy(), power)).unbind())
    losses = {name: float(objective(1.0).loss(function)) for name, objective in OBJECTIVES.items()}
    expected = {"pinn": 0, "ff-pinn": 0, "ritz": action, "nehari": action, "weinstein": quotient}
    assert losses == pytest.approx(expected, abs=6e-7)


@pytest.mark.parametrize("method", OBJECTIVES)
def test_trial_functions_and_jacobians_match_differences(method):
    recipe = replace(published(method), network=Perceptron(1, 2, 6, "silu", 2), points=64, residual_points=32)
    training = Training(Equation(2.5), OBJECTIVES[method](0.0 if method == "ritz" else 3.0), recipe, 0)
    weights = training.start
    step = 1e-6 * torch.from_numpy(np.random.default_rng(1).normal(size=len(weights)))
    change = (training.with_gradient(weights + step)[0] - training.with_gradient(weights - step)[0]) / 2
    assert float(training.with_gradient(weights)[1] @ step) == pytest.approx(change, rel=1e-5)
    rows = slice(32) if method == "ritz" else slice(None)  # its identities hold their scale constant
    changes = (training.residual(weights + step) - training.residual(weights - step)) / 2
    torch.testing.assert_close(
        (training.jacobian(weights) @ step)[rows], changes[rows], rtol=1e-5, atol=1e-12
    )

    trained, x = training.trained(weights), np.linspace(0.3, 29, 7)
    assert (trained(x + 1e-5) - trained(x - 1e-5))[:2] / 2e-5 == pytest.approx(
        trained(x)[1:], rel=1e-5, abs=1e-8
    )


@pytest.mark.parametrize(
    ("method", "keywords", "bound"),
    [
        ("pinn", {"optimiser": "lbfgs", "points": 128, "refinement_steps": 400}, 3e-2),
        ("pinn", {"optimiser": "adam-gn", "points": 128, "adam_steps": 500, "refinement_steps": 60}, 1e-2),
        ("ff-pinn", {"optimiser": "gn", "points": 128, "frequencies": 8, "refinement_steps": 60}, 1e-2),
        ("ritz", {"frequencies": 8, "points": 256, "adam_steps": 600, "refinement_steps": 50}, 2e-2),
        (
            "nehari",
            {"optimiser": "adam-lbfgs", "points": 128, "adam_steps": 50, "refinement_steps": 400},
            2e-2,
        ),
        ("weinstein", {"frequencies": 8, "points": 256, "adam_steps": 500, "refinement_steps": 60}, 1e-2),
    ],
)
def test_the_published_methods_find_the_soliton(method, keywords, bound):
    soliton, x = (
        hybrid.solve_soliton(3, b=4, gamma=2, method=method, **SMALL, **keywords),
        np.linspace(0, 15, 4096),
    )
    error = np.abs(soliton(x) - closed_form(x, 3, 4, 2)).max()
    assert error < bound
    assert soliton.error_max == pytest.approx(error)
    expected = {"weinstein": 2.309401 * 4**0.75, "nehari": 8 / 3, "ritz": 8 / 3}.get(method, 0)
    assert soliton.objective == pytest.approx(expected, abs=2e-2)


@pytest.mark.parametrize(
    ("jet", "fault"),
    [
        (lambda x: 1e-4 * exact_jet(x), "zero"),
        (lambda x: exact_jet(x) + exact_jet(x - 17), "hump"),
        (lambda x: exact_jet(x) - exact_jet(x - 17), "negative"),
        (lambda x: exact_jet(x - 1), "hump"),
        (lambda x: np.array([1 + 0 * x, 0 * x, 0 * x]), "decay"),
        (lambda x: exact_jet(x / 2) * [[1], [0.5], [0.25]], "Pohozaev"),
        (lambda x: np.nan * exact_jet(x), "finite"),
    ],
)
def test_a_wrong_branch_is_recognised(jet, fault):
    assert fault in Curve(Equation(3, 4, 0.5), jet).fault()


def test_a_profile_of_the_pinns_accuracy_is_accepted():
    assert Curve(Equation(3), lambda x: exact_jet(x + 0.03)).fault() is None


def test_an_untrained_network_is_a_failure(cli):
    with refused("unresolved"):
        hybrid.solve_soliton(3, method="weinstein", optimiser="adam", adam_steps=2)
    finished = cli(
        "soliton", "--power", 3, "--method", "pinn", "--optimiser", "adam", "--adam-steps", 2, "--json"
    )
    assert (finished.status, finished.out) == (3, "")


def test_the_command(cli):
    figures = cli("soliton", "--power", 3, "--b", 2, "--method", "petviashvili", "--json").json
    assert figures["peak"] == pytest.approx(2, rel=1e-12)
    assert max(figures["error_max"], figures["error_l2"]) < 1e-12
    assert {"objective", "seconds"} <= figures.keys()
    assert "1.41421356237" in cli("soliton", "--power", 3).out
    assert cli("soliton").status == cli("soliton", "--power", 3, "--b", -1).status == 2


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"power": 1}, "bad-input"),
        ({"gamma": math.nan}, "bad-input"),
        ({"power": 1.001, "b": 100}, "limit"),
        ({"method": "wienstein"}, "bad-input"),
        ({"width": 8}, "bad-input"),
        ({"preset": "paper"}, "bad-input"),
        ({"method": "pinn", "depth": 2.5}, "bad-input"),
        ({"method": "pinn", "width": 4000}, "limit"),
        ({"method": "pinn", "optimiser": "gn", "adam_steps": 5}, "bad-input"),
    ],
)
def test_bad_input(keywords, cause):
    with refused(cause):
        hybrid.solve_soliton(**{"power": 3} | keywords)
