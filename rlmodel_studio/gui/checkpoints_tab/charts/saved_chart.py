"""Saves a chart: as a picture of its own size with a legend, or as its numbers."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QWidget

from rlmodel_studio.gui.checkpoints_tab.charts import painting
from rlmodel_studio.gui.checkpoints_tab.charts.drawing import Drawing, View, lay_out, paint_lines
from rlmodel_studio.gui.checkpoints_tab.charts.painting import paint_frame, paint_text, save_painting
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.rows import Cell, as_csv
from rlmodel_studio.gui.widgets.saving import save_as
from rlmodel_studio.workflows.curves import metric_title

_AREA = QRectF(64, 36, 600, 340)
_LEGEND_WIDTH, _LEGEND_ROWS, _ROW_HEIGHT = 220, 21, 17


def save_chart_picture(parent: QWidget, view: View, metric: str, is_log: bool, x_title: str) -> None:
    drawing = lay_out(view, metric, is_log, _AREA, lambda: None)

    def paint(painter: QPainter) -> None:
        painter.setFont(parent.font())
        paint_text(painter, QRectF(_AREA.left(), 8, _AREA.width(), 20), metric_title(metric), colors().text)
        paint_text(painter, QRectF(_AREA.left(), _AREA.bottom() + 20, _AREA.width(), 20), x_title, colors().muted)
        paint_frame(painter, drawing.x, drawing.y, _AREA.left() - 8)
        for index, line in enumerate(drawing.lines.values()):
            column, row = divmod(index, _LEGEND_ROWS)
            left, top = _AREA.right() + 20 + column * _LEGEND_WIDTH, _AREA.top() + row * _ROW_HEIGHT
            painter.fillRect(QRectF(left, top + 3, 10, 10), QColor(line.series.color))
            box = QRectF(left + 16, top, _LEGEND_WIDTH - 24, _ROW_HEIGHT)
            paint_text(painter, box, line.series.name, colors().text, painting.LEFT)
        painter.setClipRect(_AREA)
        paint_lines(painter, drawing, lambda: None)

    columns = len(range(0, len(drawing.lines), _LEGEND_ROWS))
    whole = QRectF(0, 0, _AREA.right() + 20 + columns * _LEGEND_WIDTH, _AREA.bottom() + 46)
    save_painting(parent, metric_title(metric), whole, paint)


def save_chart_numbers(parent: QWidget, drawing: Drawing, metric: str, against: str) -> None:
    """Saves each line's points: as they were logged, or for a group as they are drawn."""

    def content(_: str) -> bytes:
        has_bands = any(line.curve.band for line in drawing.lines.values())
        rows: list[list[Cell]] = [["name", against, metric, *(["lowest", "highest"] if has_bands else [])]]
        for line in drawing.lines.values():
            curve = line.curve
            values = curve.ys if curve.unsmoothed is None else curve.unsmoothed
            columns = [curve.xs, values, *(curve.band or (values, values) if has_bands else ())]
            rows += [[line.series.name, *row] for row in zip(*(each.tolist() for each in columns), strict=True)]
        return as_csv(rows).encode(errors="replace")

    save_as(parent, metric_title(metric), {"csv": "CSV table"}, content)
