"""The finite-element solver: choose the symmetry and the start, and the way to a given mass."""

import contextlib
import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from hybrid.errors import InputError, NotConverged, SolveError
from hybrid.fem.ball import Simplices
from hybrid.fem.guess import Guess, Ring
from hybrid.fem.meshfile import placed, read_mesh
from hybrid.fem.plan import Unresolved, plan_for
from hybrid.fem.refinement import find, on_given_mesh, refine
from hybrid.fem.result import solution_of
from hybrid.fem.site import FAR, first_guesses, is_held, is_hollow, ring_guesses, well_beside
from hybrid.fem.stage import Task
from hybrid.parallel import ALONE, Ranks
from hybrid.problem import Problem, Settings
from hybrid.problem.existence import require_passable
from hybrid.problem.landscape import survey
from hybrid.problem.poles import poles
from hybrid.problem.roughness import spelt
from hybrid.solution import Solution
from hybrid.solution.rounding import require_digits
from hybrid.solution.search import at_mass, wanted_state
from hybrid.solution.sharing import solved_on_first

log = logging.getLogger(__name__)

_STRONG = 0.7  # of p: the order of a pole from which on the flux's coefficient spans too many decades
_HARD_CORE = 100.0  # decay lengths
_DESERTED = 0.1  # of the peak: a ring's centre is far from any place on it, but u is high there


def solve(problem: Problem, settings: Settings, start: Solution | None, ranks: Ranks) -> Solution:
    _require_reachable(problem, settings)
    with ranks.jointly():
        require_passable(problem)
    mesh = ranks.on_first(lambda: read_mesh(str(settings.mesh), problem.dim)) if settings.mesh else None
    solver = _Solver(settings, mesh, ranks)
    solution = (
        solver.from_any_start(problem, start) if problem.mass is None else solver.at_mass(problem, start)
    )
    left_open = start is None and settings.center is None and settings.symmetry != "radial"
    if solution.translation_saddle and left_open and problem.dim <= 3:
        solution = solver.off_the_saddle(solution)
    require_digits(solution, multiplier_error=3e-16, mass_error=0.0)  # the judgement has counted the mass's
    return solution


