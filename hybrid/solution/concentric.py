"""When one radius tells everything about a profile in a potential."""

import numpy as np

from hybrid.landscape.survey import Landscape
from hybrid.solution.profile import Profile

_ROUNDING = 1e-12  # of the length and the coordinates: centres that are nearer differ by floating-point error


def concentric(profile: Profile, landscape: Landscape, length: float) -> bool:
    """Whether the profile, of about this length, and V are both radial about the same point, to rounding."""
    middle = profile.center if landscape.constant else landscape.radial_center
    if not profile.radial or middle is None:
        return False
    return bool(np.linalg.norm(middle - profile.center) <= _ROUNDING * (length + np.linalg.norm(middle)))
