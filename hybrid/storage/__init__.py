"""Folders of results, as plain data: docs/saved-format.md describes them. `hybrid.loading` rebuilds a solution."""

from hybrid.storage.folder import PICTURE, REPORT
from hybrid.storage.results import Contents, attach, require_room, save

__all__ = ["PICTURE", "REPORT", "Contents", "attach", "require_room", "save"]
