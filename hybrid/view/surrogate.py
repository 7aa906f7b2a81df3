"""A surrogate's errors on instances that its training never saw."""

import io
import math
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

if TYPE_CHECKING:
    from hybrid.surrogate import Surrogate

_LABELS = {
    "error_sobolev": "u in $W^{1,p}$",
    "error_multiplier": "λ",
    "error_mass": "mass",
    "error_energy": "energy",
}
_FLOOR = 1e-16
_PER_ROW = 4


def report(surrogate: "Surrogate") -> bytes:
    """A PNG image: the errors' distribution, how the residual tracks them, and the errors along each range."""
    unseen, ranges = surrogate.unseen, surrogate.family.ranges
    errors = {label: unseen[name].clip(min=_FLOOR) for name, label in _LABELS.items() if name in unseen}
    rows = math.ceil(len(ranges) / _PER_ROW)
    figure = Figure(figsize=(12, 4 + 3.2 * rows), dpi=110, layout="constrained")
    above, below = np.ravel(figure.subfigures(2, 1, height_ratios=(4, 3.2 * rows)))  # type: ignore[arg-type]
    shares, tracking = above.subplots(1, 2)
    along = below.subplots(rows, min(len(ranges), _PER_ROW), sharey=True, squeeze=False).ravel()
    for label, values in errors.items():
        shares.ecdf(values, label=label)
        tracking.loglog(unseen["residual_weighted"], values, ".")
        for axes, column in zip(along, unseen["instances"].T, strict=False):
            axes.semilogy(column, values, ".")
    shares.set(xscale="log", xlabel="relative error", ylabel="share of the instances below it")
    shares.legend()
    tracking.set(xlabel="the prediction's own residual_weighted", ylabel="relative error")
    for axes in (shares, tracking):
        axes.tick_params("x", which="both", labelrotation=30)
    for axes, each in zip(along, ranges, strict=False):
        if each.logarithmic:
            axes.set_xscale("symlog", linthresh=min(abs(each.low), abs(each.high)))
        axes.set(xlabel=each.name, xlim=(each.low, each.high))
    for axes in along[len(ranges) :]:
        axes.remove()
    along[0].set_ylabel("relative error")
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    counts = surrogate.report
    figure.suptitle(
        f"Predictions against the solver on {counts['unseen']} unseen instances, from {counts['pairs']} pairs"
    )
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    return stream.getvalue()
