"""The singularities of V that the elements cannot follow."""

from hybrid.errors import Failure, InputError, NotConverged
from hybrid.landscape.poles import Pole, poles
from hybrid.landscape.roughness import spelt
from hybrid.landscape.survey import survey
from hybrid.problem import Problem
from hybrid.problem.sector import Sector

_STRONG = 0.7  # of p: the order of a pole from which on the flux's coefficient spans too many decades


def singular_sheet(problem: Problem, sector: Sector) -> Pole | None:
    """A singular line or surface that runs through the cells. On an interval it is a point, which gets an edge."""
    sheets = (pole for pole in poles(problem.potential) if pole.codimension < problem.dim)
    return next(sheets, None) if sector.axes > 1 else None


def singular_cause(problem: Problem, sector: Sector, failure: Failure) -> NotConverged | None:
    """Beside such a singularity, whatever else has failed is not the cause."""
    if failure.kind is InputError:
        return None
    if sheet := singular_sheet(problem, sector):
        radial = survey(problem.potential).radial_center is not None
        return NotConverged(
            f"The potential is singular along a line or a surface through {spelt(sheet.place.round(9))}, which "
            "the mesh cannot follow. Soften it" + (', or use the symmetry "radial".' if radial else "."),
            "rough-potential",
        )
    for pole in poles(problem.potential):
        if sector.radial and failure.cause == "diverged" and 2 != problem.p < pole.order / _STRONG:
            return NotConverged(
                f"For p = {problem.p:g}, Newton's method does not reach the cusp at a singularity of order "
                f"{pole.order:.4g}. Weaken it.",
                "rough-potential",
            )
    return None
