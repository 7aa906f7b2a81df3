"""A solution's profile, sampled on a mesh and verified by finite elements."""

import hybrid.mesh.runtime  # noqa: F401 (before DOLFINx)
from hybrid.bridge.fields import Fields
from hybrid.bridge.verification import Verification, verify

__all__ = ["Fields", "Verification", "verify"]
