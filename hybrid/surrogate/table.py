"""Instances from a CSV file as spreadsheets write it, and predictions into one."""

import csv
import difflib
import io
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hybrid.arrays import Array
from hybrid.errors import InputError
from hybrid.surrogate.family import KEYS, Family, Range

MAX_BYTES = 100_000_000
MAX_LINES = 2**20  # of a spreadsheet

_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_MAYBE_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_WITH_UNIT = re.compile(r"(.+?)\s*[(\[].*[)\]]")

type Row = tuple[int, list[str]]  # with its line number


@dataclass(frozen=True)
class Table:
    values: dict[str, Array]  # the columns that name a number of the family
    notes: dict[str, list[str]]  # the user's other columns, which stay text


def read_table(file: Path, family: Family, given: Sequence[str] = ()) -> Table:
    """The first row that names a range is the header. Ranges that are `given` elsewhere need no column."""
    delimiter, header, rows = _rows(_text(file), file, family)
    known = [*family.names, *family.fixed()]
    names = [_recognised(cell, known) or cell for cell in header]
    _require_columns(file, names, family, given)
    for line, cells in rows:
        if any(cells[len(names) :]) or (delimiter == "," and _spills(cells, names, known)):
            raise InputError(
                f"Line {line} of {file} has more cells than the header. Write decimals with a point, as in 4.2."
            )
        cells += [""] * (len(names) - len(cells))
    if not rows:
        raise InputError(f"{file} has a header but no values. Add one row for each instance.")
    ranges = {each.name: each for each in family.ranges}
    values, notes = {}, {}
    for index, name in enumerate(names):
        column = [(line, cells[index]) for line, cells in rows]
        if name in known:
            values[name] = _numbers(column, name, ranges.get(name), file, delimiter)
        elif name or any(text for _, text in column):
            if not name and _splits_numbers(column, index, delimiter):
                raise InputError(
                    f"Column {index + 1} of {file} has no name. Name it, and write decimals with a point."
                )
            title = name if name and name not in notes else f"{name} column {index + 1}".strip()
            notes[title] = [text for _, text in column]
    return Table(values, notes)


def csv_bytes(columns: Mapping[str, Sequence[Any]]) -> bytes:
    stream = io.StringIO()
    csv.writer(stream).writerows(map(_inert, row) for row in [columns, *zip(*columns.values(), strict=True)])
    text = stream.getvalue()
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # without the mark, Excel garbles accents


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = (
        isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    )
    return f"'{cell}" if is_formula else cell


def _text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES or max(data.count(b"\n"), data.count(b"\r")) > MAX_LINES:
            raise InputError(
                f"{file} is past the limit of {MAX_BYTES:,} bytes or {MAX_LINES:,} lines. Split it.", "limit"
            )
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"The table {file} cannot be read: {error.strerror}.", "file") from None
    except UnicodeDecodeError:
        raise InputError(f'{file} is not UTF-8 text. Save it as "CSV UTF-8".') from None


