"""Whether floating point holds the energy to the promised digits, under a large constant in V."""

from hybrid.errors import NotConverged
from hybrid.solution.solution import Solution

_LIMIT = 5e-5  # of A
REMEDY = "Subtract the constant part from V and from λ: the state stays the same."


def require_digits(solution: Solution, *, multiplier_error: float, mass_error: float) -> None:
    """J contains λm^p/p. The relative errors are those of λ against V, and of the mass at a given λ."""
    problem, level = solution.problem, abs(solution.multiplier)
    error = 1e-15
    if problem.mass is None:
        error += mass_error + multiplier_error * level * abs(solution.mass_slope or 0.0)
    error *= level * solution.width**problem.p
    if not error <= _LIMIT:
        raise NotConverged(
            f"At λ = {solution.multiplier:.10g}, rounding alone may move the energy by {error:.0e} of the "
            f"kinetic term. {REMEDY}" + (" Or give a mass." if problem.mass is None else "")
        )
