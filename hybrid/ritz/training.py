"""One run of the deep-Ritz method: a small network settles, then a wide one refines until it passes its checks."""

import itertools
import logging
import math
import os
import time
from dataclasses import dataclass, replace

import numpy as np
import torch

from hybrid.errors import NotConverged
from hybrid.parallel import Ranks
from hybrid.problem.settings import Accuracy
from hybrid.quadrature import Rule
from hybrid.ritz import growth
from hybrid.ritz.energy import Iterate, ReducedEnergy
from hybrid.ritz.fibre import Group, Placement
from hybrid.ritz.frame import Frame
from hybrid.ritz.judging import Judgement, judge
from hybrid.ritz.network import Network
from hybrid.ritz.nodes import Nodes
from hybrid.ritz.optimiser import descend
from hybrid.ritz.profile import NetworkProfile
from hybrid.solution import Profile
from hybrid.solution.integrals import Integrals, source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    settling: tuple[int, float]  # the network's width and the rule's fineness
    stages: tuple[tuple[int, float], ...]
    goal: float  # for the weighted residual, whose square estimates the energy's error


def plan_for(frame: Frame, accuracy: Accuracy) -> Plan:
    level = ("low", "default", "high").index(accuracy)
    if frame.chart.radial:
        return Plan(
            (12, 0.4), ((48, 1.0), (96, 1.6), (192, 2.6), (384, 4.0))[: 2 + level], (1e-4, 1e-6, 1e-6)[level]
        )
    if frame.is_sampled:
        return Plan(
            (16, 0.75),
            ((128, 1.0), (256, 1.2), (512, 1.42), (768, 1.7))[: 2 + level],
            (1e-2, 2e-3, 2e-4)[level],
        )
    stages = {
        1: ((64, 1.0), (128, 1.5), (256, 2.2), (512, 3.3)),
        2: ((128, 1.0), (320, 1.5), (640, 2.0), (1280, 3.0)),
        3: ((192, 1.0), (512, 1.35), (1024, 1.7), (1792, 2.3)),
    }[frame.chart.dim]
    goals = (3e-3, 2e-4, 1e-5) if frame.chart.dim == 3 else (1e-3, 2e-5, 1e-6)
    return Plan((24, 0.65), stages[: 2 + level], goals[level])


@dataclass(frozen=True)
class Fit:
    """A trained network, with the objective and the rule that it was trained on."""

    frame: Frame
    rule: Rule
    energy: ReducedEnergy
    iterate: Iterate

    @property
    def placement(self) -> Placement:
        return self.iterate.fibre.placement

    @property
    def profile(self) -> NetworkProfile:
        placement, problem = self.placement, self.frame.problem
        log_amplitude = (
            placement.log_mass - problem.dim / problem.p * placement.log_length - self.iterate.log_norm
        )
        return NetworkProfile(self.iterate.network, log_amplitude, placement.length, placement.center)

    @property
    def multiplier(self) -> float:
        return self.iterate.multiplier / self.placement.length**self.frame.problem.p

    @property
    def integrals(self) -> Integrals:
        rule = self.rule.placed(self.placement.center, self.placement.length)
        return Integrals.of(self.frame.problem, self.profile, rule, self.energy.nodes.ranks)


