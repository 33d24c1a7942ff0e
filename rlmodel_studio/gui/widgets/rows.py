"""The content of a table as plain Python: cells, rows, the filter's language and CSV. Any thread may build it."""

import csv
import io
import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple


class FormattedNumber(NamedTuple):
    """A number that sorts and filters as `number`, but reads as `text`."""

    text: str
    number: float
    saves_number: bool = True  # Whether CSV gets the number, and not the text.


Cell = str | float | FormattedNumber | None

_COMPARISONS = {">=": operator.ge, "<=": operator.le, "!=": operator.ne, ">": operator.gt, "<": operator.lt}
_TERM = re.compile(r"(?:([^\s<>=!]+)\s*(>=|<=|!=|>|<|=)\s*)?([^\s<>=!]+)")


@dataclass(eq=False)
class Row:
    """One line of a table, with the lines below it."""

    cells: Sequence[Cell]
    value: Any = None  # What the row stands for.
    children: list["Row"] = field(default_factory=list)
    tip: str = ""
    is_dim: bool = False
    color: str | None = None  # Of a dot before the first cell.

    def set_cells(self, cells: Sequence[Cell]) -> None:
        self.cells = cells
        vars(self).pop("words", None)

    @cached_property
    def words(self) -> str:
        """The text that a filter searches."""
        return "\t".join(map(text_of, self.cells)).casefold()


def text_of(cell: Cell) -> str:
    if isinstance(cell, FormattedNumber):
        return cell.text
    if cell is None:
        return ""
    if isinstance(cell, str | bool):
        return str(cell)
    if math.isnan(cell):
        return "–"
    return f"{cell:,.0f}" if 1000 <= abs(cell) < 1e15 else f"{cell:.4g}"


def number_of(cell: Cell) -> float | None:
    if type(cell) is float:
        return cell
    if isinstance(cell, FormattedNumber):
        return cell.number
    return None if cell is None or isinstance(cell, str | bool) else cell


def row_filter(query: str, headers: Sequence[str]) -> Callable[[Row], bool]:
    """The test of a row for a query, all of whose terms must hold.

    A term is text to find, or a test of one column, such as `return>200`.
    """
    tests = [_term_test(found, headers) for found in _TERM.finditer(query.casefold())]
    if len(tests) == 1:  # The usual query, spared a generator for each of many thousand rows.
        return tests[0]
    return lambda row: all(test(row) for test in tests)


def _term_test(term: re.Match[str], headers: Sequence[str]) -> Callable[[Row], bool]:
    name, sign, wanted = term.groups()
    index = next(
        (i for i, header in enumerate(headers) if name in (header.casefold(), header.rpartition("/")[2])), None
    )
    if index is None:
        text = term[0] if name else wanted
        return lambda row: text in row.words
    compare, limit = _COMPARISONS.get(sign, operator.eq), None
    with suppress(ValueError):
        limit = float(wanted)

    def test(row: Row) -> bool:
        cell = row.cells[index] if index < len(row.cells) else None
        if (number := number_of(cell)) is None:
            return cell is not None and bool(compare(text_of(cell).casefold(), wanted))
        return limit is not None and bool(compare(number, limit))

    return test


def as_csv(lines: Iterable[Sequence[Cell]]) -> str:
    """The cells as CSV. Numbers keep every digit, and text that a spreadsheet would run gets a leading apostrophe."""

    def exact(cell: Cell) -> object:
        number, text = number_of(cell), text_of(cell)
        if number is not None and (not isinstance(cell, FormattedNumber) or cell.saves_number):
            return "" if math.isnan(number) else number
        return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else text

    out = io.StringIO()
    csv.writer(out).writerows(map(exact, cells) for cells in lines)
    return out.getvalue()
