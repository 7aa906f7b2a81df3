"""Where the state sits and how wide it is, from the energy of a trial shape at V's wells and bumps."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import optimize

from hybrid.arrays import Array
from hybrid.errors import NotConverged
from hybrid.fem.features import potential_near
from hybrid.fem.guess import Guess, Ring, best_trial
from hybrid.fem.valley import Valley, derivatives
from hybrid.problem import Problem, Settings
from hybrid.problem.existence import above_the_spectrum, no_place
from hybrid.problem.landscape import survey
from hybrid.problem.roughness import spelt
from hybrid.problem.sampling import generic_directions, star
from hybrid.quadrature import Rule, one_direction, sphere, sphere_area
from hybrid.solution.search import wanted_state

FAR = 3.0  # in widths: a state this far from a place is not there
_CLOSE = 0.15  # of a site's scale: how much the trial shape may overrate its level
_RIVALS = 3
_WALL = 1e4  # a lower jump of V only moves a trial shape aside
_THICK = 20.0  # decay lengths
_ON_THE_SPOT = 0.2  # in widths: a place of rest this near to the center is the one that was meant


@dataclass(frozen=True)
class _Site:
    guess: Guess
    level: float  # rises with the energy or, at a given multiplier, with the action
    scale: float  # of differences in `level`: about the kinetic term's part in it


def first_guesses(problem: Problem, settings: Settings) -> list[Guess]:
    """In the best well and its close rivals, if one beats the level at infinity, and else on the highest bump."""
    landscape, scan = survey(problem.potential), _Scan(problem, settings)
    asked = None if settings.center is None else np.array(settings.center)
    if landscape.constant or settings.symmetry == "radial":
        site = scan.best_width(asked if landscape.constant and asked is not None else landscape.radial_center)
        guesses = ([site.guess] if site else []) + ring_guesses(problem, settings)
        if not guesses:
            raise no_place()
        return guesses
    if asked is not None and (site := scan.on_the_spot(asked)):
        sites = [site]
    else:
        starts = landscape.sites if asked is None else asked[None]
        heights = np.nan_to_num(potential_near(problem, starts)).clip(-1e100, 1e100)
        order = np.argsort(heights, kind="stable")
        # A well that only reaches the level at infinity holds a state all the same.
        low = heights <= landscape.ceiling + 1e-9 * (np.ptp(heights.clip(-1e6, 1e6)) + np.abs(heights).min())
        # A wide well may beat any number of deeper ones, so all are tried.
        sites = _ranked([scan.at_rest(starts[index], +1) for index in order[low[order]]], +1)
        if not sites and asked is None:  # a box's lowest point may lie against a wall that no shape can bear
            marks = landscape.landmarks[potential_near(problem, landscape.landmarks) < landscape.limit]
            sites = _ranked([scan.at_rest(mark, +1) for mark in marks[-_RIVALS:]], +1)
        if not sites:
            sites = _ranked([scan.on_a_pass(starts[index]) for index in order[:3]], -1)[:1]
            sites = sites or _ranked([scan.at_rest(starts[index], -1) for index in order[::-1][:3]], -1)[:1]
            if sites and asked is not None:
                _require_near(sites[0].guess, asked)
    if not sites:
        raise no_place()
    return [site.guess for site in sites if site.level - sites[0].level <= _CLOSE * site.scale][:_RIVALS]


def _require_near(bump: Guess, asked: Array) -> None:
    """A state falls into a well from afar, but nothing leads it up a bump."""
    if math.dist(bump.center, asked) > FAR * bump.width:
        raise NotConverged(
            f"The potential holds no state at rest near the center {spelt(asked)}. "
            f"The nearest place is the bump at {spelt(bump.center.round(3))}: give that as the center, or none."
        )


def ring_guesses(problem: Problem, settings: Settings) -> list[Guess]:
    """A radial state in V's lowest ring, if that is lower than its centre."""
    landscape = survey(problem.potential)
    middle, site = landscape.radial_center, landscape.sites[0]
    if middle is None or (problem.mass is not None and wanted_state(problem, settings) != "minimizer"):
        return []
    at_site, at_middle = potential_near(problem, np.array([site, middle]))
    if not at_site < at_middle:
        return []
    radius = math.dist(site, middle)
    radii = [radius]
    if is_hollow(problem):  # V may be lowest right at the wall, which no shape can bear
        radii += [
            *(radius + np.geomspace(1e-3 * radius, 30 * max(radius, 1), 12)),
            *(radius * np.array([0.7, 0.9])),
        ]
    axis = (site - middle) / radius
    rings = [_RingScan(problem, settings, each).best_width(middle + each * axis) for each in radii]
    if not any(rings):
        return []
    guess = min((ring for ring in rings if ring), key=lambda ring: ring.level).guess
    radius = math.dist(guess.center, middle)
    shape = Ring(guess.shape, middle, radius / guess.dilation)
    return [replace(guess, shape=shape, center=middle)] if guess.width < radius else []


