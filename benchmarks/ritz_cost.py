"""What the neural solver costs: its Jacobian against torch.func, and its growth with nodes and dimension.

python benchmarks/ritz_cost.py [jacobian] [nodes] [dimension] [--device cuda]
"""

import argparse
import math
import time
from collections.abc import Callable

import numpy as np
import torch
from torch.profiler import profile

import hybrid
from hybrid.problem.sector import Sector
from hybrid.process.parallel import ALONE
from hybrid.ritz.energy import ReducedEnergy
from hybrid.ritz.features import Features
from hybrid.ritz.fibre import Group, Placement
from hybrid.ritz.frame import ChartFrame
from hybrid.ritz.network import Evaluation
from hybrid.ritz.nodes import Nodes
from hybrid.ritz.optimiser import descend


def well(dim: int) -> hybrid.Problem:
    """An anisotropic well, with q halfway between the critical and the Sobolev exponent."""
    q = (2 + 4 / dim + 2 * dim / (dim - 2)) / 2
    free = hybrid.solve(hybrid.Problem(dim=dim, q=q, multiplier=-1), method="shooting")
    return hybrid.Problem(dim=dim, q=q, mass=free.mass, potential="-exp(-(r^2 + 3*x1^2)/4)")


def best_time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def jacobian(device: str) -> None:
    network = hybrid.solve(well(3), method="ritz", accuracy="low").profile.network
    features = network.chart.features(torch.tensor(np.random.default_rng(0).normal(size=(1000, 3))))
    frames = torch.eye(3, dtype=torch.float64).expand(1000, 3, 3)

    def gradient(weights: torch.Tensor, values: torch.Tensor, gradients: torch.Tensor) -> torch.Tensor:
        return Evaluation.at(network.with_weights(weights), Features(values[None], gradients[None])).gradient[
            0
        ]

    automatic = torch.func.vmap(torch.func.jacrev(gradient), in_dims=(None, 0, 0))
    closed = best_time(lambda: Evaluation.at(network, features).gradient_jacobian(frames))
    ratio = best_time(lambda: automatic(network.weights, features.values, features.gradients)) / closed
    print(
        f"Jacobian of ∇f, {network.width} units: torch.func takes {ratio:.1f} times as long as the closed form"
    )


def nodes(device: str) -> None:
    problem = well(3)
    solved = hybrid.solve(problem, method="ritz", accuracy="low", device=device).profile
    frame = ChartFrame(problem, solved.center, solved.length, solved.network.chart)
    placement = Placement(math.log(problem.mass), math.log(frame.length), frame.center)
    first = None
    for fineness in (1.0, 1.5, 2.4, 3.3):
        rule = frame.rule(fineness, np.random.default_rng(0))
        shared = Nodes.of(rule, 3, ALONE, torch.device(device))
        energy = ReducedEnergy(
            Group(problem, "maximum", Sector(problem.dim)), shared, solved.network, placement, 1e-8
        )
        seconds = best_time(lambda energy=energy: next(descend(energy, energy.start, 0.0, 1e-8)))
        with profile(profile_memory=True) as trace:
            energy.curvature(energy.start)
        largest = max(
            max(event.self_cpu_memory_usage, event.self_device_memory_usage) for event in trace.events()
        )
        first = first or (len(rule), seconds)
        print(
            f"{len(rule)} nodes ({len(rule) / first[0]:.1f}×): {seconds:.3f} s a step ({seconds / first[1]:4.1f}×), "
            f"largest array of a Hessian {largest / 2**20:.1f} MB"
        )


def dimension(device: str) -> None:
    for dim in (3, 4, 6, 8, 10):
        solution = hybrid.solve(well(dim), method="ritz", device=device)
        print(
            f"N = {dim:2}: {solution.seconds:5.1f} s, {solution.profile.network.width} units, "
            f"residual {solution.diagnostics['residual_weighted']:.0e}, "
            f"standard error {(solution.energy_stderr or 0) / solution.kinetic:.0e} of A",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (jacobian, nodes, dimension)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    for title in options.parts or parts:
        parts[title](options.device)
