"""The upgrade dialog. The report follows the form as it is filled in, and nothing is written before Upgrade."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.output import Output
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.upgrade.form import UpgradeForm
from rlmodel_studio.gui.upgrade.planner import Planner
from rlmodel_studio.gui.widgets.basics import code_view
from rlmodel_studio.gui.widgets.notices import RemedyActions
from rlmodel_studio.gui.widgets.path_field import free_folder
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.workflows.upgrade import Plan, upgrade, upgrade_output

if TYPE_CHECKING:
    from rlmodel_studio.rllib.upgrade.report import UpgradeReport

_RESTORE = """\
from ray.rllib.algorithms.algorithm import Algorithm

algorithm = Algorithm.from_checkpoint({folder!r})
algorithm.train()  # or run config.py in that folder, to resume under Tune"""


class UpgradeDialog(JobDialog):
    """The upgrade of the open checkpoint, with all its policies that have weights."""

    starts_on_enter = True

    def __init__(self, parent: QWidget, session: Session, model: Model) -> None:
        super().__init__(parent, session, f"Upgrade {model.title}", "Upgrade")
        self._checkpoint = model.saved_checkpoint
        self.resize(900, 680)
        self.form = UpgradeForm(model.checkpoint, partial(_free_folder, model.checkpoint))
        self.form.suggest_folder(session.settings.export_place)
        self._planner = Planner(self, self.form, model)
        self.questions, self.report = self._planner.questions, self._planner.report
        self.usage = code_view("How to restore it")
        self.usage.setFixedHeight(5 * self.usage.fontMetrics().lineSpacing() + 16)
        parts = self.form, self.questions, self.report, self.usage
        self.lay_out(*parts, grow=self.report, inputs=[self.form, self.questions])
        self.usage.hide()
        self._planner.planned.connect(self._show_plan)
        self._planner.refused.connect(self._show_refusal)
        self._planner.replan()

    @property
    def plan(self) -> Plan | None:
        return self._planner.plan

    def remedy_actions(self) -> RemedyActions:
        return {"code": lambda _: self.form.browse_code(), "setting": lambda _: self.form.settings.setFocus()}

    def start(self) -> None:
        if self.plan is None:
            return
        outputs = self.confirmed_outputs(lambda force: [upgrade_output(self.form.out, force, self._checkpoint.path)])
        if outputs:
            self.session.settings.export_place = outputs[0].folder.parent
            self.run_jobs(partial(upgrade, self.plan, outputs[0]), partial(self._show_result, outputs[0]), writes=True)

    def _show_plan(self, plan: Plan) -> None:
        runs = f"Upgrading runs {plan.code.path}. " if plan.code else ""
        self.status.show_text(f"{runs}Nothing has been written yet, and the source is never changed.")

    def _show_refusal(self, error: StudioError, is_asked: bool) -> None:
        if is_asked:
            self.status.show_text("")
        else:
            self.show_error(error)

    def _show_result(self, output: Output, report: UpgradeReport) -> None:
        self.report.show_report(report)
        self.usage.setPlainText(_RESTORE.format(folder=str(output.folder)))
        self.status.show_text(report.verdict, "warning" if report.unproven else "good")
        self.form.hide()
        self.questions.hide()
        self.usage.show()
        self.show_finished()


def _free_folder(checkpoint: Checkpoint, place: Path) -> str:
    iteration = f"iter{checkpoint.iteration}" if checkpoint.iteration else None
    return free_folder(place, checkpoint.algorithm, checkpoint.env, iteration, "upgraded")