@dataclass(frozen=True)
class _Solver:
    settings: Settings
    mesh: Simplices | None  # the user's
    ranks: Ranks
    searching: bool = False

    def at_mass(self, problem: Problem, start: Solution | None) -> Solution:
        """Directly or, where that fails or finds the other state, by a search over the multiplier."""
        if not (problem.regime == "critical" and survey(problem.potential).constant):
            try:
                found = self.from_any_start(problem, start)
                if found.state in (wanted_state(problem, self.settings), "critical"):
                    return found
                log.info("That is the other state of this mass. Searching over the multiplier instead.")
                start = found
            except Unresolved:
                raise
            except SolveError as error:
                log.debug("%s", error)
                log.info("No state was found at this mass directly. Searching over the multiplier instead.")

        def solve_at(multiplier: float, near: Solution | None) -> Solution:
            return replace(self, searching=True).from_any_start(problem.replace(multiplier=multiplier), near)

        return at_mass(problem, self.settings, solve_at, start)

    def off_the_saddle(self, saddle: Solution) -> Solution:
        """A state that spans two wells may gain by leaning into one, which the rigid trial shape cannot see."""
        problem, guess = saddle.problem, Guess.of(saddle)
        with self.ranks.jointly():
            well = well_beside(problem, guess)
        if well is None:
            return saddle
        log.info("That state lies on a barrier. Trying the well beside it.")
        for share in (0.3, 0.8):
            with contextlib.suppress(SolveError):
                moved = replace(guess, center=guess.center + share * (well - guess.center))
                found = self._from_guess(problem, moved)
                if found.state == saddle.state and not found.translation_saddle:
                    return found
        return saddle

    def from_any_start(self, problem: Problem, near: Solution | None) -> Solution:
        if near is not None:
            try:
                return self._in_place(problem, Guess.continuing(near, problem))
            except Unresolved:
                raise
            except SolveError:
                log.info("The start leads to no solution. Starting afresh.")
        if ring := self._stable_ring(problem):
            return ring
        with self.ranks.jointly():
            guess, *rivals = first_guesses(problem, self.settings)
        if rivals:
            log.info("Comparing the states in %d wells", 1 + len(rivals))
            levels = [self._rough_level(problem, one) for one in (guess, *rivals)]
            # A state inside a wall is no substitute for the ring around it that could not be found.
            lost = isinstance(rivals[-1].shape, Ring) and levels[-1] == math.inf and is_hollow(problem)
            guess = rivals[-1] if lost else (guess, *rivals)[int(np.argmin(levels))]
        return self._in_place(problem, guess)

    def _stable_ring(self, problem: Problem) -> Solution | None:
        """The radial state around a hard core, unless it gains by gathering on one side. Only a ray fits its wall."""
        settings = self.settings
        if settings.symmetry != "auto" or settings.center or self.mesh or problem.dim == 1:
            return None
        with self.ranks.jointly():
            guesses = ring_guesses(problem, settings) if is_hollow(problem, _HARD_CORE) else []
        for guess in guesses:
            with contextlib.suppress(SolveError):
                if not (ring := self._from_guess(problem, guess)).translation_saddle:
                    return ring
        return None

    def _in_place(self, problem: Problem, guess: Guess) -> Solution:
        """The state near `guess`. One that has slid elsewhere is no answer, however well it has converged."""
        found = self._from_guess(problem, guess)
        if found.profile.radial or survey(problem.potential).constant:
            return found
        moved = math.dist(found.center, guess.center) > FAR * max(found.width, guess.width)
        left = moved and found(guess.center[None])[0] < _DESERTED * found.peak
        with self.ranks.jointly():
            held = is_held(problem, self.settings, Guess.of(found))
        if left or not held:
            raise NotConverged(
                f"The state does not stay at {spelt(guess.center.round(6))}: it ends at "
                f"{spelt(np.round(found.center, 6))}{'' if held else ', where the potential has only become flat'}. "
                "Give a smaller multiplier or a larger mass, or the center of a well or a bump."
            )
        return found

    def _from_guess(self, problem: Problem, guess: Guess) -> Solution:
        task, guess = self._task(problem, guess)
        if self.mesh is not None:
            guess = find(task, guess, self.ranks)[1].guess()
            return solution_of(
                on_given_mesh(task, placed(self.mesh, guess, self.ranks), guess), self.settings
            )

        def solved(team: Ranks) -> Solution:
            return solution_of(refine(task, *find(task, guess, team)), self.settings)

        if task.on_interval:
            try:
                return solved_on_first(self.ranks, problem, lambda: solved(ALONE))
            except NotConverged as error:
                if task.radial and problem.p != 2 and not isinstance(error, Unresolved):
                    _require_no_strong_pole(problem)
                raise
        try:
            return solved(self.ranks)
        except SolveError:
            _require_no_singular_sheet(problem)
            raise

    def _rough_level(self, problem: Problem, guess: Guess) -> float:
        """The energy or, at a given multiplier, the action of the state near `guess`, at the lowest degree."""

        def level(team: Ranks) -> float:
            state = find(task, guess, team)[1].state
            return state.equation.energy_unit * state.level

        try:
            task, guess = self._task(problem, guess)
            return self.ranks.on_first(lambda: level(ALONE)) if task.on_interval else level(self.ranks)
        except SolveError:
            return math.inf

    def _task(self, problem: Problem, guess: Guess) -> tuple[Task, Guess]:
        """The task is radial if the guess lies at V's centre, to which it is then moved exactly."""
        settings, landscape = self.settings, survey(problem.potential)
        middle = guess.center if landscape.constant else landscape.radial_center
        central = middle is not None and np.linalg.norm(guess.center - middle) < 1e-3 * guess.width
        radial = settings.symmetry == "radial" or bool(
            central and settings.symmetry == "auto" and not self.mesh
        )
        if radial:
            assert middle is not None
            guess = replace(guess, center=middle)
        else:
            _require_few_dimensions(problem)
        plan = plan_for(1 if radial else problem.dim, settings.accuracy, problem.p)
        minimizing = problem.mass is not None and wanted_state(problem, settings) == "minimizer"
        return Task(problem, plan, radial, minimizing, self.searching), guess


def _require_reachable(problem: Problem, settings: Settings) -> None:
    if settings.mesh and settings.symmetry == "radial":
        raise InputError('A mesh file assumes no symmetry. Leave the mesh out, or use the symmetry "auto".')
    if settings.mesh or settings.symmetry == "none" or survey(problem.potential).radial_center is None:
        _require_few_dimensions(problem)


def _require_no_strong_pole(problem: Problem) -> None:
    for pole in poles(problem.potential):
        if pole.order > _STRONG * problem.p:
            raise NotConverged(
                f"For p = {problem.p:g}, Newton's method does not reach the cusp at a singularity of order "
                f'{pole.order:.4g}. Use the method "shooting".'
            )


def _require_no_singular_sheet(problem: Problem) -> None:
    """No mesh in the plane or in space follows one, so whatever else has failed is not the cause."""
    for pole in poles(problem.potential):
        if pole.codimension < problem.dim:
            radial = survey(problem.potential).radial_center is not None
            raise Unresolved(
                f"The potential is singular along a line or a surface through {spelt(pole.place.round(9))}, which "
                "the mesh cannot follow. Soften it" + (', or use the symmetry "radial".' if radial else ".")
            )


def _require_few_dimensions(problem: Problem) -> None:
    if problem.dim > 3:
        radial = survey(problem.potential).radial_center is not None
        raise InputError(
            f"Without radial symmetry, finite elements reach three dimensions, not {problem.dim}. "
            'Use the method "ritz"' + (', or the symmetry "radial" and no mesh.' if radial else ".")
        )