class Training:
    def __init__(
        self, group: Group, accuracy: Accuracy, seed: int, device: torch.device, ranks: Ranks
    ) -> None:
        self.group, self.accuracy, self.device, self.ranks = group, accuracy, device, ranks
        self.rng = np.random.default_rng(seed)
        self.history: list[tuple[float, float]] = []
        self._began = time.perf_counter()

    def settle(self, guess: Profile, multiplier: float) -> Fit:
        """Train all weights of a small network, again in a new frame for as long as the state outgrows its own."""
        problem, radial = self.group.problem, not self.group.translates
        frame = self.ranks.on_first(lambda: Frame.around(problem, guess, multiplier, guess.center, radial))
        for _ in range(10):
            width, fineness = plan_for(frame, self.accuracy).settling
            rule = frame.rule(fineness, self.rng)
            network = replace(growth.fitted(frame, guess, width, rule, self.device, self.rng), frozen=False)
            fit = self._train(frame, rule, network, damping=1e-3, tolerance=1e-7, steps=12)
            guess, used = fit.profile, replace(frame, length=fit.placement.length)
            frame = self.ranks.on_first(
                lambda: Frame.around(problem, guess, fit.multiplier, guess.center, radial)
            )
            if os.environ.get("TRACE"):
                print("settle", used.length, used.chart, frame.length, frame.chart, fit.multiplier)
            if frame.resembles(used):
                return fit
        raise NotConverged("The state's shape does not settle.")

    def refine(self, fit: Fit) -> tuple[Fit, Judgement]:
        """Widen the network and train its output layer, in which f is linear, so that Newton needs no damping."""
        plan = plan_for(fit.frame, self.accuracy)
        previous = judge(fit.frame, fit.profile, fit.integrals, plan.settling[1], self.rng, self.ranks)
        for width, fineness in plan.stages:
            fit = self._widen(fit, width, fineness, plan.goal)
            judgement = judge(fit.frame, fit.profile, fit.integrals, fineness, self.rng, self.ranks)
            diagnostics = judgement.diagnostics
            diagnostics["refinement_change"] = (
                abs(judgement.objective - previous.objective) / judgement.integrals.kinetic
            )
            log.info(
                "%d units, %d nodes: energy %.10g, residual %.1e",
                *(width, len(fit.rule), judgement.integrals.energy, diagnostics["residual_weighted"]),
            )
            if os.environ.get("TRACE"):
                print(
                    f"   w{width} n{len(fit.rule)} steps {len(self.history)} t {time.perf_counter() - self._began:.1f} E {judgement.integrals.energy:.12f}",
                    {k[:8]: f"{v:.0e}" for k, v in diagnostics.items()},
                    f"|c| {fit.iterate.network.output.abs().max():.0f}",
                )
            if judgement.complaint() is None and diagnostics["residual_weighted"] <= plan.goal:
                break
            previous = judgement
        return fit, judgement

    def _widen(self, fit: Fit, width: int, fineness: float, goal: float) -> Fit:
        profile, problem = fit.profile, fit.frame.problem
        frame = replace(fit.frame, center=profile.center, length=profile.length)
        rule = frame.rule(fineness, self.rng)
        local = rule.share(self.ranks).placed(profile.center, profile.length)
        with self.ranks.jointly():
            values = profile.values(local.points)
            residual = source(problem, fit.multiplier, problem.potential(local.points), values)
            residual -= profile.p_laplacian(local.points, problem.p)
        need = np.zeros(len(rule))
        need[self.ranks.rank :: self.ranks.size] = np.abs(residual * values * local.weights) ** float(
            os.environ.get("NP", 0.5)
        )
        network = growth.widened(
            replace(profile.network, frozen=True), width, rule, self.ranks.sum(need), self.rng
        )
        return self._train(frame, rule, network, damping=0.0, tolerance=max(1e-3 * goal**2, 2e-15), steps=12)

    def _train(
        self, frame: Frame, rule: Rule, network: Network, damping: float, tolerance: float, steps: int
    ) -> Fit:
        nodes = Nodes.of(rule, frame.chart.axes, self.ranks, self.device)
        network = replace(
            network, **{name: nodes.agreed(getattr(network, name)) for name in ("hidden", "output", "linear")}
        )
        placement = Placement(math.log(frame.problem.mass or 1.0), math.log(frame.length), frame.center)
        energy = ReducedEnergy(self.group, nodes, network, placement)
        for iterate in itertools.islice(descend(energy, energy.start, damping, tolerance), steps):
            self.history.append((time.perf_counter() - self._began, iterate.objective))
            if os.environ.get("TRACE") == "2":
                print(f"      {iterate.value:.15f}")
        return Fit(frame, rule, energy, iterate)
