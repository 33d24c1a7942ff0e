"""Asks for the model's file and interpreter, shows what would run, and builds the model once the user says so."""

import contextlib
import os
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.session import Session, is_same_policy
from rlmodel_studio.gui.widgets.basics import button, code_view, form, label, line_edit, row
from rlmodel_studio.gui.widgets.notices import RemedyActions
from rlmodel_studio.gui.widgets.wording import sentence
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.pickled_code import PickledCode
from rlmodel_studio.policy.provenance import RAY
from rlmodel_studio.policy.refusals import REBUILD, CodeNeeded
from rlmodel_studio.policy.user_code import AUTO, UserCode, remember_python, remembered_python
from rlmodel_studio.workflows.build_from_code import built_from_code
from rlmodel_studio.workflows.checkpoint_code import pickled_code
from rlmodel_studio.workflows.runners import JobCancelled

REMEDIES = (remedies.CODE, remedies.CODE_IN_CHECKPOINT, remedies.PYTHON, remedies.AUTO_PYTHON, remedies.REQUIREMENTS)
_WILL_RUN = (
    "{name} will run on this computer, with your permissions, and so will whatever it imports. "
    "Go on only if you wrote it or trust it."
)
_PICKLE_WILL_RUN = (
    "Code from the checkpoint{also} will run on this computer, with your permissions. It is bytecode, so only its "
    "names can be shown. It can do whatever its author wanted: go on only if you made the checkpoint, or trust them."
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
        self._pickled: PickledCode | None = None  # While the box is ticked, once it has been read.
        self.resize(760, 560)
        self.file = line_edit("Model file", "The .py file that defines the model")
        library = model.checkpoint.library
        release = f"{library} {model.checkpoint.release}" if model.checkpoint.release else f"your {library}"
        self.python = line_edit("Another Python", f"None: the studio's own. Or an interpreter that has {release}")
        self.in_checkpoint = QCheckBox("Run the classes whose code is pickled in the checkpoint")
        self.build_python = button(remedies.AUTO_PYTHON.button, self._build_python)
        fields = QWidget()
        lines = {"Model file": self._with_picker(self.file), "Another Python": self._with_picker(self.python)}
        form(fields, lines | {"": row(self.build_python, None)})
        self.text = code_view("The file, or its traceback")
        self.text.setPlaceholderText("The file is shown here before it runs.")
        cause = label(sentence(model.obstacle.cause) if model.obstacle else _NO_OBSTACLE, wrap=True)
        self.without_code = button(REBUILD.button, self._rebuild)
        parts, inputs = (cause, self.in_checkpoint, fields, self.text), [fields, self.in_checkpoint, self.without_code]
        self.lay_out(*parts, grow=self.text, inputs=inputs, more_buttons=[self.without_code])
        self.without_code.setVisible(model.obstacle is not None and REBUILD in model.obstacle.remedies)
        self.build_python.setVisible(library == RAY)
        self.in_checkpoint.setVisible(bool(model.stored.pickled_classes))
        self.in_checkpoint.toggled.connect(self._read_pickled)
        self.file.textChanged.connect(self._show_file)
        self.python.textChanged.connect(self._show_consent)
        session.answered.connect(self._follow)
        self.python.setText(remembered_python(model.checkpoint.path) or "")
        self._show_file()

    def go_to(self, remedy: remedies.Remedy) -> None:
        """Puts the user at the field for a remedy."""
        if remedy == remedies.CODE_IN_CHECKPOINT:
            self.in_checkpoint.setChecked(True)
        elif remedy in (remedies.AUTO_PYTHON, remedies.REQUIREMENTS):
            self._build_python()
        else:
            (self.python if remedy == remedies.PYTHON else self.file).setFocus()

    def remedy_actions(self) -> RemedyActions:
        own = {remedy.name: self.go_to for remedy in REMEDIES} | {"assume": self._assume}
        return {**self.session.remedy_actions(self._model), **own}

    def start(self) -> None:
        if self.python.text().strip() == AUTO:  # as on the command line
            self._build_python()
            return
        code = UserCode.of(self.file.text().strip() or None, self.python.text().strip() or None)
        code = replace(code, pickled=self._pickled)
        is_changed = code.source != self._shown
        self._show_file()
        if is_changed:
            name = os.path.basename(self.file.text().strip())
            self.status.show_text(f"{name} has changed, and is now as shown. {self.status.text()}", "warning")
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

    def _rebuild(self) -> None:
        self.session.remedy_wanted.emit(REBUILD, self._model)
        self.reject()

    def _build_python(self) -> None:
        from rlmodel_studio.gui.custom_models.build_dialog import BuildPythonDialog

        dialog = BuildPythonDialog(self, self.session, self._model, self._pickled)
        dialog.built.connect(self.python.setText)
        dialog.built.connect(self._show_file)  # in place of the last try's traceback
        dialog.open()

    def _read_pickled(self) -> None:
        def show(pickled: PickledCode | None) -> None:
            self._pickled = pickled
            self.build_python.setEnabled(True)
            self._show_file()

        self.drop_preview()
        show(None)
        if self.in_checkpoint.isChecked():
            self.build_python.setEnabled(False)  # The code decides which Python it must be.
            read = partial(pickled_code, self._model.stored, self._model.checkpoint.path)
            self.preview("Reading the checkpoint's code", read, show)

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
        self.text.setPlainText("\n\n".join(part for part in (str(self._pickled or ""), text) if part))
        self._show_consent()

    def _show_consent(self) -> None:
        file = self.file.text().strip()
        if self.in_checkpoint.isChecked() and self._shown is not None:
            self.ok.setText("Run the checkpoint's code")
            self.set_ready(self._pickled is not None)
            also = f", and {os.path.basename(file)}," if file else ""
            self.status.show_text(_PICKLE_WILL_RUN.format(also=also), "warning")
            return
        needs_file = isinstance(self._model.obstacle, CodeNeeded) or not self.python.text().strip()
        self.ok.setText("Run this file" if file or needs_file else "Run RLlib")
        self.set_ready(self._shown is not None and bool(file or not needs_file))
        if self._shown is None:
            self.status.show_text("There is no readable Python file at this path.")
        elif file:
            self.status.show_text(_WILL_RUN.format(name=os.path.basename(file)), "warning")
        elif needs_file:
            other_way = ", or tick the box" if self._model.stored.pickled_classes else ""
            self.status.show_text(f"Choose the file{other_way}. Nothing runs until you say so.")
        else:
            self.status.show_text(_ONLY_RLLIB)
