"""A box in which to search the logged metrics and pick one."""

from collections.abc import Sequence

from PySide6.QtCore import QStringListModel, Qt, QTimer, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QCompleter, QLineEdit

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.theme import icon
from rlmodel_studio.gui.widgets.wording import sentence
from rlmodel_studio.workflows.curves import metric_title
from rlmodel_studio.workflows.experiments import resolve_metric

_POPUP_WIDTH = 480


class MetricBox(QLineEdit):
    """It holds text only while the user searches, so it never names a metric that is not shown."""

    picked = Signal(str)
    missed = Signal(str)  # Why the typed text names no metric.

    def __init__(self) -> None:
        super().__init__()
        self._names = QStringListModel(self)
        self.setAccessibleName("Pin a metric")
        self.setPlaceholderText("Pin a metric…")
        self.setToolTip("Type any part of a metric's name")
        self.setProperty("framed", True)
        self.addAction(icon("search"), QLineEdit.ActionPosition.LeadingPosition)
        self._completer = QCompleter(self._names, self)
        self._completer.setFilterMode(Qt.MatchFlag.MatchContains)
        self._completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self._completer.setMaxVisibleItems(16)
        self._completer.activated.connect(self._pick)
        self.setCompleter(self._completer)

    def set_metrics(self, names: Sequence[str]) -> None:
        if list(names) != self._names.stringList():
            self._names.setStringList(names)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        popup = self._completer.popup()
        is_choosing = popup is not None and popup.isVisible() and popup.currentIndex().isValid()
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and not is_choosing:
            self._pick_typed()
        elif event.key() == Qt.Key.Key_Down and not is_choosing:
            self._offer()
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self._offer()

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        if popup := self._completer.popup():
            popup.setMinimumWidth(_POPUP_WIDTH)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if event.reason() != Qt.FocusReason.PopupFocusReason:
            self.clear()

    def _offer(self) -> None:
        self._completer.setCompletionPrefix(self.text())
        self._completer.complete()

    def _pick_typed(self) -> None:
        names, typed = self._names.stringList(), self.text().strip()
        titled = [name for name in names if metric_title(name).casefold() == typed.casefold()]
        containing = [name for name in names if typed.casefold() in name.casefold()]
        try:
            if typed:
                self._pick(
                    titled[0] if titled else containing[0] if len(containing) == 1 else resolve_metric(typed, names, "")
                )
        except StudioError as error:
            if containing:
                self._offer()
            else:
                self.clear()
                self.missed.emit(f"{sentence(error.cause)} {error.next_step_in('window')}")

    def _pick(self, metric: str) -> None:
        if popup := self._completer.popup():
            popup.hide()
        QTimer.singleShot(0, self, self.clear)  # The completer has yet to write its choice into the box.
        self.picked.emit(metric)
