"""What the dialogs that train share: a search that writes an experiment."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.transfer.search_dialog import SearchDialog
from rlmodel_studio.gui.transfer.trials_view import TrialsView
from rlmodel_studio.gui.widgets.basics import button
from rlmodel_studio.workflows.sweep import Result, Update


class RunDialog(SearchDialog):
    """A search dialog with a table of the trials, whose results open in the window."""

    results_ready = Signal(str)

    def __init__(self, parent: QWidget, session: Session, title: str, action: str) -> None:
        super().__init__(parent, session, title, action)
        self.folder = ""  # Of the run that was started last.
        self.trials = TrialsView()
        self.watch = button("Watch the curves", self._watch)
        self.watch.setToolTip("Closes this dialog and opens the run. It goes on, and Jobs brings the dialog back.")
        self.watch.hide()

    def show_update(self, update: Update) -> None:
        super().show_update(update)
        self.trials.show_trials(update.trials, update.notes)
        self.watch.setVisible(any(trial.iteration for trial in update.trials))

    def show_result(self, result: Result) -> None:
        self.watch.hide()
        text, tone = self.trials.show_result(result)
        if result.folder and any(trial.iteration for trial in result.trials):
            text += " The results are open in the Checkpoints tab."
            self.results_ready.emit(result.folder)
        self.status.show_text(text, tone)

    def _watch(self) -> None:
        self.results_ready.emit(self.folder)
        self.reject()
