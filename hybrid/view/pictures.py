"""Which pictures there are, and which library draws each."""

import io
import os
import sys
from importlib.util import find_spec
from typing import Any, Literal, get_args

from hybrid.errors import InputError
from hybrid.problem.potential import MissingPotential
from hybrid.problem.spelling import unknown_name
from hybrid.solution import Solution
from hybrid.view.frame import caption

# Each is a function of `charts`, and perhaps also of `scene`.
Kind = Literal["state", "profile", "fibre", "history"]

_SCENES = ("state",)
_FIGURE = {"figsize": (12, 4.8), "dpi": 110, "layout": "constrained"}


def picture(solution: Solution, kind: Kind = "state") -> bytes:
    """A PNG image, drawn without a screen."""
    if scene := _scene(solution, kind):
        return scene(solution, window=False)
    from matplotlib.figure import Figure

    stream = io.BytesIO()
    _chart(Figure(**_FIGURE), solution, kind).savefig(stream, format="png")
    return stream.getvalue()


def show(solution: Solution, kind: Kind = "state") -> None:
    """The same picture in a window, until that is closed."""
    if sys.platform == "linux" and not os.getenv("DISPLAY"):
        raise InputError(
            "A window needs a display, and DISPLAY is not set. Write the picture to a file instead."
        )
    if scene := _scene(solution, kind):
        scene(solution, window=True)
        return
    from matplotlib import pyplot

    _chart(pyplot.figure(**_FIGURE), solution, kind)
    pyplot.show()


def usual_kinds(solution: Solution) -> tuple[Kind, ...]:
    """The pictures that this solution has the data for."""
    available: dict[Kind, bool] = {
        "state": True,
        "profile": True,
        "fibre": not isinstance(solution.problem.potential, MissingPotential),
        "history": len(solution.history) > 1,
    }
    return tuple(kind for kind, possible in available.items() if possible)


def _scene(solution: Solution, kind: Kind) -> Any:
    if kind not in get_args(Kind):
        raise InputError(unknown_name("picture", kind, get_args(Kind)))
    if kind not in _SCENES or solution.problem.dim != 3 or find_spec("pyvista") is None:
        return None
    from hybrid.view import scene

    return getattr(scene, kind)


def _chart(figure: Any, solution: Solution, kind: Kind) -> Any:
    from hybrid.view import charts

    getattr(charts, kind)(figure, solution)
    figure.suptitle(caption(solution))
    return figure
