"""The prompt before a training script is run for a check."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QFileDialog, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.pacing.background import Task
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import button, form, label, line_edit, row
from rlmodel_studio.gui.widgets.notices import RemedyActions
from rlmodel_studio.policy.user_code import remember_python, remembered_python
from rlmodel_studio.workflows.check import Run
from rlmodel_studio.workflows.config_files import ConfigText
from rlmodel_studio.workflows.runners import JobCancelled

if TYPE_CHECKING:
    from rlmodel_studio.workflows.config_editing import ConfigAnalysis

_ABOUT = "It is stopped where it would begin to train. RLlib then builds its network, and takes one short sample."
_WILL_RUN = (
    "{name} will run on this computer, with your permissions, and so will whatever it imports. "
    "Go on only if you wrote it or trust it."
)


class RunDialog(JobDialog):
    """Asks for a script's arguments and Python, and runs it once the user says so. Enter is not taken for consent."""

    stops_when_closed = True
    cancelled_text = "Cancelled."

    def __init__(
        self,
        parent: QWidget,
        session: Session,
        source: ConfigText,
        algorithm: str | None,
        show: Callable[[ConfigAnalysis], None],
    ) -> None:
        self._folder, name = os.path.split(source.name)
        super().__init__(parent, session, f"Check {name} by running it", "Run this file")
        self._source, self._algorithm, self._show_result = source, algorithm, show
        self.arguments = line_edit("Arguments", "As on a command line, such as --size 8")
        self.python = line_edit("Another Python", "None: the studio's own. Or the one that has the script's Ray")
        self.python.setText(remembered_python(self._folder) or "")
        fields = QWidget()
        form(fields, {"Arguments": self.arguments, "Another Python": row(self.python, button("Browse…", self._browse))})
        self.lay_out(label(_ABOUT, wrap=True), fields, grow=fields, inputs=[fields])
        self.status.show_text(_WILL_RUN.format(name=name), "warning")
        self.resize(760, 200)

    def remedy_actions(self) -> RemedyActions:
        return {
            remedies.SCRIPT_ARGUMENTS.name: lambda _: self.arguments.setFocus(),
            remedies.PYTHON.name: lambda _: self.python.setFocus(),
        }

    def start(self) -> None:
        arguments, python, stopped = self.arguments.text(), self.python.text().strip() or None, threading.Event()

        def work(task: Task) -> ConfigAnalysis:
            from rlmodel_studio.workflows.config_editing import analyse_by_running

            def progress(fraction: float, message: str) -> None:
                if stopped.is_set():
                    raise JobCancelled(self._source.name, "the run was cancelled", "Run it again.")
                task.send(self.show_progress, fraction, message)

            return analyse_by_running(self._source, self._algorithm, Run(arguments, python, progress))

        def finish(analysis: ConfigAnalysis) -> None:
            remember_python(self._folder, python)
            self._show_result(analysis)
            self.accept()

        self.run_process(work, stopped.set, finish, "Starting")

    def _browse(self) -> None:
        # A virtual environment's interpreter is a link, and its target has other packages.
        options = QFileDialog.Option.DontResolveSymlinks
        if path := QFileDialog.getOpenFileName(self, "Another Python", self.python.text(), options=options)[0]:
            self.python.setText(path)
