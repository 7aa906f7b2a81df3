"""Multiple shooting: one implicit Gauss step per panel, all matched at once by Newton's method.

Single shooting loses the tail to the growing mode; with a condition at each end, every panel is right.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg

from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.shooting.equation import RadialEquation
from hybrid.shooting.profile import ShootingProfile

STAGES = 16
_NODES, _WEIGHTS = legendre.leggauss(STAGES)
TO_SERIES = np.linalg.inv(legendre.legvander(_NODES, STAGES - 1))  # from values at the stages
_TO_INTEGRAL_SERIES = legendre.legint(TO_SERIES, lbnd=-1)
# From slopes at the stages to the change from the left edge up to each stage and, last, to the right edge.
_BUTCHER = legendre.legvander(np.append(_NODES, 1.0), STAGES) @ _TO_INTEGRAL_SERIES
_LONGEST_STEP = 0.7  # in log g, and relative in y: the linearisation holds no further
_CONVERGED = 1e-12  # the size of a step that leaves only rounding
_STAGNANT = 1e-7  # a smaller step that no longer halves is rounding too


def stage_radii(edges: Array) -> Array:
    """(panels, STAGES + 2): each panel's left edge, its stages and its right edge."""
    return edges[:-1, None] + np.diff(edges)[:, None] / 2 * (1 + np.concatenate([[-1.0], _NODES, [1.0]]))


@dataclass(frozen=True)
class Matched:
    profile: ShootingProfile
    mass_slope: float
    errors: Array  # an estimate for each panel, relative to u and its flux where they matter


