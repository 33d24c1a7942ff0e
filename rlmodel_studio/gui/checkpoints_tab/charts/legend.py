"""The legend of the dashboard: a list beside the charts, with each line's value."""

import re
from collections.abc import Mapping, Sequence

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPixmap
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from rlmodel_studio.gui.checkpoints_tab.charts.drawing import Series
from rlmodel_studio.gui.checkpoints_tab.charts.painting import small_font
from rlmodel_studio.gui.widgets.basics import tooltip
from rlmodel_studio.gui.widgets.cell_items import RIGHT

_KEY = Qt.ItemDataRole.UserRole
_SETTING = re.compile(r"(?:^| )([^\s=]+)=")


class Legend(QTreeWidget):
    """One line for each series. It scrolls, so it has room for any number of them."""

    pointed = Signal(str)  # A key, or nothing.
    chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._items: dict[str, QTreeWidgetItem] = {}
        self._shown: list[tuple[str, str, str]] = []
        self.setAccessibleName("Legend")
        self.setHeaderLabels(["", ""])
        self.setFont(small_font(self))
        for column in range(2):
            self.headerItem().setFont(column, self.font())
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # What sets a trial apart comes last.
        self.header().setTextElideMode(Qt.TextElideMode.ElideRight)
        self.headerItem().setTextAlignment(1, RIGHT)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setAllColumnsShowFocus(True)
        self.setIconSize(QSize(10, 10))
        self.setMouseTracking(True)
        self.setMinimumWidth(120)
        self.setStyleSheet("QTreeView::item { padding: 1px 0; } QHeaderView::section { padding: 4px 3px; }")
        self.itemEntered.connect(lambda item: self.pointed.emit(item.data(0, _KEY)))
        self.viewportEntered.connect(lambda: self.pointed.emit(""))
        self.itemClicked.connect(lambda item: self.chosen.emit(item.data(0, _KEY)))
        self.itemActivated.connect(lambda item: self.chosen.emit(item.data(0, _KEY)))

    def show_series(self, series: Sequence[Series], heading: str) -> None:
        # There is no room for each line to repeat the names of the settings, so the heading has them.
        keys = _SETTING.findall(series[0].name) if series else []
        keys = keys if len(keys) > 1 and len(series) > 1 else []
        self.headerItem().setText(0, " · ".join(keys) or heading)
        self.headerItem().setToolTip(0, tooltip(f"{heading}: {', '.join(keys)}" if keys else ""))
        shown = [(each.key, each.name, each.color) for each in series]
        if shown == self._shown:
            return
        position, self._shown, self._items = self.verticalScrollBar().value(), shown, {}
        self.clear()
        for key, name, color in shown:
            item = self._items[key] = QTreeWidgetItem([_values_only(name, keys), ""])
            swatch = QPixmap(10, 10)
            swatch.fill(QColor(color))
            item.setIcon(0, QIcon(swatch))
            item.setData(0, _KEY, key)
            item.setToolTip(0, tooltip(name))
            item.setTextAlignment(1, RIGHT)
        self.addTopLevelItems(list(self._items.values()))
        self.verticalScrollBar().setValue(position)

    def show_values(self, heading: str, values: Mapping[str, str]) -> None:
        self.headerItem().setText(1, heading)
        for key, item in self._items.items():
            item.setText(1, values.get(key, ""))
        widest = max([heading, "00,000", *values.values()], key=len)
        self.setColumnWidth(1, self.fontMetrics().horizontalAdvance(widest) + 14)

    def mark(self, key: str) -> None:
        """Shows which series stands out, and scrolls to it."""
        if item := self._items.get(key):
            if not item.isSelected():
                self.setCurrentItem(item)
        else:
            self.clearSelection()

    def leaveEvent(self, event: object) -> None:
        self.pointed.emit("")


def _values_only(name: str, keys: list[str]) -> str:
    """A name such as `#3 lr=0.1 seed=2` as `#3  0.1 · 2`, if it begins with these keys."""
    before, *parts = _SETTING.split(name)
    if not keys or parts[::2][: len(keys)] != keys:
        return name
    return f"{before}  {' · '.join(parts[1::2])}".strip()
