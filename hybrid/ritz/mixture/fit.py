"""The result of one stage of a mixture's training, with what the diagnostics need of it."""

from dataclasses import dataclass

from hybrid.quadrature import Rule
from hybrid.ritz.diagnostics import Levels
from hybrid.ritz.mixture.energy import State
from hybrid.ritz.mixture.layout import Layout
from hybrid.ritz.mixture.mirrors import Plane
from hybrid.ritz.mixture.newton import Newton
from hybrid.ritz.mixture.profile import MixtureProfile
from hybrid.ritz.mixture.samples import Samples


@dataclass(frozen=True, eq=False)
class Fit:
    """A stage's result. `changes` are from the state that it began with."""

    stage: int
    layout: Layout
    rule: Rule
    spacing: float
    profile: MixtureProfile
    samples: Samples
    newton: Newton
    state: State
    multiplier: float
    levels: Levels
    former: Levels  # of the state that the stage began with, on this stage's rule
    kinetic: float
    profile_change: float
    leak: float  # the highest u at the end of the rule, over its peak
    former_rule_error: float  # of that state's Rayleigh quotient on its own rule, relative to A
    unstable: list[Plane]  # the layout's mirrors that have a descending odd direction
    is_cut_short: bool
    has_coarser: bool  # whether it came from the stage before, so that the change bounds the error
