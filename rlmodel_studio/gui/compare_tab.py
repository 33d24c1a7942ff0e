"""The Compare tab: the open checkpoint beside a baseline, in config, tensors, behaviour and return."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QFileDialog, QLabel, QMessageBox, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.experience import ObservationsButton
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.tab import NOTHING_OPEN, Tab, register
from rlmodel_studio.gui.theme import SERIES
from rlmodel_studio.gui.widgets.basics import (
    button,
    column,
    combo,
    label,
    panel,
    row,
    set_message,
    spin_box,
    splitter,
    tool_button,
    tooltip,
)
from rlmodel_studio.gui.widgets.notices import ContentOrNotice, explanation
from rlmodel_studio.gui.widgets.plot import Plot
from rlmodel_studio.gui.widgets.rows import Cell, FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.gui.widgets.tensor_words import shape_text, tensor_title
from rlmodel_studio.gui.widgets.wording import counted, sentence
from rlmodel_studio.policy.model import Model, Weight
from rlmodel_studio.workflows.compare import DEFAULT_EPISODES, Comparison, Side, Thresholds, differences, run_both
from rlmodel_studio.workflows.environment import obstacle_to_playing
from rlmodel_studio.workflows.evaluate import Episodes
from rlmodel_studio.workflows.evaluate_export import Export, NeedsConsent, is_export, open_export
from rlmodel_studio.workflows.experience import Observations
from rlmodel_studio.workflows.runners import JobCancelled

if TYPE_CHECKING:
    from rlmodel_studio.analysis.differences import SettingDifference, TensorDifference

_IS_BASELINE = ("This is now the baseline", "Open or select another checkpoint, and it will be compared with this one.")
_NOT_COMPARED = "They could not be run"
_NO_BASELINE = (
    "Nothing to compare with yet",
    "Choose a checkpoint or an export as the baseline, or keep this checkpoint and then open another.",
)
_NOT_RUN = ("Which one is better?", "Run both on the same seeds, to see their returns and how differently they act.")
_RETURNS = "Return of each episode"


@register("Compare", position=60)
class CompareTab(Tab):
    """The differences between the baseline, which is the old side, and the open model."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._pair: tuple[Side, Model] | None = None
        self._export: Export | None = None  # The baseline, while the session has none.
        self.comparison: Comparison | None = None
        self.names = label(wrap=True)
        self.keep = button("Keep the open one as baseline", lambda: session.set_baseline(session.model))
        self.settings = RowTable("Config differences", ["Setting", "Old", "New"])
        self.tensors = RowTable(
            "Tensor differences", ["Tensor", "Shape", "Status", "Relative change", "Largest change"]
        )
        self._settings_title, self._tensors_title = label(scale=1.05), label(scale=1.05)
        self.run = ObservationsButton("Run both", session, self._run)
        self.episodes = spin_box("Number of episodes", 0, DEFAULT_EPISODES, 99_999)
        self.episodes.setToolTip("Each policy plays this many, on the same seeds. With 0, only actions are compared.")
        self.is_gated = QCheckBox("Require at least")
        self.gate = QDoubleSpinBox(suffix=" %", decimals=1, maximum=100, value=95)
        self.gate.setAccessibleName("Least action agreement")
        self.gate.valueChanged.connect(lambda: self._judge())
        self.is_gated.toggled.connect(lambda: self._judge())
        self.verdict, self.returns = label(scale=1.25, wrap=True), label(wrap=True)
        self.agreement, self.measures = label(scale=1.05, wrap=True), label(wrap=True)
        self._series = combo("Measure to plot", chosen=self._plot)
        self.plot = Plot("Returns and behaviour", self._series)
        self.plot.count_along_x()
        gating = row(self.agreement, self.is_gated, self.gate, grow=self.agreement)
        found = panel(self.verdict, self.returns, gating, self.measures, self.plot, grow=self.plot)
        self.results = ContentOrNotice(found, *_NOT_RUN)
        heading = row(label("Return and behaviour", scale=1.05), None, label("Episodes"), self.episodes, self.run)
        settings, tensors = _titled(self._settings_title, self.settings), _titled(self._tensors_title, self.tensors)
        self._stored = splitter("differences", (settings, 2), (tensors, 3), vertical=True)
        running = panel(heading, self.results)
        self.pages = ContentOrNotice(splitter("compare", (self._stored, 11), (running, 9)), *NOTHING_OPEN)
        self.choose = button("Choose baseline…", self._ask_baseline)
        top = row(self.names, self.keep, self.choose, grow=self.names)
        column(top, self.pages, on=self, margin=8, grow=self.pages)
        self.keep.setEnabled(False)

    def refresh(self) -> None:
        if self.session.baseline:
            self._export = None
        old, new = self.session.baseline or self._export, self.session.model
        self.keep.setEnabled(new is not None and new is not old)
        self.names.setText(f"Old:  {_describe(old)}\nNew:  {_describe(new)}")
        self.names.setToolTip(tooltip("\n".join(_path_of(side) for side in (old, new) if side)))
        if self._pair == (old, new):
            return
        self._pair, self.comparison = None, None
        for key in ("compare", "behaviour"):
            self.session.background.cancel(key)
        if new is None:
            self.pages.show_notice(*NOTHING_OPEN)
        elif old is None:
            self.pages.show_notice(*_NO_BASELINE)
        elif old is new:
            self.pages.show_notice(*_IS_BASELINE)
        else:
            self._pair = old, new
            self._stored.setVisible(isinstance(old, Model))  # An export has no config, and no tensors by role.
            self.pages.show_notice("Comparing…")
            self.results.show_notice(*_NOT_RUN)
            self.session.background.run(
                "compare", "Comparing", lambda task: differences(old, new, task.progress), self._show
            )

    def _ask_baseline(self) -> None:
        path = QFileDialog.getExistingDirectory(self, "Choose the checkpoint or the export to compare with")
        if path and is_export(path):
            self._open_export(path)
        elif path:
            self._export = None  # Or it would stand in for a baseline that fails to open.
            self.session.open_baseline(path)

    def _open_export(self, path: str, may_run_code: bool = False) -> None:
        def show(export: Export) -> None:
            self._export = export
            self.session.set_baseline(None)

        def fail(error: StudioError) -> None:
            if not isinstance(error, NeedsConsent):
                self.session.failed.emit(error)
                return
            question = f"{path}\n\n{sentence(error.cause)} Do you trust who made this export?"
            buttons = QMessageBox.StandardButton
            answer = QMessageBox.warning(self, "Compare", tooltip(question), buttons.Yes | buttons.No, buttons.No)
            if answer == buttons.Yes:
                self._open_export(path, may_run_code=True)

        self.session.background.run("baseline", "Opening", lambda _: open_export(path, None, may_run_code), show, fail)

    def _show(self, found: tuple[list[SettingDifference], list[TensorDifference]]) -> None:
        settings, tensors = found
        self.pages.show_content()
        rows = [_setting_row(each) for each in settings if each.status == "changed"]
        self._settings_title.setText(f"Config: {counted(len(rows), 'setting') if rows else 'no settings'} changed")
        for status in ("only in old", "only in new"):
            if group := [_setting_row(each) for each in settings if each.status == status]:
                rows.append(Row([f"{len(group)} {status}"], children=group, is_dim=True))
        self.settings.setRootIsDecorated(any(each.children for each in rows))
        self.settings.set_rows(rows)
        differing = [each for each in tensors if each.status != "same"]
        self._tensors_title.setText(f"Tensors: {len(differing)} of {len(tensors)} differ")
        old, new = (_weights_by_name(side) for side in self._pair or (None, None))
        self.tensors.set_rows(_tensor_row(each, old.get(each.name), new.get(each.name)) for each in tensors)

    def _run(self, observations: Observations) -> None:
        if self._pair is None:
            return
        old, new = self._pair
        for model in (old, new):
            if isinstance(model, Model) and (obstacle := obstacle_to_playing(model)):
                self.results.show_obstacle(f"{model.title} cannot be run", obstacle, self.session.remedy_actions(model))
                return
        if isinstance(old, Export):
            old = replace(old, lead=new.stored.id if len(old.policies) > 1 else None)
        episodes = Episodes(observations.env, self.episodes.value()) if self.episodes.value() else None
        self.results.show_notice("Running both policies…")
        self.session.run_jobs(
            "behaviour",
            lambda task, runner: run_both(old, new, observations, episodes, runner, task.progress),
            self._show_run,
            self._show_failure,
        )

    def _show_failure(self, error: StudioError) -> None:
        if isinstance(error, JobCancelled):
            self.results.show_notice(*_NOT_RUN)
        else:
            self.results.show_error(_NOT_COMPARED, error, self.run.remedy_actions)

    def _show_run(self, found: Comparison) -> None:
        self.comparison, returns, behaviour = found, found.returns, found.behaviour
        self._series.clear()
        if returns:
            self.verdict.setText(returns.headline)
            notes = [f"Note: {note}" for note in found.notes if not (behaviour and note in behaviour.notes)]
            self.returns.setText("\n".join([returns.details, *notes]))
            self._series.addItem(_RETURNS)
        elif found.returns_obstacle:
            self.verdict.setText("Their returns could not be compared")
            self.returns.setText(explanation(found.returns_obstacle))
        for part in (self.verdict, self.returns):
            part.setVisible(bool(returns or found.returns_obstacle))
        self.measures.setText(explanation(found.obstacle) if found.obstacle else str(behaviour))
        if behaviour:
            for name, values in (
                ("KL from old to new", behaviour.kl),
                ("Value, new less old", behaviour.value_drift),
                ("Same action", behaviour.agrees),
            ):
                if values is not None:
                    self._series.addItem(name, values.astype(float).tolist())
        self.results.show_content()
        self._judge()
        self._plot()

    def _judge(self) -> None:
        """Only a gate that the user has asked for passes or fails: a better policy has to act differently."""
        behaviour = self.comparison.behaviour if self.comparison else None
        self.is_gated.setEnabled(behaviour is not None)
        self.gate.setEnabled(behaviour is not None and self.is_gated.isChecked())
        if behaviour is None:
            set_message(self.agreement, "Actions are not compared")
            return
        text = f"{behaviour.agrees.mean():.1%} of actions agree"
        if not self.is_gated.isChecked():
            set_message(self.agreement, text)
        elif Thresholds(min_agreement=self.gate.value() / 100).failures(behaviour):
            set_message(self.agreement, f"Fails: {text}", "bad")
        else:
            set_message(self.agreement, f"Passes: {text}", "good")

    def _plot(self) -> None:
        returns = self.comparison.returns if self.comparison else None
        if returns and self._series.currentText() == _RETURNS:
            self.plot.start("Seed", "Return")
            for name, values, color in zip(("Old", "New"), returns.compared, (SERIES[1], SERIES[0]), strict=True):
                self.plot.add_line(returns.new.seed + np.arange(len(values)), values, color, name)
            return
        values = self._series.currentData()
        self.plot.start("Step", self._series.currentText())
        self.plot.add_line(np.arange(len(values)), values, SERIES[0])


