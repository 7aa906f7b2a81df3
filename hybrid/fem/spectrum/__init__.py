"""The Morse index and the stability of any solution with p = 2, under iψ_t = −Δψ + Vψ − |ψ|^(q−2)ψ."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import hybrid.mesh.runtime as runtime  # before DOLFINx
from hybrid.errors import NotConverged, SolveError
from hybrid.fem.plan import rule_for
from hybrid.fem.spectrum.coverage import Coverage
from hybrid.fem.spectrum.stability import Sectors, Spectrum
from hybrid.landscape.survey import survey
from hybrid.mesh.domain import Domain
from hybrid.mesh.frame import Frame, own_domain
from hybrid.mesh.nodes import Nodes
from hybrid.mesh.profile import MeshProfile
from hybrid.process.parallel import ALONE, Ranks
from hybrid.solution import Solution
from hybrid.solution.concentric import concentric
from hybrid.solution.guess import Guess

_MAX_OWN_CELLS = 12_000
_TOO_FAR = 0.05


@dataclass(frozen=True)
class _Plan:
    degree: int
    growths: tuple[float, float]  # the second mesh is tried if the defect exceeds the goal
    goal: float
    tail: float
    flat_slope: float


_PLANS = {
    1: _Plan(7, (0.1, 0.025), goal=1e-4, tail=1e-12, flat_slope=1e-5),
    2: _Plan(4, (0.22, 0.1), goal=2e-3, tail=1e-9, flat_slope=1e-4),
    3: _Plan(4, (0.32, 0.22), goal=1e-2, tail=1e-7, flat_slope=1e-3),
}


def spectrum(solution: Solution, ranks: Ranks = ALONE) -> Spectrum:
    """All ranks call this together, with the same solution, and get the same result."""
    return _examine(solution, ranks, dynamics=True)


def morse_index(solution: Solution, ranks: Ranks = ALONE) -> int | None:
    """The Morse index alone, which costs a fraction of `spectrum`."""
    return _examine(solution, ranks, dynamics=False).morse_index


@runtime.isolated()
def _examine(solution: Solution, ranks: Ranks, dynamics: bool) -> Spectrum:
    problem, guess = solution.problem, Guess.of(solution)
    radial = concentric(solution.profile, survey(problem.potential), guess.width)
    if problem.p != 2:
        return _nothing("the time-dependent equation is that of p = 2")
    if problem.dim > 3 and not radial:
        return _nothing("without radial symmetry, finite elements reach three dimensions only")
    plan = _PLANS[1 if radial else problem.dim]
    if problem.dim == 3 and not (radial or dynamics):
        plan = replace(plan, degree=3, goal=3 * plan.goal)
    if solution.multiplier > survey(problem.potential).ceiling:
        return _nothing("λ lies above the potential's level at infinity, so the Morse index is infinite")
    try:
        with ranks.jointly():
            frame = Frame.around(guess, problem, radial, plan.tail)
    except SolveError:
        return _nothing("the function does not decay as a solution with its multiplier would")

    def on_meshes(team: Ranks) -> Spectrum:
        def counted(coverage: Coverage) -> Sectors | None:
            with suppress(NotConverged):
                for domain, tolerance in _meshes(solution, frame, coverage, plan, team):
                    nodes = Nodes(domain, rule_for(domain.mesh_dim, plan.degree))
                    sectors = Sectors(solution, nodes, plan.degree, plan.flat_slope, dynamics)
                    if sectors.run(tolerance):
                        return sectors
            return None

        with team.jointly():
            coverage = Coverage.of_vacant_wells(solution)
        sectors = counted(coverage)
        if sectors is None and not coverage.binds:
            return _nothing("the function is too far from a solution, or has features too fine for the mesh")
        if sectors and sectors.is_ground_state:  # L₋ ≥ 0, so no well that is left out has a level below λ
            return sectors.verdict()
        complete = coverage.complete()
        if sectors and complete:
            whole = sectors if complete.is_met_by(sectors.nodes.domain) else counted(complete)
            if whole:
                return whole.verdict()
        note = (
            f"The Morse index is at least {sectors.index if sectors else 2}, but cannot be counted: "
            "the potential lies below λ in more places than a mesh can cover."
        )
        return Spectrum(stable=sectors.verdict().stable if sectors else False, notes=(note,))

    return ranks.on_first(lambda: on_meshes(ALONE)) if radial or problem.dim == 1 else on_meshes(ranks)


def _meshes(
    solution: Solution, frame: Frame, coverage: Coverage, plan: _Plan, ranks: Ranks
) -> Iterator[tuple[Domain, float]]:
    """Meshes to try in turn, each with the defect that is accepted on it."""
    (coarse, fine), frame, profile = plan.growths, coverage.widened(frame), solution.profile
    yield coverage.resolved(frame.domain(coarse, ranks)), plan.goal
    if isinstance(profile, MeshProfile) and not profile.radial and len(profile.cells) <= _MAX_OWN_CELLS:
        own = own_domain(profile, ranks)  # it has been refined where V needs it
        if coverage.fits_in(own):
            yield coverage.resolved(own), _TOO_FAR
            return
    yield coverage.resolved(frame.domain(fine, ranks)), _TOO_FAR


def _nothing(reason: str) -> Spectrum:
    return Spectrum(notes=(f"There is no spectrum: {reason}.",))