def is_hollow(problem: Problem, thickness: float = _THICK) -> bool:
    """Whether a radial V has a wall of this many decay lengths around its centre, and a well outside."""
    landscape = survey(problem.potential)
    if landscape.radial_center is None:
        return False
    middle, site = landscape.radial_center, landscape.sites[0]
    inside, outside = potential_near(
        problem, np.array([middle + 1e-3 * (site - middle), site + 1e-9 * (site - middle)])
    )
    return bool((inside - outside) * math.dist(site, middle) ** problem.p > thickness**problem.p)


def is_held(problem: Problem, settings: Settings, guess: Guess) -> bool:
    """False for a state that rests in a channel only because the floor has become flat there."""
    valley = _Scan(problem, settings).valley(guess.center, guess.width)
    return valley is None or valley.holds()


def well_beside(problem: Problem, guess: Guess) -> Array | None:
    """The deepest well within the state that is lower than V at its centre and at infinity."""
    landscape = survey(problem.potential)
    distances = np.linalg.norm(landscape.sites - guess.center, axis=1) / guess.width
    heights = potential_near(problem, landscape.sites)
    level = min(landscape.ceiling, float(potential_near(problem, guess.center[None])[0]))
    near = np.flatnonzero((distances > 0.05) & (distances < 4) & (heights < level))
    return landscape.sites[near[np.argmin(heights[near])]] if len(near) else None


def _ranked(sites: list[_Site | None], sense: int) -> list[_Site]:
    """From the lowest (`sense` +1) or the highest (−1) on. Of those at one level, only the first is kept."""
    kept: list[_Site] = []
    for site in sites:
        if site and all(abs(site.level - other.level) > 1e-6 * site.scale for other in kept):
            kept.append(site)
    return sorted(kept, key=lambda site: sense * site.level)


