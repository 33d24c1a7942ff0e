"""Drives the real window as a user would. The tests and the benchmarks share this."""

from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QAction, QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from rlmodel_studio.gui.export_dialog.dialog import ExportDialog

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


def drop(window, *paths, onto=None):
    """Sends the events to the native window, as the desktop does."""
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    place = QPointF(onto.mapTo(window, QPoint(5, 5)) if onto else window.rect().center())
    actions = Qt.DropAction.CopyAction | Qt.DropAction.MoveAction
    events = QDragEnterEvent(place, actions, data, LEFT, PLAIN), QDropEvent(place, actions, data, LEFT, PLAIN)
    for event in events:
        event.setDropAction(Qt.DropAction.MoveAction)
        QApplication.sendEvent(window.windowHandle(), event)
        assert event.isAccepted() and event.dropAction() == Qt.DropAction.CopyAction


def click(widget):
    assert widget.isVisible() and widget.isEnabled()
    QTest.mouseClick(widget, LEFT, pos=QPoint(8, widget.height() // 2))


def click_row(table, row, modifier=PLAIN):
    QTest.mouseClick(table.viewport(), LEFT, modifier, table.rect_of(row).center())


def click_in_scene(view, point):
    QTest.mouseMove(view.viewport(), view.mapFromScene(point))
    QTest.mouseClick(view.viewport(), LEFT, pos=view.mapFromScene(point))


def trigger(window, text):
    next(action for action in window.findChildren(QAction) if action.text() == text).trigger()


def shown_dialog(window, kind):
    return [dialog for dialog in window.findChildren(kind) if dialog.isVisible()][-1]


def export_dialog(window):
    click(window.header.export_button)
    return shown_dialog(window, ExportDialog)


def is_at_rest(window):
    QApplication.processEvents()
    return (
        not window.session.background.tasks
        and not window.session.worker.unfinished
        and window.tabs.by_title["Checkpoints"].tree.is_filled
    )
