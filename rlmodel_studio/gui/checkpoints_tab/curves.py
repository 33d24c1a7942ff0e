"""Learning curves: any metric, with trials overlaid and their checkpoints marked."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QComboBox, QCompleter, QSlider, QWidget

from rlmodel_studio.files.source import is_within
from rlmodel_studio.gui.background import BackgroundTasks, Task
from rlmodel_studio.gui.checkpoints_tab.tree import TreeEntry
from rlmodel_studio.gui.pacing.plot_library import PLOTS, pyqtgraph
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import column, combo, label, row, tooltip
from rlmodel_studio.gui.widgets.plot import Plot
from rlmodel_studio.gui.widgets.rows import text_of
from rlmodel_studio.rllib.experiments.log_files import ITERATION
from rlmodel_studio.rllib.experiments.results import RETURN, STEPS, TIME, Results, read_results
from rlmodel_studio.rllib.experiments.trials import Trial

MOST_CURVES = 12
_MOST_IN_LEGEND, _MOST_FLAWS, _CURVES_A_TURN = 6, 3, 4
_AXES = {"Iteration": ITERATION, "Steps": STEPS, "Seconds": TIME}


@dataclass(frozen=True)
class TrialCurve:
    trial: Trial
    name: str
    color: str


class LearningCurves(QWidget):
    checkpoint_clicked = Signal(object)  # Choice

    def __init__(self, background: BackgroundTasks) -> None:
        super().__init__()
        self._background = background
        self._series: Sequence[TrialCurve] = ()
        self._results: dict[Trial, Results] = {}
        self._open_path = ""
        self.metric_box = combo("Metric", [RETURN], self._draw)
        self.metric_box.setEditable(True)
        self.metric_box.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.metric_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.metric_box.setMinimumContentsLength(14)
        self.metric_box.setMaxVisibleItems(20)
        self.metric_box.setToolTip("Type any part of a metric's name")
        if completer := self.metric_box.completer():
            completer.setCompletionMode(QCompleter.CompletionMode.PopupCompletion)
            completer.setFilterMode(Qt.MatchFlag.MatchContains)
        self.axis = combo("Horizontal axis", _AXES, self._draw)
        self.smoothing = QSlider(Qt.Orientation.Horizontal)  # From 0 to 99.
        self.smoothing.setAccessibleName("Smoothing")
        self.smoothing.setFixedWidth(80)
        self.smoothing.valueChanged.connect(lambda: self._draw(keep_view=True))
        self.note, self.flaws = label(tone="muted"), label(tone="warning", wrap=True)
        self.flaws.hide()
        self.plot = Plot("Learning curves", self.note)
        self.marks: Any = None
        self._drawing: Iterator[bool] = iter(())
        self._next_turn = QTimer(self, singleShot=True, interval=5)
        self._next_turn.timeout.connect(self._draw_on)
        controls = row(label("Metric"), self.metric_box, label("by"), self.axis, label("Smoothing"), self.smoothing)
        controls.setSpacing(6)
        controls.setStretchFactor(self.metric_box, 1)
        layout = column(controls, self.flaws, self.plot, on=self)
        layout.setSpacing(2)
        layout.setStretch(2, 1)

    @property
    def chosen_metric(self) -> str:
        return self.metric_box.itemText(self.metric_box.currentIndex())

    def show_trials(self, series: Sequence[TrialCurve], total: int) -> None:
        more = f"The best {len(series)} of {total:,} trials. Select or filter to see others."
        self.note.setText(more if total > len(series) else "Click a marker to open its checkpoint.")
        flaws = [f"{each.name}: {each.trial.summary.flaw}" for each in series if each.trial.summary.flaw]
        self.flaws.setText("\n".join(flaws[:_MOST_FLAWS] + ["…"] * (len(flaws) > _MOST_FLAWS)))
        self.flaws.setVisible(bool(flaws))
        if series == self._series:
            return
        is_same_trials = [str(each.trial.source) for each in series] == [
            str(each.trial.source) for each in self._series
        ]
        self._series, known = series, self._results

        def read(task: Task) -> tuple[dict[Trial, Results], list[str]]:
            results = {}
            for index, trial in enumerate(each.trial for each in series):
                task.progress(index / len(series))
                results[trial] = known.get(trial) or read_results(trial.source)
            task.let_finish(PLOTS)
            return results, sorted({name for logged in results.values() for name in logged.metrics()})

        def show(found: tuple[dict[Trial, Results], list[str]]) -> None:
            self._results, chosen = found[0], self.chosen_metric
            names = list(dict.fromkeys([RETURN, *found[1], chosen]))
            if names != [self.metric_box.itemText(index) for index in range(self.metric_box.count())]:
                self.metric_box.clear()
                self.metric_box.addItems(names)
                self.metric_box.setCurrentIndex(names.index(chosen))
            self._draw(keep_view=is_same_trials)

        self._background.run("curves", "" if is_same_trials else "Reading the logs", read, show)

    def mark_open(self, path: str) -> None:
        self._open_path = path
        if self.marks is not None:
            self._draw_marks()

    def _draw(self, keep_view: bool = False) -> None:
        self._drawing, self.marks = self._drawing_steps(keep_view), None
        self._draw_on()

    def _draw_on(self) -> None:
        """Many curves are drawn a few in each turn of the event loop. The old picture stays until all are there."""
        is_unfinished = next(self._drawing, False)
        self.plot.view.setUpdatesEnabled(not is_unfinished)
        if is_unfinished:
            self._next_turn.start()

    def _drawing_steps(self, keep_view: bool) -> Iterator[bool]:
        metric, against = self.chosen_metric, _AXES[self.axis.currentText()]
        name = "Mean episode return" if metric == RETURN else metric.rpartition("/")[2]
        self.plot.start(self.axis.currentText(), name, keep_view=keep_view)
        points = []
        for index, each in enumerate(self._series):
            if index and index % _CURVES_A_TURN == 0:
                yield True
            xs, ys = self._results_of(each).curve(metric, against)
            if weight := self.smoothing.value() / 100:
                self.plot.add_line(xs, ys, each.color, alpha=50)
            legend = each.name if len(self._series) <= _MOST_IN_LEGEND else ""
            self.plot.add_line(xs, smoothed(ys, weight), each.color, legend)
            points.append((each.name, np.array(xs), np.array(ys)))
        self.marks = pyqtgraph().ScatterPlotItem(hoverable=True, hoverSize=15, tip=_tip)
        self.marks.sigClicked.connect(lambda _, found: self.checkpoint_clicked.emit(found[0].data()))
        self._draw_marks()
        self.plot.item.addItem(self.marks)
        self.plot.describe = lambda x, y: self._nearest([curve for curve in points if len(curve[1])], x, y)
        if self._series and not any(len(xs) for _, xs, _ in points):
            self.plot.readout.setText("These trials have not logged this metric.")
        if len(self._series) > _CURVES_A_TURN:
            yield True  # The painting gets a turn of its own.

    def _draw_marks(self) -> None:
        pg, metric, against = pyqtgraph(), self.chosen_metric, _AXES[self.axis.currentText()]
        pens = {False: pg.mkPen(colors().base), True: pg.mkPen(colors().text, width=2)}
        spots: dict[str, list[Any]] = {key: [] for key in ("x", "y", "data", "brush", "pen", "size")}
        for each in self._series:
            results, brush = self._results_of(each), pg.mkBrush(each.color)
            for saved in each.trial.complete_checkpoints:
                x, y = results.value(against, saved.iteration), results.value(metric, saved.iteration)
                if math.isfinite(x) and math.isfinite(y):
                    is_open = is_within(self._open_path, str(saved.source))
                    spot = x, y, TreeEntry(each.trial, saved), brush, pens[is_open], 15 if is_open else 10
                    for values, value in zip(spots.values(), spot, strict=True):
                        values.append(value)
        self.marks.setData(**spots)

    def _results_of(self, series: TrialCurve) -> Results:
        return self._results.get(series.trial, series.trial.summary)

    @staticmethod
    def _nearest(curves: list[tuple[str, Any, Any]], x: float, y: float) -> str:
        near = [(name, xs[at := np.abs(xs - x).argmin()], ys[at]) for name, xs, ys in curves]
        if not near:
            return ""
        name, x, y = min(near, key=lambda point: abs(point[2] - y))
        return f"{name}: {text_of(y)} at {text_of(x)}"


def _tip(x: float, y: float, data: TreeEntry) -> str:
    return tooltip(f"{data.trial.source.name}\n{data.saved.source.name if data.saved else ''}: {text_of(y)}")


def smoothed(values: Sequence[float], weight: float) -> Sequence[float]:
    """An exponential moving average, corrected so that its start does not lean towards zero."""
    if not weight:
        return values
    total, mass, averages = 0.0, 0.0, []
    for value in values:
        total, mass = total * weight + value, mass * weight + 1
        averages.append(total / mass)
    return averages
