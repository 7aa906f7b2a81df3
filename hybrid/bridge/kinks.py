"""The part of the residual that the strong form misses: at a kink of w, Δ_p w has a mass that autograd skips."""

from dataclasses import dataclass

import numpy as np

from hybrid.bridge.enclosure import Enclosure
from hybrid.bridge.lower import Trial, riesz


@dataclass(frozen=True)
class Mismatch:
    """The dual norm of the weak form minus the strong form, which is zero for a smooth profile."""

    first: float
    check: float  # the same test function on the rule of higher degree

    @property
    def persists(self) -> bool:
        """A quadrature error collapses on the better rule; a kink does not."""
        return self.check > self.first / 2

    @property
    def allowance(self) -> float:
        """A kink of size k under a quadrature error of size `first` shows as about k²/`first` in `check`."""
        return max(self.check, (self.first * self.check) ** 0.5)


def mismatch(enclosure: Enclosure) -> Mismatch:
    state, terms, check = enclosure.state, enclosure.terms, enclosure.check
    assert terms.strong is not None and check.terms.strong is not None
    worst = riesz(state, enclosure.space, terms.flux, terms.source - terms.strong, slack=np.inf)
    trial = Trial.of(state, check.nodes, worst.function)
    again = check.nodes.integral(trial.paired(check.terms.flux, check.terms.source - check.terms.strong))
    return Mismatch(abs(worst.size), abs(again))
