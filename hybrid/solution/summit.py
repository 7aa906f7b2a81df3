"""A radial state's peak from the equation itself, where an energy cannot see it."""

import numpy as np
from scipy.integrate import cumulative_simpson

from hybrid.problem import Problem
from hybrid.problem.sampling import along_radius
from hybrid.solution.integrals import signed_power
from hybrid.solution.profile import Extent, Profile

_RESOLVED = 3e-6  # the integration's own error, about


def radial_peak(problem: Problem, profile: Profile, multiplier: float, peak: float) -> float:
    """`peak`, or a better value if the profile is wrong in a core that holds almost none of the mass.

    That happens at a cusp, under a narrow feature of V, and in high dimensions. Inside the core, the flux is
    the integral of the equation's other terms, and u follows from its value at the core's edge.
    """
    p, q, dim, extent = problem.p, problem.q, problem.dim, Extent.of(profile)
    with np.errstate(all="ignore"):
        shells = np.cumsum(
            np.exp(p * np.log(extent.heights / peak) + dim * np.log(extent.radii / extent.core))
        )
        edge = extent.radii[np.argmax(shells > 1e-4 * shells[-1])]
        # Even in log r, but ever sparser towards the centre.
        depth = np.sinh(np.linspace(np.arcsinh(min(100, 600 / dim)), 0, 3001))
        radii, logs = edge * np.exp(-depth), -depth
        barrier = (
            np.nan_to_num(along_radius(problem.potential, profile.center, radii), posinf=0, neginf=0)
            - multiplier
        )
        given = values = profile.values(profile.center + radii[:, None] * np.eye(dim)[0])
        for sweep in range(60):
            shape, volumes = values / peak, np.exp(dim * logs)
            sources = (barrier - values ** (q - p)) * shape ** (p - 1) * volumes
            flux = radii * cumulative_simpson(sources, x=logs, initial=0) / volumes
            rise = cumulative_simpson(signed_power(flux, 1 / (p - 1)) * radii, x=logs, initial=0)
            previous, values = values, (values + given[-1] + peak * (rise - rise[-1])) / 2
            if np.abs(values - previous).max() < (1e-3 if sweep else 0.1) * _RESOLVED * peak:
                break
        else:
            return peak
    outside = extent.heights[extent.radii > edge].max()
    if abs(values.max() / given.max() - 1) < _RESOLVED or max(values.max(), given.max()) < outside:
        return peak
    return float(max(values.max(), outside))
