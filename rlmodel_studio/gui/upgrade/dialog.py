"""The upgrade dialog. The report follows the form as it is filled in, and nothing is written before Upgrade."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QMessageBox, QProgressBar, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.output import Output, TargetExists
from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.answers.questions import QuestionsPane
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.upgrade.form import UpgradeForm
from rlmodel_studio.gui.upgrade.report_view import ReportView
from rlmodel_studio.gui.widgets.basics import Tone, code_view, column, label, set_message, tooltip
from rlmodel_studio.jobs.messages import Done, Failed, Outcome, Progressed
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.refusals import ChoiceNeeded, ConfigNeeded, SpacesNeeded
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.upgrade.job import check_out, upgrade_job, write_upgrade
from rlmodel_studio.rllib.upgrade.options import Options
from rlmodel_studio.rllib.upgrade.plan import Plan
from rlmodel_studio.workflows.loading import load_model
from rlmodel_studio.workflows.upgrade import carried_policies, plan

_Button = QDialogButtonBox.StandardButton
_RESTORE = """\
from ray.rllib.algorithms.algorithm import Algorithm

algorithm = Algorithm.from_checkpoint({folder!r})
algorithm.train()  # or run config.py in that folder, to resume under Tune"""


def open_upgrade(parent: QWidget, session: Session) -> None:
    if session.model and session.source:
        UpgradeDialog(parent, session, session.source, session.model).show()
    else:
        session.failed.emit(StudioError("Upgrade", "no checkpoint is open", "Drop one on the window first."))


