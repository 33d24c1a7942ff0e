"""Maps a weight file onto a checkpoint or a config, and writes the copy or the line."""

import os
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.output import Output
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.transfer.mapping_editor import MappingEditor
from rlmodel_studio.gui.transfer.search_dialog import SearchDialog
from rlmodel_studio.gui.widgets.basics import button, code_view, combo, form, row
from rlmodel_studio.gui.widgets.notices import ContentOrNotice, RemedyActions
from rlmodel_studio.gui.widgets.path_field import CONFIGS, WEIGHTS, PathField, free_folder
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.refusals import NotRecognised, SpacesNeeded
from rlmodel_studio.workflows.check import is_config
from rlmodel_studio.workflows.import_weights import (
    Choices,
    ChoosePolicy,
    Import,
    Mapping,
    into_checkpoint,
    into_config,
    read_source,
)
from rlmodel_studio.workflows.opening import open_checkpoint
from rlmodel_studio.workflows.sweep import Request, Result, Weights

_NOTHING = ("Choose the weights and where they go", "The layers of both are then shown side by side.")
_NOT_SHOWN = "The layers cannot be shown"
_ONLY_LIVE = "The mapping is then proposed when the config runs: use Prove it, or Search."
_MOST_QUESTIONS, _MOST_RESULT_LINES = 3, 7


