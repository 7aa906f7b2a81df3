"""What is known of the curve m(λ), and at which λ to solve next in order to meet a given mass."""

import bisect
import itertools
import math
from dataclasses import dataclass, field

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from hybrid.solution.solution import Solution

LEFT, RIGHT = -1, 1  # towards λ = −∞, and towards the top of λ's range

_FIRST_STRIDE = 1.5  # in log(top − λ)
_MAX_FAILURES = 4


@dataclass(frozen=True)
class Sample:
    solution: Solution
    multiplier: float
    excess: float  # log(m / the wanted mass)
    slope: float  # its derivative in λ
    gap: float  # top − λ
    below_limit: bool  # whether that top is V(∞)

    @property
    def rate(self) -> float:
        """The derivative of the excess in −log(top − λ)."""
        return self.slope * self.gap


@dataclass
class End:
    stride: float = _FIRST_STRIDE
    failures: int = 0
    last_step: float = 0.0


@dataclass
class MassCurve:
    """`sense` is the sign of dm/dλ at the wanted state."""

    mass: float
    limit: float  # V(∞)
    samples: list[Sample] = field(default_factory=list)  # by increasing λ
    ends: dict[int, End] = field(default_factory=lambda: {LEFT: End(), RIGHT: End()})

    def sample_of(self, solution: Solution) -> Sample:
        assert solution.mass_slope is not None
        room, estimate = self.limit - solution.multiplier, solution.spectral_gap
        below_limit = estimate > 0.7 * room
        excess = math.log(solution.mass / self.mass)
        gap = room if below_limit else estimate
        return Sample(solution, solution.multiplier, excess, solution.mass_slope, gap, below_limit)

    def add(self, solution: Solution) -> None:
        bisect.insort(self.samples, self.sample_of(solution), key=lambda sample: sample.multiplier)

    def nearest(self, multiplier: float) -> Solution:
        def distance(sample: Sample) -> float:
            offset = abs(multiplier - sample.multiplier)
            return offset / (sample.gap + offset * (sample.multiplier > multiplier))

        return min(self.samples, key=distance).solution

    def outermost(self, side: int) -> Sample:
        return self.samples[0 if side == LEFT else -1]

    def bracket(self, sense: int) -> tuple[Sample, Sample] | None:
        """Neighbours between which the curve crosses the wanted mass in the wanted sense."""
        pairs = itertools.pairwise(self.samples)
        return next(((a, b) for a, b in pairs if sense * a.excess < 0 <= sense * b.excess), None)

    def cliff(self) -> tuple[Sample, Sample] | None:
        """Neighbours whose masses differ by far more than their slopes explain, and that may be of two families."""
        for a, b in itertools.pairwise(self.samples):
            explained = _Cubic(a, b).span * max(abs(a.rate), abs(b.rate))
            if a.slope * b.slope < 0 and abs(b.excess - a.excess) > 4 * explained + 0.1:
                return a, b
        return None

    def fold_ahead(self) -> float | None:
        """The λ of a fold that is not yet located, and that bends towards the wanted mass."""
        for a, b in itertools.pairwise(self.samples):
            if a.excess * b.excess <= 0 or b.multiplier - a.multiplier < 1e-4 * b.gap:
                continue
            cubic = _Cubic(a, b)
            # Without a change of slope, a turn of the cubic is a hint at best, and may be noise.
            worthwhile = 1e-10 if a.slope * b.slope < 0 else 1e-3
            for place in cubic.spline.derivative().roots(extrapolate=False):
                gain = min(abs(a.excess), abs(b.excess)) - math.copysign(1, a.excess) * cubic.spline(place)
                if gain > worthwhile:
                    return cubic.multiplier(place)
        return None

    def wide_gap(self) -> float | None:
        """The middle of an interval so long that two folds in it could come closer to the mass."""
        closest = min(abs(sample.excess) for sample in self.samples)
        for a, b in itertools.pairwise(self.samples):
            cubic = _Cubic(a, b)
            detour = abs(a.excess) + abs(b.excess) - 2 * closest
            steepest = max(abs(a.rate), abs(b.rate))
            if cubic.span > 0.8 and steepest > 1e-2 and detour < 1.5 * cubic.span * steepest:
                return cubic.multiplier(0.5)
        return None

    def approaches(self, side: int, sense: int) -> bool:
        """Whether the curve, followed outwards, heads for the wanted mass in the wanted sense."""
        end = self.outermost(side)
        return sense * end.slope > 0 and side * sense * end.excess < 0

    def step_out(self, side: int, sense: int) -> float:
        """The next λ outwards: Newton's in log(top − λ), as far as that can be trusted."""
        last, end = self.outermost(side), self.ends[side]
        step = end.stride
        if self.approaches(side, sense):
            scale_free = abs(last.solution.focusing_share - 1) < (1e-3 if side == LEFT else 1e-7)
            step = min(abs(last.excess / last.rate), 40.0 if scale_free and not end.failures else step)
        else:
            step = min(step, 3.0)  # a longer one could pass over two folds
        if side == RIGHT and not last.below_limit:
            step = min(step, -math.log(min(0.25, 3 * last.solution.focusing_share)))
        end.last_step = step
        return last.multiplier - last.gap * math.expm1(-side * step)

    def record(self, side: int, solved: bool) -> None:
        end = self.ends[side]
        end.failures += not solved
        end.stride = max(end.stride, 2 * end.last_step) if solved else end.last_step / 3

    def blocked(self, side: int) -> bool:
        """Whether the solver, or floating point, cannot follow the curve any further."""
        last = self.outermost(side)
        unresolved = side == RIGHT and last.gap < 1e-12 * abs(last.multiplier)
        return self.ends[side].failures >= _MAX_FAILURES or unresolved or not 1e-150 < last.gap < 1e150

    def final_excess(self, side: int) -> float | None:
        """The excess at this end of the branch, if the curve has visibly levelled off short of the mass."""
        if len(self.samples) < 2:
            return None
        last, before = self.samples[:2] if side == LEFT else self.samples[:-3:-1]
        if side == RIGHT and not last.below_limit:
            return None
        if max(abs(last.rate), abs(before.rate)) < 1e-9:
            return last.excess if side == LEFT or last.gap < 1e-8 * self.samples[0].gap else None
        span = math.log1p(abs(last.multiplier - before.multiplier) / min(last.gap, before.gap))
        if not (abs(last.rate) < 1e-5 and span > 0.3 and 0 < last.rate / before.rate < math.exp(-0.2 * span)):
            return None
        remainder = side * last.rate * span / math.log(before.rate / last.rate)
        return last.excess + remainder if abs(remainder) < abs(last.excess) / 2 else None

    def leads_nowhere(self, side: int, sense: int) -> bool:
        """Whether the rest of the curve on this side is known, and holds no wanted state."""
        if self.final_excess(side) is not None:
            return True
        if self.approaches(side, sense):
            return False
        last = self.outermost(side)
        scaling = last.solution.problem.nonlinearity.scaling
        if side == LEFT:
            free = abs(last.solution.focusing_share - 1) < 0.02
            return free and abs(last.rate - scaling.free_rate) < 0.2 * abs(scaling.free_rate)
        linear = last.solution.focusing_share < 0.2 and abs(last.rate / scaling.linear_rate - 1) < 0.2
        return linear or last.gap < 1e-7 * self.samples[0].gap