class UpgradeDialog(QDialog):
    """It is not modal. Closed while it works, it lets the job go on, and comes back with the result."""

    def __init__(self, parent: QWidget, session: Session, source: Source, model: Model) -> None:
        super().__init__(parent)
        self._session, self._source, self._checkpoint = session, source, model.checkpoint
        self._models, self._key = {model.stored.id: model}, f"upgrade {id(self)}"
        self._job: int | None = None
        self.plan: Plan | None = None
        self.setWindowTitle(f"Upgrade {model.title}")
        self.resize(900, 640)
        self.form = UpgradeForm(model.checkpoint, session.settings.text("export/place"))
        self.questions, self.report, self.usage = QuestionsPane(), ReportView(), code_view("How to restore it")
        self.usage.setFixedHeight(5 * self.usage.fontMetrics().lineSpacing() + 16)
        self.status, self.bar = label(wrap=True), QProgressBar()
        self.bar.setAccessibleName("Progress of the upgrade")
        buttons = QDialogButtonBox(_Button.Ok | _Button.Cancel)
        self.ok, self.cancel = buttons.button(_Button.Ok), buttons.button(_Button.Cancel)
        self.ok.setText("Upgrade")
        self.ok.setProperty("primary", True)
        parts = (self.form, self.questions, self.report, self.usage, self.status, self.bar, buttons)
        column(*parts, on=self, margin=14).setStretch(2, 1)
        for hidden in (self.questions, self.usage, self.bar):
            hidden.hide()
        self.ok.clicked.connect(self._start)
        self.cancel.clicked.connect(lambda: session.worker.cancel(self._job) if self._job else self.reject())
        self.finished.connect(self._release)
        self.form.changed.connect(self._replan)
        self.questions.answered.connect(self._answer)
        self.report.show_report(None)
        self._replan()

    def _replan(self) -> None:
        self.plan = None
        self.ok.setEnabled(False)
        try:
            options = self.form.options()
        except StudioError as error:
            self._session.background.cancel(self._key)
            self._say(error.message_in("window"), "bad")
            return
        self._session.background.run(self._key, "Planning the upgrade", lambda _: self._plan(options), self._show_plan)

    def _plan(self, options: Options) -> tuple[list[Model], Plan | StudioError]:
        """On a background thread."""
        models: list[Model] = []

        def load(checkpoint: Checkpoint, name: str) -> Model:
            models.append(self._models.get(name) or self._session.model_of(self._source, checkpoint, name))
            return models[-1]

        try:
            policies = carried_policies(self._checkpoint, None, load)
            return models, plan(models[0].checkpoint if models else self._checkpoint, policies, options)
        except StudioError as error:
            return models, error

    def _show_plan(self, result: tuple[list[Model], Plan | StudioError]) -> None:
        models, outcome = result
        is_question = isinstance(outcome, SpacesNeeded | ChoiceNeeded | ConfigNeeded)
        models = models if is_question or isinstance(outcome, Plan) else [model for model in models if model.policy]
        if (known := {model.stored.id: model for model in models}) != self._models or self.questions.isHidden():
            self._models = known
            self.questions.ask_about(models)
        self.plan = outcome if isinstance(outcome, Plan) else None
        self.report.show_report(self.plan.report if self.plan else None)
        self.ok.setEnabled(self.plan is not None)
        if isinstance(outcome, Plan):
            runs = f"Upgrading runs {outcome.code.path}. " if outcome.code else ""
            self._say(f"{runs}Nothing has been written yet, and the source is never changed.")
        elif is_question:
            self._say("")  # the question above says it
        else:
            self._say(outcome.message_in("window"), "bad")

    def _answer(self, asked: Model, answers: Answers) -> None:
        def keep(model: Model) -> None:
            self._session.answer(self._source, model)
            self._models[model.stored.id] = model
            self.questions.hide()
            self._replan()

        self._session.background.run(
            self._key,
            "Reading the policy",
            lambda _: load_model(asked.saved_checkpoint, asked.stored.id, answers),
            keep,
        )

    def _start(self) -> None:
        if self.plan is None:
            return
        try:
            output = self._output()
        except StudioError as error:
            self._say(error.message_in("window"), "bad")
            return
        if output is None:
            return
        out = output.folder
        self._session.settings.set("export/place", str(out.parent))
        job = upgrade_job(self.plan, lambda upgraded: write_upgrade(upgraded, output))
        self._set_job(job.id)
        self._say("Waiting for the worker…")
        self._session.worker.submit(job, partial(self._listen, out))

    def _output(self) -> Output | None:
        """The checked folder, or None if the user keeps the earlier upgrade in it."""
        try:
            return check_out(self.form.out, self._checkpoint.path, force=False)
        except TargetExists:
            question = tooltip(f"{self.form.out} holds an earlier upgrade. Replace it?")
            if QMessageBox.question(self, "Replace", question) != QMessageBox.StandardButton.Yes:
                return None
            return check_out(self.form.out, self._checkpoint.path, force=True)

    def _listen(self, out: Path, event: Progressed | Outcome) -> None:
        if isinstance(event, Progressed):
            self.bar.setValue(int(100 * event.fraction))
            self._say(f"{event.message}…")
            return
        self._set_job(None)
        if isinstance(event, Done):
            self.report.show_report(event.result)
            self.usage.setPlainText(_RESTORE.format(folder=str(out)))
            self._say(event.result.verdict, "good")
            for finished in (self.form, self.questions, self.ok):
                finished.hide()
            self.usage.show()
            self.cancel.setText("Close")
            self.cancel.setDefault(True)
        elif isinstance(event, Failed):
            self._say(event.error.message_in("window"), "bad")
        else:
            self._say("Cancelled. Nothing was written.")
        self.show()

    def _set_job(self, job: int | None) -> None:
        self._job = job
        for control in (self.form, self.questions, self.ok):
            control.setEnabled(job is None)
        self.bar.setValue(0)
        self.bar.setVisible(job is not None)

    def _say(self, text: str, tone: Tone = "muted") -> None:
        set_message(self.status, text, tone)

    def _release(self) -> None:
        if self._job is None:
            self._session.background.cancel(self._key)
            self.deleteLater()
