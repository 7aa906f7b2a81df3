"""The first shape of every training run."""

from functools import lru_cache

import numpy as np
import torch

from hybrid.parallel import ALONE
from hybrid.problem import Problem
from hybrid.ritz.features import Chart
from hybrid.ritz.fibre import Group
from hybrid.ritz.network import Network
from hybrid.ritz.profile import NetworkProfile
from hybrid.ritz.training import Training


def free_shape(problem: Problem) -> NetworkProfile:
    return _ground_state(problem.dim, problem.p, problem.q)


@lru_cache(maxsize=32)
def _ground_state(dim: int, p: float, q: float) -> NetworkProfile:
    """Roughly, the ground state for V = 0, whose shape depends on neither mass nor multiplier."""
    device = torch.device("cpu")
    problem = Problem(dim=dim, p=p, q=q, multiplier=-1.0)
    rate = (p - 1) ** (-1 / p)
    # By the Pohozaev identity, A/m^p = k/(q − k) at λ = −1.
    core = min(1.5 * (dim * (q - problem.k) / problem.k) ** (1 / p) / 2, 20.0)
    bare = Network.bare(Chart(dim, True, p, 100.0, rate * core), device)
    guess = NetworkProfile(bare, 0.0, core, np.zeros(dim))
    return Training(Group(problem, None, False), "low", 0, device, ALONE).settle(guess, -1.0).profile
