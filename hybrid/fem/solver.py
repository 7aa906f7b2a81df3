"""The finite-element solver: choose the symmetry and the start, and vouch for the result or refuse it."""

import contextlib
import logging
import math
from dataclasses import replace

import numpy as np
from scipy import optimize

from hybrid.errors import InputError, NoSolution, SolveError
from hybrid.fem.assembly import dof_count
from hybrid.fem.ball import Simplices
from hybrid.fem.guess import Guess
from hybrid.fem.meshfile import placed, read_mesh
from hybrid.fem.plan import Unresolved, plan_for
from hybrid.fem.refinement import Result, find, on_given_mesh, refine
from hybrid.fem.saddle import is_saddle
from hybrid.fem.site import first_guesses, well_beside
from hybrid.fem.stage import Stage, Task
from hybrid.parallel import ALONE, Ranks
from hybrid.problem import Problem, Settings
from hybrid.problem.existence import require_possible
from hybrid.problem.landscape import survey
from hybrid.solution import Solution
from hybrid.solution.search import at_mass, wanted_state

log = logging.getLogger(__name__)


def solve(problem: Problem, settings: Settings, start: Solution | None, ranks: Ranks) -> Solution:
    require_possible(problem, settings)
    _require_reachable(problem, settings)
    mesh = ranks.on_first(lambda: read_mesh(str(settings.mesh), problem.dim)) if settings.mesh else None
    solution = _wanted(problem, settings, start, mesh, ranks)
    left_open = start is None and settings.center is None and settings.symmetry != "radial"
    if solution.translation_saddle and left_open and problem.dim <= 3:
        return _off_the_saddle(solution, settings, mesh, ranks)
    return solution


def _off_the_saddle(saddle: Solution, settings: Settings, mesh: Simplices | None, ranks: Ranks) -> Solution:
    """A state that spans two wells may gain by leaning into one, which the rigid trial shape cannot see."""
    problem, guess = saddle.problem, Guess.of(saddle)
    with ranks.jointly():
        well = well_beside(problem, guess)
    if well is None:
        return saddle
    log.info("That state lies on a barrier. Trying the well beside it.")
    for share in (0.3, 0.8):
        with contextlib.suppress(SolveError):
            moved = replace(guess, center=guess.center + share * (well - guess.center))
            found = _from_guess(problem, settings, moved, mesh, ranks)
            if found.state == saddle.state and not found.translation_saddle:
                return found
    return saddle


def _wanted(
    problem: Problem, settings: Settings, start: Solution | None, mesh: Simplices | None, ranks: Ranks
) -> Solution:
    def solve_at(multiplier: float, near: Solution | None) -> Solution:
        return _from_any_start(problem.replace(multiplier=multiplier), settings, near, mesh, ranks)

    if problem.multiplier is not None:
        solution = solve_at(problem.multiplier, start)
        if settings.state not in ("auto", solution.state):
            raise NoSolution(
                f"The solution at λ = {problem.multiplier:.10g} is a {solution.state} state, not a "
                f'{settings.state}. Use the state "auto", or another multiplier.'
            )
        return solution
    if not (problem.regime == "critical" and survey(problem.potential).constant):
        try:
            found = _from_any_start(problem, settings, start, mesh, ranks)
            if found.state in (wanted_state(problem, settings), "critical"):
                return found
            log.info("That is the other state of this mass. Searching over the multiplier instead.")
            start = found
        except Unresolved:
            raise
        except SolveError:
            log.info("No state was found at this mass directly. Searching over the multiplier instead.")
    return at_mass(problem, settings, solve_at, start)


def _require_reachable(problem: Problem, settings: Settings) -> None:
    if settings.mesh and settings.symmetry == "radial":
        raise InputError('A mesh file assumes no symmetry. Leave the mesh out, or use the symmetry "auto".')
    if settings.mesh or settings.symmetry == "none" or survey(problem.potential).radial_center is None:
        _require_few_dimensions(problem)


def _require_few_dimensions(problem: Problem) -> None:
    if problem.dim > 3:
        radial = survey(problem.potential).radial_center is not None
        raise InputError(
            f"Without radial symmetry, finite elements reach three dimensions, not {problem.dim}. "
            'Use the method "ritz"' + (', or the symmetry "radial" and no mesh.' if radial else ".")
        )


def _from_any_start(
    problem: Problem, settings: Settings, near: Solution | None, mesh: Simplices | None, ranks: Ranks
) -> Solution:
    if near is not None:
        try:
            return _from_guess(problem, settings, Guess.continuing(near, problem), mesh, ranks)
        except Unresolved:
            raise
        except SolveError:
            log.info("The start leads to no solution. Starting afresh.")
    with ranks.jointly():
        guess, *rivals = first_guesses(problem, settings)
    if rivals:
        log.info("Comparing the states in %d wells", 1 + len(rivals))
        guess = min([guess, *rivals], key=lambda one: _rough_level(problem, settings, one, ranks))
    return _from_guess(problem, settings, guess, mesh, ranks)


