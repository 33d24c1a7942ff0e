"""What the dialogs that run a Tune search share."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMessageBox, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.pacing.background import Task
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import tooltip
from rlmodel_studio.gui.widgets.wording import counted
from rlmodel_studio.gui.worker import SearchJob
from rlmodel_studio.jobs.messages import Cancelled, Done, Failed, Outcome, Progressed
from rlmodel_studio.workflows.sweep import Request, Result, Search, Update, prepare

_SAVING = "Stopping once each trial has finished its iteration and saved a checkpoint…"


class SearchDialog(JobDialog):
    """A job dialog that can run a search. The search is a row in Jobs, which brings a closed dialog back."""

    close_text = "Close"

    def __init__(self, parent: QWidget, session: Session, title: str, action: str) -> None:
        super().__init__(parent, session, title, action)
        self._job: SearchJob | None = None

    def run_search(self, request: Request, done: Callable[[Result], object]) -> None:
        """Reads the request's files, asks whether their code may run, and then runs the search."""

        def go_on(search: Search) -> None:
            if self.was_stopped or self._may_run_code(request):
                self.run_prepared(f"{self.windowTitle()}: {request.config.name}", done, search)

        self.run_jobs(lambda *_: prepare(request), go_on, "Reading the config")

    def run_prepared(self, title: str, done: Callable[[Result], object], search: Search) -> None:
        def work(task: Task) -> Result:
            # A search that is told to stop as the app ends goes on until it has saved.
            return search.run(partial(task.send_if_wanted, self.show_update))

        def end(result: Result) -> None:
            self._end_job(_outcome(job.id, title, result))
            done(result)

        if self.was_stopped:
            self.status.show_text(self.cancelled_text)
            return
        job = self._job = SearchJob(title, self.stop, search.cancel, self.bring_back)
        self.session.worker.add_search(job)
        self.run_process(work, search.stop, end, "Starting the search", must_finish=True)
        self.cancel.setText("Stop")

    def stop(self) -> None:
        """The first time, it waits for checkpoints. The second time it does not."""
        if self._job is None:
            super().stop()
        elif self.was_stopped:
            self._job.cancel()
            super().stop()
        else:
            super().stop()
            self.cancel.setText("Stop without saving")
            self.cancel.setEnabled(True)
            self.status.show_text(_SAVING)
            self.session.worker.announce(Progressed(self._job.id, self.bar.value() / 100, _SAVING))

    def bring_back(self) -> None:
        self.show()
        self.raise_()
        self.activateWindow()

    def show_update(self, update: Update) -> None:
        self.show_progress(update.fraction, update.message)
        if self._job and not self.was_stopped:
            self.session.worker.announce(Progressed(self._job.id, update.fraction, update.message))

    def show_error(self, error: StudioError) -> None:
        if self._job and self.task is None:
            self._end_job(Failed(self._job.id, error))
        super().show_error(error)

    def _end_job(self, outcome: Outcome) -> None:
        self._job = None
        self.session.worker.announce(outcome)

    def _may_run_code(self, request: Request) -> bool:
        scripts = [str(path) for path in (request.code, request.config) if path and path.suffix.lower() == ".py"]
        if not scripts:
            return True
        question = tooltip(f"This runs the code in {' and '.join(scripts)}, in a process of its own. Run it?")
        return QMessageBox.question(self, "Run your code", question) == QMessageBox.StandardButton.Yes


def _outcome(job_id: int, title: str, result: Result) -> Outcome:
    errors = [trial.error for trial in result.trials if trial.error]
    if errors:
        return Failed(job_id, StudioError(title, f"{counted(len(errors), 'trial')} failed", errors[0]))
    return Cancelled(job_id) if result.cancelled else Done(job_id, result)
