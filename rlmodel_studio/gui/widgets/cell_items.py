"""Turns a row's cells into the items of Qt's standard model."""

import math
import re
from functools import cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap, QStandardItem

from rlmodel_studio.gui.widgets.basics import tooltip
from rlmodel_studio.gui.widgets.rows import Row, number_of

SORT_KEY = Qt.ItemDataRole.UserRole + 1
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_DIM = QColor("#8a93a1")
_LONGEST_WITHOUT_TIP = 20
_WHOLE_NUMBER = re.compile(r"(?<![.\d])\d+")  # Padded with zeros, fc_2 sorts before fc_10.


def fill_item(item: QStandardItem, row: Row, column: int, text: str) -> None:
    """Gives an item one cell of a row. Only an item of the first column may have held something before."""
    number = number_of(row.cells[column])
    item.setText(text)
    if number is None:
        item.setData(_WHOLE_NUMBER.sub(lambda digits: digits[0].zfill(12), text.casefold()), SORT_KEY)
    else:
        item.setData(-math.inf if math.isnan(number) else float(number), SORT_KEY)
        item.setTextAlignment(RIGHT)
    if column == 0:
        item.setToolTip(tooltip(row.tip or text))
        item.setData(_dot(row.color) if row.color else None, Qt.ItemDataRole.DecorationRole)
        item.setData(_DIM if row.is_dim else None, Qt.ItemDataRole.ForegroundRole)
        return
    if len(text) > _LONGEST_WITHOUT_TIP:
        item.setToolTip(tooltip(text))
    if row.is_dim:
        item.setData(_DIM, Qt.ItemDataRole.ForegroundRole)


def is_dim(item: QStandardItem) -> bool:
    return item.data(Qt.ItemDataRole.ForegroundRole) is not None


@cache
def _dot(color: str) -> QIcon:
    pixmap = QPixmap(36, 36)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(color))
        painter.drawEllipse(4, 4, 28, 28)
    return QIcon(pixmap)
