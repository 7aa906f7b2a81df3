"""One finite-element solve from one start, on the solver's own meshes or on the user's."""

from dataclasses import dataclass
from typing import Self

from hybrid.fem.plan import plan_for
from hybrid.fem.refinement import find, on_given_mesh, refine
from hybrid.fem.result import solution_of
from hybrid.fem.stage import Task
from hybrid.mesh.ball import Simplices
from hybrid.mesh.meshfile import placed, read_mesh
from hybrid.problem import Problem, Settings
from hybrid.process.parallel import ALONE, Ranks
from hybrid.solution import Solution
from hybrid.solution.classifier import wanted_state
from hybrid.solution.corrector import Start
from hybrid.solution.guess import Guess
from hybrid.solution.sharing import solved_on_first


@dataclass(frozen=True)
class Solver:
    settings: Settings
    mesh: Simplices | None  # the user's
    ranks: Ranks

    @classmethod
    def of(cls, problem: Problem, settings: Settings, ranks: Ranks) -> Self:
        mesh = ranks.on_first(lambda: read_mesh(str(settings.mesh), problem.dim)) if settings.mesh else None
        return cls(settings, mesh, ranks)

    def solve(self, problem: Problem, start: Start) -> Solution:
        task, guess = self._task(problem, start)
        if self.mesh is not None:
            guess = find(task, guess, self.ranks)[1].guess()
            result = on_given_mesh(task, placed(self.mesh, guess, self.ranks), guess)
            return solution_of(result, self.settings)

        def solved(team: Ranks) -> Solution:
            return solution_of(refine(task, *find(task, guess, team)), self.settings)

        if task.on_interval:
            return solved_on_first(self.ranks, problem, lambda: solved(ALONE))
        return solved(self.ranks)

    def coarse_level(self, problem: Problem, start: Start) -> float:
        """At the lowest degree."""
        task, guess = self._task(problem, start)

        def level(team: Ranks) -> float:
            state = find(task, guess, team)[1].state
            return state.equation.energy_unit * state.level

        return self.ranks.on_first(lambda: level(ALONE)) if task.on_interval else level(self.ranks)

    def _task(self, problem: Problem, start: Start) -> tuple[Task, Guess]:
        assert start.guess is not None
        plan = plan_for(start.sector.axes, self.settings.accuracy, problem.p)
        minimizing = problem.mass is not None and wanted_state(problem, self.settings) == "minimizer"
        return Task(problem, plan, start.sector, minimizing, start.interim), start.guess
