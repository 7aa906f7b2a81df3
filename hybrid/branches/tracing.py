"""`branch`: the first point, then one step after another, each judged and saved."""

import dataclasses
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from hybrid import api
from hybrid.branches.curve import slope_sign
from hybrid.branches.folder import BranchFolder
from hybrid.branches.result import Branch
from hybrid.branches.span import DEFAULT_POINTS, Span
from hybrid.branches.stability import judged
from hybrid.branches.stepping import FIRST_STRIDE, Stepper
from hybrid.errors import InputError, NoSolution, SolveError
from hybrid.problem import Problem, Settings
from hybrid.problem.settings import WantedState
from hybrid.process.files import Location
from hybrid.process.parallel import Ranks
from hybrid.process.state import without_warnings
from hybrid.solution import Solution

_METHODS = ("auto", "ritz", "fem", "shooting")

_log = logging.getLogger(__name__)


@without_warnings()
def branch(
    problem: Problem,
    *,
    mass_range: Sequence[float] | None = None,
    multiplier_range: Sequence[float] | None = None,
    points: int = DEFAULT_POINTS,
    start: Solution | Location | None = None,
    out: Location | None = None,
    overwrite: bool = False,
    partial: bool = False,
    progress: Callable[[Branch, int], None] | None = None,
    comm: Any = None,
    **keywords: Any,
) -> Branch:
    """The family of solutions of `problem` over one range, which replaces its own mass or multiplier.

    `keywords` are the settings of `solve`. With `out`, each point is saved as it is found, and the same call
    resumes. A branch that cannot go on raises a `SolveError` whose `branch` holds the points so far; with
    `partial` they are returned instead. `progress` gets the branch so far and the number of points to come.
    """
    if not isinstance(problem, Problem):
        raise InputError(f"branch needs a hybrid.Problem, not {problem!r}. hybrid.read_problem reads a file.")
    span, settings = Span.checked(mass_range, multiplier_range, points), Settings.from_keywords(**keywords)
    if settings.method not in _METHODS:
        raise InputError(f"The method {settings.method} traces no branch. Choose from {', '.join(_METHODS)}.")
    ranks = api.ranks_of(comm)
    if any(other != span for other in ranks.gather(span)):
        raise InputError(
            "The MPI ranks were given different ranges, but they share one branch. "
            "To trace one on each rank, pass comm=MPI.COMM_SELF."
        )
    with ranks.jointly():
        guess = api.loaded_start(start)
    began = time.perf_counter()
    folder = None if out is None else BranchFolder(out, problem, settings, span, guess)

    def solve(posed: Problem, near: Solution | None, state: WantedState = settings.state) -> Solution:
        return api.solve(posed, **vars(dataclasses.replace(settings, state=state)), start=near, comm=comm)

    def correct(posed: Problem, near: Solution) -> Solution:
        kind: WantedState = "mountain-pass" if slope_sign(near) > 0 else "minimizer"
        return solve(posed, near, "auto" if posed.mass is None else kind)

    with ExitStack() as held:
        found, stride = Branch(), FIRST_STRIDE
        if folder:
            ranks.on_first(lambda: folder.require_room(overwrite))
        if folder and not overwrite and ranks.on_first(folder.holds_branch):
            found, stride = _resumed(folder, held, ranks)
        if not found.points:
            found = Branch((judged(_first_solution(problem, span, lambda at: solve(at, guess)), ranks),))
            if folder:
                ranks.on_first(lambda: folder.lock(held))
                ranks.on_first(lambda: folder.begin(overwrite))
        stepper = Stepper(span, correct, [point.solution for point in found.points], stride)
        found = _traced(found, stepper, folder, progress, ranks)
    found = dataclasses.replace(found, seconds=ranks.gather(time.perf_counter() - began)[0])
    if found.stopped and not partial:
        vars(found.stopped)["branch"] = found
        raise found.stopped
    return found


def _resumed(folder: BranchFolder, held: ExitStack, ranks: Ranks) -> tuple[Branch, float]:
    ranks.on_first(lambda: folder.lock(held))
    # The run that held the lock may have changed the folder.
    ranks.on_first(lambda: folder.require_room(overwrite=False))
    with ranks.jointly():
        found, stride = folder.read()
    _log.info("Resuming after %d saved point(s)", len(found.points))
    return found, stride or FIRST_STRIDE


def _first_solution(problem: Problem, span: Span, solve: Callable[[Problem], Solution]) -> Solution:
    """At the first end of the range or, if that has none, at the other."""
    first, last = span.ends
    try:
        return solve(span.posed(problem, first))
    except SolveError as error:
        _log.info("%s Starting from the other end of the range.", error)
        try:
            return solve(span.posed(problem, last))
        except SolveError as other:
            told = f"The branch can start at neither end of its range. At {first:.7g}: {error} At {last:.7g}: {other}"
            worse = other if isinstance(error, NoSolution) else error  # a proof is needed at both ends
            raise type(worse)(told, worse.cause) from None


def _traced(
    found: Branch,
    stepper: Stepper,
    folder: BranchFolder | None,
    progress: Callable[[Branch, int], None] | None,
    ranks: Ranks,
) -> Branch:
    def save(stride: float) -> None:
        if folder:
            ranks.on_first(lambda: folder.write(found, stride))

    while True:
        save(stepper.stride)
        last, to_come = found.points[-1], len(stepper.stations_ahead())
        _log.info(
            "Point %d of about %d: mass %.8g, λ = %.8g, energy %.8g",
            *(len(found.points), len(found.points) + to_come, last.mass, last.multiplier, last.energy),
        )
        if progress:
            progress(found, to_come)
        if stepper.is_done:
            return found
        try:
            fold = stepper.advance()
        except SolveError as error:
            found = dataclasses.replace(found, stopped=error)
            save(FIRST_STRIDE)
            return found
        if fold:
            _log.info("Fold: mass %.10g, λ = %.7g", fold.mass, fold.multiplier)
        found = Branch(
            (*found.points, judged(stepper.solutions[-1], ranks)), (*found.folds, *([fold] if fold else []))
        )
