"""How far one solution is from another."""

from dataclasses import dataclass

import numpy as np

from hybrid.errors import InputError
from hybrid.process.state import without_warnings
from hybrid.quadrature import Rule, gauss_panels, graded_edges, one_direction, shells, sobol_lines, sphere
from hybrid.solution.profile import Extent, Profile
from hybrid.solution.solution import Solution
from hybrid.solution.whitening import stretch_of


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
    dim, stretch = len(profile.center), stretch_of(profile, p)
    extent = Extent.of(profile, stretch)
    # The difference of two good solutions is tiny, so the tail counts much further out than for one alone.
    core, reach = extent.core, min(extent.reach(p, 1e-13**p), extent.radii[-1])
    if radial:
        rule = shells(*gauss_panels(graded_edges(core, reach, 80, levels=8), 10), one_direction(dim))
    elif dim <= 3:
        panels, degree = (14, 29) if dim == 3 else (40, 95)
        rule = shells(*gauss_panels(graded_edges(core, reach, panels), 8), sphere(dim, degree))
    else:
        rule = sobol_lines(dim, core, reach, 1024, 24, np.random.default_rng(0))
    return rule.stretched(stretch).placed(profile.center)
