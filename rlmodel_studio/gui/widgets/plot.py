"""A pyqtgraph plot that follows the theme, labels its axes, reads out what is under the cursor, and can be saved."""

import html
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QSizePolicy, QWidget

from rlmodel_studio.gui.pacing.late_imports import pyqtgraph
from rlmodel_studio.gui.theme import ThemeColors, colors
from rlmodel_studio.gui.widgets.basics import add_action, column, label, row, tool_button
from rlmodel_studio.gui.widgets.saving import save_picture

Ticks = list[tuple[float, list[float]]]  # For each level, its spacing and its places.
_MOST_POINTS = 600  # About what a plot has pixels for, and few enough to paint in milliseconds.


class Plot(QWidget):
    """A plot below a line of controls.

    Its canvas is built on first use: pyqtgraph and ten canvases would double the time until the window shows.
    """

    def __init__(self, name: str, *controls: QWidget) -> None:
        """`controls` go in the line above the plot."""
        super().__init__()
        self.name = name
        self._view: Any = None
        self._theme: ThemeColors | None = None
        self._axes: tuple[str, str, bool] | None = None
        self._counting_sides: set[str] = set()
        self._thinned: list[tuple[Any, Any, Any, Any]] = []  # Lines with all their points, and those of their outline.
        self.describe: Callable[[float, float], str] | None = None  # What is at a point of the plot.
        self.readout = label(tone="muted")
        self.readout.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.readout.setIndent(8 if controls else 0)
        self._save = tool_button("Save picture…", "save", self.save)
        top = row(*controls, self.readout, tool_button("Show all", "fit", self.fit), self._save)
        top.setSpacing(6)
        top.setStretchFactor(self.readout, 1)
        self._frame = QWidget()
        self._frame.setMinimumSize(160, 110)
        column(top, self._frame, on=self, grow=self._frame).setSpacing(2)

    @property
    def view(self) -> Any:
        self.build()
        return self._view

    @property
    def item(self) -> Any:
        return self.view.getPlotItem()

    @property
    def legend(self) -> Any:
        return self.item.legend

    def build(self) -> None:
        if self._view is not None:
            return
        view = self._view = pyqtgraph().PlotWidget(self._frame, enableMenu=False)
        view.setAccessibleName(self.name)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        add_action(view, "Show all", self.fit)
        add_action(view, "Save picture…", self.save)
        view.scene().sigMouseMoved.connect(self._read_out)
        self.item.hideButtons()
        self.item.layout.setContentsMargins(4, 10, 14, 4)
        self.item.addLegend(offset=(8, 4), verSpacing=-6)
        for side in ("left", "bottom"):
            axis = self.item.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setStyle(maxTickLevel=1, maxTextLevel=1)
            axis.tickValues = partial(self._ticks, side, axis.tickValues)
        self.item.vb.sigXRangeChanged.connect(lambda: self._refine())
        self.configure()
        self._recolor()
        column(view, on=self._frame)
        self.setTabOrder(self._save, view)

    def configure(self) -> None:
        """Sets up a new canvas. A kind of plot overrides it."""

    def count_along_x(self) -> None:
        """Says that the x axis counts, as iterations do. It then has ticks only at whole numbers from 0."""
        self._counting_sides.add("bottom")

    def count_along_y(self) -> None:
        self._counting_sides.add("left")

    def start(self, x_label: str, y_label: str, grid: bool = True, keep_view: bool = False) -> None:
        """Empties the plot for a new drawing. `keep_view` keeps a zoom that the user has made."""
        self.item.clear()
        self.legend.clear()
        self.legend.hide()
        self._thinned.clear()
        self.describe = None
        self.readout.clear()
        if self._axes != (x_label, y_label, grid):
            self._axes = x_label, y_label, grid
            self.item.showGrid(grid, grid, 0.12)
            self.item.setLabel("bottom", html.escape(x_label))
            self.item.setLabel("left", html.escape(y_label))
        if not keep_view:
            self.fit()

    def add_line(
        self, xs: Sequence[float] | Any, ys: Sequence[float] | Any, color: str, name: str = "", alpha: int = 255
    ) -> None:
        pg, shade = pyqtgraph(), QColor(color)
        shade.setAlpha(alpha)
        x, y = np.asarray(xs, float), np.asarray(ys, float)
        line = pg.PlotCurveItem(
            pen=pg.mkPen(shade, width=1.6 * self.devicePixelRatio()), antialias=True, connect="finite"
        )
        outline = _outline(y, np.arange(len(x)))
        line.setData(x[outline], y[outline])
        if len(outline) < len(x):
            self._thinned.append((line, x, y, outline))
            self._refine()
        line.setSegmentedLineMode("on")  # Qt is very slow at one long, wide path.
        line.setCacheMode(line.CacheMode.DeviceCoordinateCache)  # A cursor or marker may move over it.
        self.item.addItem(line)
        if len(x) == 1:
            self.item.addItem(pg.ScatterPlotItem(x, y, brush=shade, pen=None, size=6))
        if name:
            self.legend.addItem(_legend_sample(color), html.escape(name))
            self.legend.show()

    def fit(self) -> None:
        self.item.enableAutoRange()

    def save(self) -> None:
        area = self.view.mapToScene(self.view.viewport().rect()).boundingRect()
        save_picture(self, self.name, self.view.scene(), area)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self._view is not None:
            self._recolor()

    def _recolor(self) -> None:
        if self._theme is colors():
            return
        theme = self._theme = colors()
        self.view.setBackground(theme.base)
        self.legend.setLabelTextColor(theme.text)
        self.legend.setBrush(pyqtgraph().mkBrush(f"{theme.base}d0"))
        for _, entry in self.legend.items:
            entry.setText(entry.text, color=theme.text)
        for side in ("left", "bottom"):
            self.item.getAxis(side).setPen(theme.muted)
            self.item.getAxis(side).setTextPen(theme.muted)

    def _ticks(self, side: str, usual: Callable[..., Ticks], low: float, high: float, pixels: float) -> Ticks:
        levels = usual(low, high, pixels)
        if side not in self._counting_sides:
            return levels
        return [(max(spacing, 1), [tick for tick in ticks if _is_count(tick)]) for spacing, ticks in levels]

    def _refine(self) -> None:
        """Brings back the points that were left out, in the range that is zoomed to."""
        if self.item.vb.autoRangeEnabled()[0]:
            return
        low, high = self.item.vb.viewRange()[0]
        for line, x, y, outline in self._thinned:
            kept = np.union1d(outline, _outline(y, np.flatnonzero((low <= x) & (x <= high))))
            line.setData(x[kept], y[kept])

    def _read_out(self, position: QPointF) -> None:
        if self.describe and self.item.vb.sceneBoundingRect().contains(position):
            point = self.item.vb.mapSceneToView(position)
            self.readout.setText(self.describe(point.x(), point.y()))


def _is_count(tick: float) -> bool:
    return round(tick) >= 0 and math.isclose(tick, round(tick), abs_tol=1e-9)


def _outline(y: Any, places: Any) -> Any:
    """Few enough of these places: both ends, and the lowest and highest of each stretch, so that no spike is lost."""
    if len(places) <= _MOST_POINTS:
        return places
    length = math.ceil(len(places) / (_MOST_POINTS // 2))
    stretches = np.pad(places, (0, -len(places) % length), "edge").reshape(-1, length)
    rows, values = np.arange(len(stretches)), y[stretches]
    return np.unique(np.r_[places[[0, -1]], stretches[rows, values.argmin(1)], stretches[rows, values.argmax(1)]])


def _legend_sample(color: str) -> Any:
    return pyqtgraph().ScatterPlotItem(brush=color, pen=None, size=9, symbol="o")
