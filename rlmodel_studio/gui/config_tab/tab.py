"""The Config tab."""

import json
from pathlib import Path
from typing import Any

from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QPlainTextEdit, QVBoxLayout, QWidget


class ConfigTab(QWidget):
    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._text = QPlainTextEdit(readOnly=True)
        self._text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        QVBoxLayout(self).addWidget(self._text)

    def show_checkpoint(self, checkpoint: Any, policy_id: str) -> None:
        """Shows the config of one of a checkpoint's policies."""
        self._text.setPlainText(json.dumps(checkpoint.policies[policy_id].config, indent=2, default=str))

    def open_file(self, path: Path) -> None:
        self._text.setPlainText(path.read_text(encoding="utf-8-sig", errors="replace"))

    def confirm_close(self) -> bool:
        """Whether the window may close: false if the user chose to keep unsaved work open."""
        return True
