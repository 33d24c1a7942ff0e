"""What the user decides about an upgrade."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.widgets.basics import button, form, label, line_edit, row, spin_box
from rlmodel_studio.gui.widgets.path_field import SCRIPTS
from rlmodel_studio.policy.provenance import DEFAULT_POLICY
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.workflows.upgrade import Options, UserFile, setting_value, trains_offline

_COUNTS = {"num_env_runners": "EnvRunners", "num_learners": "Learners", "num_gpus_per_learner": "GPUs per Learner"}
_UNCHANGED = -1


class UpgradeForm(QWidget):
    """The folder, the resources, and what the checkpoint could not keep: code, environment, agents and data."""

    changed = Signal()  # Something that the report depends on.

    def __init__(self, checkpoint: Checkpoint, folder_in: Callable[[Path], str]) -> None:
        """`folder_in` gives the new folder's path, for the place where it is to lie."""
        super().__init__()
        self._folder_in = folder_in
        self.folder = line_edit("Folder")
        self.local = QCheckBox("&One process, no GPU")
        self.local.setToolTip("For a laptop: no remote EnvRunner or Learner, no GPU and no custom resource")
        self.local.toggled.connect(self._switch_resources)
        self.counts = {key: spin_box(name, _UNCHANGED, _UNCHANGED, 9999) for key, name in _COUNTS.items()}
        resources: list[QWidget | None] = [self.local, None]
        for key, box in self.counts.items():
            box.setSpecialValueText("as saved")
            box.valueChanged.connect(self.changed)
            resources += [label(_COUNTS[key]), box]
        self.env = self._field("Environment", checkpoint.env or "A gymnasium id, or a name that you register")
        self.code = self._field("Your code", "A file to run, which defines env, policy_mapping_fn, callbacks_class, …")
        self.agents = self._field("Agents", "AGENT=POLICY, such as red_*=attacker, blue_0=defender")
        self.data = self._field("Data set", "The path of the offline data to train on")
        self.settings = self._field("Other settings", "KEY=VALUE, with a semicolon between two: lr=1e-4; gamma=0.98")
        rows = {
            "Folder": row(self.folder, button("Browse…", self._browse_folder)),
            "Resources": row(*resources),
            "Your code": row(self.code, button("Browse…", self.browse_code)),
        }
        layout = self.rows = form(self, rows)
        layout.addRow("&Environment", self.env)
        layout.addRow("&Agents", self.agents)
        layout.addRow("&Data set", self.data)
        layout.addRow("Other &settings", self.settings)
        layout.setRowVisible(self.agents, list(checkpoint.policies) != [DEFAULT_POLICY])
        layout.setRowVisible(self.data, trains_offline(checkpoint))

    @property
    def out(self) -> Path:
        if not (text := self.folder.text().strip()):
            raise StudioError("Folder", "none is given", "Choose where the result goes.")
        return Path(os.path.abspath(os.path.expanduser(text)))

    def options(self) -> Options:
        """The form as the upgrade's options. Raises if a field cannot be understood."""
        typed = _pairs(self.settings, "KEY=VALUE", ";")
        settings: dict[str, Any] = {key: setting_value(text) for key, text in typed.items()}
        for key, box in self.counts.items():
            if box.value() != _UNCHANGED and not self.local.isChecked():
                settings[key] = box.value()
        for key, field in (("env", self.env), ("input", self.data)):
            if text := field.text().strip():
                settings[key] = text
        file = self.code.text().strip()
        code = UserFile.read(Path(file).expanduser()) if file else None
        return Options(settings, self.local.isChecked(), _pairs(self.agents, "AGENT=POLICY", ","), code)

    def suggest_folder(self, place: Path) -> None:
        self.folder.setText(self._folder_in(place))

    def browse_code(self) -> None:
        if file := QFileDialog.getOpenFileName(self, "Your code, which will be run", "", SCRIPTS)[0]:
            self.code.setText(file)

    def _field(self, name: str, hint: str) -> QLineEdit:
        edit = line_edit(name, hint)
        edit.textChanged.connect(self.changed)
        return edit

    def _switch_resources(self, is_local: bool) -> None:
        for box in self.counts.values():
            box.setEnabled(not is_local)
        self.changed.emit()

    def _browse_folder(self) -> None:
        start = str(Path(self.folder.text()).parent)
        if place := QFileDialog.getExistingDirectory(self, "Put the new folder in", start):
            self.suggest_folder(Path(place))


def _pairs(field: QLineEdit, shape: str, separator: str) -> dict[str, str]:
    """The pairs that are typed in a field."""
    pairs = {}
    for pair in field.text().split(separator):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if equals:
            pairs[key] = value
        elif key:
            raise StudioError(
                field.accessibleName(), f"{key!r} is not {shape}", f"Put “{separator}” between such pairs."
            )
    return pairs
