"""The bar that finds text in the config editor."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut, QTextCursor, QTextDocument
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from rlmodel_studio.gui.widgets.basics import label, line_edit, row, set_message, tool_button
from rlmodel_studio.gui.widgets.wording import counted


class FindBar(QWidget):
    """A field whose text is selected in the editor as it is typed. Case does not count, and the search wraps around."""

    def __init__(self, editor: QPlainTextEdit) -> None:
        super().__init__()
        self._editor = editor
        self.field, self.count = line_edit("Find in the config", "Find"), label(tone="muted")
        back = tool_button("Previous match (Shift+F3)", "up", self.find_previous)
        forward = tool_button("Next match (F3)", "down", self.find_next)
        close = tool_button("Close (Esc)", "close", self.put_away)
        row(self.field, self.count, back, forward, close, on=self, grow=self.field)
        self.field.textChanged.connect(self._find_as_typed)
        self.field.returnPressed.connect(self.find_next)
        for keys, pressed in (("Shift+Return", self.find_previous), ("Esc", self.put_away)):
            QShortcut(QKeySequence(keys), self, pressed, context=Qt.ShortcutContext.WidgetWithChildrenShortcut)
        self.hide()

    def ask(self) -> None:
        """Shows the bar, with the editor's selection if that lies within one line."""
        selected = self._editor.textCursor().selectedText()
        if selected and "\u2029" not in selected:
            self.field.setText(selected)
        self.show()
        self.field.setFocus()
        self.field.selectAll()

    def put_away(self) -> None:
        self.hide()
        self._editor.setFocus()

    def find_next(self) -> None:
        self._find(self._editor.textCursor(), QTextDocument.FindFlag(0), QTextCursor.MoveOperation.Start)

    def find_previous(self) -> None:
        self._find(self._editor.textCursor(), QTextDocument.FindFlag.FindBackward, QTextCursor.MoveOperation.End)

    def _find_as_typed(self) -> None:
        cursor = self._editor.textCursor()
        cursor.setPosition(cursor.selectionStart())  # A longer text may still match at the same place.
        self._editor.setTextCursor(cursor)
        self.find_next()

    def _find(self, start: QTextCursor, flags: QTextDocument.FindFlag, restart: QTextCursor.MoveOperation) -> None:
        text, document = self.field.text(), self._editor.document()
        found = document.find(text, start, flags)
        if found.isNull():
            start.movePosition(restart)
            found = document.find(text, start, flags)
        if found.isNull():
            set_message(self.count, "Not found" if text else "", "bad")
            return
        self._editor.setTextCursor(found)
        matches = document.toPlainText().lower().count(text.lower())
        set_message(self.count, counted(matches, "match", "matches"), "muted")
