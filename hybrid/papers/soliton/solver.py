"""`solve_soliton`: check what is asked, run one method on the unit equation, and rescale."""

import logging
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from hybrid.arrays import Array
from hybrid.driver.solve import solve
from hybrid.errors import Failure, InputError, NotConverged
from hybrid.papers.soliton.choices import ActivationName, OptimiserName, Preset, SolitonMethod
from hybrid.papers.soliton.equation import Equation
from hybrid.papers.soliton.result import Curve, Soliton
from hybrid.problem import Problem, Settings
from hybrid.problem.counts import whole_number
from hybrid.problem.spelling import unknown_name
from hybrid.process.parallel import ALONE
from hybrid.process.state import without_warnings
from hybrid.process.torch_state import own_torch_state
from hybrid.solution import Profile

if TYPE_CHECKING:
    from hybrid.papers.soliton.recipes import Recipe

log = logging.getLogger(__name__)

_CHOICES = {
    "method": SolitonMethod,
    "preset": Preset,
    "optimiser": OptimiserName,
    "activation": ActivationName,
}
_COUNTS = {
    "depth": (1, 64),
    "width": (1, 4096),
    "frequencies": (0, 4096),
    "points": (16, 2**16),
    "adam_steps": (0, 10**7),
    "refinement_steps": (1, 10**7),
}
_MAX_ENTRIES = 2**27  # of a Jacobian, or of the hidden units at all points: 1 GB


@without_warnings()
def solve_soliton(
    power: float,
    *,
    b: float = 1.0,
    gamma: float = 1.0,
    method: SolitonMethod = "auto",
    preset: Preset | None = None,
    optimiser: OptimiserName | None = None,
    activation: ActivationName | None = None,
    depth: int | None = None,
    width: int | None = None,
    frequencies: int | None = None,
    points: int | None = None,
    adam_steps: int | None = None,
    refinement_steps: int | None = None,
    seed: int = 0,
) -> Soliton:
    """The positive, even, decaying solution of Q″ = bQ − γQ^power. Raises `NotConverged` on any other branch.

    The keywords from `optimiser` to `refinement_steps` change a published method's configuration.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    equation, settings = Equation(power, b, gamma), Settings(seed=seed)
    for name, choices in _CHOICES.items():
        if (name in given or name == "method") and given.get(name) not in get_args(choices):
            raise InputError(unknown_name(name, given.get(name), get_args(choices)))
    changes = {name: given[name] for name in ("optimiser", "activation") if name in given}
    changes |= {name: whole_number(name, given[name], *_COUNTS[name]) for name in _COUNTS if name in given}

    if method in ("auto", "petviashvili"):
        if changes or (preset and method == "auto"):
            raise InputError(
                f"The method {method} takes no {next(iter(changes), 'preset')}. Leave it out, or choose a "
                "published neural method: pinn, ff-pinn, ritz, nehari or weinstein."
            )
        soliton = _by_general_solver(equation, method, settings)
    else:
        soliton = _by_published_network(equation, method, _recipe(method, preset, changes), settings.seed)
    if fault := soliton.curve.fault():
        raise NotConverged(
            f"The method {method} did not end on the soliton: its profile {fault}. "
            'Try another seed, more steps, an Adam warm-up, or the method "auto".',
            "unresolved",
        )
    return soliton


def _by_general_solver(equation: Equation, method: str, settings: Settings) -> Soliton:
    problem = Problem(dim=1, q=equation.power + 1, multiplier=-1.0)
    settings = replace(settings, method="ritz" if method == "auto" else "petviashvili", accuracy="high")
    began, solution = time.perf_counter(), solve(problem, settings, None, ALONE)
    if isinstance(solution, Failure):
        # The solver's own remedies are methods of `solve`.
        remedy = 'the method "petviashvili"' if method == "auto" else "a power between 1.01 and 1000"
        message = f"The method {method} did not converge for the power {equation.power:g}. Try {remedy}."
        raise replace(solution, message=message).error()
    seconds, curve = time.perf_counter() - began, Curve(equation, _OnLine(solution.profile))
    history = tuple((method, *step) for step in solution.history)
    return Soliton(method=method, curve=curve, objective=curve.action, seconds=seconds, history=history)


@dataclass(frozen=True)
class _OnLine:
    profile: Profile

    def __call__(self, x: Array) -> Array:
        values, gradients = self.profile.sample(x[:, None])
        return np.array([values, gradients[:, 0], self.profile.p_laplacian(x[:, None], 2.0)])


def _recipe(method: str, preset: str | None, changes: dict[str, Any]) -> "Recipe":
    from hybrid.papers.soliton.objectives import OBJECTIVES
    from hybrid.papers.soliton.recipes import published

    recipe = published(method, changes.pop("optimiser", None))
    if preset and changes:
        log.info("Departing from the published configuration in: %s", ", ".join(changes))
    shape = {
        name: changes.pop(name) for name in ("activation", "depth", "width", "frequencies") if name in changes
    }
    for name, used in (
        ("adam_steps", "adam" in recipe.optimiser),
        ("refinement_steps", recipe.optimiser != "adam"),
    ):
        if name in changes and not used:
            raise InputError(
                f"The optimiser {recipe.optimiser} takes no {name}. Leave it out, or choose another."
            )
    if steps := changes.pop("refinement_steps", None):
        changes |= {name: replace(getattr(recipe, name), steps=steps) for name in ("lbfgs", "gauss_newton")}
    if "points" in changes:
        changes["residual_points"] = max(changes["points"] // 4, 16)
    recipe = replace(recipe, network=replace(recipe.network, **shape), **changes)

    network = recipe.network
    rows = recipe.points if OBJECTIVES[method].collocates else recipe.residual_points
    entries = 10 * recipe.points * (network.depth * network.width + 2 * network.frequencies)
    if recipe.optimiser.endswith("gn"):
        entries = max(entries, rows * (sum(network.sizes) + rows))
    if recipe.optimiser.endswith("lbfgs"):
        entries = max(entries, 2 * recipe.lbfgs.history * sum(network.sizes))
    if max(entries, 10 * sum(network.sizes)) > _MAX_ENTRIES:
        raise InputError(
            f"{sum(network.sizes):,} weights on {recipe.points:,} points need several GB with the optimiser "
            f"{recipe.optimiser}. Lower the depth, the width or the points."
        )
    return recipe


@own_torch_state()
def _by_published_network(equation: Equation, method: str, recipe: "Recipe", seed: int) -> Soliton:
    from hybrid.papers.soliton.objectives import OBJECTIVES, Sampled
    from hybrid.papers.soliton.training import Training

    began, objective = time.perf_counter(), OBJECTIVES[method](recipe.penalty)
    training = Training(equation.unit, objective, recipe, seed)
    curve = Curve(equation, training.run())
    seconds = time.perf_counter() - began

    # The loss once more, in the user's units.
    grid, stretch = training.grid, equation.b**-0.5
    grid = replace(grid, x=stretch * grid.x, weights=grid.weights * (1 if objective.collocates else stretch))
    loss = objective.loss(Sampled(equation, grid, grid.x.new_tensor(curve.jet(grid.x.numpy())).unbind()))
    return Soliton(
        method=method,
        curve=curve,
        objective=float(loss),
        seconds=seconds,
        history=tuple(training.loop.history),
        checkpoints=tuple((step, Curve(equation, trained)) for step, trained in training.checkpoints),
    )
