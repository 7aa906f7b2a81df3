"""What is asked. Nothing here knows a discretisation."""

from hybrid.problem.problem import Problem
from hybrid.problem.settings import Settings

__all__ = ["Problem", "Settings"]
