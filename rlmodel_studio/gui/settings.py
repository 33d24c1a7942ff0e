"""What the window remembers between runs."""

import re
from pathlib import Path
from typing import Any

from PySide6.QtCore import QByteArray, QSettings
from PySide6.QtWidgets import QMainWindow, QSplitter

FORMAT_VERSION = 1
_MOST_RECENT = 10


class Settings:
    """An INI file in the user's config folder, or at `path`. Each format version has a section of its own."""

    def __init__(self, path: Path | None = None) -> None:
        ini = QSettings.Format.IniFormat
        if path:
            self._store = QSettings(str(path), ini)
        else:
            self._store = QSettings(ini, QSettings.Scope.UserScope, "rlmodel-studio", "window")
        self._store.beginGroup(f"v{FORMAT_VERSION}")

    def text(self, key: str, default: str = "") -> str:
        value = self._store.value(key)
        return value if isinstance(value, str) else default

    def set(self, key: str, value: Any) -> None:
        self._store.setValue(key, value)

    @property
    def theme(self) -> str:
        return self.text("theme", "System")

    def recent(self) -> list[str]:
        paths = self._store.value("recent")
        return [paths] if isinstance(paths, str) else [str(path) for path in paths] if isinstance(paths, list) else []

    def add_recent(self, path: str) -> None:
        if re.match(r"\w+://[^/]*:[^/]*@", path):  # It holds a password.
            return
        self.set("recent", [path, *(other for other in self.recent() if other != path)][:_MOST_RECENT])

    def save_layout(self, window: QMainWindow) -> None:
        self.set("layout/geometry", window.saveGeometry())
        self.set("layout/docks", window.saveState())
        for splitter in _named_splitters(window):
            self.set(f"layout/{splitter.objectName()}", splitter.saveState())
        self._store.sync()

    def restore_layout(self, window: QMainWindow) -> None:
        window.restoreGeometry(self._bytes("layout/geometry"))
        window.restoreState(self._bytes("layout/docks"))
        for splitter in _named_splitters(window):
            splitter.restoreState(self._bytes(f"layout/{splitter.objectName()}"))

    def _bytes(self, key: str) -> QByteArray:
        value = self._store.value(key)
        return value if isinstance(value, QByteArray) else QByteArray()


def _named_splitters(window: QMainWindow) -> list[QSplitter]:
    return [splitter for splitter in window.findChildren(QSplitter) if splitter.objectName()]
