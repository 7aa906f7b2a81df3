"""Numbers and counts that a user gives."""

import numbers
from typing import cast

from hybrid.errors import InputError


def finite_number(name: str, value: object) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not -1e300 < cast(float, value) < 1e300
    ):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def whole_number(name: str, value: object, least: int, most: int) -> int:
    number = finite_number(name, value)
    if not (least <= number <= most and number.is_integer()):
        raise InputError(
            f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.",
            "limit" if number > most else "bad-input",
        )
    return int(number)
