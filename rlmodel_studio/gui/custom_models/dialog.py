"""Asks for the model's file and interpreter, shows what would run, and builds the model once the user says so."""

import contextlib
import os
from functools import partial

from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFileDialog, QFormLayout, QLineEdit, QProgressBar, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import button, code_view, column, label, line_edit, row, set_message
from rlmodel_studio.jobs.messages import Done, Failed, Outcome, Progressed
from rlmodel_studio.jobs.runner import Job
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.refusals import CodeNeeded
from rlmodel_studio.policy.user_code import UserCode, remember_python, remembered_python
from rlmodel_studio.workflows.loading import build_job

_WILL_RUN = (
    "{name} will run on this computer, with your permissions, and so will whatever it imports. "
    "Go on only if you wrote it or trust it."
)
_ONLY_RLLIB = (
    "RLlib will run in that interpreter. It gets the weights and settings as data, and no code of the checkpoint."
)
_SHOWN_CHARACTERS = 200_000


class CodeDialog(QDialog):
    def __init__(self, parent: QWidget, session: Session, source: Source, model: Model) -> None:
        super().__init__(parent)
        self._session, self._source, self._model = session, source, model
        self._shown: bytes | None = None  # What the user has had the chance to read.
        self._job: Job | None = None
        self.setWindowTitle(f"Build {model.title} from your code")
        self.setModal(True)
        self.file = line_edit("Model file", "The .py file that defines the model")
        self.python = line_edit(
            "Python", f"The studio's own; or one that has Ray {model.checkpoint.release or 'as it was'}"
        )
        form = QFormLayout()
        for title, field in (("Model file", self.file), ("Python", self.python)):
            form.addRow(title, row(field, button("Browse…", partial(self._browse, title, field))))
        self.text, self.message, self.bar = code_view("The file, or its traceback"), label(wrap=True), QProgressBar()
        self.text.setPlaceholderText("The file is shown here before it runs.")
        self.bar.hide()
        self.run = button("Run this file", self._run, primary=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        buttons.addButton(self.run, QDialogButtonBox.ButtonRole.ActionRole)
        buttons.rejected.connect(self.reject)
        self.run.setAutoDefault(False)  # Enter, pressed in a field, must not be taken for consent.
        self.run.setDefault(False)
        cause = (
            model.obstacle.cause if model.obstacle else "your own RLlib can check the studio's reading of this policy"
        )
        layout = column(
            label(f"{cause[:1].upper()}{cause[1:]}.", wrap=True),
            form,
            self.text,
            self.message,
            self.bar,
            buttons,
            on=self,
            margin=16,
        )
        layout.setStretch(2, 1)
        self.resize(760, 560)
        self.file.textChanged.connect(self._show_file)
        self.python.textChanged.connect(self._show_consent)
        self.python.setText(remembered_python(model.checkpoint.path) or "")
        self._show_file()

    def reject(self) -> None:
        if self._job:
            self._session.worker.cancel(self._job.id)
        super().reject()

    def _browse(self, title: str, field: QLineEdit) -> None:
        kinds = "Python files (*.py);;All files (*)" if field is self.file else ""
        # A virtual environment's interpreter is a link, and its target has other packages.
        options = QFileDialog.Option.DontResolveSymlinks
        if path := QFileDialog.getOpenFileName(self, title, field.text(), kinds, options=options)[0]:
            field.setText(path)

    def _show_file(self) -> None:
        self._shown = None
        with contextlib.suppress(StudioError):
            code = UserCode.of(self.file.text().strip() or None, None)
            self._shown = code.source
            if code.path and not self.python.text():
                self.python.setText(remembered_python(os.path.dirname(code.path)) or "")
        text = (self._shown or b"").decode(errors="replace")
        self.text.setPlainText(text[:_SHOWN_CHARACTERS] + "\n… and more" * (len(text) > _SHOWN_CHARACTERS))
        self._show_consent()

    def _show_consent(self) -> None:
        file = self.file.text().strip()
        needs_file = isinstance(self._model.obstacle, CodeNeeded) or not self.python.text().strip()
        self.run.setText("Run this file" if file or needs_file else "Run RLlib")
        self.run.setEnabled(self._shown is not None and bool(file or not needs_file))
        if self._shown is None:
            set_message(self.message, "There is no readable Python file at this path.", "muted")
        elif file:
            set_message(self.message, _WILL_RUN.format(name=os.path.basename(file)), "warning")
        else:
            set_message(
                self.message, "Choose the file. Nothing runs until you say so." if needs_file else _ONLY_RLLIB, "muted"
            )

    def _run(self) -> None:
        try:
            code = UserCode.of(self.file.text().strip() or None, self.python.text().strip() or None)
        except StudioError as error:
            set_message(self.message, error.message_in("window"), "bad")
            return
        is_changed = code.source != self._shown
        self._show_file()
        if is_changed:
            set_message(self.message, f"{code.name} has changed, and is now as shown. {self.message.text()}", "warning")
            return
        self._job = build_job(self._model, code)
        self._set_busy(True)
        set_message(self.message, "Waiting for a worker", "muted")
        self._session.worker.submit(self._job, partial(self._follow, code))

    def _set_busy(self, is_busy: bool) -> None:
        for control in (self.file, self.python, self.run):
            control.setEnabled(not is_busy)
        self.bar.setValue(0)
        self.bar.setVisible(is_busy)

    def _follow(self, code: UserCode, event: Progressed | Outcome) -> None:
        if isinstance(event, Progressed):
            self.bar.setValue(round(100 * event.fraction))
            set_message(self.message, event.message, "muted")
            return
        self._job = None
        self._set_busy(False)
        self._show_consent()
        if isinstance(event, Failed):
            summary, _, details = event.error.message_in("window").partition("\n\n")
            set_message(self.message, summary, "bad")
            if details or event.details:
                self.text.setPlainText(details or event.details)
        elif isinstance(event, Done):
            model = self._model
            remember_python(os.path.dirname(code.path) if code.path else model.checkpoint.path, code.python)
            self._session.answer(self._source, Model(model.checkpoint, model.stored, model.answers, event.result))
            self.accept()
