"""The choices of an export, with a preview of the inputs and outputs that they give."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QGridLayout, QLayout, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.output import local_folder
from rlmodel_studio.gui.answers.questions import QuestionsPane
from rlmodel_studio.gui.export_dialog.destination import Destination
from rlmodel_studio.gui.export_dialog.precision import PrecisionRow
from rlmodel_studio.gui.export_dialog.wrappers import WrappersRow
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import button, column, combo, form, label, line_edit, row
from rlmodel_studio.gui.widgets.path_field import free_folder
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.workflows.export import (
    ExportOptions,
    exported_ids,
    precisions_of,
    preview,
    refused_options,
    settled,
)

_SIDES = {"inputs": "in", "outputs": "out"}
_OPTIONS_IN_A_ROW = 4
_OPTIONS = {
    "sample": ("&Sampled actions", "Draw each action from the policy's distribution, and not the likeliest one"),
    "feed_prev_action": ("Previous action as an &input", "For callers who override the policy's actions"),
    "actor_only": ("&Actor alone", "Leave out the value output and its layers"),
    "bare": ("Bare &network", "Without preprocessing, filter or unsquashing, which the caller must then do"),
    "noise_input": ("N&oise as an input", "Sample with random numbers that you give, so that a step can be replayed"),
    "valid": ("Flag NaN and infinit&y", "An output valid is false for such an observation, which is read as 0"),
    "float32": ("No float&64", "Leave no double in the model, nor in its inputs"),
}


class ExportForm(QWidget):
    """The policy, format, folder and options of an export, and the questions that stand in its way."""

    policies_chosen = Signal()
    previewed = Signal()

    def __init__(self, session: Session, model: Model, batch_size: int) -> None:
        super().__init__()
        self._model, self._batch_size, self._settings = model, batch_size, session.settings
        self._models: Sequence[Model] = ()
        self._ticked: set[str] = set()  # by the user; a place may tick more, or take fewer
        self.refusal: StudioError | None = None  # of the choices as they stand
        self.policy = combo("Policy", chosen=self.policies_chosen.emit)
        self._list_policies()
        self.destination = Destination(self)
        self.place, self.format = self.destination.place, self.destination.format
        self.destination.choose(self._settings.text("export/format"), self._settings.text("export/target") or None)
        self.prefix = line_edit("Prefix", "policy")
        self.prefix.setToolTip("The prefix of the names in the generated C, as in policy_step")
        self._prefix_caption = label("Prefix", "muted")
        self.precision = PrecisionRow()
        self.renames = line_edit("New names", "None, or such as obs=sensors, action=command")
        self.renames.setToolTip("Other names for inputs and outputs, as OLD=NEW")
        self.folder = line_edit("Folder")
        self.options = {name: QCheckBox(text) for name, (text, _) in _OPTIONS.items()}
        grid = QGridLayout()
        grid.setHorizontalSpacing(18)
        grid.setColumnStretch(_OPTIONS_IN_A_ROW, 1)
        for index, (name, box) in enumerate(self.options.items()):
            box.setToolTip(_OPTIONS[name][1])
            box.clicked.connect(lambda is_on, name=name: self._tick(name, is_on))
            grid.addWidget(box, *divmod(index, _OPTIONS_IN_A_ROW))
        self.wrappers = WrappersRow(session, model)
        self.questions = QuestionsPane(session)
        self.ports = RowTable("Inputs and outputs", ["", "Name", "Shape", "Type", "Meaning"], wide_column=4)
        self.ports.setSortingEnabled(False)
        self.notes, self._caption = label(tone="muted", wrap=True), label(scale=1.0)
        self.forget = button("Ask me again", self._forget)
        self.forget.setToolTip("Forget the spaces and choices that you gave")
        fields, folder = QWidget(), row(self.folder, button("Browse…", self._browse))
        formats = row(self.format, self._prefix_caption, self.prefix, grow=self.format)
        rows: dict[str, QWidget | QLayout] = {
            "&Policy": self.policy,
            "It will &run": self.place,
            "Format": formats,
            "Precision": self.precision,
            "Folder": folder,
            "Options": grid,
            "New na&mes": self.renames,
            "Wrappers": self.wrappers,
        }
        self._rows = form(fields, rows)
        caption = row(self._caption, None, self.forget)
        layout = column(fields, self.questions, caption, self.ports, self.notes, None, on=self)
        layout.setStretchFactor(self.ports, 1000)  # The stretch at the end gets the room only while this is hidden.
        self._suggest_folder(self._settings.export_place)
        self.destination.changed.connect(self._follow_place)
        for part in (self.wrappers, self.precision):
            part.changed.connect(self._preview)
        for field in (self.renames, self.prefix):
            field.editingFinished.connect(self._preview)

    @property
    def policy_id(self) -> str | None:
        """The one policy that is chosen, or None for all."""
        chosen: str | None = self.policy.currentData()
        return chosen

    @property
    def export_options(self) -> ExportOptions:
        place = self.destination.chosen
        is_on: dict[str, Any] = {name: box.isChecked() for name, box in self.options.items()}
        names = _new_names(self.renames.text()) if self.renames.isEnabledTo(self) else {}
        prefix = self.prefix.text().strip() if place.format == "c" else ""
        options = ExportOptions(place.format, place.target, rename=names, name=prefix or None, **is_on)
        return replace(options, precision=self.precision.precision)

    def choose_format(self, name: str | None) -> None:
        self.destination.choose(name)

    def show_models(self, models: Sequence[Model]) -> None:
        self._models = models
        self.questions.ask_about(models)
        self.forget.setVisible(any(model.answers != Answers() for model in models))
        self.wrappers.follow(models[0])  # It shows the preview.

    def remember(self) -> None:
        """Keeps the format and the place for the next export."""
        self._settings.set("export/format", self.format.currentData())
        self._settings.set("export/target", self.destination.chosen.target or "")
        self._settings.export_place = local_folder(self.folder.text().strip()).parent

    def _list_policies(self) -> None:
        checkpoint = self._model.checkpoint
        ids = exported_ids(checkpoint, None)
        if len(checkpoint.policies) == 1:
            self.policy.addItem(ids[0], None)
            return
        which = f"All {len(ids)} policies" if len(ids) == len(checkpoint.policies) else "All policies with weights"
        self.policy.addItem(f"{which}, each in a folder of its own", None)
        for name in ids:
            self.policy.addItem(name, name)

    def _forget(self) -> None:
        self.questions.give([(model, Answers()) for model in self._models if model.answers != Answers()])

    def _preview(self) -> None:
        """Shows the inputs and outputs that the choices give, or why they give none."""
        ready = {model.stored.id: model.runnable() for model in self._models if model.obstacle is None}
        self._show_options(all(model.policy.can_sample for model in self._models if model.policy))
        shown = ready.get(self._model.stored.id) or next(iter(ready.values()), None)
        notes = [note for model in self._models if model.policy for note in _unasked_assumptions(model.policy)]
        rows, self.refusal = [], None
        if shown:
            caption = f"Inputs and outputs of {shown.id}" if len(self._models) > 1 else "Inputs and outputs"
            is_folded = self.wrappers.fold.isChecked()
            self._caption.setText(f"{caption}, before the wrappers are folded in" if is_folded else caption)
            try:
                interface = preview(shown, self.export_options)
                rows, notes = _port_rows(interface.described()), [*interface.notes, *notes]
            except StudioError as error:
                self.refusal = error
        self.ports.set_rows(rows)
        self.ports.setVisible(bool(rows))
        self._caption.setVisible(bool(rows))
        self.notes.setText("\n".join(dict.fromkeys(f"Note: {note}" for note in notes)))
        self.notes.setVisible(bool(notes))
        self.previewed.emit()

    def _show_options(self, can_sample: bool) -> None:
        """Disables what the place or the policy cannot take, and ticks what the other choices imply."""
        place = self.destination.chosen
        refused = refused_options(place.target)
        if not can_sample:
            refused |= dict.fromkeys(("sample", "noise_input"), "this policy has no distribution to draw from")
        wanted: dict[str, Any] = {name: True for name in self._ticked if name not in refused}
        options = settled(ExportOptions(place.format, place.target, **wanted))
        for name, box in self.options.items():
            box.setChecked(getattr(options, name))
            box.setEnabled(name in wanted or not (name in refused or box.isChecked()))
            box.setToolTip(f"Not here: {refused[name]}" if name in refused else _OPTIONS[name][1])
        self.renames.setEnabled("rename" not in refused)
        precisions = precisions_of(place.format, place.target)
        self.precision.offer(precisions)
        self._rows.setRowVisible(self.precision, len(precisions) > 1)
        for widget in (self._prefix_caption, self.prefix):
            widget.setVisible(place.format == "c")

    def _tick(self, name: str, is_on: bool) -> None:
        self._ticked = self._ticked | {name} if is_on else self._ticked - {name}
        self._preview()

    def _follow_place(self) -> None:
        if not self.folder.isModified():
            self._suggest_folder(Path(self.folder.text()).parent)
        self._preview()

    def _suggest_folder(self, place: Path) -> None:
        checkpoint, which = self._model.checkpoint, None
        if self._batch_size:
            which = f"{self._batch_size}-checkpoints"
        elif checkpoint.iteration:
            which = f"iter{checkpoint.iteration}"
        algorithm = checkpoint.algorithm or "policy"
        kind = self.destination.chosen.target or self.destination.chosen.format
        self.folder.setText(free_folder(place, algorithm, checkpoint.env, which, kind))

    def _browse(self) -> None:
        start = str(Path(self.folder.text()).parent)
        if place := QFileDialog.getExistingDirectory(self, "Put the export's folder in", start):
            self._suggest_folder(Path(place))


def _port_rows(sides: dict[str, dict[str, dict[str, Any]]]) -> list[Row]:
    return [
        Row([_SIDES[side], name, str(port["shape"]).replace("None", "batch"), port["dtype"], port["meaning"]])
        for side, ports in sides.items()
        for name, port in ports.items()
    ]


def _unasked_assumptions(policy: Policy) -> list[str]:
    """The policy's assumptions, but for those that repeat a question. Their first letter may differ in case."""
    causes = [choice.cause[1:] for choice in policy.provenance.choices]
    return [note for note in policy.assumptions if not any(cause in note for cause in causes)]


def _new_names(text: str) -> dict[str, str]:
    """The pairs OLD=NEW, with commas or spaces between them."""
    pairs = [pair.partition("=") for pair in re.split(r"[,;\s]+", re.sub(r"\s*=\s*", "=", text)) if pair]
    for old, _, new in pairs:
        if not new:
            raise StudioError("New names", f"{old!r} is given no new name", "Write each as OLD=NEW.")
    return {old: new for old, _, new in pairs}
