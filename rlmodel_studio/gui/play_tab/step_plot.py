"""A plot of an episode's numbers over its steps."""

from collections.abc import Mapping, Sequence
from typing import Any

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from rlmodel_studio.gui.theme import colors, series_color
from rlmodel_studio.gui.widgets.basics import row
from rlmodel_studio.gui.widgets.plot import Plot

_AXIS_WIDTH = 64  # The same in all, so that plots above each other have their steps in line.
_DOT_WIDTH, _WIDEST_NAME, _WIDEST_VALUE = 18, 130, " -0.000123"


class _Key(QWidget):
    """The lines' names, with their values at the cursor. A legend would cover the lines of so low a plot."""

    def __init__(self) -> None:
        super().__init__()
        self.names: Sequence[str] = ()
        self.values: Sequence[str] = ()
        self._name_width = 0

    def set_names(self, names: Sequence[str]) -> None:
        self.names, self.values, width_of = names, [""] * len(names), self.fontMetrics().horizontalAdvance
        self._name_width = min(max(map(width_of, names), default=0) + 2, _WIDEST_NAME)
        self.setFixedWidth(_DOT_WIDTH + self._name_width + width_of(_WIDEST_VALUE))
        self.setVisible(bool(names))

    def paintEvent(self, event: QPaintEvent) -> None:
        metrics, middle = self.fontMetrics(), Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextDontClip
        height = min(metrics.lineSpacing() + 4, self.height() / max(len(self.names), 1))
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for index, (name, value) in enumerate(zip(self.names, self.values, strict=True)):
                line = QRectF(_DOT_WIDTH, index * height, self.width() - _DOT_WIDTH, height)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(series_color(index)))
                painter.drawEllipse(QPointF(_DOT_WIDTH / 2, line.center().y()), 4, 4)
                painter.setPen(QColor(colors().text))
                painter.drawText(line, middle, metrics.elidedText(name, Qt.TextElideMode.ElideMiddle, self._name_width))
                painter.drawText(line, middle | Qt.AlignmentFlag.AlignRight, value)


class StepPlot(Plot):
    """Lines over steps, with a cursor at the step that is shown."""

    def __init__(self, name: str, *controls: QWidget) -> None:
        super().__init__(name, *controls)
        self.count_along_x()
        self.key = _Key()
        self.key.hide()
        self._cursor: Any = None
        self._frame.setMinimumHeight(80)
        canvas, layout = QWidget(), self.layout()
        assert layout is not None
        layout.replaceWidget(self._frame, canvas)
        row(self._frame, self.key, on=canvas, grow=self._frame).setSpacing(2)

    def configure(self) -> None:
        self.item.getAxis("left").setWidth(_AXIS_WIDTH)

    def draw(self, y_label: str, first: int, lines: Mapping[str, Sequence[float]], first_color: int = 0) -> None:
        """Draws lines that begin at the step `first`. A lone line needs no name."""
        self.start("Step", y_label)
        for index, (name, values) in enumerate(lines.items(), first_color):
            self.add_line(range(first, first + len(values)), values, series_color(index), name)
        self.legend.hide()
        self.key.set_names([name for name in lines if name])
        self._cursor = self.item.addLine(x=first, pen=colors().muted)

    def point_at(self, step: int, readout: str, values: Sequence[float] = ()) -> None:
        """Moves the cursor. The `values` are those of the named lines there."""
        if self._cursor is not None:
            self._cursor.setValue(step)
        self.readout.setText(readout)
        self.key.values = [f"{value + 0.0:.3g}" for value in values]  # Adding zero turns -0 into 0.
        self.key.update()

    def save(self) -> None:
        """The picture is of the canvas alone, so it gets a legend."""
        self.legend.setVisible(bool(self.key.names))
        super().save()
        self.legend.hide()
