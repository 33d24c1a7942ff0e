"""Shows what a pruning would remove, and removes just that."""

import os

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QMessageBox, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.sizes import size_text
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.pacing.background import Task
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import combo, form, label, row, spin_box
from rlmodel_studio.gui.widgets.notices import RemedyActions
from rlmodel_studio.gui.widgets.path_field import PathField
from rlmodel_studio.gui.widgets.rows import FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.progress import Progress
from rlmodel_studio.workflows.library import pruning
from rlmodel_studio.workflows.library.browsing import short_title

_HEADERS = ("Checkpoint", "Outcome", "Iteration", "Score", "Size", "Why it stays")
_ALWAYS_KEPT = (
    "Whatever is labelled, exported or trained on stays too, and so does the newest checkpoint of a trial that may go "
    "on. Logs and your own files are never touched."
)


class PruneDialog(JobDialog):
    pruned = Signal()

    close_text = "Close"

    def __init__(self, parent: QWidget, session: Session, folder: str) -> None:
        super().__init__(parent, session, "Prune checkpoints", "Move to the trash")
        self._plan: pruning.Plan | None = None
        self.resize(900, 580)
        self.folder = PathField("Folder to prune", "A trial, an experiment or ray_results", folder, {"Browse…": None})
        self.best, self.last = spin_box("Keep the best", 0, 1, 10**6), spin_box("Keep the last", 0, 1, 10**6)
        self.best_by = combo("What best goes by", ["return", "evaluation"])
        self.best_by.setEditable(True)
        self.best_by.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.best_by.setMinimumWidth(220)
        self.best_by.setToolTip("Or type any logged metric, with min: before it if less is better")
        self.for_good = QCheckBox("Delete for good")
        fields = QWidget()
        rule = row(self.best, label("best by"), self.best_by, label("and the"), self.last, label("last"), None)
        form(fields, {"Folder": self.folder, "Of each trial, keep": rule})
        self.table = RowTable("Preview", _HEADERS, is_tree=True, wide_column=len(_HEADERS) - 1)
        parts = fields, label(_ALWAYS_KEPT, "muted", wrap=True), self.table
        self.lay_out(*parts, grow=self.table, inputs=[fields, self.for_good], more_buttons=[self.for_good])
        for changed in (
            self.folder.changed,
            self.best.valueChanged,
            self.last.valueChanged,
            self.best_by.editTextChanged,
        ):
            changed.connect(self._look)
        self.for_good.toggled.connect(
            lambda is_on: self.ok.setText("Delete for good" if is_on else "Move to the trash")
        )
        self._look()

    def remedy_actions(self) -> RemedyActions:
        return {pruning.DELETE.name: lambda _: self._offer_deletion()}

    def start(self) -> None:
        plan, for_good = self._plan, self.for_good.isChecked()
        # What was typed and not yet entered is not what the preview shows.
        self.folder.commit()
        self.best.interpretText()
        self.last.interpretText()
        if plan is None or plan is not self._plan:
            return
        question = f"{plan.summary} They cannot be brought back. Delete them?"
        if for_good and QMessageBox.question(self, "Delete for good", question) != QMessageBox.StandardButton.Yes:
            return

        def work(runner: object, progress: Progress) -> pruning.Pruned:
            def step(fraction: float, message: str) -> None:
                if self.was_stopped:
                    raise StudioError("Pruning", "it was stopped", "What had not been removed by then is untouched.")
                progress(fraction, message)

            return pruning.carry_out(plan, for_good, step)

        self.run_jobs(work, self._show_outcome, "Checking once more", writes=True)

    def _offer_deletion(self) -> None:
        self.for_good.setChecked(True)
        self._look()

    def _look(self) -> None:
        self._plan = None
        self.table.set_rows([])
        self.set_ready(False)
        folder, rule = (
            self.folder.text,
            pruning.Rule(self.best.value(), self.last.value(), self.best_by.currentText().strip()),
        )
        if not folder:
            self.drop_preview()
            self.status.show_text("Choose the folder.")
            return

        def read(task: Task) -> tuple[pruning.Plan, list[Row]]:
            plan = pruning.plan(folder, rule, task.progress)
            return plan, _rows(plan)

        self.status.show_text("Looking at the checkpoints…")
        self.session.background.run(
            self._preview_key, "Looking at the checkpoints", read, self._show_plan, self.show_error
        )

    def _show_plan(self, found: tuple[pruning.Plan, list[Row]]) -> None:
        self._plan, rows = found
        self.table.set_rows(rows)
        for each in rows[:20]:
            self.table.expand_row(each)
        self.table.tidy()
        self.status.show_text(" ".join([self._plan.summary, *self._plan.warnings]), "plain")
        self.set_ready(bool(self._plan.remove))

    def _show_outcome(self, pruned: pruning.Pruned) -> None:
        spared = f" {len(pruned.spared):,} stayed, since something changed after the preview." if pruned.spared else ""
        self.status.show_text(pruned.summary + spared, "good")
        gone, self._plan = set(pruned.removed), None
        for each in (child for trial in self.table.rows for child in trial.children if not child.value.reasons):
            self.table.rewrite(each, [each.cells[0], "removed" if each.value in gone else "kept", *each.cells[2:]])
        self.set_ready(False)
        self.pruned.emit()


def _rows(plan: pruning.Plan) -> list[Row]:
    """A row for each trial, with its checkpoints below it."""
    trials: dict[str, list[Row]] = {}
    for each in plan.checkpoints:
        trial, name = os.path.split(each.path)
        size = FormattedNumber(size_text(each.bytes), each.bytes)
        cells = name, "keep" if each.reasons else "remove", each.iteration, each.score, size, "; ".join(each.reasons)
        trials.setdefault(trial, []).append(
            Row(cells, each, tip=each.path, color=colors().good if each.reasons else colors().bad)
        )
    rows = []
    for trial, children in trials.items():
        going = [child.value for child in children if not child.value.reasons]
        freed = sum(each.bytes for each in going)
        summary = f"{len(going):,} of {len(children):,}", None, None, FormattedNumber(size_text(freed), freed)
        rows.append(Row([short_title(trial), *summary], None, children, tip=trial))
    return rows