def _rows(text: str, file: Path, family: Family) -> tuple[str, list[str], list[Row]]:
    """The delimiter, the header and the rows under it. The header is the row that names the most ranges."""

    def parsed(delimiter: str, limit: int | None = None) -> list[Row]:
        reader = csv.reader(io.StringIO(text[:limit], newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise InputError(
                f"Line {reader.line_num} of {file} is not CSV: {error}. Check its quotes."
            ) from None
        return [(line, cells) for line, cells in rows if any(cells)]

    def named(cells: list[str]) -> int:
        return len({_recognised(cell, family.names) for cell in cells} - {None})

    # The semicolon comes first: in a file of one column, a comma is a decimal sign.
    tries = [(sign, i, cells) for sign in ";\t,|" for i, (_, cells) in enumerate(parsed(sign, 50_000)[:50])]
    delimiter, index, header = max(tries, key=lambda each: named(each[2]), default=(",", 0, []))
    if not named(header):
        raise InputError(
            f"{file} has no header. Its first row must name the columns: {','.join(family.names)}"
        )
    rows = parsed(delimiter)
    for line, cells in rows[:index]:
        if sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= max(
            named(header), sum(map(bool, header)) - 1
        ):
            raise InputError(
                f"Line {line} of {file} has values above the header. Move the header to the top."
            )
    rows = rows[index + 1 :]
    for line, cells in rows:
        if any(len(cell.splitlines()) > 1 and cell.count(delimiter) >= len(header) - 1 > 0 for cell in cells):
            raise InputError(
                f"A quoted cell that ends on line {line} of {file} swallows other rows. Close its quote."
            )
    return delimiter, header, [(line, cells) for line, cells in rows if cells != header]


def _recognised(cell: str, known: Sequence[str]) -> str | None:
    """Case counts only where two names differ by it alone."""
    text = cell.lstrip("# ")
    alike = [name for name in known if name.casefold() == text.casefold()]
    return text if text in known else alike[0] if len(alike) == 1 else None


def _require_columns(file: Path, names: Sequence[str], family: Family, given: Sequence[str]) -> None:
    known = [*family.names, *family.fixed()]
    for title in names:
        bare = _WITH_UNIT.fullmatch(title)
        if bare and (meant := _recognised(bare[1], known)) and meant not in names:
            raise InputError(
                f"The column {title!r} of {file} would not be used, and hybrid converts no units. "
                f"Name it {meant!r} to use its numbers as they are, or give it another name."
            )
    for name in known:
        if names.count(name) + (name in given) > 1:
            raise InputError(f"{name} is given twice, in {file} or by an option. Give it once.")
    for name in family.names:
        if name not in names and name not in given:
            near = difflib.get_close_matches(
                name, [other for other in names if other not in family.names], n=1
            )
            option = f"--{name}" if name in KEYS else f"--param {name}=…"
            remedy = (
                f"Is {near[0]!r} meant? Rename it." if near else f"Add it, or give {option} for all rows."
            )
            raise InputError(f"{file} has no column {name!r}. {remedy}")


def _spills(cells: Sequence[str], names: Sequence[str], known: Sequence[str]) -> bool:
    """Whether a decimal comma may have pushed a row's empty last cell past the header, as in 0,5, under a,note."""
    return len(cells) > len(names) and any(
        name
        and name not in known
        and before.lstrip("+-−–").isdigit()
        and re.fullmatch(r"\d+([eE][-+]?\d+)?", cell)
        for name, (before, cell) in zip(names[1:], itertools.pairwise(cells), strict=False)
    )


def _splits_numbers(column: Sequence[tuple[int, str]], index: int, delimiter: str) -> bool:
    """Whether a nameless column may hold the digits after a decimal comma."""
    return delimiter == "," and index > 0 and any(text.isdigit() for _, text in column)


def _numbers(
    column: Sequence[tuple[int, str]], name: str, trained: Range | None, file: Path, delimiter: str
) -> Array:
    values = []
    for line, text in column:
        plain, place = text.replace("−", "-").replace("–", "-"), f" on line {line} of {file}"
        if not _NUMBER.fullmatch(plain):
            found = f"{text!r}, which is not a number" if text else "empty"
            raise InputError(
                f"{name}{place} is {found}. Write it as in 4, 0.5 or 1e-3, without a thousands sign."
            )
        value = float(plain.replace(",", "."))
        if trained is not None:
            may_group = _MAYBE_GROUPED.fullmatch(plain) and ("," in plain or delimiter != ",")
            if may_group and trained.holds(1000 * value):
                raise InputError(
                    f"{name}{place} is {text!r}, which may mean {value:g} or {1000 * value:g}. "
                    f"Write {1000 * value:g}, or add a zero for the decimal: {text}0."
                )
            if not trained.holds(value):
                raise trained.refusal(value, place)
        values.append(value)
    return np.array(values)