def _rough_level(problem: Problem, settings: Settings, guess: Guess, ranks: Ranks) -> float:
    """The energy or, at a given multiplier, the action of the state near `guess`, at the lowest degree."""

    def level(team: Ranks) -> float:
        stage = find(task, guess, team)[1]
        equation, state = stage.equation, stage.state
        action = state.energy - state.multiplier * (state.sums.norm - (equation.norm or 0.0)) / problem.p
        return equation.mass_unit**problem.p * equation.multiplier_unit * action

    try:
        task, guess = _task(problem, settings, guess, None)
        return ranks.on_first(lambda: level(ALONE)) if task.radial or problem.dim == 1 else level(ranks)
    except SolveError:
        return math.inf


def _task(problem: Problem, settings: Settings, guess: Guess, mesh: Simplices | None) -> tuple[Task, Guess]:
    landscape = survey(problem.potential)
    middle = guess.center if landscape.constant else landscape.radial_center
    central = middle is not None and np.linalg.norm(guess.center - middle) < 1e-3 * guess.width
    radial = settings.symmetry == "radial" or bool(central and settings.symmetry == "auto" and not mesh)
    minimizing = problem.mass is not None and wanted_state(problem, settings) == "minimizer"
    task = Task(
        problem, plan_for(1 if radial else problem.dim, settings.accuracy, problem.p), radial, minimizing
    )
    if radial:
        assert middle is not None
        guess = replace(guess, center=middle)
    else:
        _require_few_dimensions(problem)
    return task, guess


def _from_guess(
    problem: Problem, settings: Settings, guess: Guess, mesh: Simplices | None, ranks: Ranks
) -> Solution:
    task, guess = _task(problem, settings, guess, mesh)
    if mesh is not None:
        guess = find(task, guess, ranks)[1].guess()
        return _solution(on_given_mesh(task, placed(mesh, guess, ranks), guess), settings)
    if task.radial or problem.dim == 1:
        # An interval is too small to share. A callable potential cannot be sent, and each rank has its own.
        figures = ranks.on_first(
            lambda: vars(_solution(refine(task, *find(task, guess, ALONE)), settings)) | {"problem": None}
        )
        return Solution(**figures | {"problem": problem})  # type: ignore[arg-type]
    return _solution(refine(task, *find(task, guess, ranks)), settings)


def _solution(result: Result, settings: Settings) -> Solution:
    stage = result.stage
    equation, sums, problem = stage.equation, stage.state.sums, stage.equation.problem
    unit = equation.mass_unit**problem.p * equation.multiplier_unit
    excess = 0.0 if equation.norm is None else sums.norm - equation.norm
    landscape, slope = survey(problem.potential), result.mass_slope
    if landscape.constant:  # the scaling law, because the mesh's error would decide a critical state's sign
        slope = (problem.dim / problem.p**2 - 1 / (problem.q - problem.p)) / (
            landscape.limit - stage.multiplier
        )
    size = {
        "cells": equation.space.domain.cell_count,
        "degree": equation.space.degree,
        "dofs": dof_count(equation.space.functions),
    }
    return Solution(
        problem=problem,
        settings=settings,
        profile=stage.profile,
        energy=unit * (stage.state.energy - stage.state.multiplier * excess / problem.p),
        multiplier=stage.multiplier if problem.multiplier is None else problem.multiplier,
        mass=problem.mass or equation.mass_unit * sums.norm ** (1 / problem.p),
        kinetic=unit * sums.kinetic,
        interaction=unit * sums.interaction,
        peak=_peak(stage),
        center=tuple(stage.profile.center.tolist()),
        mass_slope=slope,
        translation_saddle=not landscape.constant and is_saddle(stage),
        diagnostics={**result.judgement.figures, "mass_defect": abs(excess) / sums.norm / problem.p, **size},
    )


def _peak(stage: Stage) -> float:
    """Climbs from the highest node."""
    domain, values, profile = stage.equation.space.domain, stage.state.values, stage.profile
    nodes = domain.physical(stage.equation.nodes.points)
    local = [(values.max(), nodes[values.argmax()])] if values.size else []
    start = max((top for tops in domain.ranks.gather(local) for top in tops), key=lambda top: top[0])[1]

    def depth(offset: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = profile.sample((start + domain.length * offset)[None])
        return -value[0] / stage.equation.height, -gradient[0] * domain.length / stage.equation.height

    top = optimize.minimize(depth, 0 * start, jac=True, method="BFGS", options={"maxiter": 15})
    return max(-float(top.fun) * stage.equation.height, float(profile.coefficients.max()))
