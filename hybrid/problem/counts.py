"""Counts that a user gives."""

from hybrid.errors import InputError
from hybrid.problem.problem import finite_number


def whole_number(name: str, value: object, least: int, most: int) -> int:
    number = finite_number(name, value)
    if not (least <= number <= most and number.is_integer()):
        raise InputError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return int(number)
