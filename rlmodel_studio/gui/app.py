"""Starts the application."""

import os
import signal
import sys
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from rlmodel_studio.gui.crash import CrashReporter, default_log_file
from rlmodel_studio.gui.pacing import interpreter
from rlmodel_studio.gui.pacing.late_imports import preload
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.gui.widgets.plot import Plot
from rlmodel_studio.gui.window import MainWindow
from rlmodel_studio.workflows.cataloguing.aliases import is_alias


def run(paths: list[str]) -> int:
    """Opens the window on these paths, or else on what was open last time. Returns the exit status."""
    app = QApplication.instance() or QApplication(["rlmodel-studio"])
    QApplication.setDesktopFileName("rlmodel-studio")
    window = launch(WindowSettings())
    sys.excepthook = CrashReporter(window, default_log_file()).handle
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, partial(_stop, window))
    if paths:
        window.commands.open([path if "://" in path or is_alias(path) else os.path.abspath(path) for path in paths])
    else:
        window.session.reopen()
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
    interpreter.favour_gui_thread()
    collector = QTimer(window, interval=interpreter.COLLECT_EVERY_MS)
    collector.timeout.connect(interpreter.collect_garbage)
    collector.start()
    QTimer.singleShot(0, window, warm_up)
    return window
