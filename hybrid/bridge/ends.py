"""What a mesh cannot see of the residual: its tail outside the ball, and a singularity at the peak."""

import numpy as np

from hybrid.bridge.state import State, modulus
from hybrid.errors import InputError
from hybrid.fem.domain import Domain
from hybrid.quadrature import Rule, gauss_panels, one_direction, shells, sphere

# ∫|ϱ|^p′ over a small ball must shrink at least like this power of its radius, or no rule can integrate it.
_SLOWEST_SHRINKING = 0.3


def has_strong_form(state: State) -> bool:
    """Whether the profile has a p-Laplacian, and ϱ is in L^p′ near the peak."""
    profile, dim = state.solution.profile, len(state.center)
    if profile.p_laplacian(state.center[None] + state.length, state.p) is None:
        return False
    # At a round peak, wherever it lies, Δ_p w grows like r^(p−2).
    if not profile.radial and dim - (2 - state.p) * state.conjugate < _SLOWEST_SHRINKING:
        return False
    radii = state.extent.core / state.length * np.array([1e-3, 1e-5])
    terms = state.at(radii[:, None, None] * _directions(state).points, strong=True)
    assert terms.strong is not None
    rounding = 1e-6 * np.abs(terms.source).min()
    outer, inner = (np.abs(terms.strong).max(axis=1) + rounding) ** state.conjugate * (
        radii / radii[0]
    ) ** dim
    return bool(inner <= outer * (radii[1] / radii[0]) ** _SLOWEST_SHRINKING)


def tail(state: State, domain: Domain, strong: bool) -> float:
    """∫|F|^p′ + |f / length|^p′ outside the largest ball that the mesh contains."""
    inner = domain.inner_radius
    # The first panels are thin, because the integrand may fall by many decades within a width.
    edges = inner * (1 + np.append(0, np.geomspace(1e-3, 1e9, 41)))
    rule = shells(*gauss_panels(edges, 6), _directions(state))
    with domain.ranks.jointly():
        flux, source = state.at(rule.points, strong).residual
    parts = rule.weights * (
        modulus(flux) ** state.conjugate + np.abs(source / state.length) ** state.conjugate
    )
    if not parts[-len(parts) // 8 :].sum() <= 1e-3 * parts.sum():
        raise InputError(
            "The function decays too slowly for this potential: its residual has no finite norm. "
            "Give it a tail that falls exponentially."
        )
    return float(parts.sum())


def _directions(state: State) -> Rule:
    dim = len(state.center)
    return one_direction(dim) if state.radial else sphere(dim, 15)
