"""The Weights tab."""

from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QTabWidget

from rlmodel_studio.analysis.health import Finding, rollout_findings, weight_findings
from rlmodel_studio.analysis.history import History
from rlmodel_studio.analysis.statistics import Statistics, histogram, statistics, value_range
from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.background import T, Task
from rlmodel_studio.gui.experience import ExperienceButton, ExperienceReader
from rlmodel_studio.gui.pacing.plot_library import PLOTS
from rlmodel_studio.gui.session import NOTHING_OPEN, Session, Tab
from rlmodel_studio.gui.weights_tab.charts import HistogramPlot, HistoryPlots
from rlmodel_studio.gui.weights_tab.health_list import HealthList
from rlmodel_studio.gui.weights_tab.heat_map import HeatMap
from rlmodel_studio.gui.widgets.basics import column, label, panel, row, search_box, splitter, tool_button
from rlmodel_studio.gui.widgets.notices import ContentOrNotice
from rlmodel_studio.gui.widgets.rows import Cell, FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.jobs.messages import Done, Failed, Outcome, Progressed
from rlmodel_studio.jobs.runner import Job, name_of
from rlmodel_studio.policy.model import Model, Weight
from rlmodel_studio.workflows.weights import followed_checkpoints, weight_history

_HEADERS = ("Tensor", "Shape", "Mean", "Std", "Min", "Max", "Norm", "Zeros", "NaN/inf")
_NO_HISTORY = ("There is no history to show", "It needs a trial folder with two or more checkpoints.")


