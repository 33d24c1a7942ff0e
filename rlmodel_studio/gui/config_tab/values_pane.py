"""Every setting of a config as it takes effect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QHeaderView, QWidget

from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import column, row, search_box
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable

if TYPE_CHECKING:
    from rlmodel_studio.workflows.config_editing import ShownValue

_LONGEST_VALUE = 200


class ValuesPane(QWidget):
    """A searchable tree of the settings beside their defaults. It is filled only while it is visible."""

    def __init__(self, go_to: Callable[[int], None]) -> None:
        super().__init__()
        self._values: Sequence[ShownValue] = ()
        self._is_stale = False
        self.table = RowTable("Effective values", ["Setting", "Value", "Default"], is_tree=True, wide_column=1)
        self.table.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.search = search_box("Search settings", "Search settings", self._filter, "Ctrl+Shift+F")
        self.changed_only = QCheckBox("Changed only")
        self.changed_only.toggled.connect(self._fill)
        self.table.clicked.connect(self._visit)
        self._go_to = go_to
        column(row(self.search, self.changed_only), self.table, on=self, margin=6)

    def show_values(self, values: Sequence[ShownValue]) -> None:
        self._values, self._is_stale = values, True
        if self.isVisible():
            self._fill()

    def _visit(self) -> None:
        if line := next((row.value for row in self.table.selected_rows()), None):
            self._go_to(line)

    def showEvent(self, event: QShowEvent) -> None:
        if self._is_stale:
            self._fill()

    def _filter(self, query: str) -> None:
        self.table.filter(query)
        for shown in self.table.rows:
            if shown.children and (query or not shown.is_dim) and self.table.is_shown(shown):
                self.table.expand_row(shown)

    def _fill(self) -> None:
        self._is_stale, position = False, self.table.verticalScrollBar().value()
        self.table.set_rows(self._rows(self._values))
        self._filter(self.search.text())
        self.table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Interactive)
        self.table.setColumnWidth(0, self.table.viewport().width() // 2)
        self.table.verticalScrollBar().setValue(position)

    def _rows(self, values: Sequence[ShownValue]) -> list[Row]:
        """The rows of these values, with the changed ones first. Each stands for the line that gives it."""
        shown = [value for value in values if value.differs]
        if not self.changed_only.isChecked():
            shown += [value for value in values if not value.differs]
        rows = []
        for value in shown:
            text = "" if value.children else value.text[:_LONGEST_VALUE]
            default = value.default[:_LONGEST_VALUE] if value.differs and not value.children else ""
            color = colors().link if value.differs else None
            children = self._rows(value.children)
            rows.append(Row([value.name, text, default], value.line, children, is_dim=not value.differs, color=color))
        return rows
