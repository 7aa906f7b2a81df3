"""The learned solution map of a radial family: a branch–trunk network from (V, m, q) to (u, λ)."""

from hybrid.surrogate.family import Family, read_family
from hybrid.surrogate.prediction import Prediction, Predictions
from hybrid.surrogate.surrogate import Surrogate, load_surrogate
from hybrid.surrogate.training import train_surrogate

__all__ = [
    "Family",
    "Prediction",
    "Predictions",
    "Surrogate",
    "load_surrogate",
    "read_family",
    "train_surrogate",
]
