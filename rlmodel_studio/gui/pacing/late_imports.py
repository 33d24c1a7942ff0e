"""Loads pyqtgraph after the window is up, without stalling it."""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from types import ModuleType
from typing import Any

from PySide6 import QtCore, QtGui, QtWidgets

from rlmodel_studio.gui.pacing.background import BackgroundTasks, Task

PLOTS = "plots"  # The task's key. Work whose result is drawn lets it finish first.
_CLASSES_A_TURN = 30


def pyqtgraph() -> Any:
    """The plotting library. Importing it at the start would double the time until the window shows."""
    import pyqtgraph

    return pyqtgraph


def preload(background: BackgroundTasks, builders: Iterable[Callable[[], object]]) -> None:
    """Imports pyqtgraph on a thread, and then has the GUI thread call the `builders`, one a turn."""

    def load(task: Task) -> None:
        # pyqtgraph touches every Qt class. PySide makes each on first use, which two threads must not do at once.
        for module in (QtCore, QtGui, QtWidgets):
            names = dir(module)
            for start in range(0, len(names), _CLASSES_A_TURN):
                _take_turn(task, partial(_touch, module, names[start : start + _CLASSES_A_TURN]))
        pyqtgraph()

    def build(task: Task) -> None:
        for builder in builders:
            for urgent in ("open", "curves", "tensor"):
                task.let_finish(urgent)
            _take_turn(task, builder)

    background.run(PLOTS, "", load, lambda _: background.run("canvases", "", build, lambda _: None))


def _touch(module: ModuleType, names: list[str]) -> None:
    for name in names:
        getattr(module, name)


def _take_turn(task: Task, call: Callable[[], object]) -> None:
    """Has the GUI thread make the call, and waits until the event loop has come round after it."""
    done = threading.Event()

    def take() -> None:
        call()
        QtCore.QTimer.singleShot(0, done.set)

    task.send(take)
    while not done.wait(0.1):
        task.check()
