"""The text pane: line numbers, findings marked in place, and completion."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QModelIndex, QRect, QStringListModel, Qt
from PySide6.QtGui import (
    QColor,
    QFontDatabase,
    QHelpEvent,
    QKeyEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTextCharFormat,
    QTextCursor,
)
from PySide6.QtWidgets import QCompleter, QPlainTextEdit, QTextEdit, QToolTip, QWidget

from rlmodel_studio.gui.config_tab.highlighting import Highlighter, utf16_length
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import tooltip

if TYPE_CHECKING:
    from rlmodel_studio.rllib.configs.completion import Completion
    from rlmodel_studio.rllib.configs.findings import Finding
    from rlmodel_studio.rllib.configs.source import Edit

_ACCEPT_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Tab, Qt.Key.Key_Escape)


def severity_color(finding: Finding) -> str:
    return colors().bad if finding.severity == "error" else colors().warning


def finding_text(finding: Finding) -> str:
    return f"{finding.message}\n\nFix: {finding.fix}".replace("`", "")


class _Gutter(QWidget):
    """The margin with the line numbers, and a dot for each line that has a finding."""

    def __init__(self, editor: ConfigTextEdit) -> None:
        super().__init__(editor)
        self.editor = editor

    def paintEvent(self, event: QPaintEvent) -> None:
        editor, height = self.editor, self.editor.fontMetrics().height()
        marks = {finding.line: severity_color(finding) for finding in reversed(editor.findings)}
        with QPainter(self) as painter:
            painter.fillRect(event.rect(), QColor(colors().stripe))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(editor.font())
            block = editor.firstVisibleBlock()
            while block.isValid():
                top = int(editor.blockBoundingGeometry(block).translated(editor.contentOffset()).top())
                if top > event.rect().bottom():
                    break
                line = block.blockNumber() + 1
                painter.setPen(QColor(marks.get(line, colors().muted)))
                painter.drawText(QRect(0, top, self.width() - 6, height), Qt.AlignmentFlag.AlignRight, str(line))
                if line in marks:
                    painter.setBrush(QColor(marks[line]))
                    painter.drawEllipse(4, top + height // 2 - 3, 6, 6)
                block = block.next()


class ConfigTextEdit(QPlainTextEdit):
    """A plain text editor that marks findings and completes keys."""

    def __init__(self, complete: Callable[[str], tuple[str, list[Completion]]]) -> None:
        """`complete` takes the text before the cursor, and gives the word being typed and what may replace it."""
        super().__init__()
        self.findings: Sequence[Finding] = ()
        self.highlighter, self._gutter = Highlighter(self.document()), _Gutter(self)
        self._complete, self._word = complete, ""
        self._offers: list[Completion] = []
        self._offer_list = QStringListModel(self)
        self.completer = QCompleter(self._offer_list, self)
        self.completer.setWidget(self)
        self.completer.setCompletionMode(QCompleter.CompletionMode.UnfilteredPopupCompletion)
        self.completer.activated[QModelIndex].connect(self._accept)  # type: ignore[index]
        self.setAccessibleName("Config text")
        self.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.setAcceptDrops(False)  # a dropped file goes to the window
        self.blockCountChanged.connect(self._place_gutter)
        self.updateRequest.connect(lambda: self._gutter.update())

    def text(self) -> str:
        """The whole text. Unlike toPlainText, it keeps no-break spaces."""
        return self.document().toRawText().replace("\u2029", "\n")

    def load(self, text: str, is_yaml: bool) -> None:
        self.highlighter.is_yaml = is_yaml
        self.mark(())
        self.setPlainText(text)

    def _cursor(self, text: str, start: int, end: int) -> QTextCursor:
        cursor = QTextCursor(self.document())
        cursor.setPosition(utf16_length(text[:start]))
        cursor.setPosition(utf16_length(text[:end]), QTextCursor.MoveMode.KeepAnchor)
        return cursor

    def apply(self, edits: Iterable[Edit]) -> None:
        """Makes the edits, as one step of undo."""
        text, step = self.text(), self.textCursor()
        step.beginEditBlock()
        limit = len(text)
        in_order = sorted(edits, key=lambda edit: (edit.start, edit.end))
        for edit in reversed(in_order):  # From the end, so that the offsets of the others stay right.
            self._cursor(text, edit.start, max(edit.start, min(edit.end, limit))).insertText(edit.text)
            limit = edit.start
        step.endEditBlock()

    def replace_all(self, text: str) -> None:
        """Replaces the whole text, as one step of undo."""
        cursor = QTextCursor(self.document())
        cursor.select(QTextCursor.SelectionType.Document)
        cursor.insertText(text)

    def mark(self, findings: Sequence[Finding]) -> None:
        self.findings, text, selections = findings, self.text(), []
        for finding in findings:
            if finding.span:
                style = QTextCharFormat()
                style.setUnderlineStyle(QTextCharFormat.UnderlineStyle.WaveUnderline)
                tint = QColor(severity_color(finding))
                style.setUnderlineColor(tint)
                tint.setAlpha(36)
                style.setBackground(tint)
                selection = QTextEdit.ExtraSelection()
                selection.cursor, selection.format = self._cursor(text, *finding.span), style
                selections.append(selection)
        self.setExtraSelections(selections)
        self._gutter.update()

    @property
    def line(self) -> int:
        return self.textCursor().blockNumber() + 1

    def go_to(self, line: int) -> None:
        self.setTextCursor(QTextCursor(self.document().findBlockByNumber(min(line, self.blockCount()) - 1)))
        if not self.viewport().rect().adjusted(0, 30, 0, -30).contains(self.cursorRect().center()):
            self.centerCursor()

    def _place_gutter(self) -> None:
        width = 22 + self.fontMetrics().horizontalAdvance("9" * max(2, len(str(self.blockCount()))))
        self.setViewportMargins(width, 0, 0, 0)
        self._gutter.setGeometry(QRect(self.contentsRect().topLeft(), self.contentsRect().bottomLeft()))
        self._gutter.resize(width, self.contentsRect().height())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._place_gutter()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and self.isVisible():
            self.highlighter.rehighlight()

    def viewportEvent(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return super().viewportEvent(event)
        line = self.cursorForPosition(event.pos()).blockNumber() + 1
        text = "\n\n".join(finding_text(finding) for finding in self.findings if finding.line == line)
        QToolTip.showText(event.globalPos(), tooltip(text), self)
        return True

    def keyPressEvent(self, event: QKeyEvent) -> None:
        popup, key = self.completer.popup(), event.key()
        is_open = bool(popup and popup.isVisible())
        if is_open and key in _ACCEPT_KEYS:
            event.ignore()  # the completer takes them
        elif key == Qt.Key.Key_Space and event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._offer(shortest=0)
        elif key == Qt.Key.Key_Tab and not event.modifiers() and not self.textCursor().hasSelection():
            self.insertPlainText("  " if self.highlighter.is_yaml else "    ")  # YAML forbids tabs
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            line = self.textCursor().block().text()[: self.textCursor().positionInBlock()]
            self.insertPlainText("\n" + line[: len(line) - len(line.lstrip())])
        else:
            super().keyPressEvent(event)
            if is_open or event.text().isidentifier():
                self._offer(shortest=1 if is_open else 2)

    def _offer(self, shortest: int) -> None:
        cursor, popup = self.textCursor(), self.completer.popup()
        cursor.setPosition(0, QTextCursor.MoveMode.KeepAnchor)
        self._word, self._offers = self._complete(cursor.selectedText().replace("\u2029", "\n"))
        rest = self.textCursor().block().text()[self.textCursor().positionInBlock() :].strip()
        if popup is None:
            return
        if not self._offers or len(self._word.strip("\"'")) < shortest or rest[:1] not in ",)}#":
            popup.hide()
            return
        width = max(len(offer.name) for offer in self._offers)
        self._offer_list.setStringList([f"{offer.name:<{width}}  {offer.default[:40]}" for offer in self._offers])
        popup.setFont(self.font())
        area = self.cursorRect().translated(self._gutter.width(), 2)
        area.setWidth(popup.sizeHintForColumn(0) + 24)
        self.completer.complete(area)
        popup.setCurrentIndex(self.completer.completionModel().index(0, 0))

    def _accept(self, index: QModelIndex) -> None:
        cursor = self.textCursor()
        cursor.movePosition(QTextCursor.MoveOperation.Left, QTextCursor.MoveMode.KeepAnchor, len(self._word))
        offer = self._offers[index.row()]
        cursor.insertText(offer.text)
        if offer.text.endswith(offer.default):  # selected, so that typing replaces it
            cursor.movePosition(QTextCursor.MoveOperation.Left, QTextCursor.MoveMode.KeepAnchor, len(offer.default))
        self.setTextCursor(cursor)