def _titled(title: QLabel, table: RowTable) -> QWidget:
    saving = tool_button(f"Save {table.accessibleName().lower()} as CSV…", "save", table.save_csv)
    return panel(row(title, None, saving), table)


def _path_of(side: Side) -> str:
    return side.path if isinstance(side, Export) else side.checkpoint.path


def _describe(model: Side | None) -> str:
    if model is None:
        return "none"
    if isinstance(model, Export):
        return f"{model.title}  ({model.format} export, {', '.join(model.policies)})"
    facts = []
    if model.checkpoint.release:
        facts.append(f"{model.checkpoint.library} {model.checkpoint.release}")
    if model.checkpoint.iteration:
        facts.append(f"iteration {model.checkpoint.iteration}")
    facts.append(model.stored.id)
    return f"{model.title}  ({', '.join(facts)})"


def _setting_row(setting: SettingDifference) -> Row:
    old = "" if setting.status == "only in new" else str(setting.old)
    new = "" if setting.status == "only in old" else str(setting.new)
    return Row([setting.key, old, new])


def _weights_by_name(side: Side | None) -> dict[str, Weight]:
    """A model's own tensors, under both names that a difference may have."""
    own = [weight for weight in side.weights if weight.is_own] if isinstance(side, Model) else []
    return {name: weight for weight in own for name in (weight.name, weight.role) if name}


def _tensor_row(tensor: TensorDifference, old: Weight | None, new: Weight | None) -> Row:
    """The row of a tensor, named and shaped as the Weights tab has it. A filter's statistics are not there."""
    shown = new or old
    shapes = [old.tensor.shape if old else tensor.old_shape, new.tensor.shape if new else tensor.new_shape]
    texts = [shape_text(shape) for shape in shapes if shape is not None]
    shape = " → ".join(texts) if tensor.status == "shape differs" else texts[-1]
    cells: list[Cell] = [tensor_title(shown) if shown else tensor.name, shape, tensor.status, None, None]
    if change := tensor.change:
        cells[3:] = FormattedNumber(f"{change.relative:.1%}", change.relative), change.largest
    return Row(cells, is_dim=tensor.status == "same")
