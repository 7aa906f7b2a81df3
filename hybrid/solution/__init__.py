"""What is answered: one result type for every method, and its checks."""

from hybrid.solution.profile import Extent, Profile
from hybrid.solution.solution import Solution

__all__ = ["Extent", "Profile", "Solution"]
