"""Maps a weight file onto a checkpoint or a config, and writes the copy or the line."""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QDialog, QFileDialog, QFormLayout, QPlainTextEdit, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.transfer.mapping_table import MappingTable
from rlmodel_studio.gui.transfer.parts import CONFIGS, WEIGHTS, PathField, SearchStatus, notes_view
from rlmodel_studio.gui.widgets.basics import button, code_view, column, combo, label, panel, row
from rlmodel_studio.gui.widgets.notices import ContentOrNotice
from rlmodel_studio.gui.widgets.saving import confirmed_outputs, save_as
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.refusals import NotRecognised, SpacesNeeded
from rlmodel_studio.rllib.configs.kinds import is_config_file
from rlmodel_studio.rllib.loading.from_config import Environment
from rlmodel_studio.rllib.pretrained.for_config import config_net, write_start
from rlmodel_studio.rllib.pretrained.patch import Destination, import_output, write_copy
from rlmodel_studio.rllib.sweep.messages import Request, Result, Weights
from rlmodel_studio.transfer import review
from rlmodel_studio.transfer.mapping import Choices, Mapping
from rlmodel_studio.workflows.import_weights import ChoosePolicy, into_checkpoint, read_source
from rlmodel_studio.workflows.opening import open_checkpoint

_NOTHING = ("Choose the weights and where they go", "The layers of both are then shown side by side.")
_ONLY_LIVE = "The mapping is then proposed when the config runs: use Prove it, or Search."


@dataclass(frozen=True)
class _Read:
    mapping: Mapping
    destination: Destination | None = None  # None for a config
    notes: tuple[str, ...] = ()


