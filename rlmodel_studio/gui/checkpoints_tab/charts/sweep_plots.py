"""Two plots with one mark for each trial: a scatter plot, and parallel coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from rlmodel_studio.gui.checkpoints_tab.charts import painting
from rlmodel_studio.gui.checkpoints_tab.charts.painting import (
    faded,
    paint_dot,
    paint_frame,
    paint_line,
    paint_text,
    polygon_of,
    save_painting,
)
from rlmodel_studio.gui.checkpoints_tab.charts.scales import Scale
from rlmodel_studio.gui.theme import ACCENT, colors
from rlmodel_studio.gui.widgets.basics import label

if TYPE_CHECKING:
    from rlmodel_studio.gui.checkpoints_tab.charts.drawing import Series
    from rlmodel_studio.workflows.dimensions import Dimension

_REACH = 12  # How many pixels from a mark a click still means it.
_LEAST_DRAG = 5
_FEW_TRIALS = 60
_LOW, _MIDDLE, _HIGH = "#3b82f6", "#9a8fb0", "#f0683e"


class SweepPlot(QWidget):
    """A plot whose marks can be pointed at and clicked."""

    clicked = Signal(str)  # A trial's address.
    hint = ""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.series: Sequence[Series] = ()
        self.dimensions: Sequence[Dimension] = ()
        self._selected: int | None = None
        self._pointed: int | None = None
        self.readout = label(self.hint, "muted")
        self.readout.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setAccessibleName(name)
        self.setMouseTracking(True)
        self.setMinimumSize(200, 130)

    def show_trials(self, series: Sequence[Series], selected: Series | None, dimensions: Sequence[Dimension]) -> None:
        self.series, self.dimensions = series, dimensions
        self._selected = next((index for index, each in enumerate(series) if each == selected), None)
        self._point_at(None)

    def save(self) -> None:
        save_painting(self, self.accessibleName(), QRectF(self.rect()), self._paint)

    def paint_marks(self, painter: QPainter, standing_out: list[int]) -> None:
        raise NotImplementedError

    def distances(self, place: QPointF) -> Any:
        """How many pixels each trial's mark is from a place; NaN for a trial that has none."""
        raise NotImplementedError

    def scale_of(self, dimension: Dimension, start: float, stop: float) -> Scale:
        low, high = (float(each.reduce(dimension.values, initial=np.nan)) for each in (np.fmin, np.fmax))
        return Scale.around(low, high, start, stop, dimension.is_log, dimension.categories)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(colors().base))
            painter.setPen(QColor(colors().border))
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
            self._paint(painter)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (index := self._nearest(event.position())) != self._pointed:
            self._point_at(index)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (index := self._nearest(event.position())) is not None:
            self.clicked.emit(self.series[index].key)

    def leaveEvent(self, event: object) -> None:
        self._point_at(None)

    def _paint(self, painter: QPainter) -> None:
        painter.setFont(painting.small_font(self))
        if len(self.dimensions) < 2 or not self.series:
            paint_text(painter, QRectF(self.rect()), "These trials differ in no hyperparameter.", colors().muted)
        else:
            self.paint_marks(painter, [index for index in (self._selected, self._pointed) if index is not None])

    def _nearest(self, place: QPointF) -> int | None:
        if len(self.dimensions) < 2 or not self.series:
            return None
        distances = np.nan_to_num(self.distances(place), nan=np.inf)
        return int(distances.argmin()) if distances.min() <= _REACH else None

    def _point_at(self, index: int | None) -> None:
        self._pointed = index
        if index is None:
            lacking = int(np.isnan([each.values for each in self.dimensions]).any(0).sum()) if self.dimensions else 0
            self.readout.setText(f"{self.hint} {lacking:,} of the trials have no such value." if lacking else self.hint)
        else:
            values = ", ".join(f"{each.title}: {each.text(index)}" for each in reversed(self.dimensions))
            self.readout.setText(f"{self.series[index].name}. {values}")
        self.update()


class ScatterPlot(SweepPlot):
    """The second dimension against the first."""

    hint = "Click a dot to select its trial."

    def __init__(self) -> None:
        super().__init__("Scatter plot")

    def places(self) -> tuple[Any, Any]:
        across, up = self._scales()
        return across.pixels(self.dimensions[0].values), up.pixels(self.dimensions[1].values)

    def distances(self, place: QPointF) -> Any:
        xs, ys = self.places()
        return np.hypot(xs - place.x(), ys - place.y())

    def paint_marks(self, painter: QPainter, standing_out: list[int]) -> None:
        (across, up), (first, second) = self._scales(), self.dimensions
        paint_frame(painter, across, up, across.start - 10)
        title = f"{first.title} (log)" if first.is_log else first.title
        paint_text(painter, QRectF(across.start, up.start + 18, across.stop - across.start, 18), title, colors().text)
        paint_text(painter, QRectF(10, 4, across.stop, 18), second.title, colors().text, painting.LEFT)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        xs, ys = self.places()
        radius = 5 if len(self.series) <= _FEW_TRIALS else 3.5
        for index in np.flatnonzero(np.isfinite(xs + ys)).tolist():
            paint_dot(painter, xs[index], ys[index], self.series[index].color, radius, False)
        for index in standing_out:
            if np.isfinite(xs[index] + ys[index]):
                paint_dot(painter, xs[index], ys[index], self.series[index].color, 7, True)

    def _scales(self) -> tuple[Scale, Scale]:
        first, second = self.dimensions
        across = self.scale_of(first, 110 if second.categories else 60, self.width() - 24)
        return across, self.scale_of(second, self.height() - 40, 28)


