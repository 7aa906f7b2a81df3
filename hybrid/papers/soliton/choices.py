"""The names that the command offers, apart from the code behind them, which loads torch."""

from typing import Literal

SolitonMethod = Literal["auto", "pinn", "ff-pinn", "ritz", "nehari", "weinstein", "petviashvili"]
OptimiserName = Literal["adam", "lbfgs", "gn", "adam-lbfgs", "adam-gn"]
ActivationName = Literal["tanh", "silu", "siluplus", "gaussian", "super-gaussian", "sech"]
Preset = Literal["paper"]
