"""The one table and tree widget: sortable, filterable, and saved as CSV.

It shows `Row`s through Qt's own item model. A model written in Python would need the interpreter for every cell that
is painted, and would stall whenever a background thread is busy. A row's children get items when it is first expanded.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from PySide6.QtCore import QItemSelectionModel, QModelIndex, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap, QResizeEvent, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QApplication, QTreeView

from rlmodel_studio.gui.widgets.basics import add_action, tooltip
from rlmodel_studio.gui.widgets.rows import Cell, Row, as_csv, number_of, row_filter, text_of
from rlmodel_studio.gui.widgets.saving import save_as

_SORT_KEY, _ROW_ID = Qt.ItemDataRole.UserRole + 1, Qt.ItemDataRole.UserRole + 2
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_DIM = QColor("#8a93a1")
_WIDEST_COLUMN, _SHORT_COLUMN = 230, 125
_CELL_MARGINS, _DOT_WIDTH = 17, 18
_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_ROWS_A_TURN = 100


class RowTable(QTreeView):
    chosen = Signal()  # The user changed the selection.

    def __init__(self, name: str, headers: Sequence[str], is_tree: bool = False, wide_column: int = 0) -> None:
        super().__init__()
        self._model = QStandardItemModel(self)
        self._model.setSortRole(_SORT_KEY)
        self._items: dict[Row, QStandardItem] = {}  # The first cell of each row that has been given items.
        self._by_id: dict[str, Row] = {}
        self._selected: list[Row] | None = None
        self._unfilled: set[Row] = set()
        self._hidden: set[Row] = set()  # By the filter.
        self._discarded: list[QStandardItem] = []
        self._disposal = QTimer(self, interval=10)
        self._disposal.timeout.connect(self._dispose)
        self._query, self._is_quiet = "", False
        self._wide_column, self._widths = wide_column, list[int]()
        self._widest: dict[int, int] = defaultdict(int)  # Text so far, by column. Qt would measure only some rows.
        self._measured: set[tuple[int, str]] = set()
        self.rows: list[Row] = []
        self.setModel(self._model)
        self.set_headers(headers)
        self.setAccessibleName(name)
        self.setHorizontalScrollMode(QTreeView.ScrollMode.ScrollPerPixel)
        self.setRootIsDecorated(is_tree)
        self.setIndentation(18)
        self.setIconSize(QSize(12, 12))
        self.setUniformRowHeights(True)
        self.setAlternatingRowColors(True)
        self.setAllColumnsShowFocus(True)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setEditTriggers(QTreeView.EditTrigger.NoEditTriggers)
        self.header().setStretchLastSection(False)
        self.header().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        add_action(self, "Copy", self.copy, "Ctrl+C").setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        add_action(self, "Save table as CSV…", self.save_csv)
        self.expanded.connect(lambda index: self._fill(self._row_at(index)))
        self.selectionModel().selectionChanged.connect(self._note_selection)

    def set_headers(self, headers: Sequence[str]) -> None:
        self.headers = list(headers)
        self._model.setColumnCount(len(headers))
        self._model.setHorizontalHeaderLabels(self.headers)

    def set_rows(self, rows: Iterable[Row]) -> None:
        self._quietly(self.clearSelection)
        self._quietly(self._empty)
        self._items, self._by_id, self._unfilled, self._hidden, self.rows = {}, {}, set(), set(), []
        self._widest.clear()
        self._measured.clear()
        for row in rows:
            self.add(row)
        self.tidy()

    def add(self, row: Row, parent: Row | None = None) -> None:
        """Call `tidy` after a series of changes."""
        (parent.children if parent else self.rows).append(row)
        if parent is None or (parent in self._items and parent not in self._unfilled):
            self._create(row, self._items[parent] if parent else self._model.invisibleRootItem())

    def remove(self, row: Row, parent: Row | None = None) -> None:
        (parent.children if parent else self.rows).remove(row)
        if item := self._items.get(row):
            for gone, _ in _descend([row]):
                self._items.pop(gone, None)
                self._by_id.pop(str(id(gone)), None)
            self._quietly(lambda: self._model.removeRow(item.row(), item.index().parent()))

    def rewrite(self, row: Row, cells: Sequence[Cell]) -> None:
        """Shows a row's new cells, colour or tip."""
        old, row.cells = row.cells, cells
        vars(row).pop("words", None)
        if first := self._items.get(row):
            parent = first.parent() or self._model.invisibleRootItem()
            first_was_dim = first.data(Qt.ItemDataRole.ForegroundRole) is not None
            self._write(first, row, 0, parent)
            for column in range(1, len(cells)):
                if column >= len(old) or old[column] != cells[column] or row.is_dim or first_was_dim:
                    parent.setChild(first.row(), column, self._write(QStandardItem(), row, column, parent))

    def tidy(self) -> None:
        """Sorts, filters and sizes the columns again."""
        if (column := self.header().sortIndicatorSection()) in range(len(self.headers)):
            self._model.sort(column, self.header().sortIndicatorOrder())
        if self._query:
            self.filter(self._query)
        sample = [row for row, _ in _descend(self.rows[:3], limit=3)]
        self._widths = []
        for column in range(len(self.headers)):
            cells = (row.cells[column] for row in sample if column < len(row.cells))
            if any(number_of(cell) is not None for cell in cells):
                self._model.horizontalHeaderItem(column).setTextAlignment(_RIGHT)
            # Not the header's own hint, which leaves room for a sort arrow in every column.
            heading = self.fontMetrics().horizontalAdvance(self.headers[column]) + 18
            arrow = self.indentation() * self.rootIsDecorated() * (column == 0)
            width = max(self._widest[column] + arrow + _CELL_MARGINS, heading)
            self._widths.append(min(width, _WIDEST_COLUMN * (2 if column == self._wide_column else 1)))
        self._stretch()

    def filter(self, query: str) -> None:
        """Keeps the rows that match, with what is above them and what is below them."""
        self._query, matches = query, row_filter(query, self.headers)

        def keep(row: Row, is_below_match: bool) -> bool:
            is_match = is_below_match or matches(row)
            if row in self._unfilled:
                is_kept = is_match or any(map(matches, row.children))
            else:
                is_kept = any([keep(child, is_match) for child in row.children]) or is_match  # noqa: C419
            if (row in self._hidden) == is_kept:
                self._hidden ^= {row}
                index = self._items[row].index()
                self.setRowHidden(index.row(), index.parent(), not is_kept)
            return is_kept

        for row in self.rows:
            keep(row, False)

    def holds(self, row: Row) -> bool:
        return row in self._items

    def is_shown(self, row: Row) -> bool:
        return row not in self._hidden

    def selected_rows(self) -> list[Row]:
        if self._selected is None:
            # Whole rows are always selected. Qt's selectedRows would check that, cell by cell.
            ids = (
                self._model.index(place, 0, span.parent()).data(_ROW_ID)
                for span in self.selectionModel().selection().toList()
                for place in range(span.top(), span.bottom() + 1)
            )
            self._selected = [row for row in map(self._by_id.get, dict.fromkeys(ids)) if row]
        return [row for row in self._selected if self.is_shown(row)]

    def find_row(self, is_wanted: Callable[[Any], bool]) -> Row | None:
        return next((row for row, _ in _descend(self.rows) if is_wanted(row.value)), None)

    def select(self, wanted: Row | None) -> None:
        """Selects a row and scrolls to it, without emitting `chosen`."""
        for parent in next((parents for row, parents in _descend(self.rows) if row is wanted), ()):
            self.expand_row(parent)
        index = self._items[wanted].index() if wanted else QModelIndex()
        flags = QItemSelectionModel.SelectionFlag.ClearAndSelect | QItemSelectionModel.SelectionFlag.Rows
        self._quietly(lambda: self.selectionModel().setCurrentIndex(index, flags))

    def expand_row(self, row: Row) -> None:
        self._fill(row)
        self.expand(self._items[row].index())

    def rect_of(self, row: Row) -> Any:
        return self.visualRect(self._items[row].index())

    def copy(self) -> None:
        lines = ("\t".join(map(text_of, row.cells)) for row in self.selected_rows() or self._shown_rows())
        QApplication.clipboard().setText("\n".join(lines))

    def save_csv(self) -> None:
        text = as_csv([self.headers, *(row.cells for row in self._shown_rows())])
        save_as(self, self.accessibleName(), {"csv": "CSV table"}, lambda _: text.encode(errors="replace"))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._stretch()

    def _empty(self) -> None:
        """Deleting thousands of items in one go would stall the window, so large branches are only hidden for now."""
        large = [item for row in self.rows if (item := self._items[row]).rowCount() > _ROWS_A_TURN]
        if not (large or self._discarded):
            self._model.removeRows(0, self._model.rowCount())
            return
        for row in self.rows:
            self._discarded.append(self._items[row])
            self.setRowHidden(self._items[row].row(), QModelIndex(), True)
        self._disposal.start()

    def _dispose(self) -> None:
        item = self._discarded[-1]
        if item.rowCount() > _ROWS_A_TURN:
            item.removeRows(item.rowCount() - _ROWS_A_TURN, _ROWS_A_TURN)
        else:
            self._quietly(lambda: self._model.removeRow(self._discarded.pop().row()))
        if not self._discarded:
            self._disposal.stop()

    def _stretch(self) -> None:
        """The wide column takes the spare room. Where there is none, the long texts share the loss."""
        spare = self.viewport().width() - sum(self._widths)
        slack = [
            max(width - (_WIDEST_COLUMN if column == self._wide_column else _SHORT_COLUMN), 0)
            for column, width in enumerate(self._widths)
        ]
        loss = min(max(-spare, 0) / max(sum(slack), 1), 1)
        for column, width in enumerate(self._widths):
            self.setColumnWidth(
                column, int(width - slack[column] * loss) + max(spare, 0) * (column == self._wide_column)
            )

    def _shown_rows(self, rows: list[Row] | None = None) -> Iterator[Row]:
        rows = self.rows if rows is None else rows
        for row in sorted(rows, key=lambda row: self._items[row].row() if row in self._items else 0):
            if self.is_shown(row):
                yield row
                yield from self._shown_rows(row.children)

    def _row_at(self, index: QModelIndex) -> Row:
        return self._by_id[index.siblingAtColumn(0).data(_ROW_ID)]

    def _create(self, row: Row, parent: QStandardItem) -> None:
        items = [self._write(QStandardItem(), row, column, parent) for column in range(len(row.cells))]
        items += [QStandardItem() for _ in self.headers[len(items) :]]
        items[0].setData(str(id(row)), _ROW_ID)
        self._items[row], self._by_id[str(id(row))] = items[0], row
        if row.children:
            items[0].setRowCount(1)  # Enough for Qt to draw the arrow.
            items[0].setColumnCount(1)
            self._unfilled.add(row)
        parent.appendRow(items)

    def _write(self, item: QStandardItem, row: Row, column: int, parent: QStandardItem) -> QStandardItem:
        text = text_of(row.cells[column])
        # Digits are all as wide, so most texts of a long column need not be measured.
        if (pattern := (column, text[:100].translate(_AS_ZEROS))) not in self._measured:
            self._measured.add(pattern)
            width = self.fontMetrics().horizontalAdvance(pattern[1])
            if column == 0:
                depth = 0 if parent.row() < 0 else 2 if parent.parent() else 1
                width += _DOT_WIDTH * bool(row.color) + depth * self.indentation()
            self._widest[column] = max(self._widest[column], width)
        return _with_cell(item, row, column, text)

    def _fill(self, row: Row) -> None:
        if row in self._unfilled:
            self._unfilled.remove(row)
            item = self._items[row]
            for child in row.children:
                self._create(child, item)
            item.removeRow(0)
            if (column := self.header().sortIndicatorSection()) in range(len(self.headers)):
                item.sortChildren(column, self.header().sortIndicatorOrder())
            if self._query:
                self.filter(self._query)

    def _note_selection(self) -> None:
        self._selected = None
        if not self._is_quiet:
            self.chosen.emit()

    def _quietly(self, change: Callable[[], object]) -> None:
        self._is_quiet = True
        try:
            change()
        finally:
            self._is_quiet = False


