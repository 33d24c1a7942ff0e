"""What the two dialogs that run a Tune search share."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QMessageBox

from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.pacing.background import Task
from rlmodel_studio.gui.widgets.basics import tooltip
from rlmodel_studio.workflows.sweep import Request, Result, Search, Update, prepare


class SearchDialog(JobDialog):
    """A job dialog that can run a search, once its files have been read and the user has let their code run."""

    close_text = "Close"

    def run_search(self, request: Request, done: Callable[[Result], object]) -> None:
        self.run_jobs(lambda *_: prepare(request), partial(self._run, request, done), "Reading the config")

    def show_update(self, update: Update) -> None:
        self.show_progress(update.fraction, update.message)

    def _run(self, request: Request, done: Callable[[Result], object], search: Search) -> None:
        def work(task: Task) -> Result:
            return search.run(partial(task.send, self.show_update))

        if self.was_stopped:
            self.status.show_text(self.cancelled_text)
        elif self._may_run_code(request):
            self.run_process(work, search.cancel, done, "Running a search")

    def _may_run_code(self, request: Request) -> bool:
        scripts = [str(path) for path in (request.code, request.config) if path and path.suffix.lower() == ".py"]
        if not scripts:
            return True
        question = tooltip(f"This runs the code in {' and '.join(scripts)}, in a process of its own. Run it?")
        return QMessageBox.question(self, "Run your code", question) == QMessageBox.StandardButton.Yes
