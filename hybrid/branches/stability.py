"""A point's stability: what the classifier needs to know of it, with the Morse index only where that decides."""

from hybrid.branches.curve import rate_error, sample_of
from hybrid.branches.result import Point
from hybrid.errors import Failure, outcome
from hybrid.landscape.survey import survey
from hybrid.mesh.libraries import require_libraries
from hybrid.process.parallel import Ranks
from hybrid.solution import Solution
from hybrid.solution.classifier import classify, free_slope_sign, slope_sign


def classified(solution: Solution, ranks: Ranks) -> Point:
    problem, slope = solution.problem, slope_sign(sample_of(solution).rate, rate_error(solution))
    if survey(problem.potential).constant:
        slope = free_slope_sign(problem)
    verdict = classify(problem, slope, translation_saddle=solution.translation_saddle)
    if not verdict.needs_index:
        return Point(solution, verdict.stable, None, verdict.reason)
    if isinstance(outcome(require_libraries), Failure):
        return Point(solution, None, None, "the Morse index needs DOLFINx and SLEPc and gmsh")
    from hybrid.fem import spectrum
    from hybrid.mesh import runtime

    with ranks.sharing_cores(), runtime.isolated(ranks):
        index = spectrum.morse_index(solution, ranks)
    if index is None:
        return Point(solution, None, None, "the finite elements cannot find this state's Morse index")
    verdict = classify(problem, slope, index, solution.translation_saddle)
    return Point(solution, verdict.stable, index, verdict.reason)
