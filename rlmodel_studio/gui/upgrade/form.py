"""What the user decides about an upgrade."""

import os
import re
from itertools import count
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QFormLayout, QLineEdit, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.widgets.basics import button, label, line_edit, row, spin_box
from rlmodel_studio.policy.provenance import DEFAULT_POLICY
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.upgrade.options import Options, UserFile
from rlmodel_studio.rllib.upgrade.settings import OFFLINE

_COUNTS = {"num_env_runners": "EnvRunners", "num_learners": "Learners", "num_gpus_per_learner": "GPUs per Learner"}
_UNCHANGED = -1


class UpgradeForm(QWidget):
    changed = Signal()  # Something that the report depends on.

    def __init__(self, checkpoint: Checkpoint, place: str) -> None:
        super().__init__()
        self._checkpoint = checkpoint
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
        form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("Folder", row(self.folder, button("Browse…", self._browse_folder)))
        form.addRow("Resources", row(*resources))
        form.addRow("&Environment", self.env)
        form.addRow("Your code", row(self.code, button("Browse…", self._browse_code)))
        form.addRow("&Agents", self.agents)
        form.addRow("&Data set", self.data)
        form.setRowVisible(self.agents, list(checkpoint.policies) != [DEFAULT_POLICY])
        form.setRowVisible(self.data, checkpoint.algorithm in OFFLINE)
        self._suggest_folder(place or str(Path.home() / "rlmodel-exports"))

    @property
    def out(self) -> Path:
        if not (text := self.folder.text().strip()):
            raise StudioError("Folder", "none is given", "Choose where the new checkpoint goes.")
        return Path(os.path.abspath(os.path.expanduser(text)))

    def options(self) -> Options:
        boxes = self.counts.items()
        settings: dict[str, Any] = {
            key: b.value() for key, b in boxes if b.value() != _UNCHANGED and not self.local.isChecked()
        }
        settings |= {
            key: text for key, edit in (("env", self.env), ("input", self.data)) if (text := edit.text().strip())
        }
        agents = {}
        for pair in filter(str.strip, self.agents.text().split(",")):
            agent, equals, policy = map(str.strip, pair.partition("="))
            if not equals:
                raise StudioError("Agents", f"{agent!r} is not AGENT=POLICY", "Separate such pairs by commas.")
            agents[agent] = policy
        file = self.code.text().strip()
        return Options(
            settings, self.local.isChecked(), agents, UserFile.read(Path(file).expanduser()) if file else None
        )

    def _field(self, name: str, hint: str) -> QLineEdit:
        edit = line_edit(name, hint)
        edit.textChanged.connect(self.changed)
        return edit

    def _switch_resources(self, is_local: bool) -> None:
        for box in self.counts.values():
            box.setEnabled(not is_local)
        self.changed.emit()

    def _suggest_folder(self, place: str) -> None:
        checkpoint = self._checkpoint
        parts = (
            checkpoint.algorithm,
            checkpoint.env,
            checkpoint.iteration and f"iter{checkpoint.iteration}",
            "upgraded",
        )
        name = re.sub(r"[^\w-]+", "_", "-".join(part[-40:] for part in parts if part))
        candidates = (Path(place, name if number == 1 else f"{name}-{number}") for number in count(1))
        self.folder.setText(str(next(path for path in candidates if not os.path.lexists(path))))

    def _browse_folder(self) -> None:
        start = str(Path(self.folder.text()).parent)
        if place := QFileDialog.getExistingDirectory(self, "Put the checkpoint's folder in", start):
            self._suggest_folder(place)

    def _browse_code(self) -> None:
        if file := QFileDialog.getOpenFileName(self, "Your code, which will be run", "", "Python (*.py)")[0]:
            self.code.setText(file)
