"""How far one solution is from another."""

from dataclasses import dataclass

import numpy as np

from hybrid.errors import InputError
from hybrid.process.state import without_warnings
from hybrid.quadrature import Resolution, Rule
from hybrid.solution.extent import Extent
from hybrid.solution.profile import Profile
from hybrid.solution.solution import Solution

# Of the norm. The difference of two good solutions is tiny, so the tail counts further out than for one alone.
_NEGLECTED = 1e-13
_ON_A_RAY = Resolution(panels=80, levels=8, order=10)
_UP_TO_THE_PLANE = Resolution(panels=40, order=8, degree=95)
_IN_SPACE = Resolution(panels=14, order=8, degree=29, lines=1024, per_line=24)


@dataclass(frozen=True)
class Comparison:
    """Equation 75 of "Learning normalized solutions of quasilinear Schrödinger operators"."""

    profile: float  # in L^p
    sobolev: float  # in W^{1,p}
    multiplier: float  # relative to |λ|, or to A/m^p where λ = 0
    energy: float  # relative to |J|, or to A/10 where J is smaller


@without_warnings()
def compare(a: Solution, b: Solution) -> Comparison:
    """The errors of `a` against the reference `b`. Non-radial norms are sampled for N > 3."""
    dim, p = b.problem.dim, b.problem.p
    if a.problem.dim != dim:
        raise InputError(f"Solutions in {a.problem.dim} and {dim} dimensions cannot be compared.")
    concentric = a.profile.radial and b.profile.radial and np.array_equal(a.profile.center, b.profile.center)
    powers = np.zeros(4)
    for own, other in ((a, b), (b, a)):
        rule = _rule(own.profile, p, concentric)
        (u, du), (v, dv) = own.profile.sample(rule.points), other.profile.sample(rule.points)
        # Each rule takes the part of space where its own state dominates, so the two may lie far apart.
        mine, theirs = np.abs(u) ** p, np.abs(v) ** p
        share = np.divide(mine, mine + theirs, out=np.full(len(rule), 0.5), where=mine + theirs > 0)
        reference, slope = (u, du) if own is b else (v, dv)
        sizes = [u - v, np.linalg.norm(du - dv, axis=1), reference, np.linalg.norm(slope, axis=1)]
        powers += np.abs(sizes) ** p @ (share * rule.weights)
    return Comparison(
        profile=float((powers[0] / powers[2]) ** (1 / p)),
        sobolev=float((powers[:2].sum() / powers[2:].sum()) ** (1 / p)),
        multiplier=abs(a.multiplier - b.multiplier) / (abs(b.multiplier) or b.kinetic / b.mass**p),
        energy=abs(a.energy - b.energy) / max(abs(b.energy), b.kinetic / 10),
    )


def _rule(profile: Profile, p: float, radial: bool) -> Rule:
    extent = Extent.whitened(profile, p)
    resolution = _ON_A_RAY if radial else _UP_TO_THE_PLANE if extent.dim < 3 else _IN_SPACE
    return extent.rule(radial, extent.finite_reach(p, _NEGLECTED**p), resolution).placed(profile.center)
