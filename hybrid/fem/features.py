"""V's jumps, spikes and singularities on a mesh, for the solver and for the bridge."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from hybrid.fem.domain import Domain
from hybrid.fem.nodes import Nodes
from hybrid.problem import Problem
from hybrid.problem.landscape import survey
from hybrid.quadrature import Rule
from hybrid.solution import Profile
from hybrid.solution.features import unseen_potential


def unseen_by(nodes: Nodes, problem: Problem, profile: Profile) -> float:
    """Roughly the part of ∫V|u|^p that falls between the nodes, in the user's units."""
    domain = nodes.domain
    if domain.radial or survey(problem.potential).constant:  # a radial mesh has edges at V's features
        return 0.0
    points, weights = (np.concatenate(domain.ranks.gather(part)) for part in (nodes.points, nodes.weights))
    rule = Rule(domain.physical(points), weights.ravel() * domain.length**domain.dim)
    return domain.ranks.on_first(lambda: unseen_potential(problem, profile, rule))


def at_landmarks(domain: Domain, problem: Problem) -> NDArray[np.bool_]:
    """The cells that lie at a feature of V."""
    marks = (survey(problem.potential).landmarks - domain.center) / domain.length
    return cdist(domain.corners.mean(axis=1), marks).min(axis=1) < 0.75 * domain.diameters
