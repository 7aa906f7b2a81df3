"""Messages for mistyped names."""

import difflib
from collections.abc import Iterable


def unknown_name(
    kind: str, name: object, known: Iterable[str], place: str = "", meant: str | None = None
) -> str:
    choices = list(known)
    nearest = [meant] if meant else difflib.get_close_matches(str(name).lower(), choices, n=1)
    remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {', '.join(choices)}."
    return f"Unknown {kind} {name!r}{place}. {remedy}"
