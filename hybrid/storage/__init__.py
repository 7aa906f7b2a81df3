"""Folders of results, as plain data: docs/saved-format.md describes them. `hybrid.loading` rebuilds a solution."""

import pkgutil
from typing import Any

from hybrid.storage.folder import PICTURE, REPORT
from hybrid.storage.results import Contents, attach, require_room, save

__all__ = ["PICTURE", "REPORT", "Contents", "attach", "require_room", "save"]


def load(path: Any) -> Any:  # TEMPORARY: until api.py and surrogate/pairs.py import hybrid.loading
    return pkgutil.resolve_name("hybrid.loading:load")(path)
