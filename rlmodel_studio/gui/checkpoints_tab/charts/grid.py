"""Lays charts out in as many columns as suit the room, and scrolls when they no longer fit."""

import math
from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from rlmodel_studio.gui.checkpoints_tab.charts.chart import Chart

_LEAST_WIDTH, _LEAST_HEIGHT, _SCROLLED_HEIGHT, _GAP = 180, 120, 150, 4
_BEST_SHAPE = 1.3  # A chart's width over its height.


class ChartGrid(QScrollArea):
    """The charts in rows. The first takes the cells that would be left over."""

    def __init__(self) -> None:
        super().__init__()
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumSize(_LEAST_WIDTH, _LEAST_HEIGHT)
        self.board, self._charts = QWidget(), list[Chart]()
        self.setWidget(self.board)

    def set_charts(self, charts: Sequence[Chart]) -> None:
        self._charts = list(charts)
        before: QWidget = self
        for chart in charts:
            if chart.parent() is None:
                chart.setParent(self.board)
            self.setTabOrder(before, before := chart)
        self._arrange()
        for chart in charts:
            chart.show()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._arrange()

    def _arrange(self) -> None:
        count, width, height = max(len(self._charts), 1), self.width() + _GAP, self.height() + _GAP

        def size_with(columns: int) -> float:
            return min(width / columns / _BEST_SHAPE, height / math.ceil(count / columns))

        columns = max(range(1, min(max(width // _LEAST_WIDTH, 1), count) + 1), key=size_with)
        rows = math.ceil(count / columns)
        if must_scroll := height / rows < _LEAST_HEIGHT:
            width, height = width - self.verticalScrollBar().sizeHint().width() - _GAP, rows * _SCROLLED_HEIGHT
        self.board.resize(width - _GAP, height - _GAP)
        spare = rows * columns - count
        for index, chart in enumerate(self._charts):
            row, column = divmod(index + spare if index else 0, columns)
            left, right = (width * edge // columns for edge in (column, column + 1 + (0 if index else spare)))
            top, bottom = (height * edge // rows for edge in (row, row + 1))
            chart.setGeometry(left, top, right - left - _GAP, bottom - top - _GAP)
            chart.zooms_by_wheel = not must_scroll
