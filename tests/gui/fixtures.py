"""Fixtures for the main window."""

import gc
from contextlib import contextmanager

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QFileDialog

from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.gui.window import MainWindow
from tests.gui.driving import drop, is_at_rest


class Studio:
    def __init__(self, window, qtbot):
        self.window, self.session, self._qtbot = window, window.session, qtbot

    def settle(self):
        self._qtbot.waitUntil(lambda: is_at_rest(self.window), timeout=240_000)

    def drop(self, *paths, onto=None):
        drop(self.window, *paths, onto=onto)
        self.settle()

    def tab(self, title):
        return self.window.tabs.by_title[title]

    def show(self, title):
        self.window.tabs.turn_to(title)
        self.settle()
        return self.tab(title)


@contextmanager
def main_window(folder):
    """Ray starts with its first job. As in the app, garbage is collected on the GUI thread only."""
    gc.disable()
    window = MainWindow(WindowSettings(folder / "settings.ini"))
    window.session.settings.set("export/place", str(folder))
    window.resize(1280, 800)
    window.show()
    try:
        yield window
    finally:
        window.session.close()
        window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect(0)
        gc.enable()


@pytest.fixture
def studio(qtbot, tmp_path_factory):
    with main_window(tmp_path_factory.mktemp("window")) as window:
        yield Studio(window, qtbot)


@pytest.fixture
def save_to(monkeypatch, tmp_path):
    """Answers the next file dialog with a name in the test's folder."""

    def answer(name):
        monkeypatch.setattr(QFileDialog, "exec", lambda _: 1)
        monkeypatch.setattr(QFileDialog, "selectedFiles", lambda _: [str(tmp_path / name)])
        return tmp_path / name

    return answer
