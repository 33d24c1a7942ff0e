"""The one dialog for work that takes a while: a form, a status with its remedies, progress, and a way to cancel."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QMessageBox, QProgressBar, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.output import Output, TargetExists
from rlmodel_studio.gui.pacing.background import Failure, Task
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import Part, button, column, fit_on_screen, row, tooltip
from rlmodel_studio.gui.widgets.notices import Notice, RemedyActions
from rlmodel_studio.progress import Progress
from rlmodel_studio.workflows.runners import JobCancelled, JobRunner

T = TypeVar("T")
_Role = QDialogButtonBox.ButtonRole


class JobDialog(QDialog):
    """A dialog that runs one workflow at a time. A subclass lays out its form, and writes `start`.

    It is not modal. Closed while it works, it lets the work go on, and comes back with the result.
    """

    stops_when_closed = False
    starts_on_enter = False
    close_text = "Cancel"  # Of the second button, while nothing runs.
    cancelled_text = "Cancelled. Nothing was written."

    def __init__(self, parent: QWidget, session: Session, title: str, action: str) -> None:
        """`action` is the text of the button that starts the work."""
        super().__init__(parent)
        self.session = session
        self.task: Task | None = None
        self.was_stopped = False  # Whether Cancel was pressed during the last work.
        self._is_ready = True
        self._inputs: Sequence[QWidget] = ()
        self._work_key, self._preview_key = f"work {id(self)}", f"preview {id(self)}"
        self.setWindowTitle(title)
        self.status, self.bar = Notice(), QProgressBar()
        self.bar.setAccessibleName("Progress")
        self.bar.hide()
        self.ok, self.cancel = button(action, self._start, primary=True), button(self.close_text, self._stop_or_close)
        self._buttons = QDialogButtonBox()
        # The box would make a button with the accepting role the default one, and put it on another side.
        self._buttons.addButton(self.ok, _Role.ApplyRole)
        self._buttons.addButton(self.cancel, _Role.RejectRole)
        self.ok.setDefault(self.starts_on_enter)
        self.finished.connect(self._release)

    def lay_out(
        self, *parts: Part, grow: Part, inputs: Sequence[QWidget], more_buttons: Sequence[QWidget] = ()
    ) -> None:
        """Puts the parts above the status and the buttons. The `inputs` are disabled while the work runs."""
        self._inputs = inputs
        buttons = row(*more_buttons, self._buttons, grow=self._buttons)
        column(*parts, self.status, self.bar, buttons, on=self, margin=14, grow=grow)

    def showEvent(self, event: QShowEvent) -> None:
        fit_on_screen(self)
        super().showEvent(event)

    def start(self) -> None:
        """Reads the form and calls `run_jobs`. A StudioError that it raises is shown."""
        raise NotImplementedError

    def remedy_actions(self) -> RemedyActions:
        """What the buttons under an error do."""
        return {}

    def set_ready(self, is_ready: bool) -> None:
        """Says whether the form is such that the work can start."""
        self._is_ready = is_ready
        self.ok.setEnabled(is_ready and self.task is None)

    def show_error(self, error: StudioError) -> None:
        if isinstance(error, JobCancelled):
            self.status.show_text(self.cancelled_text)
        else:
            self.status.show_error(error, self.remedy_actions())

    def preview(
        self, message: str, read: Callable[[], T], done: Callable[[T], object], failed: Failure | None = None
    ) -> None:
        """Reads in the background what the form shows. The work cannot start until `set_ready` says so again."""
        self.set_ready(False)
        self.session.background.run(self._preview_key, message, lambda _: read(), done, failed or self.show_error)

    def drop_preview(self) -> None:
        self.session.background.cancel(self._preview_key)

    def confirmed_outputs(self, make: Callable[[bool], list[Output]]) -> list[Output]:
        """What `make(force)` gives, with force only if the user agrees to replace an earlier output; else nothing."""
        try:
            return make(False)
        except TargetExists as exists:
            outputs = make(True)  # Before the question, so that a yes holds only for what is there now.
            what = "it" if len(outputs) == 1 else "it, and any other of this batch"
            return outputs if self._agrees_to_replace(f"{exists.subject}: {exists.cause}. Replace {what}?") else []

    def run_jobs(
        self,
        work: Callable[[JobRunner, Progress], T],
        done: Callable[[T], object],
        waiting: str = "Waiting for the worker",
        writes: bool = False,
    ) -> None:
        """Runs a workflow whose jobs go to the worker. One that `writes` is not cut off when the app ends."""

        def run(task: Task, runner: JobRunner) -> T:
            return work(runner, lambda fraction, message: task.send(self.show_progress, fraction, message))

        task = self.session.run_jobs(self._work_key, run, self._ending(done), self._ending(self.show_error), writes)
        self._set_task(task)
        self.show_progress(0, waiting)

    def run_process(
        self,
        work: Callable[[Task], T],
        stop: Callable[[], object],
        done: Callable[[T], object],
        waiting: str,
        must_finish: bool = False,
    ) -> None:
        """Runs a workflow that has a process of its own, which `stop` ends."""
        done, failed = self._ending(done), self._ending(self.show_error)
        run = self.session.background.run
        self._set_task(run(self._work_key, waiting, work, done, failed, stop=stop, must_finish=must_finish))
        self.show_progress(0, waiting)

    def stop(self) -> None:
        """Stops the work, which still reports how it ended: a write that has begun is finished."""
        if self.task and self.task.stop:
            self.task.stop()
            self.was_stopped = True
            self.cancel.setEnabled(False)
            self.status.show_text("Stopping…")

    def send(self, callback: Callable[..., object], *arguments: object) -> None:
        """Has the GUI thread make a call. It is for the running work's own thread."""
        if task := self.session.background.tasks.get(self._work_key):
            task.send(callback, *arguments)

    def show_progress(self, fraction: float, message: str) -> None:
        self.bar.setValue(round(100 * fraction))
        if not self.was_stopped:
            self.status.show_text(f"{message}…")

    def show_finished(self) -> None:
        """Leaves Close as the only button, for work that is not done a second time."""
        self.ok.hide()
        self.cancel.setText("Close")
        self.cancel.setDefault(True)
        self.cancel.setFocus()

    def _start(self) -> None:
        try:
            self.start()
        except StudioError as error:
            self.show_error(error)

    def _stop_or_close(self) -> None:
        if self.task:
            self.stop()
        else:
            self.reject()

    def _ending(self, callback: Callable[[T], object]) -> Callable[[T], None]:
        def end(outcome: T) -> None:
            self._set_task(None)
            self.status.show_text("")
            self.show()
            callback(outcome)

        return end

    def _set_task(self, task: Task | None) -> None:
        self.task = task
        if task:
            self.was_stopped = False
        for control in self._inputs:
            control.setEnabled(task is None)
        self.set_ready(self._is_ready)
        self.bar.setVisible(task is not None)
        self.cancel.setEnabled(True)
        self.cancel.setText("Cancel" if task else self.close_text)

    def _agrees_to_replace(self, question: str) -> bool:
        box = QMessageBox(QMessageBox.Icon.Question, "Replace", tooltip(question), parent=self)
        replace = box.addButton(remedies.FORCE.button, QMessageBox.ButtonRole.DestructiveRole)
        box.setDefaultButton(box.addButton(QMessageBox.StandardButton.Cancel))
        box.exec()
        box.deleteLater()
        return box.clickedButton() is replace

    def _release(self) -> None:
        if self.task is None or self.stops_when_closed:
            self.session.background.cancel(self._work_key)
            self.drop_preview()
            self.deleteLater()
