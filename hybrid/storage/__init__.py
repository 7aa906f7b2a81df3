"""One folder for each solution. docs/saved-format.md describes it."""

from hybrid.storage.folder import PICTURE, REPORT
from hybrid.storage.results import attach, load, require_room, save

__all__ = ["PICTURE", "REPORT", "attach", "load", "require_room", "save"]
