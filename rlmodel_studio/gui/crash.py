"""An error that nobody foresaw goes to a log file and to a dialog with a report to copy. The window lives on."""

import platform
import sys
import traceback
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QApplication, QDialog, QDialogButtonBox, QWidget

from rlmodel_studio.gui.widgets.basics import code_view, column, label
from rlmodel_studio.user_folders import data_folder


def default_log_file() -> Path:
    return data_folder() / "errors.log"


class CrashReporter(QObject):
    """The handler of unforeseen errors, with the dialog that it shows them in."""

    _raised = Signal(str)

    def __init__(self, window: QWidget, log_file: Path) -> None:
        super().__init__(window)
        self._log_file = log_file
        # Queued, because the error may come from another thread, or from the middle of a paint.
        self._raised.connect(self._show, Qt.ConnectionType.QueuedConnection)
        self.dialog = QDialog(window)
        self.dialog.setWindowTitle("Unexpected error")
        self.dialog.resize(720, 420)
        self.report = code_view("Error report")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        buttons.rejected.connect(self.dialog.reject)
        copy = buttons.addButton("Copy report", QDialogButtonBox.ButtonRole.ActionRole)
        copy.clicked.connect(lambda: QApplication.clipboard().setText(self.report.toPlainText()))
        advice = f"This is a fault of RLModel Studio, and your files are unchanged. The report is also in {log_file}."
        column(label(advice, wrap=True), self.report, buttons, on=self.dialog, margin=12)

    def handle(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        """Logs an error and has it shown. It fits `sys.excepthook`."""
        from importlib import metadata

        report = (
            f"{datetime.now():%Y-%m-%d %H:%M:%S}  RLModel Studio {metadata.version('rlmodel-studio')}, "
            f"Python {platform.python_version()}, {platform.platform()}\n"
            + "".join(traceback.format_exception(kind, error, trace))
        )
        print(report, file=sys.stderr)
        with suppress(OSError):
            self._log_file.parent.mkdir(parents=True, exist_ok=True)
            with self._log_file.open("a", encoding="utf-8", errors="backslashreplace") as log:
                print(report, file=log)
        self._raised.emit(report)

    def _show(self, report: str) -> None:
        if not self.dialog.isVisible():  # The first error is the cause; those that follow it are in the log.
            self.report.setPlainText(report)
            self.dialog.show()
