"""Starts the application."""

import gc
import os
import signal
import sys
import time
from functools import partial

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QApplication

from rlmodel_studio.gui.crash import CrashReporter, default_log_file
from rlmodel_studio.gui.pacing.plot_library import preload
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.gui.widgets.plot import Plot
from rlmodel_studio.gui.window import MainWindow

_COLLECT_MS = 700
_LONGEST_COLLECTION_SECONDS = 0.01


def run(paths: list[str]) -> int:
    app = QApplication.instance() or QApplication(["rlmodel-studio"])
    QApplication.setDesktopFileName("rlmodel-studio")
    window = launch(WindowSettings())
    sys.excepthook = CrashReporter(window, default_log_file()).handle
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, partial(_stop, window))
    if paths:
        window.open([path if "://" in path else os.path.abspath(path) for path in paths])
    return app.exec()


def _stop(window: MainWindow, number: int, _frame: object) -> None:
    """Ends the app without a question. A write that has begun is finished, unless Ctrl+C comes again."""

    def end() -> None:
        window.session.close()
        print("rlmodel-studio: stopped by a signal; nothing is left half-written.", file=sys.stderr)
        QApplication.exit(128 + number)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    QTimer.singleShot(0, window, end)  # A signal's handler runs in the middle of whatever slot is running.


def launch(settings: WindowSettings) -> MainWindow:
    """Shows the window, and then warms up the worker and the plots."""

    def warm_up() -> None:
        window.session.worker.warm_up()
        preload(window.session.background, [plot.build for plot in window.findChildren(Plot)])

    window = MainWindow(settings)
    window.show()
    _favour_gui_thread(window)
    QTimer.singleShot(0, window, warm_up)
    return window


def _favour_gui_thread(owner: QObject) -> None:
    """Keeps busy background threads from stalling the GUI thread, and from freeing Qt's objects, which would crash."""
    # One paint takes the interpreter's lock many times, and by default waits 5 ms for it each time.
    sys.setswitchinterval(0.0002)
    # Garbage is collected only here. What exists now stays for good, and need not be looked at again.
    gc.disable()
    gc.freeze()
    timer = QTimer(owner)
    timer.timeout.connect(_collect_garbage)
    timer.start(_COLLECT_MS)


def _collect_garbage() -> None:
    started = time.thread_time()
    gc.collect()
    # A large experiment is a great many objects. Frozen ones are still freed once nothing refers to them.
    if time.thread_time() - started > _LONGEST_COLLECTION_SECONDS:
        gc.freeze()