def jumps(a: Sample, b: Sample, noise: float) -> bool:
    """Whether the mass changes between two samples by far more than their slopes explain."""
    span = math.log1p((b.multiplier - a.multiplier) / b.gap)
    explained, rise = span * max(abs(a.rate), abs(b.rate)), abs(b.excess - a.excess)
    return (span < 1 and rise > 4 * explained + 0.7) or (span < 1e-3 and rise > 100 * explained + 4 * noise)


def crossing(a: Sample, b: Sample, cautious: bool) -> float:
    """Where the cubic through a bracket meets the wanted mass, or with `cautious` the bracket's middle."""
    cubic = _Cubic(a, b)
    best = min(a, b, key=lambda sample: abs(sample.excess))
    if not cautious and abs(best.excess) < 1e-6 * abs(best.rate):  # the cubic's roots have too few digits
        newton = best.multiplier - best.excess / best.slope
        if a.multiplier <= newton <= b.multiplier:
            return newton
    roots = [place for place in cubic.spline.roots(extrapolate=False) if 0 < place < 1]
    wanted = [place for place in roots if cubic.spline(place, 1) * (b.excess - a.excess) > 0]
    return cubic.multiplier(wanted[0] if wanted and not cautious else 0.5)


class _Cubic:
    """The excess between two samples, in a variable from 0 to 1 that is linear in log(top − λ)."""

    def __init__(self, a: Sample, b: Sample) -> None:
        self.right = b
        self.span = math.log1p((b.multiplier - a.multiplier) / b.gap)
        rates = np.array([a.slope * b.gap * math.exp(self.span), b.rate])
        self.spline = CubicHermiteSpline([0.0, 1.0], [a.excess, b.excess], self.span * rates)

    def multiplier(self, place: float) -> float:
        return self.right.multiplier - self.right.gap * math.expm1(self.span * (1 - place))