class WeightsTab(Tab):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._model: Model | None = None
        self._weight: Weight | None = None
        self._history: tuple[object, History] = None, History()  # With what it was read from.
        self._findings: list[Finding] = []
        self._remark = ""
        self.table = RowTable("Tensor statistics", _HEADERS)
        self.search = search_box("Search tensors", "Search: any text, or std<0.01", self.table.filter)
        self.health = HealthList()
        self.check_units = ExperienceButton("Look for dead units", session, self._check_units)
        self.title, self.subtitle = label(scale=1.15), label(tone="muted", wrap=True)
        self.histogram, self.heat_map, self.tiles = HistogramPlot(), HeatMap("Heat map"), HeatMap("Filters")
        self.history = HistoryPlots()
        self._history_page = ContentOrNotice(self.history, *_NO_HISTORY)
        self.views = QTabWidget()
        self.views.setAccessibleName("Views of the tensor")
        for page, name in (
            (self.histogram, "Histogram"),
            (self.heat_map, "Heat map"),
            (self.tiles, "Filters"),
            (self._history_page, "Over time"),
        ):
            self.views.addTab(panel(page, margin=2), name)
        listing = panel(row(self.search, tool_button("Save as CSV…", "save", self.table.save_csv)), self.table)
        health = panel(row(label("Health", scale=1.05), None, self.check_units), self.health)
        left = splitter("health", (listing, 2), (health, 1), vertical=True)
        self.pages = ContentOrNotice(
            splitter("weights", (left, 13), (panel(self.title, self.subtitle, self.views), 9)), *NOTHING_OPEN
        )
        column(self.pages, on=self, margin=8)
        self.table.chosen.connect(self._choose_from_table)
        self.views.currentChanged.connect(lambda: self._draw())
        self.histogram.bins.valueChanged.connect(lambda: self._draw())
        self.health.layer_clicked.connect(session.select_layer)
        session.layer_selected.connect(self._follow_layer)

    def refresh(self) -> None:
        model, source = self.session.model, self.session.source
        if model is self._model:
            self._follow_layer()
            return
        self._model, previous = model, self._weight
        if model is None or source is None or not model.weights:
            self.pages.show_empty(*(("There are no weights to show", str(model.obstacle)) if model else NOTHING_OPEN))
            return
        self.pages.show_content()
        self.table.set_rows(
            Row(_cells(weight), weight, tip=weight.name, is_dim=weight.use != "live") for weight in model.weights
        )
        self.health.show_findings([], [])
        self.check_units.setEnabled(False)
        kept = self.table.find_row(lambda weight: previous is not None and weight.name == previous.name)
        self._select(self._row_of_layer(kept) or kept or self.table.rows[0])
        self._analyse(model, source)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._follow_layer()

    def _analyse(self, model: Model, source: Source) -> None:
        known = self._history

        def work(task: Task) -> tuple[tuple[object, History], list[Finding]]:
            found = {}
            for index, weight in enumerate(model.weights):
                task.progress(index / len(model.weights))
                task.let_finish("tensor")
                found[weight.name] = statistics(weight.tensor)
            task.send(self._show_statistics, found)
            checkpoints = followed_checkpoints(model)
            origin = model.stored.id, [str(each) for _, each in checkpoints]
            history = known[1] if origin == known[0] else weight_history(model, checkpoints, task.progress)
            return (origin, history), weight_findings(model, found, history)

        def show(result: tuple[tuple[object, History], list[Finding]]) -> None:
            self._history, self._findings = result
            has_past = self._history[1].until(model.checkpoint.iteration).has_change
            self._remark = (
                "Checked for NaN and infinity, a collapsed log-std, layers that never changed, and growing norms."
                if has_past
                else "Checked for NaN and infinity, and a collapsed log-std. "
                "Frozen layers and growing norms need earlier checkpoints."
            )
            self.health.show_findings(self._findings, [self._remark, "Dead units show only when the policy runs."])
            self.check_units.setEnabled(model.obstacle is None)
            if self.views.currentIndex() == self.views.count() - 1:
                self._draw()

        self.session.background.run("weights", "Looking at the weights", work, show)

    def _show_statistics(self, found: dict[str, Statistics]) -> None:
        for each in self.table.rows:
            self.table.rewrite(each, _cells(each.value, found[each.value.name]))
        self.table.tidy()

    def _check_units(self, experience: ExperienceReader) -> None:
        if not (model := self._model):
            return

        def listen(event: Progressed | Outcome) -> None:
            if model is self._model and isinstance(event, Done):
                self.health.show_findings(self._findings + event.result, [self._remark, "Checked for dead units."])
            elif model is self._model and isinstance(event, Failed):
                self.health.show_findings(
                    self._findings, [self._remark, f"Dead units were not checked. {event.error.message_in('window')}"]
                )

        job = Job("Look for dead units", name_of(rollout_findings), lambda: (model.runnable(), experience()))
        self.session.worker.submit(job, listen)

    def _row_of_layer(self, preferred: Row | None) -> Row | None:
        rows = [
            each
            for each in self.table.rows
            if self.session.layer in (each.value.name, each.value.layer and each.value.layer.name)
        ]
        return preferred if preferred in rows else next(iter(rows), None)

    def _follow_layer(self) -> None:
        current = self.table.find_row(lambda weight: weight is self._weight)
        if self.isVisible() and (wanted := self._row_of_layer(current)) and wanted is not current:
            self._select(wanted)

    def _choose_from_table(self) -> None:
        for selected in self.table.selected_rows():
            self._select(selected)
            self.session.select_layer(selected.value.layer.name if selected.value.layer else "")

    def _select(self, chosen: Row) -> None:
        weight = self._weight = chosen.value
        self.table.select(chosen)
        self.title.setText(_name(weight))
        self.subtitle.setText(
            f"{weight.name}: {weight.tensor.size:,} {weight.tensor.dtype} values, shape {weight.tensor.shape}"
        )
        with QSignalBlocker(self.views):
            self.views.setTabVisible(2, weight.tensor.ndim == 4 and weight.tensor.size > 0)
        self._draw()

    def _draw(self) -> None:
        model, weight, view = self._model, self._weight, self.views.currentIndex()
        if model is None or weight is None:
            return
        tensor, bins = weight.tensor, self.histogram.bins.value()

        def run(message: str, compute: Callable[[], T], show: Callable[[T], None]) -> None:
            def work(task: Task) -> T:
                task.let_finish(PLOTS)
                return compute()

            self.session.background.run("tensor", message, work, show)

        def with_limit(show: Callable[[float], None]) -> None:
            run("Drawing", lambda: max(map(abs, value_range(tensor))), show)

        if view == 0:
            run("Counting values", lambda: histogram(tensor, bins), self.histogram.show_histogram)
        elif view == 1:
            with_limit(lambda limit: self.heat_map.show_tensor(tensor, limit))
        elif view == 2 and (filters := model.filters(weight)) is not None:
            with_limit(lambda limit: self.tiles.show_filters(filters, limit))
        elif "weights" in self.session.background.tasks:
            self._history_page.show_empty("Reading the trial's checkpoints…", "")
        elif len(moments := self._history[1].moments.get(weight.name, [])) > 1:
            self._history_page.show_content()
            self.history.show_moments(moments)
        else:
            self._history_page.show_empty(*_NO_HISTORY)


def _name(weight: Weight) -> str:
    name = f"{weight.layer.name} · {weight.kind}" if weight.layer and weight.role else weight.name
    return name if weight.use == "live" else f"{name} ({weight.use})"


def _cells(weight: Weight, found: Statistics | None = None) -> list[Cell]:
    cells: list[Cell] = [
        _name(weight),
        FormattedNumber("×".join(map(str, weight.tensor.shape)) or "1", weight.tensor.size, False),
    ]
    if found:
        numbers = (found.mean, found.std, found.minimum, found.maximum, found.norm)
        zeros = found.zeros / max(found.count, 1)
        cells += [
            *(FormattedNumber(f"{number:.3g}", number) for number in numbers),
            FormattedNumber(f"{zeros:.0%}", zeros),
            found.not_finite,
        ]
    return cells
