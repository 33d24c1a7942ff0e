"""Keeps an upgrade's plan in step with its form, for the dialogs that start with an upgrade."""

from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QObject, Signal

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.answers.questions import QuestionsPane
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.upgrade.form import UpgradeForm
from rlmodel_studio.gui.upgrade.report_view import ReportView
from rlmodel_studio.gui.widgets.notices import Question
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.workflows.upgrade import Options, Plan, carried_policies, plan


@dataclass(frozen=True)
class _Planning:
    """The plan or why there is none, with the models that were loaded on the way to it."""

    outcome: Plan | StudioError
    models: list[Model]


class Planner(QObject):
    """The plan of a dialog's form, with the panes for its questions and its report."""

    planned = Signal(object)  # The Plan.
    refused = Signal(object, bool)  # The StudioError, and whether the questions show it already.

    def __init__(self, dialog: JobDialog, form: UpgradeForm, model: Model) -> None:
        super().__init__(dialog)
        self._dialog, self._form, self._checkpoint = dialog, form, model.saved_checkpoint
        self._models = {model.stored.id: model}
        self._asked_about: list[Model] = []
        self.plan: Plan | None = None
        self.is_wanted = True
        self.questions, self.report = QuestionsPane(dialog.session), ReportView()
        self.questions.hide()
        self.report.show_report(None)
        form.changed.connect(self.replan)
        self.questions.answering.connect(lambda: dialog.set_ready(False))
        dialog.session.answered.connect(self._follow)

    def replan(self) -> None:
        self.plan = None
        self._dialog.drop_preview()
        if not self.is_wanted:
            return
        self._dialog.set_ready(False)
        try:
            options = self._form.options()
        except StudioError as error:
            self.refused.emit(error, False)
            return
        self._dialog.preview("Planning the upgrade", partial(self._plan, options, dict(self._models)), self._show)

    def _follow(self, model: Model) -> None:
        is_idle = self._dialog.task is None and self._form.isVisibleTo(self._dialog)
        if model.saved_checkpoint is self._checkpoint and is_idle:
            self._models[model.stored.id] = model
            self.replan()

    def _plan(self, options: Options, known: dict[str, Model]) -> _Planning:
        """Plans the upgrade, on a background thread."""
        models: list[Model] = []

        def load(checkpoint: Checkpoint, name: str) -> Model:
            models.append(known.get(name) or self._dialog.session.loader.load(checkpoint, name))
            return models[-1]

        try:
            policies = carried_policies(self._checkpoint, None, load)
            answered_checkpoint = models[0].checkpoint if models else self._checkpoint
            return _Planning(plan(answered_checkpoint, policies, options), models)
        except StudioError as error:
            return _Planning(error, models)

    def _show(self, planning: _Planning) -> None:
        outcome, models = planning.outcome, planning.models
        self._models |= {model.stored.id: model for model in models}
        if models != self._asked_about:  # Asking again would wipe out what is being typed.
            self._asked_about = models
            self.questions.ask_about(models)
        self.plan = outcome if isinstance(outcome, Plan) else None
        self.report.show_report(self.plan.report if self.plan else None)
        self._dialog.set_ready(self.plan is not None)
        if isinstance(outcome, Plan):
            self.planned.emit(outcome)
        else:
            is_asked = isinstance(outcome, Question) or any(outcome is model.outcome for model in models)
            self.refused.emit(outcome, is_asked)
