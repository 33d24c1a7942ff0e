"""The learning curves: several charts that share a cursor and a range, and lead from any point to a checkpoint."""

from __future__ import annotations

import math
import time
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QMenu, QSizePolicy, QSlider

from rlmodel_studio.files.source import is_within
from rlmodel_studio.gui.checkpoints_tab.charts.chart import Chart, Overlay, Spot
from rlmodel_studio.gui.checkpoints_tab.charts.drawing import Drawing, Series, View, image_of, lay_out
from rlmodel_studio.gui.checkpoints_tab.charts.grid import ChartGrid
from rlmodel_studio.gui.checkpoints_tab.charts.legend import Legend
from rlmodel_studio.gui.checkpoints_tab.charts.saved_chart import save_chart_numbers, save_chart_picture
from rlmodel_studio.gui.checkpoints_tab.metric_box import MetricBox
from rlmodel_studio.gui.checkpoints_tab.remembered import RememberedChoices
from rlmodel_studio.gui.checkpoints_tab.shown import TrialsView
from rlmodel_studio.gui.checkpoints_tab.trial_rows import TreeEntry
from rlmodel_studio.gui.pacing.background import BackgroundTasks, Task
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.gui.widgets.basics import (
    Tone,
    add_action,
    column,
    combo,
    label,
    row,
    set_message,
    splitter,
    tool_button,
)
from rlmodel_studio.gui.widgets.rows import text_of
from rlmodel_studio.gui.widgets.wording import counted
from rlmodel_studio.workflows import curves
from rlmodel_studio.workflows.experiments import AXES, DEFAULT_METRIC, by_final_return, logged_metrics

if TYPE_CHECKING:
    from rlmodel_studio.rllib.experiments.trials import Trial

MOST_CURVES = 200
_MOST_POLICIES_AT_ONCE, _MOST_CHARTS = 3, 36
_ALL_POLICIES = "All policies"
_SETTLING_SECONDS = 0.015  # A resize or a zoom asks for many drawings, of which only the last is wanted.
_HINT = "Click a curve to open its nearest checkpoint. Drag to zoom, and right-click for more."


