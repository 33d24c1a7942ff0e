"""The table of the library's models, each with what was made from it below it."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication

from rlmodel_studio.files.sizes import size_text
from rlmodel_studio.gui.widgets.basics import add_action
from rlmodel_studio.gui.widgets.rows import Cell, FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.workflows.library.browsing import short_title

if TYPE_CHECKING:
    from rlmodel_studio.catalog.records import Entry, Relative

# Each heading, with the library's name for the order by it.
COLUMNS = {
    "Model": "name",
    "Labels": "labels",
    "Algorithm": "algorithm",
    "Environment": "env",
    "Iteration": "iteration",
    "Return": "return",
    "Evaluation": "evaluation",
    "Size": "size",
    "Date": "date",
}
RELATIONS = {"export": "Export", "upgrade": "Upgrade", "import": "Import", "training": "Trained on"}


class ModelTable(RowTable):
    """A row's value is an Entry, or below one a Relative."""

    def __init__(self) -> None:
        super().__init__("Models", list(COLUMNS), is_tree=True)
        self.setExpandsOnDoubleClick(False)
        self.setTextElideMode(Qt.TextElideMode.ElideLeft)  # The trial and the checkpoint come last.
        add_action(self, "Copy path", self._copy_path)
        add_action(self, "Show in folder", self._show_in_folder)

    @property
    def order(self) -> tuple[str, bool] | None:
        """The order that the user has chosen, and whether it descends."""
        column, header = self.header().sortIndicatorSection(), self.header()
        is_descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        return (list(COLUMNS.values())[column], is_descending) if 0 <= column < len(COLUMNS) else None

    @property
    def selected(self) -> Entry | Relative | None:
        return next((row.value for row in self.selected_rows()), None)

    def show_rows(self, rows: Sequence[Row], wanted_path: str | None) -> None:
        """Shows these rows, with the one at a path selected, and scrolled as before."""
        was_selected, position = self.selected, self.verticalScrollBar().value()
        self.set_rows(rows)
        for row in rows:
            if row.children:
                self.expand_row(row)
        self.tidy()
        self.doItemsLayout()
        self.verticalScrollBar().setValue(position)
        path = wanted_path or (was_selected.path if was_selected else None)
        self.setAutoScroll(wanted_path is not None)
        self.select(self.find_row(lambda value: value.path == path))
        self.setAutoScroll(True)

    def _copy_path(self) -> None:
        if self.selected:
            QApplication.clipboard().setText(self.selected.path)

    def _show_in_folder(self) -> None:
        if self.selected:
            show_in_folder(self.selected.path)


def show_in_folder(path: str) -> None:
    """Has the file manager show the folder at a path, or else the nearest one above it."""
    if "://" not in path:
        while not os.path.isdir(path) and path != os.path.dirname(path):
            path = os.path.dirname(path)
        QDesktopServices.openUrl(QUrl.fromLocalFile(path))


def entry_row(entry: Entry) -> Row:
    """The row of a model. Any thread may build it."""
    state = " (missing)" if entry.missing else " (duplicate)" if entry.duplicates else ""
    evaluation = entry.evaluation
    numbers = entry.iteration, entry.score, evaluation and evaluation.mean
    cells: list[Cell] = [
        f"{'★ ' if entry.star else ''}{entry.name or short_title(entry.path)}{state}",
        " ".join([*(f"@{alias}" for alias in entry.aliases), *entry.tags]),
        entry.facts.algorithm,
        entry.facts.env or ("" if entry.kind == "checkpoint" else f"({entry.kind})"),
        *(math.nan if number is None else number for number in numbers),
        math.nan if entry.bytes is None else FormattedNumber(size_text(entry.bytes), entry.bytes),
        day(entry.modified),
    ]
    return Row(cells, entry, [_relative_row(each) for each in entry.derived], entry.path, is_dim=entry.missing)


def _relative_row(relative: Relative) -> Row:
    name = (
        f"{RELATIONS[relative.relation]}: {os.path.basename(relative.path)}{' (missing)' if relative.missing else ''}"
    )
    cells: list[Cell] = [name, relative.detail, *[None] * (len(COLUMNS) - 3), day(relative.at)]
    return Row(cells, relative, tip=relative.path, is_dim=relative.missing)


def day(seconds: float | None) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds)) if seconds else ""
