"""Trains on from the open checkpoint."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QCheckBox, QMessageBox, QTabWidget, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.transfer.run_dialog import RunDialog
from rlmodel_studio.gui.upgrade.form import UpgradeForm
from rlmodel_studio.gui.upgrade.planner import Planner
from rlmodel_studio.gui.widgets.basics import label, panel, row, spin_box, tooltip
from rlmodel_studio.gui.widgets.notices import RemedyActions
from rlmodel_studio.gui.widgets.wording import sentence
from rlmodel_studio.policy.model import Model
from rlmodel_studio.progress import Progress
from rlmodel_studio.workflows import train
from rlmodel_studio.workflows.overview import main_settings
from rlmodel_studio.workflows.runners import JobRunner
from rlmodel_studio.workflows.sweep import DEFAULT_ITERATIONS, Result, Search
from rlmodel_studio.workflows.upgrade import Plan

_AS_SAVED = "RLlib restores it with its own modules and callbacks. This runs the checkpoint's code."


class TrainDialog(RunDialog):
    """What to change and how long to train, above what is carried over and the running trial."""

    def __init__(self, parent: QWidget, session: Session, model: Model) -> None:
        super().__init__(parent, session, f"Train on from {model.title}", "Train")
        self._checkpoint = checkpoint = model.saved_checkpoint
        self.resize(900, 680)
        self.form = UpgradeForm(model.checkpoint, lambda place: str(place / train.default_out(checkpoint).name))
        self.form.suggest_folder(train.default_out(checkpoint).parent)
        self.iterations = spin_box("More iterations", 1, DEFAULT_ITERATIONS, 10**6)
        self.checkpoint_every = spin_box("Checkpoint every", 1, train.DEFAULT_CHECKPOINT_EVERY, 10**6)
        self.as_saved = QCheckBox(remedies.AS_SAVED.button)
        reason = train.why_not_as_saved(checkpoint)
        self.as_saved.setEnabled(reason is None)
        self.as_saved.setToolTip(tooltip(sentence(reason) if reason else _AS_SAVED))
        every = label("more, with a checkpoint every")
        self.form.rows.insertRow(
            0, "Iterations", row(self.iterations, every, self.checkpoint_every, None, self.as_saved)
        )
        saved = "; ".join(f"{key}={value}" for key, value in main_settings(model).items())
        self.form.rows.addRow("As saved", label(saved, "muted", wrap=True))
        self.planner = planner = Planner(self, self.form, model)
        self.views = QTabWidget()
        self.views.setAccessibleName("The run")
        self.views.addTab(panel(planner.questions, planner.report, margin=6, grow=planner.report), "What is carried")
        self.views.addTab(panel(self.trials, margin=6), "Progress")
        self.lay_out(self.form, self.views, grow=self.views, inputs=[self.form], more_buttons=[self.watch])
        planner.planned.connect(self._show_plan)
        planner.refused.connect(self._show_refusal)
        self.as_saved.toggled.connect(self._switch_way)
        planner.replan()

    def remedy_actions(self) -> RemedyActions:
        return {
            "code": lambda _: self.form.browse_code(),
            "setting": lambda _: self.form.settings.setFocus(),
            remedies.AS_SAVED.name: lambda _: self.as_saved.setChecked(True),
        }

    def start(self) -> None:
        run = train.Run(str(self.form.out), self.iterations.value(), self.checkpoint_every.value())
        if plan := self.planner.plan:
            self._run(run, partial(train.after_upgrade, self._checkpoint, plan, run))
        elif self.as_saved.isChecked():
            options = self.form.options()
            if self._trusts_the_checkpoint():
                self._run(run, lambda *_: train.as_saved(self._checkpoint, options, run))

    def show_result(self, result: Result) -> None:
        super().show_result(result)
        self.form.suggest_folder(self.form.out.parent)

    def _run(self, run: train.Run, prepare: Callable[[JobRunner, Progress], Search]) -> None:
        self.folder = run.out
        self.trials.clear()
        self.views.setCurrentIndex(1)
        self.run_jobs(prepare, partial(self.run_prepared, self.windowTitle(), self.show_result))

    def _trusts_the_checkpoint(self) -> bool:
        question = tooltip(f"This runs the code inside {self._checkpoint.path}. Do you trust who made it?")
        buttons = QMessageBox.StandardButton
        return QMessageBox.question(self, "Train on", question, buttons.Yes | buttons.No, buttons.No) == buttons.Yes

    def _switch_way(self, is_as_saved: bool) -> None:
        self.planner.is_wanted = not is_as_saved
        self.views.setTabEnabled(0, not is_as_saved)
        self.views.setCurrentIndex(1 if is_as_saved else 0)
        self.planner.replan()
        if is_as_saved:
            self.set_ready(True)
            self.status.show_text(_AS_SAVED, "warning")

    def _show_plan(self, plan: Plan) -> None:
        runs = f"Training runs {plan.code.path}. " if plan.code else ""
        self.views.setCurrentIndex(0)
        self.status.show_text(f"{runs}The run gets a new folder, and the checkpoint is never changed.")

    def _show_refusal(self, refusal: StudioError, is_asked: bool) -> None:
        error = train.with_way_out(refusal, self._checkpoint)
        if is_asked and error is refusal:
            self.status.show_text("")
        else:
            self.show_error(error)