class MappingDialog(SearchDialog):
    """The two sides of an import, its mapping, and what can be done with that."""

    copy_wanted = Signal(str)  # To open in the window.
    trials_wanted = Signal(str)  # An experiment that was given in place of one of its checkpoints.
    search_wanted = Signal(str, object)  # A config, and its Weights.

    def __init__(self, parent: QWidget, session: Session, file: str, into: str, policy: str | None = None) -> None:
        super().__init__(parent, session, "Import weights", "Write the copy")
        self._preferred_policy, self._written = policy, ""
        self.resize(1000, 680)
        self.file = PathField("Weights", "A weight file or a checkpoint", file, {"File…": WEIGHTS, "Checkpoint…": None})
        self.into = PathField("Into", "A checkpoint or a config", into, {"Config…": CONFIGS, "Checkpoint…": None})
        hint = "The file that the agent's VecNormalize saved, or none"
        self.normalizer = PathField("Normaliser", hint, "", {"Browse…": "Pickles (*.pkl);;All files (*)"})
        self.out = PathField("Folder", "A new folder", "", {"Browse…": None})
        self.from_policy = combo("Source policy", chosen=self._read)
        self.policy = combo("Target policy", chosen=self._read)
        self.editor, self.outcome = MappingEditor(), code_view("Result")
        self.outcome.setLineWrapMode(QPlainTextEdit.LineWrapMode.WidgetWidth)
        self.content = ContentOrNotice(self.editor, *_NOTHING)
        self.prove_button, self.search_button = button("Prove it", self._prove), button("Search…", self._search)
        self.prove_button.setToolTip("Runs the config at learning rate 0, and looks inside each runner's first sample")
        self.open_button = button("Open the copy", lambda: self.copy_wanted.emit(self._written))
        fields, self._for_config = QWidget(), QWidget()
        source, target = row(self.file, self.from_policy), row(self.into, self.policy)
        self._form = form(
            fields, {"Weights": source, "Normaliser": self.normalizer, "Into": target, "Write to": self.out}
        )
        self._drop_normalizer()
        self.file.changed.connect(self._drop_normalizer)
        self.normalizer.changed.connect(self._read)
        row(self.prove_button, self.search_button, on=self._for_config)
        inputs, more = [fields, self.content, self._for_config], [self.open_button, self._for_config]
        self.lay_out(fields, self.content, self.outcome, grow=self.content, inputs=inputs, more_buttons=more)
        for field, box in ((self.file, self.from_policy), (self.into, self.policy)):
            box.hide()
            field.changed.connect(box.clear)
            field.changed.connect(box.hide)
            field.changed.connect(self._read)
        self.editor.changed.connect(self._refresh)
        self.editor.refused.connect(self.show_error)
        self._read()

    def remedy_actions(self) -> RemedyActions:
        return {"mapping": lambda _: self.editor.table.go_to_question()}

    def start(self) -> None:
        for field in (self.file, self.normalizer, self.into):
            field.commit()  # A path that is still being typed is read first, in place of the one before.
        planned, weights = self.editor.planned, self._weights()
        if planned is None:
            return
        if not self.out.text:
            raise StudioError("Folder", "none is given", "Choose where the result goes.")
        outputs = self.confirmed_outputs(lambda force: [planned.output(self.out.text, force)])
        if not outputs:
            return

        def write(*_: object) -> str:
            if planned.destination:
                return str(planned.write_copy(outputs[0]))
            return planned.write_start(
                outputs[0], weights.file, weights.freeze, weights.policy, weights.from_policy, weights.normalizer
            )

        self.run_jobs(write, partial(self._show_written, planned, outputs[0]), "Writing", writes=True)

    def _drop_normalizer(self) -> None:
        """Its field shows only once an agent has been refused for the lack of one."""
        self.normalizer.set("")
        self._form.setRowVisible(self.normalizer, False)

    def _read(self) -> None:
        file, into = self.file.text, os.path.expanduser(self.into.text)
        from_policy, policy = self.from_policy.currentText() or None, self.policy.currentText() or None
        shown, normalizer = self.session.model, self.normalizer.text or None

        def read() -> Import:
            source = read_source(file, from_policy, normalizer)
            if is_config(into):
                return into_config(source, Path(into), policy, Answers(), Choices())
            if shown is None or shown.checkpoint.path != into:
                return into_checkpoint(source, open_checkpoint(into), policy, Answers(), Choices())
            # A bucket's options and credentials are in the open source, and not in its path.
            checkpoint = open_checkpoint(shown.checkpoint.source)
            answers = shown.answers if policy in (None, shown.stored.id) else Answers()
            return into_checkpoint(source, checkpoint, policy, answers, Choices())

        self.drop_preview()
        self.editor.begin(None)
        if file and into:
            self.content.show_notice("Reading…")
            self.preview("Matching the layers", read, self._show_proposal, self._show_refusal)
        else:
            self.content.show_notice(*_NOTHING)

    def _show_proposal(self, proposed: Import) -> None:
        place = Path(self.session.settings.text("import/place") or Path.home())
        self.out.suggest(free_folder(place, Path(self.file.text).stem, "import"))
        self.content.show_content()
        self.editor.begin(proposed)

    def _show_refusal(self, error: StudioError) -> None:
        if remedies.SOURCE_NORMALIZER in error.remedies:
            self._form.setRowVisible(self.normalizer, True)
        if isinstance(error, ChoosePolicy):
            box = self.from_policy if error.is_of_source else self.policy
            if error.ids and not box.count():
                box.addItems(error.ids)
                if self._preferred_policy and not error.is_of_source:
                    box.setCurrentText(self._preferred_policy)
                box.show()
                self._read()
                return
        if is_config(self.into.text) and isinstance(error, NotRecognised | SpacesNeeded):
            self.content.show_notice(_NOT_SHOWN, f"{error.subject}: {error.cause}. {_ONLY_LIVE}")
            self._enable_running(True)
        else:
            self.content.show_error(_NOT_SHOWN, error, {"best": lambda _: self.trials_wanted.emit(error.subject)})

    def _refresh(self) -> None:
        planned, is_for_config = self.editor.planned, is_config(self.into.text)
        self.status.show_text("")
        self.outcome.hide()
        self.open_button.hide()
        self.ok.setText("Save and show the line" if is_for_config else "Write the copy")
        self._for_config.setVisible(is_for_config)
        is_ready = planned is not None and self._is_settled(planned.mapping)
        self.set_ready(is_ready)
        self._enable_running(is_ready)

    def _is_settled(self, mapping: Mapping) -> bool:
        """Whether the mapping can be used. If not, the status says why."""
        questions = [
            f"{name} could take {' or '.join(row.options)}" for name, row in mapping.rows.items() if row.options
        ]
        if questions:
            self.status.show_text(f"Which is meant? {'; '.join(questions[:_MOST_QUESTIONS])}.", "warning")
        elif not mapping.pairs:
            can_choose = any(mapping.choices(name) for name in mapping.rows)
            advice = "Choose a source for one." if can_choose else "Give the target the source's layer sizes."
            self.status.show_text(f"No layer is matched. {advice}", "bad")
        return bool(mapping.pairs) and not questions

    def _enable_running(self, can_run: bool) -> None:
        self.prove_button.setEnabled(can_run)
        self.search_button.setEnabled(can_run)

    def _weights(self) -> Weights:
        frozen = tuple(self.editor.table.frozen) if self.editor.planned else ()
        policy, from_policy = self.policy.currentText() or None, self.from_policy.currentText() or None
        return Weights(
            self.file.text, self.editor.choices(), frozen, policy, from_policy, normalizer=self.normalizer.text or None
        )

    def _prove(self) -> None:
        self.outcome.hide()
        self.run_search(Request(Path(self.into.text).expanduser(), None, self._weights()), self._show_proof)

    def _search(self) -> None:
        self.search_wanted.emit(self.into.text, self._weights())

    def _show_written(self, planned: Import, output: Output, written: str) -> None:
        self._written = written
        self.session.settings.set("import/place", str(output.folder.parent))
        if planned.destination:
            self._show_outcome(f"tune.run(..., restore={written!r})")
            self.open_button.show()
            self.status.show_text("The copy is written.", "good")
        else:
            self._show_outcome(written)
            self.status.show_text("Add this line last to the config.", "good")

    def _show_proof(self, result: Result) -> None:
        if result.cancelled:
            self.status.show_text("Cancelled.")
            return
        looks, _, verdict = result.proof_text().rpartition("\n")
        self._show_outcome(looks)
        self.status.show_text(verdict, "good" if result.is_proof else "bad")

    def _show_outcome(self, text: str) -> None:
        lines = min(text.count("\n") + 2, _MOST_RESULT_LINES)  # One more than it has, for a long path that wraps.
        self.outcome.setFixedHeight(lines * self.outcome.fontMetrics().lineSpacing() + 16)
        self.outcome.setPlainText(text)
        self.outcome.show()
