"""Opens the window as the command does, and prints as JSON what it shows of the settings in $XDG_CONFIG_HOME.

    python -m tests.released.window

It finds its way by what the user sees, so that it works in any release.
"""

import json
import sys
import traceback

from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QComboBox, QDialog, QLineEdit, QMainWindow, QSplitter, QTabWidget

from rlmodel_studio.cli.main import main
from tests.released.inputs import SAMPLE, WEIGHT_FILE


def in_window(paths, use):
    """Runs the app on these paths, calls `use(window)` in it, and closes it. Gives the exit status."""

    def use_and_close():
        window = next(widget for widget in app.topLevelWidgets() if isinstance(widget, QMainWindow))
        try:
            use(window)
        except Exception:
            traceback.print_exc()
            app.exit(1)
        window.close()

    app = QApplication([])
    QTimer.singleShot(0, use_and_close)
    return main([str(path) for path in paths])


def wait_for(find):
    for _ in range(4000):
        if found := find():
            return found
        QTest.qWait(50)
    raise TimeoutError


def action(window, text):
    return next(each for each in window.findChildren(QAction) if each.text().replace("&", "") == text)


def field(dialog, kind, name):
    return next(each for each in dialog.findChildren(kind) if each.accessibleName() == name)


def dialog_of(window, text):
    wait_for(action(window, text).isEnabled)
    action(window, text).trigger()
    return wait_for(lambda: [dialog for dialog in window.findChildren(QDialog) if dialog.isVisible()])[-1]


def layers_splitter(window):
    """Between the table and the graph."""
    tabs = window.findChild(QTabWidget)
    action(window, "Layers").trigger()
    return wait_for(lambda: [each for each in tabs.currentWidget().findChildren(QSplitter) if each.isVisible()])[0]


def print_what_it_shows(window):
    shown = {"height": window.height()}
    shown["theme"] = next(name for name in ("System", "Light", "Dark") if action(window, name).isChecked())

    export = dialog_of(window, "Export…")
    shown["export format"] = field(export, QComboBox, "Format").currentText()
    shown["export folder"] = field(export, QLineEdit, "Folder").text()
    export.reject()

    importing = dialog_of(window, "Import weights…")
    weights = field(importing, QLineEdit, "Weights")
    weights.setText(str(WEIGHT_FILE))
    weights.editingFinished.emit()
    shown["import folder"] = wait_for(field(importing, QLineEdit, "Folder").text)
    importing.reject()

    recent = action(window, "Open recent").menu()
    recent.aboutToShow.emit()
    shown["recent"] = [entry.text().replace("&&", "&") for entry in recent.actions()]

    sizes = layers_splitter(window).sizes()
    shown["share of the layer table"] = sizes[0] / sum(sizes)
    print(json.dumps(shown))


if __name__ == "__main__":
    sys.exit(in_window([SAMPLE], print_what_it_shows))