class MappingDialog(QDialog):
    copy_wanted = Signal(str)  # To open in the window.
    search_wanted = Signal(str, object)  # A config, and its Weights.

    def __init__(self, parent: QWidget, session: Session, file: str, into: str, policy: str | None = None) -> None:
        super().__init__(parent)
        self._session, self._key, self._written = session, f"mapping {id(self)}", ""
        self._read: _Read | None = None
        self._can_run = False
        self.mapping: Mapping | None = None
        self.setWindowTitle("Import weights")
        self.resize(1000, 680)
        self.file = PathField("Weights", "A weight file or a checkpoint", file, {"File…": WEIGHTS, "Checkpoint…": None})
        self.into = PathField("Into", "A checkpoint or a config", into, {"Config…": CONFIGS, "Checkpoint…": None})
        self.out = PathField("Folder", "A new folder", "", {"Browse…": None})
        self.from_policy, self.policy = (combo(name, chosen=self._load) for name in ("Source policy", "Target policy"))
        self._wanted_policy = policy
        self._build()
        for field, box in ((self.file, self.from_policy), (self.into, self.policy)):
            box.hide()
            field.changed.connect(box.clear)
            field.changed.connect(box.hide)
            field.changed.connect(self._load)
        self.table.chosen.connect(lambda target, source: self._change(lambda old: old.choose(target, source)))
        self.status.ended.connect(self._show_proof)
        self.finished.connect(self._release)
        self._load()

    def _build(self) -> None:
        self.table, self.tally, self.status = MappingTable(), label(wrap=True), SearchStatus(self._session.background)
        self.warnings = notes_view("Warnings")
        self.outcome = code_view("Result")
        self.outcome.setLineWrapMode(QPlainTextEdit.LineWrapMode.WidgetWidth)
        self.backbone_button = button("Backbone only", lambda: self._change(Mapping.backbone_only))
        self.critic_button = button("Copy to critic", lambda: self._change(Mapping.copied_to_critic))
        self.reset_button = button("Propose again", lambda: self._change(lambda m: Mapping.propose(m.source, m.target)))
        self.load_button, self.save_button = button("Load mapping…", self._reuse), button("Save mapping…", self._save)
        tools = row(
            self.backbone_button, self.critic_button, self.reset_button, None, self.load_button, self.save_button
        )
        self.content = ContentOrNotice(panel(tools, self.table, self.tally, self.warnings), *_NOTHING)
        self.prove_button, self.search_button = button("Prove it", self._prove), button("Search…", self._search)
        self.prove_button.setToolTip("Runs the config at learning rate 0, and looks inside each runner's first sample")
        self.open_button = button("Open the copy", lambda: self.copy_wanted.emit(self._written))
        self.write_button = button("Write the copy", self._write, primary=True)
        self._form = QWidget()
        form = QFormLayout(self._form)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Weights", row(self.file, self.from_policy))
        form.addRow("Into", row(self.into, self.policy))
        form.addRow("Write to", self.out)
        actions = (self.open_button, self.prove_button, self.search_button, None, self.write_button)
        buttons = row(*actions, button("Close", self.reject))
        column(self._form, self.content, self.outcome, self.status, buttons, on=self, margin=14).setStretch(1, 1)

    @property
    def _is_config(self) -> bool:
        return "://" not in self.into.text and is_config_file(Path(self.into.text))

    def _load(self) -> None:
        file, into, is_config = self.file.text, os.path.expanduser(self.into.text), self._is_config
        from_policy, policy = self.from_policy.currentText() or None, self.policy.currentText() or None
        shown = self._session.model
        # A bucket's options and credentials are in the open source, and not in its path.
        opened = self._session.source if shown and shown.checkpoint.path == into else None

        def read(_: object) -> _Read:
            source = read_source(file, from_policy)
            if is_config:
                return _Read(Mapping.propose(source, config_net(Path(into), policy, Environment())))
            checkpoint = open_checkpoint(opened or into)
            is_shown = shown and shown.checkpoint.path == into and policy in (None, shown.stored.id)
            planned = into_checkpoint(
                source, checkpoint, policy, shown.answers if shown and is_shown else Answers(), Choices()
            )
            assert planned.destination
            return _Read(planned.mapping, planned.destination, tuple(planned.destination.notes(planned.mapping)))

        self._read, self.mapping, self._can_run = None, None, False
        self._session.background.cancel(self._key)
        self.content.show_empty(*(("Reading…", "") if file and into else _NOTHING))
        self._refresh()
        if file and into:
            self._session.background.run(self._key, "Matching the layers", read, self._show_read, self._show_refusal)

    def _show_read(self, read: _Read) -> None:
        self._read, self.mapping = read, read.mapping
        place = Path(self._session.settings.text("import/place") or Path.home())
        names = (f"{Path(self.file.text).stem}-import{f'-{n}' * (n > 1)}" for n in itertools.count(1))
        self.out.suggest(str(next(place / name for name in names if not (place / name).exists())))
        self.content.show_content()
        self._refresh()

    def _show_refusal(self, error: StudioError) -> None:
        if isinstance(error, ChoosePolicy):
            box: QComboBox = self.from_policy if error.is_of_source else self.policy
            if error.ids and not box.count():
                box.addItems(error.ids)
                box.setCurrentText("" if error.is_of_source else self._wanted_policy or "")
                box.show()
                return self._load()
        self._can_run = self._is_config and isinstance(error, NotRecognised | SpacesNeeded)
        advice = f"{error.subject}: {error.cause}. {_ONLY_LIVE}" if self._can_run else error.message_in("window")
        self.content.show_empty("The layers cannot be shown", advice)
        self._refresh()

    def _change(self, change: Callable[[Mapping], Mapping]) -> None:
        try:
            self.mapping = self.mapping and change(self.mapping)
            self._refresh()
        except StudioError as error:
            self.status.set_message(error.message_in("window"), "bad")

    def _refresh(self) -> None:
        mapping, is_ready = self.mapping, False
        self.status.set_message("")
        for stale in (self.outcome, self.open_button):
            stale.hide()
        if mapping and self._read:
            self.table.show_mapping(mapping, can_freeze=self._is_config)
            self.tally.setText(review.tally(mapping))
            warnings = [*review.warnings(mapping), *self._read.notes]
            self.warnings.setPlainText("\n".join(f"⚠ {text}" for text in warnings))
            self.warnings.setVisible(bool(warnings and mapping.pairs))
            self.critic_button.setEnabled(mapping.copied_to_critic().rows != mapping.rows)
            self.backbone_button.setEnabled(any(target.is_head for _, target in mapping.pairs))
            if questions := [f"{n} could take {' or '.join(r.options)}" for n, r in mapping.rows.items() if r.options]:
                self.status.set_message(f"Which is meant? {'; '.join(questions[:3])}.", "warning")
            elif not (is_ready := bool(mapping.pairs)):
                can_choose = any(map(mapping.choices, mapping.rows))
                advice = "Choose a source for one." if can_choose else "Give the target the source's layer sizes."
                self.status.set_message(f"No layer is matched. {advice}", "bad")
        self.write_button.setText("Save and show the line" if self._is_config else "Write the copy")
        self.write_button.setEnabled(is_ready)
        for control in (self.prove_button, self.search_button):
            control.setVisible(self._is_config)
            control.setEnabled(is_ready or self._can_run)

    def _reuse(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Load a mapping", "", "Mappings (*.json)")[0]:
            self._change(lambda old: Mapping.read(old.source, old.target, Path(path)))

    def _save(self) -> None:
        if mapping := self.mapping:
            save_as(self, "weights mapping", {"json": "Mapping"}, lambda _: mapping.to_json())

    def _weights(self) -> Weights:
        mapping, choices = self.mapping, Choices()
        if mapping and self._read and mapping.rows != self._read.mapping.rows:
            choices = Choices(layers=tuple((name, row.source) for name, row in mapping.rows.items()))
        policies = self.policy.currentText() or None, self.from_policy.currentText() or None
        return Weights(self.file.text, choices, tuple(self.table.frozen) if mapping else (), *policies)

    def _write(self) -> None:
        for field in (self.file, self.into):
            field.set(field.text)  # A path that is still being typed is read first, in place of the one before.
        if not (self.mapping and self._read):
            return
        mapping, destination, weights = self.mapping, self._read.destination, self._weights()
        into = destination.checkpoint.path if destination else ""
        try:
            if not self.out.text:
                raise StudioError("Folder", "none is given", "Choose where the result goes.")
            outputs = confirmed_outputs(self, lambda force: [import_output(self.out.text, force, mapping, into)])
        except StudioError as error:
            return self.status.set_message(error.message_in("window"), "bad")
        if not outputs:
            return
        output = outputs[0]

        def write(_: object) -> str:
            if destination:
                return str(write_copy(destination, mapping, output))
            return write_start(mapping, output, weights.file, weights.freeze, weights.policy, weights.from_policy)

        def show(written: str) -> None:
            self._written = written
            self._set_busy(False)
            self._session.settings.set("import/place", str(output.folder.parent))
            self._show_outcome(f"tune.run(..., restore={written!r})" if destination else written)
            self.open_button.setVisible(destination is not None)
            self.status.set_message(
                "The copy is written." if destination else "Add this line last to the config.", "good"
            )

        def fail(error: StudioError) -> None:
            self._set_busy(False)
            self.status.set_message(error.message_in("window"), "bad")

        self._set_busy(True)
        self._session.background.run(self._key, "Writing", write, show, fail, must_finish=True)

    def _prove(self) -> None:
        self.outcome.hide()
        self._set_busy(self.status.start(Request(Path(self.into.text).expanduser(), None, self._weights())))

    def _search(self) -> None:
        self.search_wanted.emit(self.into.text, self._weights())

    def _show_proof(self, result: Result | None) -> None:
        self._set_busy(False)
        if result and result.cancelled:
            self.status.set_message("Cancelled.")
        elif result:
            looks, _, verdict = result.proof_text().rpartition("\n")
            self._show_outcome(looks)
            self.status.set_message(verdict, "good" if result.is_proof else "bad")

    def _show_outcome(self, text: str) -> None:
        lines = min(text.count("\n") + 2, 7)  # One more than it has, for a long path that wraps.
        self.outcome.setFixedHeight(lines * self.outcome.fontMetrics().lineSpacing() + 16)
        self.outcome.setPlainText(text)
        self.outcome.show()

    def _set_busy(self, is_busy: bool) -> None:
        for control in (self._form, self.content, self.prove_button, self.search_button):
            control.setEnabled(not is_busy)
        self.write_button.setEnabled(not is_busy and self.mapping is not None)

    def _release(self) -> None:
        self.status.abandon()
        self._session.background.cancel(self._key)
        self.deleteLater()
