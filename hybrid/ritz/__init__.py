"""The deep-Ritz solver, in torch."""

from hybrid.ritz import solver
from hybrid.torch_state import own_torch_state

__all__ = ["solve"]

solve = own_torch_state()(solver.solve)
