"""Somebody else's torch code, as a candidate or a potential: verified rightly, or refused with the remedy."""

import copy
import dataclasses
import math
import random
import threading

import numpy as np
import pytest
import torch
from references import refused
from torch import nn

import hybrid
from hybrid import Problem, candidate, verify

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

CUBIC = Problem(dim=1, q=4, multiplier=-1)
HEIGHT = 1.5  # exact in float32
# R = (2 − h²) h sech³, and (1 − Δ) sech = 2 sech³.
RESIDUAL = (HEIGHT**2 - 2) * HEIGHT * math.sqrt(2 / 3)


def soliton(x):
    return HEIGHT / torch.cosh(x[:, 0])


class Soliton(nn.Module):
    """The soliton, through a float32 layer that is the identity, and then through `middle`."""

    def __init__(self, dress=lambda layer: layer, middle=None):
        super().__init__()
        layer = nn.Linear(1, 1, bias=False)
        nn.init.ones_(layer.weight)
        self.layer, self.middle = dress(layer), middle or nn.Identity()

    def forward(self, x):
        return 1.5 / torch.cosh(self.middle(self.layer(x))[:, 0])


class Caching(Soliton):
    def forward(self, x):
        self.last = {"output": [super().forward(x)]}
        return self.last["output"][0]


class PlainAttributes(nn.Module):
    def __init__(self):
        super().__init__()
        self.matrix, self.more = torch.eye(1), [{"matrix": torch.eye(1)}]
        self.phase = nn.Parameter(torch.tensor(1.5j))

    def forward(self, x):
        return self.phase.imag / torch.cosh(x @ self.matrix @ self.more[0]["matrix"])


def used(module):
    module(torch.ones(3, 1))
    return module


def hooked():
    module = Soliton()
    module.layer.weight.data *= 2
    module.layer.register_forward_hook(lambda layer, inputs, output: output / 2)
    return module


def shifting_in_place(x):
    x -= 3
    return soliton(x)


def closure_with_constants():
    height, matrix = torch.tensor(HEIGHT), torch.eye(1, dtype=torch.float64)
    return lambda x: height / torch.cosh(x @ matrix)


def closure_around(module):
    module = module.double()
    return lambda x: module(x)


class OnceDifferentiable(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return soliton(x)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, cotangent):
        (x,) = context.saved_tensors
        return -(cotangent * soliton(x))[:, None] * torch.tanh(x)


VERIFIED = {
    "weight_norm": lambda: Soliton(nn.utils.weight_norm),
    "parametrized weight_norm": lambda: Soliton(nn.utils.parametrizations.weight_norm),
    "spectral_norm": lambda: used(Soliton(nn.utils.spectral_norm)).eval(),
    "parametrized spectral_norm": lambda: Soliton(nn.utils.parametrizations.spectral_norm).eval(),
    "traced": lambda: torch.jit.trace(Soliton(), torch.ones(3, 1)),
    "scripted": lambda: torch.jit.script(Soliton()),
    "traced function": lambda: torch.jit.trace(soliton, torch.ones(3, 1)),
    "compiled": lambda: torch.compile(Soliton()),
    "compiled function": lambda: torch.compile(soliton),
    "cached output": lambda: used(Caching()),
    "plain attributes": PlainAttributes,
    "half precision": lambda: Soliton().bfloat16(),
    "hook": hooked,
    "NaN in an unused branch": lambda: lambda x: torch.where(x[:, 0] > 1, soliton(x.sqrt() ** 2), soliton(x)),
    "a term that overflows": lambda: lambda x: soliton(x) + 1e-30 * soliton(1e3 * x),
    "in place": lambda: shifting_in_place,
    "dropout in eval mode": lambda: Soliton(middle=nn.Dropout()).eval(),
    "batch norm in eval mode": lambda: Soliton(middle=nn.BatchNorm1d(1, eps=1e-30)).eval(),
    "made in inference mode": torch.inference_mode()(lambda: Soliton()),
    "constants from inference mode": torch.inference_mode()(closure_with_constants),
    "closure from inference mode": torch.inference_mode()(lambda: closure_around(Soliton())),
    "no second derivative": lambda: lambda x: soliton(torch.cdist(x, torch.zeros(1, 1), p=3)),
    "once differentiable": lambda: OnceDifferentiable.apply,
}


