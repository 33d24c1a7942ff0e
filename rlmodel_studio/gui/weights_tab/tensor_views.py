"""The pictures of one tensor: its histogram, its heat map, its filters and its history."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QTabWidget

from rlmodel_studio.gui.pacing.background import BackgroundTasks, Task
from rlmodel_studio.gui.pacing.late_imports import PLOTS
from rlmodel_studio.gui.weights_tab.charts import HistogramPlot, HistoryPlots
from rlmodel_studio.gui.weights_tab.heat_map import HeatMap
from rlmodel_studio.gui.widgets.basics import panel
from rlmodel_studio.gui.widgets.notices import ContentOrNotice
from rlmodel_studio.policy.model import Model, Weight
from rlmodel_studio.workflows.weights import histogram_of, largest_magnitude

if TYPE_CHECKING:
    from rlmodel_studio.analysis.history import WeightHistory

T = TypeVar("T")
DRAWING = "tensor"  # The task's key.
_HISTOGRAM, _HEAT_MAP, _FILTERS, _OVER_TIME = range(4)
_NO_HISTORY = ("There is no history to show", "It needs a trial folder with two or more checkpoints.")


class TensorViews(QTabWidget):
    """A page for each picture. Only the one in front is drawn."""

    def __init__(self, background: BackgroundTasks) -> None:
        super().__init__()
        self._background = background
        self._shown: tuple[Model, Weight] | None = None
        self._history: WeightHistory | None = None
        self.histogram, self.heat_map, self.tiles = HistogramPlot(), HeatMap("Heat map"), HeatMap("Filters")
        self.history = HistoryPlots()
        self._history_page = ContentOrNotice(self.history, *_NO_HISTORY)
        self.setAccessibleName("Views of the tensor")
        self.addTab(panel(self.histogram, margin=2), "Histogram")
        self.addTab(panel(self.heat_map, margin=2), "Heat map")
        self.addTab(panel(self.tiles, margin=2), "Filters")
        self.addTab(panel(self._history_page, margin=2), "Over time")
        self.currentChanged.connect(lambda: self._draw())
        self.histogram.bins.valueChanged.connect(lambda: self._draw())

    def show_weight(self, model: Model, weight: Weight) -> None:
        self._shown = model, weight
        with QSignalBlocker(self):
            self.setTabVisible(_FILTERS, model.filters(weight) is not None)
        self._draw()

    def set_history(self, history: WeightHistory | None) -> None:
        """Takes the history of all the model's tensors, or None while that is being read."""
        self._history = history
        if self.currentIndex() == _OVER_TIME:
            self._draw()

    def _draw(self) -> None:
        if self._shown is None:
            return
        model, weight = self._shown
        view, filters, limit = self.currentIndex(), model.filters(weight), partial(largest_magnitude, weight)
        if view == _HISTOGRAM:
            count = partial(histogram_of, weight, self.histogram.bins.value())
            self._compute("Counting values", count, self.histogram.show_histogram)
        elif view == _HEAT_MAP:
            self._compute("Drawing", limit, partial(self.heat_map.show_tensor, weight.tensor))
        elif view == _FILTERS and filters is not None:
            self._compute("Drawing", limit, partial(self.tiles.show_filters, filters))
        else:
            self._draw_history(weight)

    def _draw_history(self, weight: Weight) -> None:
        if self._history is None:
            self._history_page.show_notice("Reading the trial's checkpoints…")
            return
        moments = self._history.moments.get(weight.name, [])
        if len(moments) > 1:
            self._history_page.show_content()
            self.history.show_moments(moments)
        else:
            self._history_page.show_notice(*_NO_HISTORY)

    def _compute(self, message: str, compute: Callable[[], T], show: Callable[[T], None]) -> None:
        def work(task: Task) -> T:
            task.let_finish(PLOTS)
            return compute()

        self._background.run(DRAWING, message, work, show)
