"""Whether a point is stable under iψ_t = −Δψ + Vψ − |ψ|^(q−2)ψ.

A positive state has L₋ ≥ 0, so it is stable just if L₊ has no negative direction that keeps the mass. L₊ has at
least one negative eigenvalue, and keeping the mass removes one just if dm/dλ < 0. A mountain pass is therefore
unstable whatever its Morse index, and a minimizer is stable only with the index 1.
"""

from hybrid.branches.curve import is_flat, slope_sign
from hybrid.branches.result import Point
from hybrid.errors import InputError
from hybrid.landscape.survey import survey
from hybrid.mesh.libraries import require_libraries
from hybrid.process.parallel import Ranks
from hybrid.solution import Solution


def judged(solution: Solution, ranks: Ranks) -> Point:
    problem = solution.problem

    def without_index(stable: bool | None, reason: str) -> Point:
        return Point(solution, stable, None, reason)

    if solution.translation_saddle:
        return without_index(False, "moving the state lowers its energy")
    if problem.p != 2:
        return without_index(None, "the time-dependent equation is that of p = 2")
    if survey(problem.potential).constant:
        if problem.nonlinearity.scaling.regime == "critical":
            return without_index(False, "a free mass-critical state collapses or spreads")
    elif is_flat(solution):
        return without_index(None, "the mass changes too little with the multiplier to tell the slope's sign")
    if slope_sign(solution) > 0:
        return without_index(False, "the mass rises with the multiplier")
    try:
        require_libraries()
    except InputError:
        return without_index(None, "the Morse index needs DOLFINx and SLEPc and gmsh")
    from hybrid.fem import spectrum
    from hybrid.mesh import runtime

    with ranks.sharing_cores(), runtime.isolated(ranks):
        index = spectrum.morse_index(solution, ranks)
    if index is None:
        return without_index(None, "the finite elements cannot find this state's Morse index")
    if index > 1:
        return Point(solution, False, index, "the Morse index is above 1")
    return Point(solution, True, index, "the mass falls with the multiplier and no other direction descends")
