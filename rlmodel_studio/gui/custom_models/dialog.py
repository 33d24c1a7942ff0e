"""Asks for the model's file and interpreter, shows what would run, and builds the model once the user says so."""

import contextlib
import os
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.session import Session, is_same_policy
from rlmodel_studio.gui.widgets.basics import button, code_view, form, label, line_edit, row
from rlmodel_studio.gui.widgets.notices import RemedyActions
from rlmodel_studio.gui.widgets.wording import sentence
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.refusals import CodeNeeded
from rlmodel_studio.policy.user_code import UserCode, remember_python, remembered_python
from rlmodel_studio.workflows.build_from_code import built_from_code
from rlmodel_studio.workflows.runners import JobCancelled

_WILL_RUN = (
    "{name} will run on this computer, with your permissions, and so will whatever it imports. "
    "Go on only if you wrote it or trust it."
)
_ONLY_RLLIB = (
    "RLlib will run in that interpreter. It gets the weights and settings as data, and no code of the checkpoint."
)
_NO_OBSTACLE = "Your own RLlib can check the studio's reading of this policy."
_SHOWN_CHARACTERS = 200_000


class CodeDialog(JobDialog):
    """The prompt before the user's code runs. Enter, pressed in a field, is not taken for consent."""

    stops_when_closed = True
    cancelled_text = "Cancelled."

    def __init__(self, parent: QWidget, session: Session, model: Model) -> None:
        super().__init__(parent, session, f"Build {model.title} from your code", "Run this file")
        self._model = model
        self._shown: bytes | None = None  # What the user has had the chance to read.
        self.resize(760, 560)
        self.file = line_edit("Model file", "The .py file that defines the model")
        release = f"Ray {model.checkpoint.release}" if model.checkpoint.release else "your Ray"
        self.python = line_edit("Another Python", f"None: the studio's own. Or an interpreter that has {release}")
        fields = QWidget()
        form(fields, {field.accessibleName(): self._with_picker(field) for field in (self.file, self.python)})
        self.text = code_view("The file, or its traceback")
        self.text.setPlaceholderText("The file is shown here before it runs.")
        cause = label(sentence(model.obstacle.cause) if model.obstacle else _NO_OBSTACLE, wrap=True)
        self.lay_out(cause, fields, self.text, grow=self.text, inputs=[fields])
        self.file.textChanged.connect(self._show_file)
        self.python.textChanged.connect(self._show_consent)
        session.answered.connect(self._follow)
        self.python.setText(remembered_python(model.checkpoint.path) or "")
        self._show_file()

    def go_to(self, remedy: remedies.Remedy) -> None:
        """Puts the user at the field for a remedy."""
        field = self.python if remedy == remedies.PYTHON else self.file
        field.setFocus()

    def remedy_actions(self) -> RemedyActions:
        own = {"code": self.go_to, "python": self.go_to, "assume": self._assume}
        return {**self.session.remedy_actions(self._model), **own}

    def start(self) -> None:
        code = UserCode.of(self.file.text().strip() or None, self.python.text().strip() or None)
        is_changed = code.source != self._shown
        self._show_file()
        if is_changed:
            self.status.show_text(f"{code.name} has changed, and is now as shown. {self.status.text()}", "warning")
        else:
            self.run_jobs(partial(built_from_code, self._model, code), partial(self._keep, code))

    def show_error(self, error: StudioError) -> None:
        """Shows the error, and its traceback in place of the file."""
        if isinstance(error, JobCancelled):
            super().show_error(error)
            return
        summary, _, traceback = error.message_in("window").partition("\n\n")
        self.status.show_text(summary, "bad", error, self.remedy_actions())
        if details := traceback or "\n".join(getattr(error, "__notes__", ())):
            self.text.setPlainText(details)

    def _keep(self, code: UserCode, model: Model) -> None:
        remember_python(os.path.dirname(code.path) if code.path else model.checkpoint.path, code.python)
        self.session.keep(model)
        self.accept()

    def _assume(self, remedy: remedies.Remedy) -> None:
        if remedy.value is None:
            self.session.remedy_wanted.emit(remedy, self._model)
            return
        key, _, value = remedy.value.partition("=")
        answers = self._model.answers
        self.session.give_answers([(self._model, replace(answers, assume={**answers.assume, key: value}))])

    def _follow(self, model: Model) -> None:
        if is_same_policy(model, self._model):
            self._model = model
            self._show_file()

    def _with_picker(self, field: QLineEdit) -> QWidget:
        line = QWidget()
        row(field, button("Browse…", partial(self._browse, field)), on=line)
        return line

    def _browse(self, field: QLineEdit) -> None:
        kinds = "Python files (*.py);;All files (*)" if field is self.file else ""
        # A virtual environment's interpreter is a link, and its target has other packages.
        options = QFileDialog.Option.DontResolveSymlinks
        if path := QFileDialog.getOpenFileName(self, field.accessibleName(), field.text(), kinds, options=options)[0]:
            field.setText(path)

    def _show_file(self) -> None:
        self._shown = None
        with contextlib.suppress(StudioError):
            code = UserCode.of(self.file.text().strip() or None, None)
            self._shown = code.source
            if code.path and not self.python.text():
                self.python.setText(remembered_python(os.path.dirname(code.path)) or "")
        text = (self._shown or b"").decode(errors="replace")
        if len(text) > _SHOWN_CHARACTERS:
            text = f"{text[:_SHOWN_CHARACTERS]}\n… and more"
        self.text.setPlainText(text)
        self._show_consent()

    def _show_consent(self) -> None:
        file = self.file.text().strip()
        needs_file = isinstance(self._model.obstacle, CodeNeeded) or not self.python.text().strip()
        self.ok.setText("Run this file" if file or needs_file else "Run RLlib")
        self.set_ready(self._shown is not None and bool(file or not needs_file))
        if self._shown is None:
            self.status.show_text("There is no readable Python file at this path.")
        elif file:
            self.status.show_text(_WILL_RUN.format(name=os.path.basename(file)), "warning")
        elif needs_file:
            self.status.show_text("Choose the file. Nothing runs until you say so.")
        else:
            self.status.show_text(_ONLY_RLLIB)