class Matching:
    """The unknowns are w and y at `stage_radii(edges)`; neighbours agree at their common edge."""

    def __init__(self, equation: RadialEquation, edges: Array, w: Array, y: Array) -> None:
        self.equation, self.edges, self.w, self.y = equation, edges, w.copy(), y.copy()
        self.w[1:, 0], self.y[1:, 0], self.y[0, 0] = w[:-1, -1], y[:-1, -1], 0.0
        self.radii = stage_radii(edges)[:, 1:]
        self.half = np.diff(edges)[:, None] / 2
        self.barrier = equation.potential(self.radii) - equation.multiplier
        self.exponent = equation.problem.nonlinearity.local_exponent(w.max())
        self.core = self.radii[w[:, 1:] > w.max() - min(0.5, 1 / self.exponent)].max()

    def solve(self, iterations: int = 40) -> Matched:
        power, previous = self.exponent, np.inf
        for _ in range(iterations):
            try:
                (dw, tangent), (dy, _) = self._newton_step_and_tangent()
            except np.linalg.LinAlgError:  # LAPACK's way to report a singular matrix
                break
            # Where the nonlinearity has faded the equation is linear in w, and any step in w is safe.
            felt = np.exp(np.minimum(power * (np.maximum(self.w, self.w + dw) - self.w.max()), 0.0))
            size = max(np.max(np.abs(dw) * felt) * min(power, 4.0), np.max(np.abs(dy) / self._y_scale()))
            if not np.isfinite(size):
                break
            damping = min(1.0, _LONGEST_STEP / (size + 1e-300))
            self.w += damping * dw
            self.y += damping * dy
            if size < _CONVERGED or previous / 2 < size < _STAGNANT + self._rounding(tangent):
                if self.y[-1, -1] >= 0:
                    break
                return self._result(tangent)
            previous = size
        raise NotConverged("Newton's method did not match the shots.", "diverged")

    def _rounding(self, tangent: Array) -> float:
        """How much w changes with the last digits of λ: a lot, next to a linear bound state."""
        return min(1e-3, 1e-14 * abs(self.equation.multiplier * tangent.flat[np.argmax(self.w)]))

    def _y_scale(self) -> Array:
        length = np.maximum(self.radii[:, -1:], self.core)
        return np.abs(self.y).max(axis=1, keepdims=True) + length ** (1 - self.equation.problem.p)

    def _newton_step_and_tangent(self) -> tuple[Array, Array]:
        """Changes of w and of y, each (2, panels, STAGES + 2): Newton's step, and the derivative in λ."""
        slopes = self.equation.slopes(self.radii, self.barrier, self.w[:, 1:], self.y[:, 1:])
        jacobian = self.equation.jacobian(self.radii, self.w[:, 1:], self.y[:, 1:])
        w_response, y_response = self._panel_responses(slopes, jacobian)
        last = (float(part[-1, -1]) for part in (slopes[1], *jacobian[1:]))
        w_edges, y_edges = self._edge_changes(w_response[:, -1], y_response[:, -1], *last)

        def everywhere(response: Array, edges: Array) -> Array:
            parts = np.moveaxis(response[:, :-1], 2, 0)
            stages = parts[:2] + parts[2] * w_edges[:, :-1] + parts[3] * y_edges[:, :-1]
            return np.concatenate([edges[:, :-1], stages, edges[:, 1:]], axis=2)

        return everywhere(w_response, w_edges), everywhere(y_response, y_edges)

    def _panel_responses(self, slopes: tuple[Array, ...], jacobian: tuple[Array, ...]) -> tuple[Array, Array]:
        """How w and y change, at a panel's stages and right edge, with four causes along the last axis.

        These are the residual, λ, and the left edge's w and y.
        """
        w, y, count = self.w[:, 1:], self.y[:, 1:], len(self.half)
        (w_slope, y_slope), (wy, yw, yy) = slopes, jacobian
        step = self.half[:, :, None] * _BUTCHER
        w_cause, y_cause = np.zeros((2, count, STAGES + 1, 4))
        w_cause[..., 0] = self.w[:, :1] - w + self.half * (w_slope[:, :-1] @ _BUTCHER.T)
        y_cause[..., 0] = self.y[:, :1] - y + self.half * (y_slope[:, :-1] @ _BUTCHER.T)
        y_cause[..., 1] = -step.sum(axis=2)
        w_cause[..., 2] = y_cause[..., 3] = 1.0
        w_from_y, y_from_w = step * wy[:, None, :-1], step * yw[:, None, :-1]
        y_from_y = step * yy[:, None, :-1] + y_from_w @ w_from_y[:, :-1]
        y_cause += y_from_w @ w_cause[:, :-1]
        at_stages = np.linalg.solve(np.eye(STAGES) - y_from_y[:, :-1], y_cause[:, :-1])
        return w_cause + w_from_y @ at_stages, y_cause + y_from_y @ at_stages

    def _edge_changes(
        self, w_end: Array, y_end: Array, y_slope: float, yw: float, yy: float
    ) -> tuple[Array, Array]:
        """The changes of w and y, each (2, edges, 1), from the responses at the panels' right edges.

        The unknowns are w and y / unit, edge by edge. The equations are y(0) = 0, two matches per panel, and
        y′ = 0 at the last edge, where y′ is `y_slope` and has the derivatives `yw` and `yy`.
        """
        count, unit = len(self.half), self._y_scale()[:, 0]
        unit = np.append(unit[0], unit)
        y_end = y_end / unit[1:, None]
        bands, causes = np.zeros((4, 2 * count + 2)), np.zeros((2 * count + 2, 2))
        bands[0, 1], bands[0, 2:] = 1.0, 1.0
        bands[2, 0:-2:2], bands[1, 1:-2:2] = -w_end[:, 2], -w_end[:, 3] * unit[:-1]
        bands[3, 0:-2:2], bands[2, 1:-2:2] = -y_end[:, 2], -y_end[:, 3] * unit[:-1]
        causes[1:-1:2], causes[2:-1:2] = w_end[:, :2], y_end[:, :2]
        pivot = yy * unit[-1]
        bands[2, -2], bands[1, -1], causes[-1] = yw / pivot, 1.0, (-y_slope / pivot, 1 / pivot)
        changes = linalg.solve_banded((2, 1), bands, causes, check_finite=False).T
        return changes[:, 0::2, None], (changes[:, 1::2] * unit)[..., None]

    def _result(self, tangent: Array) -> Matched:
        problem = self.equation.problem
        radii, w, y = self.radii[:, :-1], self.w[:, 1:-1], self.y[:, 1:-1]
        slopes = np.array(self.equation.slopes(radii, self.barrier[:, :-1], w, y))
        series = self.half * (slopes @ _TO_INTEGRAL_SERIES.T)
        series[..., 0] += [self.w[:, 0], self.y[:, 0]]

        log_shell = problem.p * w + problem.dim * np.log(radii)
        shell = np.exp(log_shell - log_shell.max())
        density = shell / radii * self.half * _WEIGHTS
        mass_slope = float(np.sum(density * tangent[:, 1:-1]) / density.sum())

        terms = np.abs(self.barrier[:, :-1]) + abs(self.equation.multiplier) + problem.nonlinearity.ratio(w)
        rounding = 1e-16 * self.half[:, 0] * np.array([np.abs(slopes[0]), terms]).max(axis=2)
        # That of the radii, on a steep V.
        rounding[1] += 1e-16 * radii[:, -1] * np.ptp(self.barrier[:, :-1], axis=1)
        w_error, y_error = np.maximum(np.abs(series[..., -2:]).sum(axis=2) - 4 * rounding, 0.0)
        y_error *= (
            np.minimum(1.0, self.edges[1:] / self.core) ** min(problem.dim - 1, 1) / self._y_scale()[:, 0]
        )
        weight = np.maximum(np.exp(w - w.max()), shell ** (1 / max(problem.p, 2))).max(axis=1).clip(min=1e-9)
        profile = ShootingProfile(self.equation.center, problem.p, self.edges, series)
        return Matched(profile, mass_slope, weight * (w_error + y_error))
