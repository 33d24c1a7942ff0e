"""Learning curves: any metric, with trials overlaid and their checkpoints marked."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QCompleter, QSlider, QWidget

from rlmodel_studio.files.source import is_within
from rlmodel_studio.gui.checkpoints_tab.trial_rows import TreeEntry
from rlmodel_studio.gui.pacing.background import BackgroundTasks, Task
from rlmodel_studio.gui.pacing.late_imports import PLOTS, pyqtgraph
from rlmodel_studio.gui.pacing.turns import Stepper
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import column, combo, label, row, tooltip
from rlmodel_studio.gui.widgets.plot import Plot
from rlmodel_studio.gui.widgets.rows import text_of
from rlmodel_studio.workflows.experiments import AXES, DEFAULT_METRIC, Logs, read_logs, smoothed

if TYPE_CHECKING:
    from rlmodel_studio.rllib.experiments.trials import Trial

MOST_CURVES = 12
_MOST_IN_LEGEND, _MOST_FLAWS, _CURVES_A_TURN = 6, 3, 4


@dataclass(frozen=True)
class TrialCurve:
    """A trial to draw, with its name in the legend and its colour in the tree."""

    trial: Trial
    name: str
    color: str


class LearningCurves(QWidget):
    """A plot of one metric, with the controls that choose it."""

    checkpoint_clicked = Signal(object)  # TreeEntry

    def __init__(self, background: BackgroundTasks) -> None:
        super().__init__()
        self._background = background
        self._curves: Sequence[TrialCurve] = ()
        self._logs = Logs()
        self._open_path = ""
        self.metric_box = combo("Metric", [DEFAULT_METRIC], self._draw)
        self.metric_box.setEditable(True)
        self.metric_box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.metric_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.metric_box.setMinimumContentsLength(14)
        self.metric_box.setMaxVisibleItems(20)
        self.metric_box.setToolTip("Type any part of a metric's name")
        if completer := self.metric_box.completer():
            completer.setCompletionMode(QCompleter.CompletionMode.PopupCompletion)
            completer.setFilterMode(Qt.MatchFlag.MatchContains)
        self.axis = combo("Horizontal axis", AXES, self._draw)
        self.smoothing = QSlider(Qt.Orientation.Horizontal)  # From 0 to 99.
        self.smoothing.setAccessibleName("Smoothing")
        self.smoothing.setFixedWidth(80)
        self.smoothing.valueChanged.connect(lambda: self._draw(keep_view=True))
        self.note, self.flaws = label(tone="muted"), label(tone="warning", wrap=True)
        self.flaws.hide()
        self.plot = Plot("Learning curves", self.note)
        self.marks: Any = None
        self._drawing = Stepper(self, pause_ms=5)
        controls = row(label("Metric"), self.metric_box, label("by"), self.axis, label("Smoothing"), self.smoothing)
        controls.setSpacing(6)
        controls.setStretchFactor(self.metric_box, 1)
        column(controls, self.flaws, self.plot, on=self, grow=self.plot).setSpacing(2)

    @property
    def chosen_metric(self) -> str:
        return self.metric_box.itemText(self.metric_box.currentIndex())

    def show_trials(self, curves: Sequence[TrialCurve], total: int) -> None:
        """Draws these curves, which were picked from `total` trials."""
        more = f"The best {len(curves)} of {total:,} trials. Select or filter to see others."
        self.note.setText(more if total > len(curves) else "Click a marker to open its checkpoint.")
        flaws = [f"{each.name}: {each.trial.summary.flaw}" for each in curves if each.trial.summary.flaw]
        if len(flaws) > _MOST_FLAWS:
            flaws[_MOST_FLAWS:] = ["…"]
        self.flaws.setText("\n".join(flaws))
        self.flaws.setVisible(bool(flaws))
        if curves == self._curves:
            return
        is_same_trials = _addresses(curves) == _addresses(self._curves)
        self._curves, known = curves, self._logs

        def read(task: Task) -> Logs:
            logs = read_logs([each.trial for each in curves], known, task.progress)
            task.let_finish(PLOTS)
            return logs

        message = "" if is_same_trials else "Reading the logs"
        self._background.run("curves", message, read, partial(self._show_logs, keep_view=is_same_trials))

    def _show_logs(self, logs: Logs, keep_view: bool) -> None:
        self._logs, chosen = logs, self.chosen_metric
        names = list(dict.fromkeys([DEFAULT_METRIC, *logs.metrics, chosen]))
        if names != [self.metric_box.itemText(index) for index in range(self.metric_box.count())]:
            self.metric_box.clear()
            self.metric_box.addItems(names)
            self.metric_box.setCurrentIndex(names.index(chosen))
        self._draw(keep_view)

    def mark_open(self, path: str) -> None:
        self._open_path = path
        if self.marks is not None:
            self._draw_marks()

    def _draw(self, keep_view: bool = False) -> None:
        self.marks = None
        self._drawing.start(self._drawing_steps(keep_view))

    def _drawing_steps(self, keep_view: bool) -> Iterator[None]:
        """Draws the curves, a few in each turn. The old picture stays until all are there."""
        self.plot.view.setUpdatesEnabled(False)
        metric, against = self.chosen_metric, AXES[self.axis.currentText()]
        name = "Mean episode return" if metric == DEFAULT_METRIC else metric.rpartition("/")[2]
        self.plot.start(self.axis.currentText(), name, keep_view=keep_view)
        points = []
        for index, each in enumerate(self._curves):
            if index and index % _CURVES_A_TURN == 0:
                yield
            xs, ys = self._logs.of(each.trial).curve(metric, against)
            if weight := self.smoothing.value() / 100:
                self.plot.add_line(xs, ys, each.color, alpha=50)
            legend = each.name if len(self._curves) <= _MOST_IN_LEGEND else ""
            self.plot.add_line(xs, smoothed(ys, weight), each.color, legend)
            points.append((each.name, np.array(xs), np.array(ys)))
        self.marks = pyqtgraph().ScatterPlotItem(hoverable=True, hoverSize=15, tip=_tip)
        self.marks.sigClicked.connect(lambda _, found: self.checkpoint_clicked.emit(found[0].data()))
        self._draw_marks()
        self.plot.item.addItem(self.marks)
        self.plot.describe = partial(_describe_nearest, points)
        if self._curves and not any(len(xs) for _, xs, _ in points):
            self.plot.readout.setText("These trials have not logged this metric.")
        if len(self._curves) > _CURVES_A_TURN:
            yield  # The painting gets a turn of its own.
        self.plot.view.setUpdatesEnabled(True)

    def _draw_marks(self) -> None:
        pg, metric, against = pyqtgraph(), self.chosen_metric, AXES[self.axis.currentText()]
        plain_pen, open_pen = pg.mkPen(colors().base), pg.mkPen(colors().text, width=2)
        spots: dict[str, list[Any]] = {key: [] for key in ("x", "y", "data", "brush", "pen", "size")}
        for each in self._curves:
            log, brush = self._logs.of(each.trial), pg.mkBrush(each.color)
            for saved in each.trial.complete_checkpoints:
                x, y = log.value(against, saved.iteration), log.value(metric, saved.iteration)
                if math.isfinite(x) and math.isfinite(y):
                    is_open = is_within(self._open_path, str(saved.source))
                    spots["x"].append(x)
                    spots["y"].append(y)
                    spots["data"].append(TreeEntry(each.trial, saved))
                    spots["brush"].append(brush)
                    spots["pen"].append(open_pen if is_open else plain_pen)
                    spots["size"].append(15 if is_open else 10)
        self.marks.setData(**spots)


def _addresses(curves: Sequence[TrialCurve]) -> list[str]:
    return [str(each.trial.source) for each in curves]


def _describe_nearest(lines: list[tuple[str, Any, Any]], x: float, y: float) -> str:
    """The name and value of the line that passes nearest to a point. Each line is its name, its xs and its ys."""
    near = []
    for name, xs, ys in lines:
        if len(xs):
            at = np.abs(xs - x).argmin()
            near.append((abs(ys[at] - y), f"{name}: {text_of(ys[at])} at {text_of(xs[at])}"))
    return min(near)[1] if near else ""


def _tip(x: float, y: float, data: TreeEntry) -> str:
    return tooltip(f"{data.trial.source.name}\n{data.saved.source.name if data.saved else ''}: {text_of(y)}")
