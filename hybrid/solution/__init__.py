"""What is answered: one result type for every method, and its checks."""

from hybrid.solution.extent import Extent
from hybrid.solution.profile import Profile
from hybrid.solution.solution import Attempt, Solution

__all__ = ["Attempt", "Extent", "Profile", "Solution"]
