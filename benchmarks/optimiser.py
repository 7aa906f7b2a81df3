"""The neural solver's optimiser against Adam followed by L-BFGS: the same network, nodes, start and time.

python benchmarks/optimiser.py [--seeds 3] [--patience 20]

The task is the solver's first refining stage: a small network has settled and is widened, and its output layer
is trained. The truth is shooting. Adam and L-BFGS get the best of three learning rates, and are also shown
after `patience` times as long.
"""

import argparse
import itertools
import math
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import hybrid
from hybrid.papers.ritz_al.optimisers import LBFGS, Adam, Loop
from hybrid.problem.sector import Sector
from hybrid.process.parallel import ALONE
from hybrid.ritz import growth
from hybrid.ritz.energy import ReducedEnergy
from hybrid.ritz.fibre import Group
from hybrid.ritz.nodes import Nodes
from hybrid.ritz.optimiser import descend
from hybrid.ritz.training import Fit, Training

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from references import problem_of

CPU = torch.device("cpu")
WIDTH, TOLERANCE = 64, 2e-15  # of the neural solver's first refining stage
WARM_UP = 0.2  # Adam's share of the steps


class FirstOrder:
    """The reduced energy as a loss with a gradient."""

    def __init__(self, energy):
        self.energy, self.near = energy, energy.start

    def with_gradient(self, weights):
        iterate = self.energy.evaluate(weights, self.near)
        if iterate is None:
            return math.inf, weights
        self.near = iterate
        return iterate.value, self.energy.gradient(iterate, iterate)


class OutOfTime(Exception):
    pass


def adam_then_lbfgs(energy, rate, adam_steps, limits):
    """The weights at the first step past each limit of CPU time."""
    began, reached = time.process_time(), []

    def watch(count, step, weights):
        if time.process_time() - began > limits[len(reached)]:
            reached.append(weights)
        if len(reached) == len(limits):
            raise OutOfTime

    try:
        stages = [Adam(adam_steps, rate), LBFGS(10**6)]
        last = Loop(watch).minimise(FirstOrder(energy), energy.start.weights, stages)
    except OutOfTime:
        return reached
    return reached + [last] * (len(limits) - len(reached))


def contest(truth, seed, patience):
    """Seconds, and the profile errors at the start, of the default optimiser, and of its rival in both times."""
    problem, group = truth.problem, Group(truth.problem, "maximum", Sector(truth.problem.dim, truth.center))
    training = Training(group, "default", seed, CPU, ALONE)
    free = hybrid.solve(problem.replace(potential="0"), method="shooting")
    settled = training.settle(free.profile, free.multiplier)
    frame = settled.frame
    rule = frame.rule(1.0, training.rng)
    shares = growth.residual_shares(problem, settled.profile, settled.multiplier, rule, ALONE)
    network = growth.widened(replace(settled.iterate.network, frozen=True), WIDTH, rule, shares, training.rng)
    nodes = Nodes.of(rule, 1, ALONE, CPU)
    energy = ReducedEnergy(group, nodes, network, settled.iterate.fibre.placement, TOLERANCE)

    def error(iterate):
        if iterate is None:
            return math.inf
        return hybrid.compare(
            replace(truth, profile=Fit(frame, rule, energy, iterate).profile), truth
        ).profile

    began = time.process_time()
    *_, last = itertools.islice(descend(energy, energy.start, 0.0, TOLERANCE), 12)
    seconds = time.process_time() - began

    began = time.process_time()
    Loop().minimise(FirstOrder(energy), energy.start.weights, [Adam(20)])
    adam_steps = round(WARM_UP * seconds * 20 / (time.process_time() - began))
    rivals = {}
    for rate in (1e-6, 1e-4, 1e-3):
        (weights,) = adam_then_lbfgs(energy, rate, adam_steps, [seconds])
        rivals[rate] = error(energy.evaluate(weights, energy.start))
    rate = min(rivals, key=rivals.get)
    (weights,) = adam_then_lbfgs(energy, rate, patience * adam_steps, [patience * seconds])
    return (
        seconds,
        error(energy.start),
        error(last),
        rivals[rate],
        error(energy.evaluate(weights, energy.start)),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--patience", type=int, default=20)
    options = parser.parse_args()
    print(f"Relative L² error of the profile, with {WIDTH} units; medians of {options.seeds} seed(s)")
    longer = f"in {options.patience}× the time"
    print(
        f"{'problem':12}{'seconds':>8}{'start':>10}{'default':>10}{'Adam + L-BFGS':>15}{'ratio':>9}{longer:>18}"
    )
    for name in ("free cubic", "bump", "well"):
        truth = hybrid.solve(problem_of(name), method="shooting")
        runs = [contest(truth, seed, options.patience) for seed in range(options.seeds)]
        seconds, start, ours, theirs, later = np.median(runs, axis=0)
        print(
            f"{name:12}{seconds:8.3f}{start:10.1e}{ours:10.1e}{theirs:15.1e}{theirs / ours:9.0f}{later:18.1e}"
        )
