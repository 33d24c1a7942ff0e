"""The choices of an export, with a preview of the inputs and outputs that they give."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QGridLayout, QWidget

from rlmodel_studio.files.output import local_folder
from rlmodel_studio.gui.answers.questions import QuestionsPane
from rlmodel_studio.gui.export_dialog.wrappers import WrappersRow
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import button, column, combo, form, label, line_edit, row
from rlmodel_studio.gui.widgets.path_field import free_folder
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.workflows.export import FORMAT_TITLES, ExportOptions, exported_ids, preview

_SIDES = {"inputs": "in", "outputs": "out"}
_OPTIONS = {
    "sample": ("&Sampled actions", "Draw each action from the policy's distribution, and not the likeliest one"),
    "feed_prev_action": ("Previous action as an &input", "For callers who override the policy's actions"),
    "actor_only": ("&Actor alone", "Leave out the value output and its layers"),
    "bare": ("Bare &network", "Without preprocessing, filter or unsquashing, which the caller must then do"),
}


class ExportForm(QWidget):
    """The policy, format, folder and options of an export, and the questions that stand in its way."""

    policies_chosen = Signal()

    def __init__(self, session: Session, model: Model, batch_size: int) -> None:
        super().__init__()
        self._model, self._batch_size, self._settings = model, batch_size, session.settings
        self._models: Sequence[Model] = ()
        self.policy = combo("Policy", chosen=self.policies_chosen.emit)
        self._list_policies()
        self.format = combo("Format", chosen=self._follow_format)
        for name, title in FORMAT_TITLES.items():
            self.format.addItem(title, name)
        self.format.setCurrentIndex(max(self.format.findData(self._settings.text("export/format")), 0))
        self.folder = line_edit("Folder")
        self.options = {name: QCheckBox(text) for name, (text, _) in _OPTIONS.items()}
        grid = QGridLayout()
        for index, (name, box) in enumerate(self.options.items()):
            box.setToolTip(_OPTIONS[name][1])
            box.clicked.connect(self._preview)
            grid.addWidget(box, index % 2, index // 2)
        self.wrappers = WrappersRow(session, model)
        self.questions = QuestionsPane(session)
        self.ports = RowTable("Inputs and outputs", ["", "Name", "Shape", "Type", "Meaning"], wide_column=4)
        self.ports.setSortingEnabled(False)
        self.notes, self._caption = label(tone="muted", wrap=True), label(scale=1.0)
        self.forget = button("Ask me again", self._forget)
        self.forget.setToolTip("Forget the spaces and choices that you gave")
        fields, folder = QWidget(), row(self.folder, button("Browse…", self._browse))
        choices = {"&Policy": self.policy, "&Format": self.format}
        form(fields, {**choices, "Folder": folder, "Options": grid, "Wrappers": self.wrappers})
        caption = row(self._caption, None, self.forget)
        layout = column(fields, self.questions, caption, self.ports, self.notes, None, on=self)
        layout.setStretchFactor(self.ports, 1000)  # The stretch at the end gets the room only while this is hidden.
        self._suggest_folder(self._settings.export_place)
        self.wrappers.changed.connect(self._preview)

    @property
    def policy_id(self) -> str | None:
        """The one policy that is chosen, or None for all."""
        chosen: str | None = self.policy.currentData()
        return chosen

    @property
    def export_options(self) -> ExportOptions:
        is_on: dict[str, Any] = {name: box.isChecked() and box.isEnabledTo(self) for name, box in self.options.items()}
        return replace(ExportOptions(self.format.currentData()), **is_on)

    def choose_format(self, name: str | None) -> None:
        self.format.setCurrentIndex(self.format.findData(name))
        self._follow_format()

    def show_models(self, models: Sequence[Model]) -> None:
        self._models = models
        self.questions.ask_about(models)
        policies = [model.policy for model in models if model.policy]
        self.options["sample"].setEnabled(all(policy.can_sample for policy in policies))
        notes = dict.fromkeys(f"Note: {note}" for policy in policies for note in _unasked_assumptions(policy))
        self.notes.setText("\n".join(notes))
        self.notes.setVisible(bool(notes))
        self.forget.setVisible(any(model.answers != Answers() for model in models))
        self.wrappers.follow(models[0])  # It shows the preview.

    def remember(self) -> None:
        """Keeps the format and the place for the next export."""
        self._settings.set("export/format", self.format.currentData())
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
        ready = {model.stored.id: model.runnable() for model in self._models if model.obstacle is None}
        self.ports.setVisible(bool(ready))
        self._caption.setVisible(bool(ready))
        rows = []
        if ready:
            shown = ready.get(self._model.stored.id) or next(iter(ready.values()))
            caption = f"Inputs and outputs of {shown.id}" if len(self._models) > 1 else "Inputs and outputs"
            is_folded = self.wrappers.fold.isChecked()
            self._caption.setText(f"{caption}, before the wrappers are folded in" if is_folded else caption)
            for side, described in (
                preview(shown, replace(self.export_options, format="savedmodel")).described().items()
            ):
                for name, port in described.items():
                    shape = str(port["shape"]).replace("None", "batch")
                    rows.append(Row([_SIDES[side], name, shape, port["dtype"], port["meaning"]]))
        self.ports.set_rows(rows)

    def _follow_format(self) -> None:
        if not self.folder.isModified():
            self._suggest_folder(Path(self.folder.text()).parent)

    def _suggest_folder(self, place: Path) -> None:
        checkpoint, which = self._model.checkpoint, None
        if self._batch_size:
            which = f"{self._batch_size}-checkpoints"
        elif checkpoint.iteration:
            which = f"iter{checkpoint.iteration}"
        algorithm = checkpoint.algorithm or "policy"
        self.folder.setText(free_folder(place, algorithm, checkpoint.env, which, self.format.currentData()))

    def _browse(self) -> None:
        start = str(Path(self.folder.text()).parent)
        if place := QFileDialog.getExistingDirectory(self, "Put the export's folder in", start):
            self._suggest_folder(Path(place))


def _unasked_assumptions(policy: Policy) -> list[str]:
    """The policy's assumptions, but for those that repeat a question. Their first letter may differ in case."""
    causes = [choice.cause[1:] for choice in policy.provenance.choices]
    return [note for note in policy.assumptions if not any(cause in note for cause in causes)]
