"""The stages that a mixture climbs through, and the experts of each."""

import math
from typing import NamedTuple

import numpy as np
import torch

from hybrid.problem.settings import Accuracy
from hybrid.ritz.mixture.layout import Layout
from hybrid.ritz.mixture.mirrors import flips
from hybrid.ritz.mixture.network import Mixture, hidden_inputs


class Stage(NamedTuple):
    width: int  # of an expert in a full well
    spacing: float  # of the rule, in the experts' units
    error: float  # of the profile, as that width gives it on ordinary potentials

    @property
    def least(self) -> float:
        """The importance below which a well gets no expert."""
        return self.error / 2

    def halfway_to(self, other: "Stage") -> "Stage":
        width, spacing, error = np.sqrt(np.multiply(self, other)).tolist()
        return Stage(round(width), spacing, error)

    def cut(self, p: float) -> float:
        """The fall of log u at which the rule ends."""
        return (2.5 - 0.9 * math.log(self.error)) * 2 / np.clip(p, 1.5, 2)

    def ridge(self, p: float) -> float:
        """Of the scaled Gram matrices. For p ≠ 2 a rough residual would draw huge weights to the gaps between nodes."""
        return max(1e-5 * self.error**2, 0.0 if p == 2 else 2e-11)


_STAGES = {
    1: ((8, 0.08, 3e-3), (18, 0.05, 1e-4), (32, 0.035, 1e-5), (56, 0.025, 2e-6), (96, 0.015, 1e-6)),
    2: (
        (16, 0.45, 1e-2),
        (60, 0.33, 1e-3),
        (120, 0.26, 1.5e-4),
        (210, 0.2, 3e-5),
        (380, 0.155, 6e-6),
        (640, 0.12, 2e-6),
    ),
    3: (
        (24, 0.66, 2e-2),
        (110, 0.53, 3e-3),
        (260, 0.43, 6e-4),
        (480, 0.37, 2e-4),
        (800, 0.32, 6e-5),
        (1100, 0.26, 4e-5),
    ),
}
_SAMPLED = ((8, 0.8, 3e-2), (24, 0.63, 1e-2), (64, 0.5, 5e-3), (128, 0.4, 3e-3))
# The change of the profile between two stages at which the later one is good enough, by accuracy.
_GOALS = {1: (3e-4, 1e-5, 1e-6), 2: (1e-3, 1e-3, 2e-5), 3: (1e-3, 1e-3, 2e-4)}
# For p ≠ 2 the stages converge slowly: little is gained below the first, and the error is nearly the change.
_ALGEBRAIC = 1e-4, 7e-4
_SAMPLED_GOALS = (0.1, 0.1, 1e-2)
_FAINTEST = 0.3  # the least resolution of an expert, along each axis, over that of a full one
_STEEP = 0.4  # the hidden slopes, which grow with the root of the units per axis
_WINDOW = 0.6  # the share of those units in a window, which holds little but the singular term
_MIRRORED = 1.75  # the factor by which a plane through an expert's centre thins its free units
_ANCHORS = 1.6  # the spread of the places at which the units switch, in the expert's units


def stages(axes: int) -> list[Stage]:
    return [Stage(*each) for each in _STAGES.get(axes, _SAMPLED)]


def energy_of(error: float, p: float) -> float:
    """The least energy, relative to A, that such an error of the profile has. For p > 2 it is that in the tail."""
    return max(error ** max(p, 2), 1e-13)


def goal(axes: int, accuracy: Accuracy, p: float) -> float:
    low, default, high = _GOALS.get(axes, _SAMPLED_GOALS)
    wanted = {"low": low, "default": default, "high": high}[accuracy]
    if p == 2 or accuracy == "high" or axes not in _GOALS:
        return wanted
    return float(np.clip(wanted, *_ALGEBRAIC))


def mixture_for(
    layout: Layout, stage: Stage, p: float, rng: np.random.Generator, device: torch.device
) -> Mixture:
    """Random hidden units. An expert's error falls exponentially with their number per axis, so faint ones need few."""
    axes = layout.axes
    resolutions = (1 - np.log(layout.importance) / math.log(stage.error / 10)).clip(_FAINTEST, 1)
    widths = stage.width * resolutions ** min(axes, 3)
    widths[len(layout.reaches) :] *= _WINDOW
    originals, families = np.unique(layout.originals, return_inverse=True)
    counts = np.ceil(widths / _MIRRORED ** layout.on_planes.sum(axis=1))[originals].astype(int)
    anchors = torch.tensor(_ANCHORS * rng.normal(size=(counts.sum(), axes)), device="cpu")
    inputs = hidden_inputs(anchors, p).values[:, :-1].numpy()
    steepness = _STEEP * np.repeat(np.ceil(widths[originals]), counts) ** (0.5 / axes)
    slopes = steepness[:, None] * rng.normal(size=inputs.shape)
    drawn = np.split(np.column_stack([slopes, -np.sum(slopes * inputs, axis=1)]), counts.cumsum()[:-1])
    hidden = [
        np.vstack([drawn[family] * np.append(each, [1, 1]) for each in signs * flips(is_on)]).T
        for family, signs, is_on in zip(families, layout.signs, layout.on_planes, strict=True)
    ]
    centers, metrics, gating, *layers = (
        torch.tensor(np.ascontiguousarray(array), device=device)
        for array in (layout.centers, layout.metrics, layout.gating, *hidden)
    )
    return Mixture(p, centers, metrics, gating, len(layout.reaches), tuple(layers))