def state_of(function):
    if not isinstance(function, nn.Module):
        return None
    tensors = [(t.dtype, t.requires_grad, t.tolist()) for t in (*function.parameters(), *function.buffers())]
    return tensors, function.training, [p.grad for p in function.parameters()]


@pytest.mark.parametrize("name", VERIFIED)
def test_however_it_was_built_a_function_is_verified_and_left_as_it_was(name):
    function = VERIFIED[name]()
    before = state_of(function)
    found = candidate(CUBIC, function)
    report = verify(found)
    assert found.mass == pytest.approx(HEIGHT * math.sqrt(2), rel=1e-12)
    assert report.residual_lower * (1 - 1e-9) <= RESIDUAL <= report.residual_upper * (1 + 1e-9)
    assert report.residual_upper < 1.03 * RESIDUAL
    assert state_of(function) == before


class Counting(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return soliton(x) * (1 + 1e-8 * self.calls)


class Remembering(nn.Module):
    result = None

    def forward(self, x):
        if self.result is None:
            self.result = soliton(x)
        return self.result


def by_numpy(x):
    return torch.from_numpy(HEIGHT / np.cosh(x.numpy()[:, 0].clip(-700, 700)))


NO_FUNCTIONS = {
    "dropout": lambda: Soliton(middle=nn.Dropout(0.01)).double(),
    "functional dropout": lambda: lambda x: nn.functional.dropout(soliton(x), 0.1),
    "faint noise": lambda: lambda x: soliton(x) * (1 + 1e-14 * torch.randn(len(x))),
    "Python's noise": lambda: lambda x: soliton(x) * (1 + 1e-6 * random.random()),
    "batch norm": lambda: Soliton(middle=nn.BatchNorm1d(1)).double(),
    "normalised over the batch": lambda: lambda x: soliton(x) / soliton(x).norm(),
    "divided by the largest": lambda: lambda x: soliton(x) / soliton(x).max(),
    "centred on the batch": lambda: lambda x: soliton(x - 1e-6 * x.mean()),
    "sorted": lambda: lambda x: soliton(x.sort(dim=0).values),
    "counting": Counting,
    "remembering": Remembering,
}
HIDDEN = {
    "detach": lambda x: soliton(x).detach(),
    "no_grad": torch.no_grad()(soliton),
    "inference_mode": torch.inference_mode()(soliton),
    "NumPy": by_numpy,
    "NumPy after detach": lambda x: by_numpy(x.detach()),
    "an odd part": lambda x: soliton(x) + 0.1 * (x[:, 0] * soliton(2 * x)).detach(),
}


@pytest.mark.parametrize("name", NO_FUNCTIONS)
def test_what_is_not_a_function_of_x_alone_is_refused(name):
    function = NO_FUNCTIONS[name]()
    before, seed = state_of(function), torch.get_rng_state()
    for use in (
        lambda: candidate(CUBIC, function),
        lambda: CUBIC.replace(potential=function),
        lambda: hybrid.manufacture(function, dim=1, q=4, multiplier=-1),
    ):
        with refused("bad-function", r"not a function of x alone.*\.eval\(\)"):
            use()
    assert state_of(function) == before and torch.equal(seed, torch.get_rng_state())


def test_batch_norm_in_a_closure_learns_nothing_from_a_refusal():
    module = Soliton(middle=nn.BatchNorm1d(1)).double()
    before = state_of(module)
    with refused("bad-function", "other points"):
        candidate(CUBIC, lambda x: module(x))
    assert state_of(module) == before


@pytest.mark.parametrize("name", HIDDEN)
def test_a_part_that_autograd_misses_is_refused(name):
    for use in (
        lambda: candidate(CUBIC, HIDDEN[name]),
        lambda: hybrid.solve(CUBIC.replace(potential=lambda x: -0.1 * HIDDEN[name](x)), method="ritz"),
        lambda: hybrid.manufacture(HIDDEN[name], dim=1, q=4, multiplier=-1),
    ):
        with refused("bad-function", "Compute all of it with torch"):
            use()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: soliton(x.float()).double(), "float32"),
        (lambda x: soliton(x) + 1e-7 * soliton(2 * x).detach(), "detach"),
        (lambda x: soliton(x) * (x[:, 0].abs() < 12), "jumps"),
        (lambda x: soliton(x) * (1 + 1e-5 * (x[:, 0] > 0.3)), "jumps"),
        (lambda x: soliton(x).exp().sub_(1), "in place"),
        (lambda x, module=Soliton(): module(x), r"\.double\(\)"),  # noqa: B008
        (Soliton().to("meta"), "cannot be copied"),
        (lambda x: 1e-200 * soliton(x), "range of floating point"),
        (lambda x: 1e200 * soliton(x), "range of floating point"),
    ],
)
def test_other_faults_of_a_candidate_name_their_remedy(function, message):
    with refused("limit" if "range of" in message else "bad-function", message):
        candidate(CUBIC, function)


