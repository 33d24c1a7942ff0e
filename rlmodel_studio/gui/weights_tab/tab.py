"""The Weights tab."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QShowEvent

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.experience import ObservationsButton
from rlmodel_studio.gui.pacing.background import Task
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.tab import NOTHING_OPEN, Tab, register
from rlmodel_studio.gui.weights_tab.health_list import HealthList
from rlmodel_studio.gui.weights_tab.tensor_views import DRAWING, TensorViews
from rlmodel_studio.gui.widgets.basics import column, label, panel, row, search_box, splitter, tool_button
from rlmodel_studio.gui.widgets.notices import ContentOrNotice, Notice
from rlmodel_studio.gui.widgets.rows import Cell, FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.gui.widgets.tensor_words import shape_text, tensor_title
from rlmodel_studio.policy.model import Model, Weight
from rlmodel_studio.workflows.experience import Observations
from rlmodel_studio.workflows.runners import JobCancelled
from rlmodel_studio.workflows.weights import (
    DrawnUnitCheck,
    WeightsCheck,
    check_weights,
    drawn_unit_check,
    unit_findings,
)

if TYPE_CHECKING:
    from rlmodel_studio.analysis.health import HealthFinding
    from rlmodel_studio.analysis.statistics import Statistics

_HEADERS = ("Tensor", "Shape", "Mean", "Std", "Min", "Max", "Norm", "Zeros", "NaN/inf")
_CHECKED_WITH_PAST = "Checked for NaN and infinity, a collapsed log-std, layers that never changed, and growing norms."
_CHECKED_ALONE = (
    "Checked for NaN and infinity, and a collapsed log-std. Frozen layers and growing norms need earlier checkpoints."
)


@register("Weights", position=30)
class WeightsTab(Tab):
    """The statistics and health of all tensors, beside the pictures of the selected one."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._model: Model | None = None
        self._weight: Weight | None = None
        self._checked: WeightsCheck | None = None
        self.table = RowTable("Tensor statistics", _HEADERS)
        self.search = search_box("Search tensors", "Search: any text, or std<0.01", self.table.filter)
        self.health, self.units_status = HealthList(), Notice()
        self.check_units = ObservationsButton("Look for dead units", session, self._check_units)
        self.title, self.subtitle = label(scale=1.15), label(tone="muted", wrap=True)
        self.views = TensorViews(session.background)
        listing = panel(row(self.search, tool_button("Save as CSV…", "save", self.table.save_csv)), self.table)
        health = panel(row(label("Health", scale=1.05), None, self.check_units), self.units_status, self.health)
        left = splitter("health", (listing, 2), (health, 1), vertical=True)
        right = panel(self.title, self.subtitle, self.views)
        self.pages = ContentOrNotice(splitter("weights", (left, 13), (right, 9)), *NOTHING_OPEN)
        column(self.pages, on=self, margin=8)
        self.table.chosen.connect(self._choose_from_table)
        self.health.layer_clicked.connect(session.select_layer)
        session.layer_selected.connect(self._follow_layer)

    def refresh(self) -> None:
        model = self.session.model
        if model is self._model:
            self._follow_layer()
            return
        self._model = model
        for key in ("weights", "dead units"):
            self.session.background.cancel(key)
        if model is None:
            self.pages.show_notice(*NOTHING_OPEN)
        elif model.weights:
            self._show_weights(model)
        elif model.obstacle:
            self.pages.show_obstacle("There are no weights to show", model.obstacle, self.session.remedy_actions(model))
        else:
            self.pages.show_notice("There are no weights to show")

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._follow_layer()

    def _show_weights(self, model: Model) -> None:
        self.pages.show_content()
        self.table.set_rows(
            Row(_cells(weight), weight, tip=weight.name, is_dim=weight.use != "live") for weight in model.weights
        )
        self.health.show_findings([], [])
        self.units_status.show_text("")
        self.check_units.setEnabled(False)
        self.views.set_history(None)
        name_before, previous = self._weight.name if self._weight else None, self._checked
        kept = self.table.find_row(lambda weight: weight.name == name_before)
        self._select(self._row_of_layer(kept) or kept or self.table.rows[0])

        def work(task: Task) -> WeightsCheck:
            def progress(fraction: float, message: str) -> None:
                task.progress(fraction)
                task.let_finish(DRAWING)

            measured = partial(task.send, self._show_statistics)
            return check_weights(model, progress, whole_trial=True, previous=previous, measured=measured)

        self.session.background.run("weights", "Looking at the weights", work, partial(self._show_check, model))

    def _show_statistics(self, found: dict[str, Statistics]) -> None:
        for each in self.table.rows:
            self.table.rewrite(each, _cells(each.value, found[each.value.name]))
        self.table.tidy()

    def _show_check(self, model: Model, checked: WeightsCheck) -> None:
        self._checked = checked
        self._show_health([], "Looking for dead units…")
        self.check_units.setEnabled(model.obstacle is None)
        self.views.set_history(checked.history)

        def show(drawn: DrawnUnitCheck) -> None:
            self._show_health(drawn.findings, drawn.remark)

        # The check in an environment has the same key, and so takes the place of this one.
        self.session.background.run("dead units", "", lambda task: drawn_unit_check(model, task.progress), show)

    def _show_health(self, of_units: list[HealthFinding], about_units: str, has_played: bool = False) -> None:
        if checked := self._checked:
            remarks = [_CHECKED_WITH_PAST if checked.has_past else _CHECKED_ALONE, about_units]
            self.health.show_findings(checked.findings + of_units, remarks, has_played and checked.has_past)

    def _check_units(self, observations: Observations) -> None:
        if model := self._model:
            self.units_status.show_text("Running the policy…")
            self.session.run_jobs(
                "dead units",
                lambda task, runner: unit_findings(model, observations, runner, task.progress),
                self._show_units,
                self._show_units,
            )

    def _show_units(self, outcome: list[HealthFinding] | StudioError) -> None:
        self.units_status.show_text("")
        if isinstance(outcome, list):
            self._show_health(outcome, "Checked for dead units.", has_played=True)
        elif not isinstance(outcome, JobCancelled):
            self.units_status.show_error(outcome, self.check_units.remedy_actions)

    def _row_of_layer(self, preferred: Row | None) -> Row | None:
        """A row of the session's layer: the preferred one if that is among them."""
        rows = []
        for each in self.table.rows:
            weight: Weight = each.value
            if weight.name == self.session.layer or (weight.layer and weight.layer.name == self.session.layer):
                rows.append(each)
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
        self.title.setText(tensor_title(weight))
        tensor = weight.tensor
        self.subtitle.setText(f"{weight.name}: {tensor.size:,} {tensor.dtype} values, shape {shape_text(tensor.shape)}")
        if self._model:
            self.views.show_weight(self._model, weight)


def _cells(weight: Weight, found: Statistics | None = None) -> list[Cell]:
    cells: list[Cell] = [
        tensor_title(weight),
        FormattedNumber(shape_text(weight.tensor.shape), weight.tensor.size, saves_number=False),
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
