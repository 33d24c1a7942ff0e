"""A tensor's histogram, and how the tensor moved across a trial."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QCheckBox, QWidget

from rlmodel_studio.gui.pacing.late_imports import pyqtgraph
from rlmodel_studio.gui.theme import ACCENT, SERIES, colors
from rlmodel_studio.gui.widgets.basics import column, label, row, spin_box
from rlmodel_studio.gui.widgets.plot import Plot

if TYPE_CHECKING:
    from rlmodel_studio.analysis.history import Moment
    from rlmodel_studio.analysis.statistics import Histogram

_MOST_LABELS = 8


class HistogramPlot(Plot):
    """A histogram, with controls for its bins and its scale."""

    def __init__(self) -> None:
        self.bins, self.log_scale = spin_box("Number of bins", 2, 50, 500), QCheckBox("Log scale")
        super().__init__("Histogram", label("Bins"), self.bins, self.log_scale)
        self.count_along_y()
        self.histogram: Histogram | None = None
        self.log_scale.toggled.connect(lambda: self.show_histogram(self.histogram))

    def configure(self) -> None:
        self.item.setMouseEnabled(y=False)

    def show_histogram(self, histogram: Histogram | None) -> None:
        self.histogram, is_log = histogram, self.log_scale.isChecked()
        self.start("Value", "Count")
        self.item.getAxis("left").setTicks(None)
        if histogram is None:
            return
        pg, counts, edges = pyqtgraph(), histogram.counts, histogram.edges
        heights, floor = counts.astype(float), 0.0
        if is_log:  # Bars rise from one half, so that a count of one can be seen.
            heights, floor = np.log10(np.maximum(counts, 0.5)), float(np.log10(0.5))
            self.item.getAxis("left").setTicks([[(power, f"{10**power:,}") for power in range(int(heights.max()) + 1)]])
        outline = pg.mkPen(colors().base) if len(counts) <= 120 else pg.mkPen(None)
        self.item.addItem(
            pg.BarGraphItem(x0=edges[:-1], x1=edges[1:], y0=floor, y1=heights, brush=SERIES[0], pen=outline)
        )

        def describe(x: float, _: float) -> str:
            at = int(np.searchsorted(edges, x)) - 1
            return f"{counts[at]:,} values from {edges[at]:.4g} to {edges[at + 1]:.4g}" if 0 <= at < len(counts) else ""

        self.describe = describe


class HistoryPlots(QWidget):
    """A tensor's histogram, norm and change at each checkpoint."""

    def __init__(self) -> None:
        super().__init__()
        self.ridges = Plot("Histograms over time", label("Histograms, newest in front"))
        self.norm, self.change = Plot("Norm over time", label("Norm")), Plot("Change over time", label("Change"))
        self.norm.count_along_x()
        self.change.count_along_x()
        layout = column(self.ridges, row(self.norm, self.change), on=self)
        layout.setStretch(0, 3)
        layout.setStretch(1, 2)

    def show_moments(self, moments: Sequence[Moment]) -> None:
        iterations = [moment.iteration for moment in moments]
        self._show_ridges(moments)
        self.norm.start("Iteration", "L2 norm")
        self.norm.add_line(iterations, [moment.norm for moment in moments], SERIES[0])
        self.change.start("Iteration", "Distance")
        self.change.add_line(iterations, [moment.since_first.distance for moment in moments], SERIES[0], "total")
        steps = [moment.since_previous.distance for moment in moments[1:]]
        self.change.add_line(iterations[1:], steps, SERIES[1], "step")

    def _show_ridges(self, moments: Sequence[Moment]) -> None:
        """Draws the histograms, each to its own height: a bias starts as one spike that would flatten the rest."""
        self.ridges.start("Value", "Iteration")
        self.ridges.item.invertY(True)
        pg, rise = pyqtgraph(), max(1.4, len(moments) / 6)
        for place, moment in enumerate(moments):
            counts, edges = moment.histogram.counts, moment.histogram.edges
            xs = np.concatenate([edges[:1], (edges[:-1] + edges[1:]) / 2, edges[-1:]])
            if np.count_nonzero(counts) == 1:  # All values are equal, and the bins around them mean nothing.
                xs = np.full_like(xs, edges[len(edges) // 2])
            ys = place - rise * np.pad(counts, 1) / max(counts.max(), 1)
            shade = QColor(ACCENT).lighter(int(170 - 70 * place / max(len(moments) - 1, 1)))
            pen = pg.mkPen(shade.darker(135))
            self.ridges.item.addItem(pg.PlotCurveItem(xs, ys, pen=pen, brush=shade, fillLevel=place, antialias=True))
        ticks = [(place, str(moment.iteration)) for place, moment in enumerate(moments)]
        newest_first, stride = ticks[::-1], 1 + len(ticks) // _MOST_LABELS
        self.ridges.item.getAxis("left").setTicks([newest_first[::stride]])
