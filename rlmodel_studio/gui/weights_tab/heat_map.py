"""A tensor as a picture, or a convolution's filters as tiles, with the value under the cursor."""

import math
from collections.abc import Callable

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QLinearGradient, QPainter, QPixmap
from PySide6.QtWidgets import QLabel

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.gui.pacing.late_imports import pyqtgraph
from rlmodel_studio.gui.widgets.basics import label
from rlmodel_studio.gui.widgets.plot import Plot

_SCALE = ("#1d4f9e", "#7fb0e4", "#f7f7f7", "#f2a27f", "#b2182b")  # Negative, zero, positive.
_GAP, _NOT_FINITE = 255, 254  # Entries of the colour table past the scale.
_MOST_PIXELS = 640  # A side. A larger tensor is sampled, and zooming in shows all of it.
_MOST_TILES = 4096


def _color_table() -> Array:
    anchors = np.array([QColor(color).getRgb() for color in _SCALE])
    steps = np.linspace(0, len(_SCALE) - 1, _NOT_FINITE - 1)
    scale = np.stack([np.interp(steps, range(len(_SCALE)), channel) for channel in anchors.T], axis=1)
    return np.vstack([scale, scale[-1], (0, 220, 60, 255), (0, 0, 0, 0)]).astype(np.uint8)


class HeatMap(Plot):
    """A matrix in colours from blue through white to red."""

    def __init__(self, name: str) -> None:
        self._low, self._high = label(tone="muted"), label(tone="muted")
        super().__init__(name, self._low, _color_bar(), self._high)
        self.count_along_x()
        self.count_along_y()
        self._table = _color_table()
        self._matrix: Array = np.zeros((0, 0))
        self._gaps: Array | None = None
        self._limit = 1.0

    def configure(self) -> None:
        self._image = pyqtgraph().ImageItem(axisOrder="row-major")
        self.item.invertY(True)
        self.item.vb.sigRangeChanged.connect(lambda: self._paint_visible())

    def show_tensor(self, tensor: Array, limit: float) -> None:
        """Shows a tensor with its first axis down, and the others across. `limit` is the end of the scale."""
        matrix = tensor.reshape(len(tensor), -1) if tensor.ndim > 1 and tensor.size else tensor.reshape(1, -1)

        def describe(row: int, column: int) -> str:
            index = np.unravel_index(row * matrix.shape[1] + column, tensor.shape or (1,))
            return f"[{', '.join(map(str, index))}] = {matrix[row, column]:.6g}"

        x_label = {0: "Index", 1: "Index", 2: "Axis 1"}.get(tensor.ndim, "Other axes")
        self.start(x_label, "Axis 0" if tensor.ndim > 1 else "", grid=False)
        self.item.showAxis("left", tensor.ndim > 1)
        self._show(matrix, None, limit, describe)

    def show_filters(self, filters: Array, limit: float) -> None:
        """Shows kernels of shape [out, in, height, width] as tiles, with each filter's channels side by side."""
        total, channels, height, width = filters.shape
        count = min(total, max(_MOST_TILES // channels, 1))
        across = max(1, round(math.sqrt(1.6 * count / channels)))
        block = (height + 1, channels * (width + 1) + 1)
        owners = np.full((math.ceil(count / across) * block[0], across * block[1]), -1)
        shown = filters[:count]
        number, channel, y, x = np.indices(shown.shape)
        places = number // across * block[0] + y, number % across * block[1] + channel * (width + 1) + x
        owners[places] = np.arange(shown.size).reshape(shown.shape)
        matrix = shown.ravel()[owners]

        def describe(row: int, column: int) -> str:
            if owners[row, column] < 0:
                return ""
            where = np.unravel_index(owners[row, column], shown.shape)
            return "filter {}, channel {}, row {}, column {}".format(*where) + f" = {matrix[row, column]:.6g}"

        some = f"The first {count} of " if count < total else ""
        self.start("", "", grid=False)
        self.item.hideAxis("left")
        self.item.hideAxis("bottom")
        self.item.setAspectLocked(True)
        self._show(matrix, owners < 0, limit, describe)
        self.readout.setText(f"{some}{total} filters of {height}×{width}, each with {channels} channels side by side")

    def fit(self) -> None:
        rows, columns = self._matrix.shape
        self.item.vb.setRange(QRectF(0, 0, columns or 1, rows or 1), padding=0.01)

    def _show(self, matrix: Array, gaps: Array | None, limit: float, describe: Callable[[int, int], str]) -> None:
        self._matrix, self._gaps, self._limit = matrix, gaps, limit if limit > 0 else 1.0
        self._low.setText(f"{-self._limit:.3g}")
        self._high.setText(f"{self._limit:.3g}")
        self.item.addItem(self._image)
        self.describe = lambda x, y: (
            describe(int(y), int(x)) if 0 <= y < len(matrix) and 0 <= x < matrix.shape[1] else ""
        )
        self.fit()
        self._paint_visible()

    def _paint_visible(self) -> None:
        across, down = self.item.vb.viewRange()
        rows, columns = (
            _visible(ends[0], ends[1], size) for ends, size in zip((down, across), self._matrix.shape, strict=True)
        )
        values = self._matrix[rows, columns].astype(np.float32)
        self._image.setVisible(values.size > 0)
        if values.size:
            is_finite = np.isfinite(values)
            shades = np.where(is_finite, (values / self._limit + 1) * (_NOT_FINITE - 2) / 2 + 0.5, _NOT_FINITE)
            if self._gaps is not None:
                shades[self._gaps[rows, columns]] = _GAP
            self._image.setImage(shades.astype(np.uint8), lut=self._table, levels=None, autoLevels=False)
            self._image.setRect(columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start)


def _visible(low: float, high: float, size: int) -> slice:
    start, stop = (int(min(max(end, 0), size)) for end in (low, high + 1))
    return slice(start, stop, max(1, math.ceil((stop - start) / _MOST_PIXELS)))


def _color_bar() -> QLabel:
    pixmap, gradient = QPixmap(110, 10), QLinearGradient(0, 0, 110, 0)
    for index, color in enumerate(_SCALE):
        gradient.setColorAt(index / (len(_SCALE) - 1), QColor(color))
    with QPainter(pixmap) as painter:
        painter.fillRect(pixmap.rect(), gradient)
    bar = QLabel(pixmap=pixmap)
    bar.setToolTip("Green marks NaN and infinity")
    return bar
