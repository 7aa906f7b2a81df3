"""`solve` and `verify`: check what spans problem and settings, then hand over to the method."""

import dataclasses
import importlib.util
import logging
import math
import os
import pkgutil
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from hybrid.errors import InputError, NoSolution
from hybrid.files import Location
from hybrid.launcher import require_fitting_launcher
from hybrid.parallel import Ranks, team, world
from hybrid.problem import Problem, Settings
from hybrid.problem.settings import Accuracy, Method, Symmetry, WantedState
from hybrid.process_state import without_warnings
from hybrid.solution import Solution

if TYPE_CHECKING:
    from hybrid.bridge import Verification

log = logging.getLogger(__name__)


class Solver(NamedTuple):
    function: str  # imported on first use
    uses_device: bool = False
    uses_mesh: bool = False
    uses_recipe: bool = False
    sees_all_wells: bool = False


SOLVERS: dict[Method, Solver] = {
    "ritz": Solver("hybrid.ritz:solve", uses_device=True),
    "ritz-al": Solver("hybrid.ritz.published.solver:solve", uses_recipe=True),
    "fem": Solver("hybrid.fem:solve", uses_mesh=True),
    "shooting": Solver("hybrid.classical:shoot", sees_all_wells=True),
    "petviashvili": Solver("hybrid.classical.petviashvili:petviashvili"),
}


@without_warnings()
def solve(
    problem: Problem,
    *,
    method: Method = Settings.method,
    accuracy: Accuracy = Settings.accuracy,
    seed: int = Settings.seed,
    symmetry: Symmetry = Settings.symmetry,
    center: Sequence[float] | None = None,
    state: WantedState = Settings.state,
    device: str = Settings.device,
    mesh: Location | None = None,
    recipe: Mapping[str, Any] | None = None,
    start: Solution | Location | None = None,
    comm: Any = None,
    **unknown: Any,
) -> Solution:
    """The positive solution of `problem`. Raises `InputError`, `NoSolution` or `NotConverged` unless solved.

    `start` is an earlier solution, or its folder. Under MPI every rank of `comm` (by default, of the job)
    makes the same call and gets the whole solution.
    """
    from hybrid.problem.existence import require_possible
    from hybrid.solution.other_wells import across_wells

    if not isinstance(problem, Problem):
        raise InputError(f"solve needs a hybrid.Problem, not {problem!r}. hybrid.read_problem reads a file.")
    ranks = ranks_of(comm)
    settings = Settings.from_keywords(
        method=method,
        accuracy=accuracy,
        seed=seed,
        symmetry=symmetry,
        center=center,
        state=state,
        device=device,
        mesh=mesh,
        recipe=recipe,
        **unknown,
    )
    with ranks.jointly():
        _require_used(settings)
        first_guess = _first_guess(problem, start)
    _require_one_question(problem, settings, ranks)
    require_possible(problem, settings)
    if first_guess and not _lies_where_asked(first_guess, settings):
        log.info("The start lies elsewhere than the symmetry or the center asks. Solving without it.")
        first_guess = None
    solver = SOLVERS[settings.method]
    attempt = partial(pkgutil.resolve_name(solver.function), problem, ranks=ranks)
    with ranks.sharing_cores():
        began = time.perf_counter()
        if solver.sees_all_wells:
            solution = attempt(settings, first_guess)
        else:
            solution = across_wells(attempt, settings, first_guess, ranks)
    if problem.mass is None and settings.state not in ("auto", solution.state):
        raise NoSolution(
            f"At λ = {problem.multiplier:g} the solution is a {solution.state} state, not a {settings.state}. "
            'Use the state "auto", or give a mass.'
        )
    # The first rank's clock stands for all, so that every rank holds the same result.
    seconds, history = ranks.on_first(lambda: (time.perf_counter() - began, solution.history))
    return dataclasses.replace(solution, problem=problem, settings=settings, seconds=seconds, history=history)