class Dashboard(TrialsView):
    """The charts, their legend, and a line that says what the cursor is at."""

    checkpoint_wanted = Signal(object, str)  # A TreeEntry, and the title of the tab to see it in, if another.
    comparison_wanted = Signal(object, object)  # The earlier TreeEntry and the later.
    metrics_wanted = Signal(list)

    def __init__(self, background: BackgroundTasks, settings: WindowSettings) -> None:
        super().__init__()
        self._background = background
        self._pins, self._log_scales = (RememberedChoices(settings, f"charts/{key}") for key in ("pinned", "log"))
        self._overlay = Overlay()
        self._series: dict[str, Series] = {}
        self._view: View | None = None
        self._spot: Spot | None = None
        self._zoom: tuple[float, float] | None = None
        self._extent = (0.0, 1.0)
        self.chosen_metric = DEFAULT_METRIC  # That of the chart which was last pinned or clicked.
        self.charts: dict[str, Chart] = {}
        self.metric_box = MetricBox()
        self.policy = combo("Policy", [], self.refresh)
        self.policy.setMaximumWidth(120)
        self.policy.hide()
        self.axis = combo("Horizontal axis", AXES, self._change_axis)
        self.axis.setToolTip("Horizontal axis")
        self.smoothing = QSlider(Qt.Orientation.Horizontal)  # From 0 to 99.
        self.smoothing.setAccessibleName("Smoothing")
        self.smoothing.setFixedWidth(64)
        self.show_all = tool_button("Show all", "fit", lambda: self._set_range(None))
        parts = (self.metric_box, self.policy, self.axis, label("Smooth", "muted"), self.smoothing, self.show_all)
        row(*parts, on=self.controls, grow=self.metric_box).setSpacing(6)
        self.grid, self.legend, self.readout = ChartGrid(), Legend(), label(tone="muted")
        self.readout.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        column(splitter("legend", (self.grid, 31), (self.legend, 9)), self.readout, on=self).setSpacing(3)
        self.smoothing.valueChanged.connect(lambda: self._draw())
        self.metric_box.picked.connect(self.pin)
        self.metric_box.missed.connect(lambda text: self._say(text, "warning"))
        self.legend.pointed.connect(self._point_at_series)
        self.legend.chosen.connect(self._choose_series)

    @property
    def against(self) -> str:
        return AXES[self.axis.currentText()]

    def start_afresh(self) -> None:
        """Forgets what belonged to the trials before."""
        self._zoom = None

    def pin(self, metric: str) -> None:
        """Gives a metric a chart, in this experiment and in any other that has it."""
        self.chosen_metric = metric
        if metric not in self.charts:
            self._pins.set(metric, True)
            self.refresh()
        if chart := self.charts.get(metric):
            chart.setFocus()
            self.grid.ensureWidgetVisible(chart, 0, 0)

    def refresh(self) -> None:
        shown = self.shown
        before, self._series = self._series, {each.key: each for each in self._series_to_draw()}
        trials = [trial for series in self._series.values() for trial in series.trials]
        has_new_charts = self._arrange_charts(trials)
        is_grouped = bool(shown.groups)
        heading = counted(len(shown.groups), "group") if is_grouped else counted(len(shown.each), "trial")
        self.legend.show_series(list(self._series.values()), heading)
        self._overlay.selected = shown.selected.key if shown.selected else ""
        self._overlay.findings = {}
        for finding in shown.findings:
            if shown.selected and finding.iteration is not None:
                place = shown.selected.trials[0].summary.value(self.against, finding.iteration)
                self._overlay.findings.setdefault(finding.metric, []).extend([place] if math.isfinite(place) else [])
        if has_new_charts or before != self._series or self._view is None or self._view.against != self.against:
            self._extent = curves.extent(trials, self.against)
            self._draw()
        # A running trial must not take the cursor away with each new row.
        spot = self._spot
        is_still_there = spot and spot.metric in self.charts and spot.line and spot.line.series.key in self._series
        self._point_at(spot if spot and is_still_there and self.charts[spot.metric].underMouse() else None)

    def _series_to_draw(self) -> list[Series]:
        shown = self.shown
        if shown.groups:
            colors = {each.trials[0]: each.color for each in shown.each}  # A group has that of its first trial.
            series = [
                Series(each.name, each.name, colors[each.trials[0]], each.trials) for each in shown.groups[:MOST_CURVES]
            ]
            # The selected trial is drawn too, in its group's colour, so that its checkpoints can be reached.
            if chosen := shown.selected:
                color = next((each.color for each in series if chosen.trials[0] in each.trials), chosen.color)
                series.append(Series(chosen.key, chosen.name, color, chosen.trials))
            return series
        if len(shown.each) <= MOST_CURVES:
            return list(shown.each)
        best = set(by_final_return(shown.trials)[:MOST_CURVES])
        return [each for each in shown.each if each.trials[0] in best or each == shown.selected]

    def _arrange_charts(self, trials: list[Trial]) -> bool:
        """Makes the charts that these trials call for. Returns whether they are others than before."""
        logged = logged_metrics(trials)
        self.metric_box.set_metrics(logged)
        defaults = curves.default_metrics(trials, self._chosen_policies(curves.policies_of(trials)))
        pinned = [name for name in self._pins.switched_on() if name in logged or curves.common_name(name) in logged]
        wanted = [name for name in dict.fromkeys([*defaults, *pinned]) if self._pins.is_on(name, default=True)]
        wanted = wanted[: _MOST_CHARTS - len(pinned)] + pinned if len(wanted) > _MOST_CHARTS else wanted
        wanted = list(dict.fromkeys(wanted)) or defaults[:1]
        self.metrics_wanted.emit(wanted)
        if wanted == list(self.charts):
            return False
        former, self.charts = self.charts, {name: self.charts.get(name) or self._new_chart(name) for name in wanted}
        for name in former.keys() - self.charts.keys():
            former[name].hide()
            former[name].deleteLater()
        self.chosen_metric = self.chosen_metric if self.chosen_metric in self.charts else wanted[0]
        self.grid.set_charts(list(self.charts.values()))
        return True

    def _chosen_policies(self, policies: list[str]) -> list[str]:
        entries = [(name or "default_policy", [name]) for name in policies]
        if len(policies) <= _MOST_POLICIES_AT_ONCE:
            entries.insert(0, (_ALL_POLICIES, policies))
        titles, chosen = [title for title, _ in entries], self.policy.currentText()
        if titles != list(map(self.policy.itemText, range(self.policy.count()))):
            self.policy.clear()
            self.policy.addItems(titles)
            self.policy.setCurrentText(chosen)
        self.policy.setVisible(len(policies) > 1)
        return entries[self.policy.currentIndex()][1]

    def _new_chart(self, metric: str) -> Chart:
        chart = Chart(metric, self._overlay)
        chart.log_scale.setChecked(self._log_scales.is_on(metric))
        chart.log_scale.toggled.connect(partial(self._log_scales.set, metric))
        chart.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        chart.customContextMenuRequested.connect(
            lambda place: self.menu_at(chart, place).popup(chart.mapToGlobal(place))
        )
        chart.pointed.connect(self._point_at)
        chart.clicked.connect(self._open_nearest)
        chart.range_chosen.connect(self._set_range)
        chart.outdated.connect(self._draw)
        chart.removed.connect(lambda: self._unpin(metric))
        return chart

    def _unpin(self, metric: str) -> None:
        self._pins.set(metric, False)
        self.refresh()

    def _restore_defaults(self) -> None:
        self._pins.reset()
        self.refresh()

    def _change_axis(self) -> None:
        self._zoom = None
        self.refresh()

    def _set_range(self, chosen: tuple[float, float] | None) -> None:
        """Zooms all the charts, but never beyond the data. At full range they follow a running trial again."""
        first, last = self._extent
        self._zoom = None
        if chosen and (width := max(chosen[1] - chosen[0], min(2, last - first))) < last - first:
            low = min(max(chosen[0], first), last - width)
            self._zoom = low, low + width
        self._draw()

    def _draw(self) -> None:
        """Has a thread draw every chart anew. Until then each stretches the image that it has."""
        x_range = self._overlay.x_range = self._zoom or self._extent
        is_count = self.axis.currentText() != "Seconds"
        view = self._view = View(
            tuple(self._series.values()), self.against, self.smoothing.value() / 100, x_range, is_count
        )
        wanted = [(name, chart.log_scale.isChecked(), chart.area) for name, chart in self.charts.items()]
        ratio = self.devicePixelRatioF()
        self.show_all.setEnabled(self._zoom is not None)
        self.smoothing.setToolTip(f"Smoothing: {view.smoothing:.2f}")

        def work(task: Task) -> None:
            time.sleep(_SETTLING_SECONDS)
            pause = partial(task.progress, None)
            for metric, is_log, area in wanted:
                if not area.isEmpty():
                    drawing = lay_out(view, metric, is_log, area, pause)
                    task.send(self._show_drawing, metric, drawing, image_of(drawing, area, ratio, pause))

        self._background.run("curves", "", work, lambda _: None)
        self.grid.board.update()

    def _show_drawing(self, metric: str, drawing: Drawing, image: QImage) -> None:
        if chart := self.charts.get(metric):
            chart.show_drawing(drawing, image)

    def _point_at(self, spot: Spot | None) -> None:
        """Moves the cursor of all the charts, and shows what is there."""
        self._spot, line = spot, spot.line if spot else None
        point = line.curve.at(spot.x) if spot and line else None
        self._overlay.cursor = spot.x if spot else None
        self._point_at_series(line.series.key if line else "")
        self.legend.mark(self._overlay.standing_out)
        if spot is None:
            self._show_last_returns()
            return
        drawing = self.charts[spot.metric].drawing if spot.metric in self.charts else None
        points = {key: each.curve.at(spot.x) for key, each in drawing.lines.items()} if drawing else {}
        self.legend.show_values("Here", {key: text_of(each[1]) for key, each in points.items() if each})
        if line and point:
            entry = self._nearest(spot)
            text = f"{line.series.name}: {text_of(point[1])} at {self.axis.currentText().lower()} {text_of(point[0])}. "
            if entry and entry.saved:
                self._say(f"{text}A click opens {entry.saved.source.name}, of iteration {entry.saved.iteration:,}.")
            else:
                self._say(f"{text}It has no checkpoint on this axis.")

    def _point_at_series(self, key: str) -> None:
        overlay = self._overlay
        overlay.pointed = key
        if len(self._series) == 1:
            overlay.selected = next(iter(self._series))
        series = self._series.get(overlay.standing_out)
        places = curves.checkpoint_places(series.trials[0], self.against) if series and len(series.trials) == 1 else []
        overlay.checkpoints = [x for x, _ in places]
        opened = (x for x, saved in places if is_within(self.shown.open_path, str(saved.source)))
        overlay.open_checkpoint = next(opened, None)
        self.grid.board.update()

    def _show_last_returns(self) -> None:
        shown = self.shown
        values = {key: text_of(each.trials[0].summary.last(DEFAULT_METRIC)) for key, each in self._series.items()}
        values |= {group.name: text_of(group.spread(DEFAULT_METRIC).mean) for group in shown.groups[:MOST_CURVES]}
        self.legend.show_values("Return", values)
        if any(trial.summary.is_skimmed for trial in shown.trials):
            self._say("Some curves are a sketch from a few rows, while their logs are being read.")
        elif shown.groups:
            self._say(f"Each line is a group's mean, in a band from its lowest to its highest trial. {_HINT}")
        elif len(shown.each) > MOST_CURVES:
            self._say(f"The best {MOST_CURVES} of {len(shown.each):,} trials. Select or filter to see others.")
        else:
            self._say(_HINT)

    def _say(self, text: str, tone: Tone = "muted") -> None:
        set_message(self.readout, text, tone)

    def _choose_series(self, key: str) -> None:
        self.trial_chosen.emit(str(by_final_return(self._series[key].trials)[0].source))

    def _trial_at(self, spot: Spot) -> Trial | None:
        if spot.line is None:
            return None
        trials = spot.line.series.trials
        return (
            trials[0] if len(trials) == 1 else curves.nearest_trial(trials, spot.metric, self.against, spot.x, spot.y)
        )

    def _nearest(self, spot: Spot) -> TreeEntry | None:
        """The checkpoint that is nearest to a spot, or its trial if that has none."""
        if (trial := self._trial_at(spot)) is None:
            return None
        nearest = min(
            curves.checkpoint_places(trial, self.against), key=lambda each: abs(each[0] - spot.x), default=None
        )
        return TreeEntry(trial, nearest[1] if nearest else None)

    def _open_nearest(self, spot: Spot) -> None:
        self.chosen_metric = spot.metric
        if entry := self._nearest(spot):
            self.checkpoint_wanted.emit(entry, "")

    def menu_at(self, chart: Chart, place: QPoint) -> QMenu:
        """What can be done with a point of a chart, and with the chart."""
        menu, spot, view = QMenu(self), chart.spot_at(QPointF(place)), self._view
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if (entry := self._nearest(spot)) and entry.saved:
            titles = {f"Open the checkpoint of iteration {entry.saved.iteration:,}": "", "See its weights": "Weights"}
            for text, tab in (titles | {"Watch it play": "Play"}).items():
                add_action(menu, text, partial(self.checkpoint_wanted.emit, entry, tab))
            places = curves.checkpoint_places(entry.trial, self.against)
            around = [saved for x, saved in places if x < spot.x][-1:] + [saved for x, saved in places if x >= spot.x][
                :1
            ]
            compare = partial(self.comparison_wanted.emit, *(TreeEntry(entry.trial, saved) for saved in around))
            add_action(menu, "Compare the checkpoints before and after", compare).setEnabled(len(around) == 2)
            menu.addSeparator()
        log_scale = add_action(menu, "Log scale", chart.log_scale.toggle)
        log_scale.setCheckable(True)
        log_scale.setChecked(is_log := chart.log_scale.isChecked())
        add_action(menu, "Show all", lambda: self._set_range(None)).setEnabled(self._zoom is not None)
        if view and (drawing := chart.drawing):
            x_title = self.axis.currentText()
            add_action(menu, "Save picture…", lambda: save_chart_picture(self, view, chart.name, is_log, x_title))
            add_action(
                menu, "Save numbers as CSV…", lambda: save_chart_numbers(self, drawing, chart.name, view.against)
            )
        menu.addSeparator()
        add_action(menu, "Remove this chart", chart.removed.emit)
        add_action(menu, "Restore the default charts", self._restore_defaults)
        return menu
