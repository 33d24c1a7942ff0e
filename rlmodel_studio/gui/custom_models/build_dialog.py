"""Says what a Python with the checkpoint's own Ray will download, and builds it once the user says so."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.sizes import size_text
from rlmodel_studio.gui.custom_models.built_pythons import BuiltPythonsDialog
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.pacing.background import Task
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import code_view, form, label
from rlmodel_studio.gui.widgets.notices import RemedyActions
from rlmodel_studio.gui.widgets.path_field import PathField
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.pickled_code import PickledCode
from rlmodel_studio.progress import Progress
from rlmodel_studio.workflows import pythons
from rlmodel_studio.workflows.runners import JobCancelled

T = TypeVar("T")
_ABOUT = "The studio makes an environment with this checkpoint's own Ray, apart from your others, and keeps it."


class BuildPythonDialog(JobDialog):
    """The plan of one environment. Only its main button downloads packages."""

    stops_when_closed = True
    cancelled_text = "Cancelled. What was downloaded is kept for the next try."
    built = Signal(str)  # The path of the interpreter.

    def __init__(self, parent: QWidget, session: Session, model: Model, pickled: PickledCode | None) -> None:
        super().__init__(parent, session, "Build a Python", "Download and build")
        self._model, self._pickled = model, pickled
        self._found: Path | pythons.Plan | None = None
        self.resize(720, 480)
        hint = "Optional: a requirements.txt with what your model also needs"
        self.requirements = PathField("Requirements", hint, "", {"Browse…": "Requirements (*.txt *.in);;All files (*)"})
        fields = QWidget()
        form(fields, {"Requirements": self.requirements})
        self.text = code_view("The packages, or uv's message")
        self.text.setPlaceholderText("The packages are listed here before any is downloaded.")
        self.lay_out(label(_ABOUT, wrap=True), fields, self.text, grow=self.text, inputs=[fields])
        self.requirements.changed.connect(self._plan)
        self._plan()

    def remedy_actions(self) -> RemedyActions:
        return {
            remedies.REQUIREMENTS.name: lambda _: self.requirements.setFocus(),
            remedies.PYTHON.name: lambda _: self.reject(),
            remedies.BUILT_PYTHONS.name: lambda _: BuiltPythonsDialog(self, self.session).show(),
        }

    def start(self) -> None:
        if isinstance(self._found, pythons.Plan):
            self._run(partial(pythons.build, self._found), self._use, "Starting")
        elif self._found:
            self._use(self._found)
        else:
            self._plan()

    def show_error(self, error: StudioError) -> None:
        if isinstance(error, JobCancelled):
            super().show_error(error)
            return
        summary, _, details = error.message_in("window").partition("\n\n")
        self.status.show_text(summary, "bad", error, self.remedy_actions())
        self.text.setPlainText(details)

    def _plan(self) -> None:
        self._found = None
        self.ok.setText("Try again")
        self.text.clear()
        arguments = self._model.stored, self._model.answers, self.requirements.text or None, self._pickled
        self._run(partial(pythons.python_or_plan, *arguments), self._show_plan, "Looking for a Python")

    def _show_plan(self, found: Path | pythons.Plan) -> None:
        self._found = found
        if isinstance(found, Path):
            self.ok.setText("Use this Python")
            self.text.setPlainText(str(found))
            self.status.show_text("This Python has all that is needed, so nothing is downloaded.", "good")
        else:
            self.ok.setText("Download and build")
            self.text.setPlainText(_listing(found))
            self.status.show_text(str(found), "plain")

    def _use(self, python: Path) -> None:
        self.built.emit(str(python))
        self.accept()

    def _run(self, work: Callable[[Progress], T], done: Callable[[T], object], waiting: str) -> None:
        stopped = threading.Event()

        def run(task: Task) -> T:
            def progress(fraction: float, message: str) -> None:
                if stopped.is_set():
                    raise JobCancelled("The build", "it was cancelled", "")
                task.send(self.show_progress, fraction, message)

            return work(progress)

        self.run_process(run, stopped.set, done, waiting)


def _listing(plan: pythons.Plan) -> str:
    lines = []
    for package in sorted(plan.packages, key=lambda each: -(each.bytes or 0)):
        size = "not given" if package.bytes is None else size_text(package.bytes) if package.bytes else "here"
        lines.append(f"{size:>9}  {package.name} {package.version}")
    return "\n".join(lines)
