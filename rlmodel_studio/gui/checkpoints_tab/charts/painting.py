"""What all the charts paint alike: the frame with its ticks, lines, dots, and a picture to save."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QPaintEngine, QPainter, QPen, QPolygonF
from PySide6.QtWidgets import QGraphicsScene, QWidget
from shiboken6 import VoidPtr

from rlmodel_studio.gui.checkpoints_tab.charts.scales import Scale
from rlmodel_studio.gui.theme import SERIES, colors
from rlmodel_studio.gui.widgets.saving import save_picture

LEFT, CENTRE, RIGHT = Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignHCenter, Qt.AlignmentFlag.AlignRight
_GOLDEN_TURN = 0.381966


def line_color(index: int) -> str:
    """The colour of a trial or a group. After the theme's own come hues that keep apart from each other."""
    if index < len(SERIES):
        return SERIES[index]
    return QColor.fromHslF(index * _GOLDEN_TURN % 1, (0.7, 0.45)[index % 2], (0.46, 0.55, 0.64)[index % 3]).name()


def faded(color: str, alpha: float) -> QColor:
    shade = QColor(color)
    shade.setAlphaF(alpha)
    return shade


def polygon_of(xs: Any, ys: Any) -> QPolygonF:
    """Points for Qt, copied in one go. A QPointF for each would take a hundred times as long."""
    polygon = QPolygonF()
    if len(xs):
        polygon.resize(len(xs))
        memory: Any = VoidPtr(polygon.data(), 16 * len(xs), True)  # type: ignore[call-arg, arg-type]  # The stub lacks it.
        np.frombuffer(memory, np.float64).reshape(-1, 2)[:] = np.column_stack([xs, ys])
    return polygon


def paint_line(painter: QPainter, points: QPolygonF, color: QColor, width: float) -> None:
    """Paints a line. Qt is quick only at lines of one pixel, so a wider one is several of those, side by side."""
    if points.size() == 1:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(color)
        painter.drawEllipse(points.first(), 2.5, 2.5)
        return
    if painter.paintEngine().type() != QPaintEngine.Type.Raster:
        painter.setPen(QPen(color, width))
        painter.drawPolyline(points)
        return
    painter.setPen(QPen(color, 0))
    pixel = 1 / painter.deviceTransform().m11()
    count = max(round(width / pixel), 1)
    painter.drawPolyline(points)
    for step in range(1, count):
        shift = pixel * ((step + 1) // 2) * (0.8 if step % 2 else -0.8)
        painter.drawPolyline(points.translated(shift, 0))
        painter.drawPolyline(points.translated(0, shift))


def paint_dot(painter: QPainter, x: float, y: float, color: QColor | str, radius: float, is_marked: bool) -> None:
    painter.setPen(QPen(QColor(colors().text), 2) if is_marked else QPen(QColor(colors().base), 1))
    painter.setBrush(QColor(color))
    painter.drawEllipse(QPointF(x, y), radius, radius)


def paint_text(painter: QPainter, box: QRectF, text: str, color: str, side: Qt.AlignmentFlag = CENTRE) -> None:
    """Paints one line of plain text, cut to the box."""
    painter.setPen(QColor(color))
    shown = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, int(box.width()))
    painter.drawText(box, side | Qt.AlignmentFlag.AlignVCenter, shown)


def small_font(widget: QWidget) -> QFont:
    font = QFont(widget.font())
    font.setPointSizeF(font.pointSizeF() * 0.86)
    return font


def paint_frame(painter: QPainter, x: Scale, y: Scale, label_width: float) -> None:
    """Paints the grid, with the ticks' texts to the left of it and below it."""
    theme = colors()
    across, up = x.ticks(90 if x.categories else 38), y.ticks(26)
    painter.setPen(QPen(faded(theme.border, 0.6), 1))
    painter.drawLines([QLineF(round(place), y.start, round(place), y.stop) for place, _ in across])
    painter.drawLines([QLineF(x.start, round(place), x.stop, round(place)) for place, _ in up])
    painter.setPen(QPen(QColor(theme.border), 1))
    painter.drawLine(QLineF(x.start, y.start, x.stop, y.start))
    for place, text in across:
        paint_text(painter, QRectF(place - 45, y.start + 2, 90, 15), text, theme.muted)
    for place, text in up:
        paint_text(painter, QRectF(x.start - label_width - 4, place - 8, label_width, 16), text, theme.muted, RIGHT)


class _PaintedScene(QGraphicsScene):
    def __init__(self, paint: Callable[[QPainter], object]) -> None:
        super().__init__()
        self._paint = paint

    def drawForeground(self, painter: QPainter, rect: QRectF | QRect) -> None:
        self._paint(painter)


def save_painting(parent: QWidget, name: str, area: QRectF, paint: Callable[[QPainter], object]) -> None:
    """Asks where to save, and saves there what `paint` paints in the area."""
    save_picture(parent, name, _PaintedScene(paint), area)
