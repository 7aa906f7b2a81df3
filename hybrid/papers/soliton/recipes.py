"""What a neural method is trained with. The defaults are the selected configurations of "Soliton Profiles in 1D"."""

from dataclasses import dataclass, replace

from hybrid.papers.ritz_al.optimisers import LBFGS, Adam, LevenbergMarquardt, Optimiser
from hybrid.papers.ritz_al.perceptron import Perceptron

_STAIRS = 4


def _lbfgs(steps: int, history: int) -> LBFGS:
    return LBFGS(steps, history, gradient_tolerance=1e-10, change_tolerance=1e-12)


# A method whose table has no such optimiser borrows these.
_FF_PINN_LBFGS = _lbfgs(2250, 20)
_PINN_GAUSS_NEWTON = LevenbergMarquardt(150, backtracks=2, shrink=0.6, growth=10)


@dataclass(frozen=True)
class Recipe:
    optimiser: str
    network: Perceptron
    adam_steps: int
    penalty: float = 0.0  # λ_BC or λ_Pokh
    points: int = 512  # of collocation or quadrature
    residual_points: int = 128  # for Gauss–Newton on a Ritz method
    lbfgs: LBFGS = _FF_PINN_LBFGS
    gauss_newton: LevenbergMarquardt = _PINN_GAUSS_NEWTON

    @property
    def stages(self) -> list[Optimiser]:
        available: dict[str, Optimiser] = {
            "adam": Adam(self.adam_steps, 1e-3, _STAIRS),
            "lbfgs": self.lbfgs,
            "gn": self.gauss_newton,
        }
        return [available[name] for name in self.optimiser.split("-")]


# Tables 2 and 5. The paper's L-BFGS "steps" of several iterations are counted here in iterations.
_PINNS = {
    "lbfgs": Recipe("lbfgs", Perceptron(1, 4, 32), 0, 5.0, points=1024, lbfgs=_lbfgs(500, 100)),
    "adam-lbfgs": Recipe("adam-lbfgs", Perceptron(1, 4, 64), 15_000, 1.0, lbfgs=_lbfgs(125, 100)),
    "gn": Recipe("gn", Perceptron(1, 4, 64, "sech"), 0, 5.0),
    "adam-gn": Recipe("adam-gn", Perceptron(1, 5, 32), 15_000, 5.0),
}

# Tables 11, 15, 19 and 23.
_SELECTED = {
    "pinn": _PINNS["adam-gn"],
    "ff-pinn": Recipe("adam-lbfgs", Perceptron(1, 4, 32, "silu", frequencies=32), 2500),
    "ritz": Recipe(
        "adam-gn",
        Perceptron(1, 5, 32, "silu"),
        2500,
        25.0,
        gauss_newton=LevenbergMarquardt(200, backtracks=8, shrink=0.7, growth=10, longest_step=1.0),
    ),
    "nehari": Recipe(
        "adam-gn",
        Perceptron(1, 5, 64),
        10_000,
        0.1,
        gauss_newton=LevenbergMarquardt(200, backtracks=6, shrink=0.7, growth=15),
    ),
    "weinstein": Recipe(
        "adam-gn",
        Perceptron(1, 5, 32, "silu"),
        5000,
        gauss_newton=LevenbergMarquardt(200, backtracks=6, shrink=0.5, growth=15),
    ),
}


def published(method: str, optimiser: str | None = None) -> Recipe:
    """The paper's configuration, with another optimiser if one is given."""
    if method == "pinn" and optimiser in _PINNS:
        return _PINNS[optimiser]
    selected = _SELECTED[method]
    return replace(selected, optimiser=optimiser or selected.optimiser)
