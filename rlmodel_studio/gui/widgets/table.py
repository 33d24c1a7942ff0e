"""The one table and tree widget: sortable, filterable, and saved as CSV.

It shows `Row`s through Qt's own item model. A model written in Python would need the interpreter for every cell that
is painted, and would stall whenever a background thread is busy. A row's children get items when it is first expanded.
Rows are sorted and filtered once after a series of changes, where a QSortFilterProxyModel would at each changed cell.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from PySide6.QtCore import QItemSelectionModel, QModelIndex, QRect, QSize, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent, QResizeEvent, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QApplication, QTreeView

from rlmodel_studio.gui.pacing.turns import Stepper
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import add_action
from rlmodel_studio.gui.widgets.cell_items import RIGHT, SORT_KEY, fill_item, is_dim
from rlmodel_studio.gui.widgets.column_widths import ColumnWidths
from rlmodel_studio.gui.widgets.rows import Cell, Row, as_csv, number_of, row_filter, text_of
from rlmodel_studio.gui.widgets.saving import save_as

_ROW_ID = SORT_KEY + 1
_ROWS_A_TURN = 100


class RowTable(QTreeView):
    """A view of Rows, as a table or as a tree."""

    chosen = Signal()  # The user changed the selection.

    def __init__(self, name: str, headers: Sequence[str], is_tree: bool = False, wide_column: int = 0) -> None:
        super().__init__()
        self._model = QStandardItemModel(self)
        self._model.setSortRole(SORT_KEY)
        self._items: dict[Row, QStandardItem] = {}  # The first cell of each row that has been given items.
        self._by_id: dict[str, Row] = {}
        self._selected: list[Row] | None = None
        self._unfilled: set[Row] = set()  # Those whose children have no items yet.
        self._hidden: set[Row] = set()  # By the filter.
        self._discarded: list[QStandardItem] = []  # Hidden, and waiting to be deleted.
        self._disposal = Stepper(self, pause_ms=10)
        self._query, self._is_quiet = "", False
        self._widths = ColumnWidths(self, wide_column)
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
        with self._quietly():
            self.clearSelection()
            self._empty()
        self._items, self._by_id, self._unfilled, self._hidden, self.rows = {}, {}, set(), set(), []
        self._widths.clear()
        for row in rows:
            self.add(row)
        self.tidy()

    def add(self, row: Row, parent: Row | None = None) -> None:
        """Adds a row at the top level, or below `parent`. Call `tidy` after a series of changes."""
        (parent.children if parent else self.rows).append(row)
        if parent is None or (parent in self._items and parent not in self._unfilled):
            self._create(row, self._items[parent] if parent else self._model.invisibleRootItem())

    def remove(self, row: Row, parent: Row | None = None) -> None:
        (parent.children if parent else self.rows).remove(row)
        if item := self._items.get(row):
            for gone, _ in _descend([row]):
                self._items.pop(gone, None)
                self._by_id.pop(str(id(gone)), None)
            with self._quietly():
                self._model.removeRow(item.row(), item.index().parent())

    def rewrite(self, row: Row, cells: Sequence[Cell]) -> None:
        """Shows a row's new cells, colour or tip."""
        old = row.cells
        row.set_cells(cells)
        if first := self._items.get(row):
            parent = first.parent() or self._model.invisibleRootItem()
            may_change_colour = row.is_dim or is_dim(first)
            self._write(first, row, 0, parent)
            for column in range(1, len(cells)):
                if may_change_colour or column >= len(old) or old[column] != cells[column]:
                    parent.setChild(first.row(), column, self._write(QStandardItem(), row, column, parent))

    def tidy(self) -> None:
        """Sorts, filters and sizes the columns again."""
        self._sort_and_filter(self._model.invisibleRootItem())
        sample = [row for row, _ in _descend(self.rows, limit=3)]
        for column in range(len(self.headers)):
            cells = (row.cells[column] for row in sample if column < len(row.cells))
            if any(number_of(cell) is not None for cell in cells):
                self._model.horizontalHeaderItem(column).setTextAlignment(RIGHT)
        self._widths.update(self.headers)

    def filter(self, query: str) -> None:
        """Keeps the rows that match, with what is above them and what is below them."""
        self._query, matches = query, row_filter(query, self.headers)

        def keep(row: Row, is_below_match: bool) -> bool:
            is_kept = is_match = is_below_match or matches(row)
            if row in self._unfilled:
                is_kept = is_match or any(map(matches, row.children))
            else:
                for child in row.children:
                    is_kept |= keep(child, is_match)
            if is_kept != self.is_shown(row):
                self._set_shown(row, is_kept)
            return is_kept

        for row in self.rows:
            keep(row, False)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._hidden and self.rows and self._hidden.issuperset(self.rows):
            painter = QPainter(self.viewport())
            painter.setPen(colors().muted)
            painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, f"No row matches “{self._query}”.")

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
        with self._quietly():
            self.selectionModel().setCurrentIndex(index, flags)

    def expand_row(self, row: Row) -> None:
        self._fill(row)
        self.expand(self._items[row].index())

    def rect_of(self, row: Row) -> QRect:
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
            self._widths.fit_view()

    def _sort_and_filter(self, parent: QStandardItem) -> None:
        column = self.header().sortIndicatorSection()
        if 0 <= column < len(self.headers):
            parent.sortChildren(column, self.header().sortIndicatorOrder())
        if self._query:
            self.filter(self._query)

    def _set_shown(self, row: Row, is_shown: bool) -> None:
        if is_shown:
            self._hidden.remove(row)
        else:
            self._hidden.add(row)
        index = self._items[row].index()
        self.setRowHidden(index.row(), index.parent(), not is_shown)

    def _empty(self) -> None:
        """Removes all rows. Deleting thousands in one go would stall the window, so they are hidden and go later."""
        has_large_branch = any(self._items[row].rowCount() > _ROWS_A_TURN for row in self.rows)
        if not (has_large_branch or self._discarded):
            self._model.removeRows(0, self._model.rowCount())
            return
        for row in self.rows:
            self._discarded.append(self._items[row])
            self.setRowHidden(self._items[row].row(), QModelIndex(), True)
        self._disposal.start(self._disposal_steps())

    def _disposal_steps(self) -> Iterator[None]:
        while self._discarded:
            yield
            item = self._discarded[-1]
            if item.rowCount() > _ROWS_A_TURN:
                item.removeRows(item.rowCount() - _ROWS_A_TURN, _ROWS_A_TURN)
            else:
                with self._quietly():
                    self._model.removeRow(self._discarded.pop().row())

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
        self._widths.measure(column, text, row.color is not None, parent)
        fill_item(item, row, column, text)
        return item

    def _fill(self, row: Row) -> None:
        if row in self._unfilled:
            self._unfilled.remove(row)
            item = self._items[row]
            for child in row.children:
                self._create(child, item)
            item.removeRow(0)
            self._sort_and_filter(item)

    def _note_selection(self) -> None:
        self._selected = None
        if not self._is_quiet:
            self.chosen.emit()

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """Keeps `chosen` from being emitted for changes that the program makes."""
        self._is_quiet = True
        try:
            yield
        finally:
            self._is_quiet = False


def _descend(
    rows: list[Row], parents: tuple[Row, ...] = (), limit: int | None = None
) -> Iterator[tuple[Row, tuple[Row, ...]]]:
    """Each row and all below it, with the rows above it. With `limit`, only that many of each level."""
    for row in rows[:limit]:
        yield row, parents
        if row.children:
            yield from _descend(row.children, (*parents, row), limit)