def _descend(
    rows: list[Row], parents: tuple[Row, ...] = (), limit: int | None = None
) -> Iterator[tuple[Row, tuple[Row, ...]]]:
    for row in rows[:limit]:
        yield row, parents
        if row.children:
            yield from _descend(row.children, (*parents, row), limit)


def _with_cell(item: QStandardItem, row: Row, column: int, text: str) -> QStandardItem:
    number = number_of(row.cells[column])
    item.setText(text)
    if number is None:
        item.setData(text.casefold(), _SORT_KEY)
    else:
        item.setData(-math.inf if math.isnan(number) else float(number), _SORT_KEY)
        item.setTextAlignment(_RIGHT)
    if column == 0 or len(text) > 20:
        item.setToolTip(tooltip((row.tip if column == 0 else "") or text))
    if column == 0:
        item.setData(_dot(row.color) if row.color else None, Qt.ItemDataRole.DecorationRole)
    if column == 0 or row.is_dim:  # The other columns' items are new.
        item.setData(_DIM if row.is_dim else None, Qt.ItemDataRole.ForegroundRole)
    return item


@cache
def _dot(color: str) -> QIcon:
    pixmap = QPixmap(36, 36)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(color))
        painter.drawEllipse(4, 4, 28, 28)
    return QIcon(pixmap)
