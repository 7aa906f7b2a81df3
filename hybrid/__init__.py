"""Normalized standing waves of nonlinear Schrödinger equations."""

import pkgutil
from typing import TYPE_CHECKING, Any

from hybrid.errors import HybridError, InputError, NoSolution, NotConverged, SolveError

__version__ = "0.1.0"

# Each name is imported on first use, so that `import hybrid` is instant and needs no optional package.
_HOMES = {
    "Problem": "hybrid.problem",
    "Solution": "hybrid.solution",
    "candidate": "hybrid.solution.candidate",
    "compare": "hybrid.solution.compare",
    "load": "hybrid.storage",
    "manufacture": "hybrid.problem.manufactured",
    "read_problem": "hybrid.problem.file",
    "solve": "hybrid.api",
    "solve_soliton": "hybrid.soliton",
    "verify": "hybrid.api",
}

__all__ = [
    "HybridError",
    "InputError",
    "NoSolution",
    "NotConverged",
    "Problem",
    "Solution",
    "SolveError",
    "__version__",
    "candidate",
    "compare",
    "load",
    "manufacture",
    "read_problem",
    "solve",
    "solve_soliton",
    "verify",
]

if TYPE_CHECKING:
    from hybrid.api import solve, verify
    from hybrid.problem import Problem
    from hybrid.problem.file import read_problem
    from hybrid.problem.manufactured import manufacture
    from hybrid.soliton import solve_soliton
    from hybrid.solution import Solution
    from hybrid.solution.candidate import candidate
    from hybrid.solution.compare import compare
    from hybrid.storage import load
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'hybrid' has no attribute {name!r}")
        return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")

    def __dir__() -> list[str]:
        return __all__
