"""One chart of the dashboard. It shows a finished image of its curves, and paints only the cursor and marks itself."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QToolButton, QWidget

from rlmodel_studio.gui.checkpoints_tab.charts import painting
from rlmodel_studio.gui.checkpoints_tab.charts.drawing import FEW_LINES, Drawing, Line
from rlmodel_studio.gui.checkpoints_tab.charts.painting import faded, paint_dot, paint_frame, paint_line, paint_text
from rlmodel_studio.gui.checkpoints_tab.charts.scales import Scale
from rlmodel_studio.gui.theme import ACCENT, colors
from rlmodel_studio.gui.widgets.basics import tool_button, tooltip
from rlmodel_studio.gui.widgets.rows import text_of
from rlmodel_studio.workflows.curves import metric_title

LABEL_WIDTH, TITLE_HEIGHT, _TICKS_HEIGHT = 44, 26, 19
_LEAST_DRAG, _REACH, _MOST_MARKS = 5, 12, 60
_ZOOM_STEP, _KEY_STEPS = 0.8, 40


@dataclass
class Overlay:
    """What all the charts paint over their curves. The dashboard changes it, and then has them repaint."""

    x_range: tuple[float, float] = (0, 1)
    cursor: float | None = None
    selected: str = ""  # The key of a series.
    pointed: str = ""  # Likewise.
    checkpoints: list[float] = field(default_factory=list)  # Those of the series that stands out.
    open_checkpoint: float | None = None
    findings: dict[str, list[float]] = field(default_factory=dict)  # Where each of the selected trial began, by metric.

    @property
    def standing_out(self) -> str:
        return self.pointed or self.selected


class Spot(NamedTuple):
    """A place in a chart, with the line that passes nearest to it."""

    metric: str
    x: float
    y: float
    line: Line | None


class Chart(QWidget):
    """The curves of one metric."""

    pointed = Signal(object)  # A Spot, or None.
    clicked = Signal(object)  # A Spot.
    range_chosen = Signal(object)  # The lowest and highest x, or None for all.
    outdated = Signal()  # Its size or its scale has changed.
    removed = Signal()

    def __init__(self, metric: str, overlay: Overlay) -> None:
        super().__init__()
        self.name, self._overlay = metric, overlay
        self.drawing: Drawing | None = None
        self._image = QImage()
        self._drag: tuple[float, float] | None = None  # The pixels at which it began, and is now.
        self.zooms_by_wheel = True
        self.setAccessibleName(f"Chart of {metric_title(metric)}")
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.log_scale = QToolButton(self, autoRaise=True)
        self.log_scale.setText("log")
        self.log_scale.setCheckable(True)
        self.log_scale.setToolTip("Log scale")
        self.log_scale.setAccessibleName(f"Log scale for {metric_title(metric)}")
        self.log_scale.setFont(painting.small_font(self))
        self.log_scale.toggled.connect(self.outdated)
        self.remove = tool_button("Remove this chart", "close", self.removed.emit)
        self.remove.setParent(self)
        for each in (self.log_scale, self.remove):
            each.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # The keyboard has them in the chart's menu.
        self._show_buttons(False)

    @property
    def area(self) -> QRectF:
        """Where the curves lie."""
        return QRectF(self.rect()).adjusted(LABEL_WIDTH + 6, TITLE_HEIGHT + 2, -12, -_TICKS_HEIGHT)

    def show_drawing(self, drawing: Drawing, image: QImage) -> None:
        self.drawing, self._image = drawing, image
        self.update()

    def place_of(self, x: float, y: float) -> QPointF:
        across, up = self._scales()
        return QPointF(across.pixels(x), up.pixels(y))

    def spot_at(self, place: QPointF) -> Spot:
        across, up = self._scales()
        x = min(max(across.value(place.x()), across.low), across.high)
        lines = self.drawing.lines.values() if self.drawing else ()
        near = [(abs(up.pixels(point[1]) - place.y()), line) for line in lines if (point := line.curve.at(x))]
        # The selected line is meant where lines cross, and where none is near.
        near = [
            (min(gap - 3, _REACH) if line.series.key == self._overlay.selected else gap, line) for gap, line in near
        ]
        nearest = min(near, key=lambda each: each[0], default=None)
        return Spot(self.name, x, up.value(place.y()), nearest[1] if nearest else None)

    def spot_of_cursor(self) -> Spot:
        """The selected line at the cursor, or else at the middle."""
        overlay, lines = self._overlay, self.drawing.lines if self.drawing else {}
        x = sum(overlay.x_range) / 2 if overlay.cursor is None else overlay.cursor
        line = lines.get(overlay.standing_out) or next(iter(lines.values()), None)
        point = line.curve.at(x) if line else None
        return Spot(self.name, x, point[1] if point else 0, line)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(colors().base))
            painter.setPen(QColor(ACCENT if self.hasFocus() else colors().border))
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
            painter.setFont(painting.small_font(self))
            self._paint_title(painter)
            if self.drawing is None:
                return
            if not self.drawing.lines:
                paint_text(painter, QRectF(self.rect()), self.drawing.why_empty, colors().muted)
                return
            across, up = self._scales()
            paint_frame(painter, across, up, LABEL_WIDTH)
            painter.setClipRect(self.area.adjusted(-1, 0, 1, 0))
            self._paint_curves(painter, self.drawing, across, up)
            painter.setClipRect(self.area.adjusted(-7, -7, 7, 7))
            self._paint_marks(painter, self.drawing, across, up)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.remove.setGeometry(self.width() - 23, 3, 20, 20)
        self.log_scale.setGeometry(self.width() - 55, 3, 32, 20)
        self.outdated.emit()

    def enterEvent(self, event: object) -> None:
        self._show_buttons(True)

    def leaveEvent(self, event: object) -> None:
        self._show_buttons(False)
        self.pointed.emit(None)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and event.position().y() > TITLE_HEIGHT:
            self._drag = event.position().x(), event.position().x()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        place = event.position()
        if self._drag and event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            across = self._scales()[0]
            shift = across.value(self._drag[1]) - across.value(place.x())
            self._drag = float("nan"), place.x()  # It is neither a click nor a range.
            self.range_chosen.emit((across.low + shift, across.high + shift))
        elif self._drag:
            self._drag = self._drag[0], place.x()
        self.setToolTip(tooltip(self.name) if place.y() <= TITLE_HEIGHT else "")
        self.pointed.emit(self.spot_at(place) if place.y() > TITLE_HEIGHT else None)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag, self._drag = self._drag, None
        if drag and abs(event.position().x() - drag[0]) < _LEAST_DRAG:
            self.clicked.emit(self.spot_at(event.position()))
        elif drag and abs(event.position().x() - drag[0]) >= _LEAST_DRAG:
            self.range_chosen.emit(tuple(sorted(map(self._scales()[0].value, (drag[0], event.position().x())))))

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.zooms_by_wheel or event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._zoom(self.spot_at(event.position()).x, _ZOOM_STEP ** (event.angleDelta().y() / 120))
        else:
            event.ignore()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        spot, (low, high), key = self.spot_of_cursor(), self._overlay.x_range, event.key()
        if key in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            step = (high - low) / _KEY_STEPS * (1 if key == Qt.Key.Key_Right else -1)
            self.pointed.emit(spot._replace(x=min(max(spot.x + step, low), high)))
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.clicked.emit(spot)
        elif key in (Qt.Key.Key_Plus, Qt.Key.Key_Equal, Qt.Key.Key_Minus):
            self._zoom(spot.x, 1 / _ZOOM_STEP if key == Qt.Key.Key_Minus else _ZOOM_STEP)
        elif key in (Qt.Key.Key_0, Qt.Key.Key_Escape):
            self.range_chosen.emit(None)
        else:
            super().keyPressEvent(event)

    def _zoom(self, x: float, factor: float) -> None:
        low, high = self._overlay.x_range
        self.range_chosen.emit((x - (x - low) * factor, x + (high - x) * factor))

    def _show_buttons(self, is_pointed_at: bool) -> None:
        self.remove.setVisible(is_pointed_at)
        self.log_scale.setVisible(is_pointed_at)

    def _scales(self) -> tuple[Scale, Scale]:
        """The axes as they are now, which the image may have yet to catch up with."""
        area, (low, high) = self.area, self._overlay.x_range
        across = Scale(low, high, area.left(), area.right(), is_count=bool(self.drawing and self.drawing.x.is_count))
        up = self.drawing.y if self.drawing else Scale(0, 1, 0, 1)
        return across, replace(up, start=area.bottom(), stop=area.top())

    def _paint_title(self, painter: QPainter) -> None:
        overlay, drawing, value = self._overlay, self.drawing, ""
        line = drawing.lines.get(overlay.standing_out) if drawing else None
        if line and (point := line.curve.at(line.curve.xs[-1] if overlay.cursor is None else overlay.cursor)):
            value = text_of(point[1])
        box = QRectF(9, 3, self.width() - (66 if self.remove.isVisible() else 20), TITLE_HEIGHT - 6)
        paint_text(painter, box, value, colors().muted, painting.RIGHT)
        box.adjust(0, 0, -painter.fontMetrics().horizontalAdvance(value) - 4, 0)
        title = metric_title(self.name)
        if self.log_scale.isChecked():
            title += " (log, above 0)" if drawing and drawing.leaves_out_values else " (log)"
        plain, bold = painter.font(), painter.font()
        bold.setWeight(QFont.Weight.DemiBold)
        painter.setFont(bold)
        title = painter.fontMetrics().elidedText(title, Qt.TextElideMode.ElideRight, int(box.width()))
        paint_text(painter, box, title, colors().text, painting.LEFT)
        painter.setFont(plain)

    def _paint_curves(self, painter: QPainter, drawing: Drawing, across: Scale, up: Scale) -> None:
        line = drawing.lines.get(self._overlay.standing_out)
        left, right = across.pixels(drawing.x.low), across.pixels(drawing.x.high)
        if line and len(drawing.lines) > 1:
            painter.setOpacity(0.75 if len(drawing.lines) <= FEW_LINES else 0.55)
        painter.drawImage(QRectF(left, up.stop, right - left, up.start - up.stop), self._image)
        painter.setOpacity(1)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if line and (across, up) == (drawing.x, drawing.y):
            paint_line(painter, line.points, QColor(line.series.color), 2.6)

    def _paint_marks(self, painter: QPainter, drawing: Drawing, across: Scale, up: Scale) -> None:
        overlay, theme = self._overlay, colors()

        def rule(x: float, pen: QPen) -> None:
            painter.setPen(pen)
            painter.drawLine(QLineF(across.pixels(x), up.start, across.pixels(x), up.stop))

        for x in overlay.findings.get(self.name, ()) if overlay.standing_out == overlay.selected else ():
            rule(x, QPen(QColor(theme.bad), 1.2, Qt.PenStyle.DashLine))
        if overlay.cursor is not None:
            rule(overlay.cursor, QPen(QColor(theme.muted), 1))
        if self._drag and abs(self._drag[1] - self._drag[0]) >= _LEAST_DRAG:
            painter.fillRect(
                QRectF(QPointF(self._drag[0], up.stop), QPointF(self._drag[1], up.start)), faded(ACCENT, 0.2)
            )
        if line := drawing.lines.get(overlay.standing_out):
            places = [x for x in overlay.checkpoints if across.low <= x <= across.high]
            places = places[:: len(places) // min(_MOST_MARKS, int(self.width() / 8) + 1) + 1]
            marks = [(x, False) for x in places] + [(x, True) for x in [overlay.open_checkpoint] if x is not None]
            for x, is_open in marks:
                if (point := line.curve.at(x)) and (point[1] > 0 or not up.is_log):
                    place = self.place_of(x, point[1])
                    paint_dot(painter, place.x(), place.y(), line.series.color, 4.5 if is_open else 3.5, is_open)