@without_warnings()
def verify(
    solution: Solution, *, accuracy: Accuracy = "default", mesh: Location | None = None, comm: Any = None
) -> "Verification":
    """Judge a solution or a candidate by finite elements: residual bounds, error estimate and spectrum."""
    if not isinstance(solution, Solution):
        raise InputError(
            f"verify needs a solution, not {solution!r}. "
            "hybrid.load reads one from a folder, and hybrid.candidate makes one of a function."
        )
    settings = Settings.from_keywords(accuracy=accuracy, mesh=mesh)
    require_finite_elements(settings.mesh)
    ranks = ranks_of(comm)
    from hybrid import bridge
    from hybrid.fem import runtime

    with ranks.sharing_cores(), runtime.isolated(ranks):
        return bridge.verify(solution, accuracy=settings.accuracy, mesh=settings.mesh, ranks=ranks)


def require_finite_elements(mesh: str | None = None) -> None:
    """Refuse now what would stop the finite elements later, without loading DOLFINx."""
    require_libraries()
    require_fitting_launcher()
    if mesh is not None and not os.path.isfile(mesh):  # noqa: PTH113 (Path's own raises in a closed folder)
        raise InputError(
            f"The mesh {mesh} is not a file that can be read. Give the path of a gmsh .msh file."
        )


def require_libraries() -> None:
    needed = {"dolfinx": "fenics-dolfinx", "slepc4py": "slepc4py", "gmsh": "python-gmsh"}
    missing = [package for module, package in needed.items() if importlib.util.find_spec(module) is None]
    if missing:
        raise InputError(
            "Finite elements and verification need DOLFINx, SLEPc and gmsh. Use the environment of environment.yml, "
            f"or install what is missing: conda install -c conda-forge {' '.join(missing)}"
        )


def ranks_of(comm: Any) -> Ranks:
    if comm is None:
        return world()
    if not hasattr(comm, "allgather"):
        raise InputError(f"comm must be an mpi4py communicator, not {comm!r}.")
    if not comm or comm.Is_inter():
        cause = "joins two groups of ranks" if comm else "is null: it was freed, or this rank is not in it"
        raise InputError(f"comm {cause}. Give the communicator of the ranks that make this call.")
    return team(comm)


def loaded_start(start: Solution | Location | None) -> Solution | None:
    if isinstance(start, str | os.PathLike):
        from hybrid.storage import load

        return load(start)
    if start is not None and not isinstance(start, Solution):
        raise InputError(f"start must be a solution or the folder of one, not {start!r}.")
    return start


def _require_used(settings: Settings) -> None:
    """A setting that the method would ignore is a mistake."""
    solver = SOLVERS[settings.method]
    if settings.mesh is not None and not solver.uses_mesh:
        raise InputError(f"The method {settings.method} uses no mesh. Leave the mesh out.")
    if settings.recipe and not solver.uses_recipe:
        raise InputError(
            f"The method {settings.method} takes no recipe. Leave it out, or use the method ritz-al."
        )
    if settings.device != "cpu" and not solver.uses_device:
        raise InputError(
            f"The method {settings.method} runs on the CPU, not on {settings.device!r}. Leave the device out."
        )
    if solver.uses_mesh:
        require_finite_elements(settings.mesh)


def _require_one_question(problem: Problem, settings: Settings, ranks: Ranks) -> None:
    """Ranks that sum each other's integrals of different problems would solve none of them."""
    mine = (problem.description(), dataclasses.replace(settings, device="cpu"))
    if any(other != mine for other in ranks.gather(mine)):
        raise InputError(
            "The MPI ranks were given different problems or settings, but they share one solve. "
            "To solve one problem on each rank, pass comm=MPI.COMM_SELF."
        )


def _lies_where_asked(start: Solution, settings: Settings) -> bool:
    if settings.symmetry == "radial" and not start.profile.radial:
        return False
    inherited = start.settings is not None and start.settings.center == settings.center
    return settings.center is None or inherited or math.dist(start.center, settings.center) < start.width


def _first_guess(problem: Problem, given: Solution | Location | None) -> Solution | None:
    start = loaded_start(given)
    if start is not None and start.problem.dim != problem.dim:
        raise InputError(
            f"The start has dim = {start.problem.dim}, but the problem has dim = {problem.dim}. "
            "Start from a solution of the same dimension, or from none."
        )
    return start