class ParallelPlot(SweepPlot):
    """An upright axis for each dimension. Lines are coloured by the last, and a drag along an axis picks a range."""

    hint = "Orange lines have the highest outcome. Click one for its trial. Drag along an axis to pick a range."

    def __init__(self) -> None:
        super().__init__("Parallel coordinates")
        self._ranges: dict[str, tuple[float, float]] = {}  # By a dimension's title.
        self._drag: tuple[int, float] | None = None  # The axis, and the pixel at which the drag began.

    def places(self) -> tuple[Any, Any]:
        """The pixel of each axis, and of each trial on each axis."""
        heights = [scale.pixels(each.values) for each, scale in zip(self.dimensions, self._scales(), strict=True)]
        return np.linspace(90, self.width() - 70, len(self.dimensions)), np.array(heights).T

    def picked(self) -> Any:
        """Whether each trial lies in all the picked ranges."""
        is_picked = np.ones(len(self.series), bool)
        for each in self.dimensions:
            if limits := self._ranges.get(each.title):
                is_picked &= (limits[0] <= each.values) & (each.values <= limits[1])
        return is_picked

    def distances(self, place: QPointF) -> Any:
        xs, ys = self.places()
        right = min(max(int(xs.searchsorted(place.x())), 1), len(xs) - 1)
        share = min(max((place.x() - xs[right - 1]) / (xs[right] - xs[right - 1]), 0), 1)
        heights = ys[:, right - 1] + share * (ys[:, right] - ys[:, right - 1])
        return np.where(self.picked(), np.abs(heights - place.y()), np.nan)

    def paint_marks(self, painter: QPainter, standing_out: list[int]) -> None:
        (xs, ys), scales, theme, is_picked = self.places(), self._scales(), colors(), self.picked()
        shares = np.nan_to_num((ys[:, -1] - scales[-1].start) / (scales[-1].stop - scales[-1].start))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)

        def paint(index: int, color: QColor, width: float) -> None:
            has_value = np.isfinite(ys[index])
            paint_line(painter, polygon_of(xs[has_value], ys[index][has_value]), color, width)

        for index in np.lexsort((shares, is_picked)).tolist():
            color = _outcome_color(shares[index]) if is_picked[index] else faded(theme.muted, 0.12)
            paint(index, color, 1.5 if len(self.series) <= _FEW_TRIALS else 0.5)
        for index in standing_out:
            paint(index, QColor(theme.text), 2.6)
        room = min(float(xs[1] - xs[0]) - 6, 136)
        for x, each, scale in zip(xs.tolist(), self.dimensions, scales, strict=True):
            painter.setPen(QPen(QColor(theme.muted), 1))
            painter.drawLine(QLineF(x, scale.start, x, scale.stop))
            paint_text(painter, QRectF(x - room / 2, 6, room, 18), each.title, theme.text)
            if limits := self._ranges.get(each.title):
                bottom, top = scale.pixels(np.array(limits))
                painter.fillRect(QRectF(x - 5, top, 10, bottom - top), faded(ACCENT, 0.4))
            for place, text in scale.ticks(28):
                width = min(painter.fontMetrics().horizontalAdvance(text) + 4, 84)
                box = QRectF(x - width - 3, place - 7, width, 14)
                painter.fillRect(box, faded(theme.base, 0.8))
                paint_text(painter, box, text, theme.muted)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if len(self.dimensions) > 1 and self.series:
            gaps = np.abs(self.places()[0] - event.position().x())
            self._drag = (int(gaps.argmin()), event.position().y()) if gaps.min() <= _REACH else None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._drag and self._drag[0] < len(self.dimensions):
            axis, start = self._drag
            low, high = sorted(map(self._scales()[axis].value, (start, event.position().y())))
            self._ranges[self.dimensions[axis].title] = low, high
            self.readout.setText(f"{self.picked().sum():,} of {len(self.series):,} trials are in the picked ranges.")
            self.update()
        else:
            super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag, self._drag = self._drag, None
        if drag is None:
            super().mouseReleaseEvent(event)
        elif abs(event.position().y() - drag[1]) < _LEAST_DRAG and drag[0] < len(self.dimensions):
            self._ranges.pop(self.dimensions[drag[0]].title, None)
            self.update()

    def _scales(self) -> list[Scale]:
        return [self.scale_of(each, self.height() - 16, 32) for each in self.dimensions]


def _outcome_color(share: float) -> QColor:
    """From blue for the lowest outcome to orange for the highest."""
    stops = np.array([QColor(name).getRgbF() for name in (_LOW, _MIDDLE, _HIGH)])
    red, green, blue = (float(np.interp(share, (0, 0.5, 1), stops[:, part])) for part in range(3))
    return QColor.fromRgbF(red, green, blue, 0.85)
