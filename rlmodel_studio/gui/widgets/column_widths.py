"""Sizes a table's columns by all their texts. Qt would measure only the rows that are near the view."""

from collections import defaultdict
from collections.abc import Sequence

from PySide6.QtGui import QStandardItem
from PySide6.QtWidgets import QTreeView

_WIDEST_COLUMN, _SHORT_COLUMN = 230, 125
_CELL_MARGINS, _HEADER_MARGINS, _DOT_WIDTH = 17, 18, 18
_MEASURED_CHARACTERS = 100
_AS_ZEROS = str.maketrans("123456789", "0" * 9)


class ColumnWidths:
    """The widths of one view's columns. The wide column takes the spare room, and long texts share a lack of it."""

    def __init__(self, view: QTreeView, wide_column: int) -> None:
        self._view, self._wide_column = view, wide_column
        self._widest: dict[int, int] = defaultdict(int)  # Of the texts so far, by column.
        self._measured: set[tuple[int, str]] = set()
        self._wanted: list[int] = []

    def clear(self) -> None:
        self._widest.clear()
        self._measured.clear()

    def measure(self, column: int, text: str, has_dot: bool, parent: QStandardItem) -> None:
        # Digits are all as wide, so most texts of a long column need not be measured.
        pattern = text[:_MEASURED_CHARACTERS].translate(_AS_ZEROS)
        if (column, pattern) in self._measured:
            return
        self._measured.add((column, pattern))
        width = self._view.fontMetrics().horizontalAdvance(pattern)
        if column == 0:
            width += _depth_below(parent) * self._view.indentation() + (_DOT_WIDTH if has_dot else 0)
        self._widest[column] = max(self._widest[column], width)

    def update(self, headers: Sequence[str]) -> None:
        """Sizes the columns by what has been measured."""
        self._wanted = []
        for column, header in enumerate(headers):
            width = self._widest[column] + _CELL_MARGINS
            if column == 0 and self._view.rootIsDecorated():
                width += self._view.indentation()
            # Not the header's own hint, which leaves room for a sort arrow in every column.
            heading = self._view.fontMetrics().horizontalAdvance(header) + _HEADER_MARGINS
            limit = 2 * _WIDEST_COLUMN if column == self._wide_column else _WIDEST_COLUMN
            self._wanted.append(min(max(width, heading), limit))
        self.fit_view()

    def fit_view(self) -> None:
        widths = [0 if self._view.isColumnHidden(column) else width for column, width in enumerate(self._wanted)]
        spare = self._view.viewport().width() - sum(widths)
        if spare < 0:
            slack = [max(width - self._least(column), 0) for column, width in enumerate(widths)]
            lost_share = min(-spare / max(sum(slack), 1), 1)
            widths = [int(width - own_slack * lost_share) for width, own_slack in zip(widths, slack, strict=True)]
        elif widths:
            widths[self._wide_column] += spare
        for column, width in enumerate(widths):
            if width:
                self._view.setColumnWidth(column, width)

    def _least(self, column: int) -> int:
        return _WIDEST_COLUMN if column == self._wide_column else _SHORT_COLUMN


def _depth_below(parent: QStandardItem) -> int:
    """How far a child of this item is indented. The model's own root lies in no row."""
    if parent.row() < 0:
        return 0
    return 2 if parent.parent() else 1
