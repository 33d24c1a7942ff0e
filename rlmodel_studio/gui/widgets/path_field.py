"""A field for a path, and the free name that is suggested for a new folder."""

import os
import re
from functools import partial
from itertools import count
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from rlmodel_studio.gui.widgets.basics import button, line_edit, row

CONFIGS = "Configs (*.py *.yaml *.yml *.json)"
SCRIPTS = "Python scripts (*.py)"
WEIGHTS = "Weight files (*.h5 *.hdf5 *.keras *.pt *.pth *.ckpt *.safetensors *.npy *.npz);;All files (*)"
_LONGEST_PART = 40


def free_folder(place: Path, *parts: str | None) -> str:
    """A folder in `place` that does not exist yet and is named after these parts, so that nothing is replaced."""
    # An environment's class comes with its module, as in `my.envs.Trading`.
    short_parts = [re.sub(r"^(\w+\.)+(?=[A-Z])", "", part)[-_LONGEST_PART:] for part in parts if part]
    name = re.sub(r"[^\w-]+", "_", "-".join(short_parts))
    candidates = (place / (name if number == 1 else f"{name}-{number}") for number in count(1))
    return str(next(path for path in candidates if not os.path.lexists(path)))


class PathField(QWidget):
    """A line for a path, with buttons that open file dialogs."""

    changed = Signal()

    def __init__(self, name: str, hint: str, text: str, pickers: dict[str, str | None]) -> None:
        """`pickers` has a file filter for each button, or None for a folder."""
        super().__init__()
        self.edit, self._known = line_edit(name, hint), text
        self._is_chosen = False
        self.edit.setText(text)
        self.edit.editingFinished.connect(self.commit)
        self.setFocusProxy(self.edit)
        buttons = [button(title, partial(self._pick, name, kinds)) for title, kinds in pickers.items()]
        row(self.edit, *buttons, on=self)

    @property
    def text(self) -> str:
        return self.edit.text().strip()

    def set(self, text: str) -> None:
        self.edit.setText(text)
        if text != self._known:
            self._known, self._is_chosen = text, True
            self.changed.emit()

    def commit(self) -> None:
        """Takes what is being typed as the user's choice."""
        self.set(self.text)

    def suggest(self, text: str) -> None:
        """Shows a path, unless the user has made a choice."""
        if not self._is_chosen:
            self._known = text
            self.edit.setText(text)

    def _pick(self, name: str, kinds: str | None) -> None:
        start = str(Path(self.text).parent) if self.text else ""
        if kinds:
            path = QFileDialog.getOpenFileName(self, name, start, kinds)[0]
        else:
            path = QFileDialog.getExistingDirectory(self, name, start)
        self.set(path or self.text)
