"""The choices of an export, with a preview of the inputs and outputs that they give."""

import os
import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QFormLayout, QGridLayout, QWidget

from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.exports.manifest import describe_ports
from rlmodel_studio.files.output import local_folder
from rlmodel_studio.gui.answers.questions import QuestionsPane
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.gui.widgets.basics import button, column, combo, label, line_edit, row
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.model import Model

_OPTIONS = {
    "sample": ("&Sampled actions", "Draw each action from the policy's distribution, and not the likeliest one"),
    "feed_prev_action": ("Previous action as an &input", "For callers who override the policy's actions"),
    "actor_only": ("&Actor alone", "Leave out the value output and its layers"),
    "bare": ("Bare &network", "Without preprocessing, filter or unsquashing, which the caller must then do"),
}


class ExportForm(QWidget):
    policies_chosen = Signal()

    def __init__(self, model: Model, checkpoints: int, settings: WindowSettings) -> None:
        super().__init__()
        self._model, self._checkpoints, self._settings = model, checkpoints, settings
        self._models: Sequence[Model] = ()
        self.policy = combo("Policy", chosen=self.policies_chosen.emit)
        trained = [name for name, stored in model.checkpoint.policies.items() if not stored.is_fixed]
        if len(trained) > 1:
            self.policy.addItem(f"All {len(trained)} policies, each in a folder of its own", trained)
        for name in trained or [model.stored.id]:
            self.policy.addItem(name, [name])
        self.format = combo("Format", chosen=self._suggest_folder)
        for name, form in FORMATS.items():
            self.format.addItem(form.title, name)
        self.format.setCurrentIndex(max(self.format.findData(settings.text("export/format")), 0))
        self.folder = line_edit("Folder")
        self.options = {name: QCheckBox(text) for name, (text, _) in _OPTIONS.items()}
        grid = QGridLayout()
        for index, (name, box) in enumerate(self.options.items()):
            box.setToolTip(_OPTIONS[name][1])
            box.clicked.connect(self._preview)
            grid.addWidget(box, index % 2, index // 2)
        self.questions = QuestionsPane()
        self.ports = RowTable("Inputs and outputs", ["", "Name", "Shape", "Type", "Meaning"], wide_column=4)
        self.ports.setSortingEnabled(False)
        self.notes, self._caption = label(tone="muted", wrap=True), label(scale=1.0)
        self.forget = button("Ask me again", self._forget)
        self.forget.setToolTip("Forget the spaces and choices that you gave")
        form_layout = QFormLayout()
        form_layout.addRow("&Policy", self.policy)
        form_layout.addRow("&Format", self.format)
        form_layout.addRow("Folder", row(self.folder, button("Browse…", self._browse)))
        form_layout.addRow("Options", grid)
        column(
            form_layout, self.questions, row(self._caption, None, self.forget), self.ports, self.notes, None, on=self
        ).setStretch(3, 1000)
        self._suggest_folder()

    @property
    def policy_ids(self) -> list[str]:
        return list(self.policy.currentData())

    @property
    def trace_options(self) -> TraceOptions:
        return TraceOptions(**{name: box.isChecked() and box.isEnabled() for name, box in self.options.items()})

    def show_models(self, models: Sequence[Model]) -> None:
        self._models = models
        self.questions.ask_about(models)
        policies = [model.policy for model in models if model.policy]
        self.options["sample"].setEnabled(all(policy.can_sample for policy in policies))
        self.notes.setText(
            "\n".join(
                dict.fromkeys(
                    f"Note: {note}"
                    for policy in policies
                    for note in policy.assumptions
                    if not any(choice.cause[1:] in note for choice in policy.provenance.choices)
                )
            )
        )
        self.forget.setVisible(any(model.answers != Answers() for model in models))
        self.notes.setVisible(bool(self.notes.text()))
        self._preview()

    def remember(self) -> None:
        self._settings.set("export/format", self.format.currentData())
        self._settings.set("export/place", str(local_folder(self.folder.text().strip()).parent))

    def _forget(self) -> None:
        self.questions.answered.emit(next(model for model in self._models if model.answers != Answers()), Answers())

    def _preview(self) -> None:
        ready = [model for model in self._models if model.obstacle is None]
        shown = next((model for model in ready if model.stored.id == self._model.stored.id), next(iter(ready), None))
        self._caption.setText(
            "Inputs and outputs" + (f" of {shown.stored.id}" if shown and len(self._models) > 1 else "")
        )
        if shown is None:
            self._caption.setText("")
        self.ports.setVisible(shown is not None)
        network = shown.runnable().trace(self.trace_options) if shown else None
        self.ports.set_rows(
            Row([side, name, str(port["shape"]).replace("None", "batch"), port["dtype"], port["meaning"]])
            for side, ports in ((("in", network.inputs), ("out", network.outputs)) if network else ())
            for name, port in describe_ports(ports).items()
        )

    def _suggest_folder(self, place: str = "") -> None:
        """A name that is free, so that accepting the defaults never asks about replacing anything."""
        if self.folder.isModified() and not place:
            return
        checkpoint = self._model.checkpoint
        which = (
            f"{self._checkpoints}-checkpoints"
            if self._checkpoints > 1
            else checkpoint.iteration and f"iter{checkpoint.iteration}"
        )
        parts = (checkpoint.algorithm or "policy", checkpoint.env, which, self.format.currentData())
        name = re.sub(r"[^\w-]+", "_", "-".join(part[-40:] for part in parts if part))
        place = place or (str(Path(self.folder.text()).parent) if self.folder.text() else "")
        parent = Path(place or self._settings.text("export/place") or Path.home() / "rlmodel-exports")
        candidates = (parent / (name if number == 1 else f"{name}-{number}") for number in count(1))
        self.folder.setText(str(next(path for path in candidates if not os.path.lexists(path))))

    def _browse(self) -> None:
        if place := QFileDialog.getExistingDirectory(
            self, "Put the export's folder in", str(Path(self.folder.text()).parent)
        ):
            self._suggest_folder(place)