class _Scan:
    def __init__(self, problem: Problem, settings: Settings, dim: int = 0, log_area: float = 0.0) -> None:
        """The shape varies in `dim` directions, by default in all, and has the measure e^`log_area` in the others."""
        self.problem, self.landscape = problem, survey(problem.potential)
        p, q, dim = problem.p, problem.q, dim or problem.dim
        self.dim, self.k = dim, dim * (q - p) / p
        self.log_mass = math.log(problem.mass or 1) - log_area / p
        self.trial = best_trial(dim, p, q)
        self.unit = self.trial.width()
        radii, self.shares = self.trial.density()
        self.radii = radii / self.unit
        # Of the shape with the width 1 and the mass 1, whose kinetic term is 1.
        self.log_peak = (dim * math.log(self.unit) - self.trial.log_integral(p)) / p
        self.log_focusing = self.trial.log_integral(q) + q * self.log_peak - dim * math.log(self.unit)
        pass_wanted = problem.mass is not None and wanted_state(problem, settings) == "mountain-pass"
        self.sense = -1 if pass_wanted else 1
        self.directions = sphere(dim, 11 if dim == 3 else 31) if dim <= 3 else _star_rule(dim)

    def best_width(self, center: Array | None) -> _Site | None:
        """The narrowest maximum, or the lowest minimum, of the level along dilations."""
        assert center is not None
        grid = self._log_widths(center)
        levels = self.sense * np.array([self._site(center, step, quick=True).level for step in grid])
        rises = np.diff(levels) / (np.abs(levels[1:]) + 1e-300)
        dips = 1 + np.flatnonzero((rises[:-1] < -1e-13) & (rises[1:] >= 0))
        if len(dips) == 0:
            return None
        if self.sense > 0:
            dips = dips[np.argsort(levels[dips], kind="stable")]
        resolved = (dip for dip in dips if self.sense < 0 or self._is_resolved(center, math.exp(grid[dip])))
        best = next(resolved, dips[0])
        found = optimize.minimize_scalar(
            lambda step: self.sense * self._site(center, step).level,
            bounds=(grid[best - 1], grid[best + 1]),
            options={"xatol": 1e-3},
        )
        return self._site(center, found.x)

    def at_rest(self, start: Array, sense: int) -> _Site | None:
        """Slide down (`sense` +1) or up (−1) from `start` until the mean of V over the state is stationary."""
        if sense > 0:
            start = self._off_the_wall(start)
        site = self.best_width(start)
        if site is None or self._is_central(start, 1e-7 * site.guess.width):
            return site
        width, dim, limit = site.guess.width, len(start), self.landscape.limit
        simplex = 0.2 * np.eye(dim + 1, dim, -1)

        def height(shift: Array) -> float:
            return sense * self._mean(start + width * shift, width)

        found = optimize.minimize(
            height,
            np.zeros(dim),
            method="Nelder-Mead",
            options={"initial_simplex": simplex, "xatol": 2e-3, "fatol": np.inf, "maxfev": 150 * dim},
        )
        if abs(sense * found.fun - limit) <= 1e-3 * abs(self._mean(start, width) - limit) < np.inf:
            return None  # it has run off to infinity
        if any(_runs_on(height, found.x, way) for way in (found.x, *np.diag(found.x))):
            return None  # or onto a plateau at another level, as beside a step
        center = start + width * found.x
        if (valley := self.valley(center, width)) and not valley.holds():
            rest = valley.rest()
            if rest is None or rest[1] != sense:
                return None
            center = center + width * rest[0]
        return self._near(center, width)

    def on_a_pass(self, start: Array) -> _Site | None:
        """On the highest bump of the channel in which `start` lies."""
        if (site := self.best_width(start)) is None:
            return None
        width = site.guess.width
        valley = self.valley(start, width)
        rest = valley and valley.rest()
        return self._near(start + width * rest[0], width) if rest else None

    def on_the_spot(self, asked: Array) -> _Site | None:
        """At the bump or the pass that lies at `asked`, off which a descent would slide."""
        site = self.best_width(asked)
        if site is None or self._is_central(asked, 1e-7 * site.guess.width):
            return site
        width, center = site.guess.width, asked
        for _ in range(3):
            slopes, bends = derivatives(partial(self._shifted, center, width), len(asked), 0.25)
            curvatures, axes = np.linalg.eigh(bends)
            felt = np.abs(curvatures) > 1e-10 * np.abs(curvatures).max() + 1e-13 * abs(
                self._mean(center, width)
            )
            if not np.any(curvatures[felt] < 0):
                return None
            center = center - width * axes[:, felt] @ (slopes @ axes[:, felt] / curvatures[felt])
            if math.dist(center, asked) > _ON_THE_SPOT * width:
                return None
        return self._near(center, width)

    def valley(self, center: Array, width: float) -> Valley | None:
        # A ring is a valley too, but it is level, and a straight walk would leave it.
        if self.problem.dim == 1 or self.landscape.radial_center is not None:
            return None
        marks = (self.landscape.landmarks - center) / width
        return Valley.at_origin(
            partial(self._shifted, center, width), self.problem.dim, marks, width**-self.problem.p
        )

    def _off_the_wall(self, start: Array) -> Array:
        """V may be lowest right at a hard wall, where half of any shape would lie in it."""
        ways = star(self.problem.dim)
        values = potential_near(self.problem, start + 1e-6 * (1 + np.abs(start).max()) * ways)
        away = -((values > values.min() + _WALL) @ ways)
        if not away.any():
            return start
        places = start + np.geomspace(1e-3, 1e2, 11)[:, None] * away
        sites = [
            self.best_width(place)
            for place in places[potential_near(self.problem, places) < values.min() + _WALL]
        ]
        return (
            min((site for site in sites if site), key=lambda site: site.level).guess.center
            if any(sites)
            else start
        )

    def _shifted(self, center: Array, width: float, shift: Array) -> float:
        return self._mean(center + width * shift, width)

    def _near(self, center: Array, width: float) -> _Site | None:
        return self.best_width(
            self.landscape.radial_center if self._is_central(center, width / 10) else center
        )

    def _is_resolved(self, center: Array, width: float) -> bool:
        """Over a shape far wider than a lattice's cells, the mean of V is noise, which has dips of its own."""
        means = [self._mean(center, factor * width, quick=True) for factor in (0.98, 0.99, 1, 1.01, 1.02)]
        return bool(np.abs(np.diff(means, 2)).max() < width**-self.problem.p)

    def _is_central(self, point: Array, tolerance: float) -> bool:
        middle = self.landscape.radial_center
        return middle is not None and bool(np.linalg.norm(point - middle) <= tolerance)

    def _mean(self, center: Array, width: float, quick: bool = False) -> float:
        central = self.landscape.constant or self._is_central(center, 1e-7 * width)
        dim = self.problem.dim
        rule = one_direction(dim) if central else _star_rule(dim) if quick else self.directions
        values = potential_near(self.problem, center + (width * self.radii)[:, None, None] * rule.points)
        return float(
            self.shares @ np.nan_to_num(values).clip(-1e200, 1e200) @ rule.weights / rule.weights.sum()
        )

    def _site(self, center: Array, log_width: float, quick: bool = False) -> _Site:
        problem, width = self.problem, math.exp(log_width)
        p, q, multiplier = problem.p, problem.q, problem.multiplier
        linear = width**-p + self._mean(center, width, quick)
        log_focusing = self.log_focusing - self.k * log_width
        if multiplier is None:
            log_mass = self.log_mass
            focusing = math.exp(min((q - p) * log_mass + log_focusing, 500))
            multiplier, level = linear - focusing, linear / p - focusing / q
            scale = width**-p
        else:
            if linear < multiplier and not quick:
                # The search is drawn to places where nodes hit a spike or a sheet of V. Other nodes do not.
                shifts = 0.03 * width * generic_directions(problem.dim, 1) * np.array([[0], [1], [-1]])
                linear = width**-p + max(self._mean(center + shift, width) for shift in shifts)
                if linear < multiplier - 0.2 * width**-p:
                    raise above_the_spectrum(multiplier)
            log_coupling = math.log(max(linear - multiplier, 1e-6 * width**-p))
            log_mass, level = (log_coupling - log_focusing) / (q - p), log_coupling - p / q * log_focusing
            scale = max(2.0, width**-p / math.exp(log_coupling))
        peak = math.exp(np.clip(log_mass + self.log_peak - self.dim / p * log_width, -700, 700))
        return _Site(Guess(self.trial, center, width, multiplier, peak, width / self.unit), level, scale)

    def _log_widths(self, center: Array) -> Array:
        """Around 1, where potentials have their features, and around the potential-free state's width."""
        problem, free = self.problem, 0.0
        p, q, k = problem.p, problem.q, self.k
        if problem.multiplier is not None:
            gap = abs(self._mean(center, 1e-3) - problem.multiplier)
            free = math.log((q - k) / (k * max(gap, 1e-100))) / p
        elif not math.isclose(k, p, rel_tol=1e-12):
            free = ((q - p) * self.log_mass + math.log(k / q) + self.log_focusing) / (k - p)
        if abs(free) > 230 / max(p, problem.dim):
            is_linear = problem.mass is not None and self.sense > 0 and (free > 0) == (k < p)
            on_the_floor = (
                problem.multiplier is not None and free > 0 and not self.landscape.constant
            )  # V = λ there
            if on_the_floor or (is_linear and self._mean(center, 1.0) < self.landscape.limit):
                return np.linspace(-20, 20, 160)  # V alone sets the width
            raise NotConverged(
                f"The state's width, about 1e{free / math.log(10):+.0f}, is past the range of floating point. "
                "Rescale the problem."
            )
        low, high = min(free - 3, -9), max(free + 3, 9)
        return np.linspace(low, high, min(round(4 * (high - low)), 300))


class _RingScan(_Scan):
    """A thin ring is a state on the line, across a sphere of this radius."""

    def __init__(self, problem: Problem, settings: Settings, radius: float) -> None:
        log_area = math.log(sphere_area(problem.dim)) + (problem.dim - 1) * math.log(radius)
        super().__init__(problem, settings, 1, log_area)

    def _mean(self, center: Array, width: float, quick: bool = False) -> float:
        offsets = width * np.outer([1, -1], self.radii)[..., None] * np.eye(1, self.problem.dim)
        values = np.nan_to_num(potential_near(self.problem, center + offsets)).clip(-1e200, 1e200)
        return float(values.mean(axis=0) @ self.shares)


def _runs_on(height: Callable[[Array], float], end: Array, way: Array) -> bool:
    """Whether `height` has fallen on the `way` to the `end`, and never rises again beyond it."""
    length = np.linalg.norm(way)
    if length < 1:
        return False
    level = height(end) + 1e-12 * abs(height(end))
    return height(end - way) > level and all(height(end + 2**k * way / length) <= level for k in range(12))


def _star_rule(dim: int) -> Rule:
    directions = star(dim, 4 * dim)
    return Rule(directions, np.ones(len(directions)))