def test_a_slight_jump_is_refused_only_where_it_counts():
    def factor(x):  # 1, but for a step of 2e-9 at the threshold of softplus
        inner = 40 * x[:, 0]
        return 1 + nn.functional.softplus(inner) - torch.logaddexp(inner, 0 * inner)

    assert verify(candidate(CUBIC, lambda x: factor(x) * soliton(x))).residual_upper == pytest.approx(
        RESIDUAL, rel=0.02
    )
    with refused("bad-function", "jumps by"):
        verify(candidate(CUBIC, lambda x: factor(x) * soliton(x) * 2**0.5 / HEIGHT))


def test_a_module_that_cannot_be_copied_is_verified_as_its_refusal_advises():
    module = Soliton()
    module.lock = threading.Lock()
    with refused("bad-function", "lambda x: module"):
        candidate(CUBIC, module)
    assert candidate(CUBIC, closure_around(module)).mass == pytest.approx(HEIGHT * math.sqrt(2))


def test_a_closure_that_was_trained_further_is_refused():
    module = Soliton().double()
    found = candidate(CUBIC, lambda x: module(x))
    module.layer.weight.data *= 1.001
    with refused("bad-function", "have changed"):
        verify(found)


@dataclasses.dataclass
class Well:
    """It has no hash, writes to its input, and holds a constant that autograd may not keep."""

    depth: torch.Tensor

    def __call__(self, x):
        x -= 2
        return -self.depth / torch.cosh(x[:, 0]) ** 2


def test_a_potential_with_bad_habits_is_solved():
    with torch.inference_mode():
        well = Well(torch.tensor(1.5))
    found = hybrid.solve(CUBIC.replace(potential=well))  # u = sech(x − 2) / √2
    assert (found.mass, *found.center) == pytest.approx((1, 2), rel=1e-6)
    assert (
        CUBIC.replace(potential=well)
        == CUBIC.replace(potential=well)
        != CUBIC.replace(potential=copy.copy(well))
    )


@pytest.mark.parametrize(
    "potential", ["x^2 - 1/cosh(1000*x)", lambda x: x[:, 0] ** 2 - 1 / torch.cosh(1e3 * x[:, 0])]
)
def test_a_well_that_overflows_leaves_the_slope_of_the_trap(potential):
    assert CUBIC.replace(potential=potential).potential.gradient(np.array([[3.0]])) == 6


def test_shooting_needs_no_gradient_of_a_potential():
    problem = CUBIC.replace(potential=lambda x: -(by_numpy(x) ** 2) / HEIGHT)
    assert hybrid.solve(problem, method="shooting").mass == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU, nn.GELU, nn.ELU])
@pytest.mark.parametrize("dim", [1, 2])
def test_an_ordinary_network_raises_no_false_alarm(dim, activation):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(dim)
        layers = [
            nn.Linear(dim, 12),
            activation(),
            nn.Linear(12, 12),
            nn.LayerNorm(12),
            activation(),
            nn.Linear(12, 1),
        ]
    net = nn.Sequential(*layers).double()
    problem = Problem(dim=dim, q=4, multiplier=-1, potential=net)
    assert np.isfinite(problem.potential.gradient(np.ones((1, dim)))).all()
    found = candidate(problem, lambda x: (2 + net(x)[:, 0]) * torch.exp(-x.square().sum(dim=1)))
    assert found.diagnostics["quadrature_error"] < 1e-3
