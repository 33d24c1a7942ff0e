"""What the two dialogs share: a field for a path, and a search that runs behind a progress bar."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QMessageBox, QPlainTextEdit, QProgressBar, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.background import BackgroundTasks, Task
from rlmodel_studio.gui.widgets.basics import Tone, button, column, label, line_edit, row, set_message, tooltip
from rlmodel_studio.rllib.sweep.client import Search
from rlmodel_studio.rllib.sweep.messages import Request, Result, Update
from rlmodel_studio.workflows.sweep import prepare

CONFIGS = "Configs (*.py *.yaml *.yml *.json)"
WEIGHTS = "Weight files (*.h5 *.hdf5 *.keras *.pt *.pth *.ckpt *.safetensors *.npy *.npz);;All files (*)"


def notes_view(name: str) -> QPlainTextEdit:
    widget = QPlainTextEdit(readOnly=True)
    widget.setAccessibleName(name)
    widget.setMaximumHeight(92)
    return widget


class PathField(QWidget):
    changed = Signal()

    def __init__(self, name: str, hint: str, text: str, pickers: dict[str, str | None]) -> None:
        """`pickers` has a file filter for each button, or None for a folder."""
        super().__init__()
        self.edit, self._known = line_edit(name, hint), text
        self._is_chosen = False
        self.edit.setText(text)
        self.edit.editingFinished.connect(lambda: self.set(self.text))
        self.setFocusProxy(self.edit)
        buttons = [button(title, self._picker(name, kinds)) for title, kinds in pickers.items()]
        row(self.edit, *buttons, on=self)

    @property
    def text(self) -> str:
        return self.edit.text().strip()

    def set(self, text: str) -> None:
        self.edit.setText(text)
        if text != self._known:
            self._known, self._is_chosen = text, True
            self.changed.emit()

    def suggest(self, text: str) -> None:
        """Shows it, unless the user has made a choice."""
        if not self._is_chosen:
            self._known = text
            self.edit.setText(text)

    def _picker(self, name: str, kinds: str | None) -> Callable[[], None]:
        def pick() -> None:
            start = str(Path(self.text).parent) if self.text else ""
            if kinds:
                path = QFileDialog.getOpenFileName(self, name, start, kinds)[0]
            else:
                path = QFileDialog.getExistingDirectory(self, name, start)
            self.set(path or self.text)

        return pick


class SearchStatus(QWidget):
    """A message, and while a search runs its progress and a way to cancel it."""

    updated = Signal(object)  # Update
    ended = Signal(object)  # Result, or None after an error

    def __init__(self, background: BackgroundTasks) -> None:
        super().__init__()
        self._background, self._key = background, f"search {id(self)}"
        self.search: Search | None = None
        self.message, self._bar = label(wrap=True), QProgressBar()
        self._bar.setAccessibleName("Progress of the search")
        self.cancel_button, self._progress = button("Cancel", self.cancel), QWidget()
        row(self._bar, self.cancel_button, on=self._progress)
        column(self.message, self._progress, on=self)
        self._progress.hide()
        self.set_message("")

    def set_message(self, text: str, tone: Tone = "muted") -> None:
        set_message(self.message, text, tone)
        self.message.setVisible(bool(text))

    def start(self, request: Request) -> bool:
        """False if it was refused, or if the user does not want their code to run."""
        scripts = [str(path) for path in (request.code, request.config) if path and path.suffix.lower() == ".py"]
        question = tooltip(f"This runs the code in {' and '.join(scripts)}, in a process of its own. Run it?")
        try:
            search = prepare(request)
        except StudioError as error:
            self.set_message(error.message_in("window"), "bad")
            return False
        if scripts and QMessageBox.question(self, "Run your code", question) != QMessageBox.StandardButton.Yes:
            return False

        def work(task: Task) -> Result:
            return search.run(lambda update: task.send(self._update, update))

        self.search = search
        self._bar.setValue(0)
        self.cancel_button.setEnabled(True)
        self._progress.show()
        self.set_message("Reading the config…")
        self._background.run(self._key, "Running a search", work, self._end, self._fail)
        return True

    def cancel(self) -> None:
        if self.search:
            self.search.cancel()
            self.cancel_button.setEnabled(False)
            self.set_message("Stopping the trials…")

    def abandon(self) -> None:
        """Cancels, and reports no more."""
        self.cancel()
        self._background.cancel(self._key)

    def _update(self, update: Update) -> None:
        self._bar.setValue(int(100 * update.fraction))
        if self.cancel_button.isEnabled():
            self.set_message(f"{update.message}…")
        self.updated.emit(update)

    def _end(self, result: Result | None) -> None:
        self.search = None
        self._progress.hide()
        self.ended.emit(result)

    def _fail(self, error: StudioError) -> None:
        self.set_message(error.message_in("window"), "bad")
        self._end(None)
