"""What the window remembers between runs."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from PySide6.QtCore import QByteArray, QCoreApplication, QSettings
from PySide6.QtWidgets import QMainWindow, QSplitter

from rlmodel_studio.errors import without_credentials
from rlmodel_studio.user_folders import config_folder

T = TypeVar("T")
FORMAT_VERSION = 1
_MOST_RECENT = 10


class WindowSettings:
    """An INI file in the user's config folder, or at `path`. Each format version has a section of its own."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path or config_folder() / "window.ini"
        store = self._open()
        self._values: dict[str, Any] = {key: store.value(key) for key in store.allKeys()}
        self._writer = ThreadPoolExecutor(1, "settings")  # A write waits for the disk, which training may keep busy.

    def _open(self) -> QSettings:
        store = QSettings(str(self._path), QSettings.Format.IniFormat)
        store.beginGroup(f"v{FORMAT_VERSION}")
        return store

    def _write(self, changes: dict[str, Any]) -> None:
        store = self._open()
        for key, value in changes.items():
            store.setValue(key, value)
        QCoreApplication.sendPostedEvents(store, 0)  # It saves as sync() does, but lets go of the interpreter.

    def text(self, key: str, default: str = "") -> str:
        value = self._values.get(key)
        return value if isinstance(value, str) else default

    def set(self, key: str, value: Any) -> None:
        self._values[key] = value
        self._writer.submit(self._write, {key: value})

    def in_turn(self, write: Callable[..., T], *arguments: object) -> Future[T]:
        """Makes a call on the thread that saves, after all earlier ones. The app does not end before it."""
        return self._writer.submit(write, *arguments)

    @property
    def theme(self) -> str:
        return self.text("theme", "System")

    @property
    def export_place(self) -> Path:
        """The folder in which exports and upgrades get folders of their own."""
        return Path(self.text("export/place") or Path.home() / "rlmodel-exports")

    @export_place.setter
    def export_place(self, place: Path) -> None:
        self.set("export/place", str(place))

    def texts(self, key: str) -> list[str]:
        values = self._values.get(key)
        if isinstance(values, str):  # Qt reads a list of one back as its item.
            return [values]
        return [str(value) for value in values] if isinstance(values, list) else []

    def recent(self) -> list[str]:
        return self.texts("recent")

    def add_recent(self, path: str) -> None:
        if without_credentials(path) != path:
            return
        self.set("recent", [path, *(other for other in self.recent() if other != path)][:_MOST_RECENT])

    def save_layout(self, window: QMainWindow) -> None:
        """Saves the window's size, docks and splitters, and returns when all changes so far are on disk."""
        layout = {"layout/geometry": window.saveGeometry(), "layout/docks": window.saveState()}
        layout |= {f"layout/{splitter.objectName()}": splitter.saveState() for splitter in _named_splitters(window)}
        self._values |= layout
        self._writer.submit(self._write, layout).result()

    def restore_layout(self, window: QMainWindow) -> None:
        window.restoreGeometry(self._bytes("layout/geometry"))
        window.restoreState(self._bytes("layout/docks"))
        for splitter in _named_splitters(window):
            splitter.restoreState(self._bytes(f"layout/{splitter.objectName()}"))

    def _bytes(self, key: str) -> QByteArray:
        value = self._values.get(key)
        return value if isinstance(value, QByteArray) else QByteArray()


def _named_splitters(window: QMainWindow) -> list[QSplitter]:
    return [splitter for splitter in window.findChildren(QSplitter) if splitter.objectName()]
