"""A published neural method: its configuration with the user's changes, and one run of it."""

import logging
import time
from dataclasses import replace
from typing import Any

from hybrid.errors import InputError
from hybrid.papers.soliton.equation import Equation
from hybrid.papers.soliton.objectives import OBJECTIVES, Sampled
from hybrid.papers.soliton.recipes import Recipe, published
from hybrid.papers.soliton.result import Curve, Soliton
from hybrid.papers.soliton.training import Training
from hybrid.process.torch_state import own_torch_state

log = logging.getLogger(__name__)

_MAX_ENTRIES = 2**27  # of a Jacobian, or of the hidden units at all points: 1 GB


def configured(method: str, preset: str | None, changes: dict[str, Any]) -> Recipe:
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
            f"{recipe.optimiser}. Lower the depth, the width or the points.",
            "limit",
        )
    return recipe


@own_torch_state()
def by_published_network(equation: Equation, method: str, recipe: Recipe, seed: int) -> Soliton:
    began, objective = time.perf_counter(), OBJECTIVES[method](recipe.penalty)
    training = Training(equation.unit, objective, recipe, seed)
    curve = Curve(equation, training.run())
    seconds = time.perf_counter() - began

    # The loss once more, in the user's units.
    grid, length = training.grid, equation.b**-0.5
    grid = replace(grid, x=length * grid.x, weights=grid.weights * (1 if objective.collocates else length))
    loss = objective.loss(Sampled(equation, grid, grid.x.new_tensor(curve.jet(grid.x.numpy())).unbind()))
    return Soliton(
        method=method,
        curve=curve,
        objective=float(loss),
        seconds=seconds,
        history=tuple(training.loop.history),
        checkpoints=tuple((step, Curve(equation, trained)) for step, trained in training.checkpoints),
    )
