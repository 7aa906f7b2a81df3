"""No torch state of the caller's changes a result, and every call leaves that state as it was."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

import hybrid

POINTS = np.array([[0.3], [-1.7], [900.0]])
TESTS = Path(__file__).parents[1]


@contextmanager
def setting(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


STATES = {
    "inference": torch.inference_mode,
    "no_grad": torch.no_grad,
    "autocast": lambda: torch.autocast("cpu"),
    "dtype": lambda: setting(torch.set_default_dtype, torch.bfloat16, torch.float32),
    "device": lambda: setting(torch.set_default_device, "meta", None),
    "anomaly": lambda: torch.autograd.set_detect_anomaly(True),
    "denormals": lambda: setting(torch.set_flush_denormal, True, False),
    "deterministic": lambda: setting(torch.set_deterministic_debug_mode, 2, 0),
}


def state():
    return (
        torch.is_inference_mode_enabled(),
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_default_dtype(),
        torch.empty(0).device,
        torch.is_anomaly_enabled(),
        torch.get_deterministic_debug_mode(),
        torch.get_num_threads(),
        torch.get_rng_state().tolist(),
    )


def well(x):
    return -torch.tensor(0.3) / torch.cosh(x[:, 0]) ** 2


def described(solution):
    points = POINTS * np.ones(solution.problem.dim)
    return np.hstack([solution.energy, solution.multiplier, *map(np.ravel, solution.profile.sample(points))])


def bounds():
    made = hybrid.candidate(hybrid.Problem(dim=1, q=4, mass=2), lambda x: 1.41 / torch.cosh(x[:, 0]))
    report = hybrid.verify(made, accuracy="low")
    return [report.residual_lower, report.residual_upper]


def manufactured():
    made = hybrid.manufacture(lambda x: 1 / torch.cosh(x[:, 0]), dim=1, q=4, multiplier=-1)
    return [made.energy, *made.potential(torch.from_numpy(POINTS)).tolist()]


def saved():
    folders = [TESTS / "saved" / name for name in ("network", "network-radial", "ansatz")]
    return np.hstack([described(hybrid.load(folder)) for folder in folders])


def solved(potential):
    return described(hybrid.solve(hybrid.Problem(dim=1, q=4, mass=2, potential=potential), accuracy="low"))


def gradients():
    problems = [hybrid.Problem(dim=1, q=4, mass=2, potential=V) for V in (well, "0.3*(x>0)*x-sech(x)")]
    return [problem.potential.gradient(POINTS) for problem in problems]


def by_algorithm_1():
    recipe = {"width": 12, "nodes": 200, "adam_steps": 100, "outer_iterations": 4, "lbfgs_steps": 150}
    return described(hybrid.solve(hybrid.Problem(q=4, mass=4), method="ritz-al", recipe=recipe))


def predicted():
    surrogate = hybrid.load_surrogate(TESTS / "saved_surrogate")
    return described(surrogate.predict(a=np.array([0.3]))[0])


WORK = {
    "ritz-al": by_algorithm_1,
    "surrogate": predicted,
    "bounds": bounds,
    "callable": lambda: solved(well),
    "formula": lambda: solved("-0.3*exp(-x^2)"),
    "gradients": gradients,
    "manufactured": manufactured,
    "saved": saved,
    "soliton": lambda: hybrid.solve_soliton(3, method="nehari", optimiser="lbfgs", refinement_steps=60)(
        POINTS
    ),
}


@pytest.mark.parametrize("work", WORK)
def test_all_states_at_once_change_no_digit(work):
    with ExitStack() as stack:
        for enter in STATES.values():
            stack.enter_context(enter())
        before = state()
        found = WORK[work]()
        assert state() == before
    before = state()
    np.testing.assert_array_equal(found, WORK[work]())
    assert state() == before


@pytest.mark.parametrize("name", STATES)
def test_a_callable_has_its_true_gradient_in_each_state(name):
    x = POINTS[:2]
    with STATES[name]():
        found = hybrid.Problem(dim=1, q=4, mass=2, potential=well).potential.gradient(x)
    np.testing.assert_allclose(found, 0.6 * np.tanh(x) / np.cosh(x) ** 2, rtol=1e-14)


def test_bounds_in_inference_mode_enclose_the_exact_residual():
    made = hybrid.candidate(hybrid.Problem(dim=1, q=4, mass=2), lambda x: 1.41 / torch.cosh(x[:, 0]))
    with torch.inference_mode():
        report = hybrid.verify(made)
    assert [report.residual_lower, report.residual_upper] == pytest.approx([0.00426] * 2, rel=0.02)


def test_the_state_is_restored_after_a_refusal_and_after_threads():
    before = state()
    with pytest.raises(hybrid.InputError):
        hybrid.candidate(hybrid.Problem(dim=1, q=4, mass=2), lambda x: torch.rand(3))
    potential = hybrid.Problem(dim=1, q=4, mass=2, potential=well).potential
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(potential.gradient, [POINTS] * 200))
    assert state() == before
