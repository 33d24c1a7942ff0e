"""Colours for Python, YAML and JSON."""

import re

from PySide6.QtGui import QColor, QSyntaxHighlighter, QTextCharFormat, QTextDocument

from rlmodel_studio.gui.theme import colors

_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_NUMBER = r"(?<![\w.-])-?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w-])"
_KEYWORDS = "and|as|class|def|elif|else|except|finally|for|from|if|import|in|is|lambda|not|or|return|try|while|with"
# Each group is named after its colour in the theme.
_PYTHON = re.compile(
    rf"""(?P<muted>#.*)|(?P<long>\"{{3}}|'{{3}})|(?P<link>(?:{_STRING})(?=\s*:)|\b\w+(?==[^=]))|(?P<good>{_STRING})"""
    rf"""|(?P<warning>{_NUMBER}|\b(?:True|False|None|true|false|null)\b)|(?P<text>\b(?:{_KEYWORDS})\b)"""
)
_YAML = re.compile(
    rf"(?P<muted>(?<!\S)#.*)|(?P<link>(?:\b[\w-]+|{_STRING})(?=:(?:\s|$)))|(?P<good>{_STRING})"
    rf"|(?P<warning>{_NUMBER}|\b(?:[Tt]rue|[Ff]alse|null|yes|no)\b)"
)
_MAX_LINES = 1500  # colouring more would stall the window when a file opens
_LONG_QUOTES = ('"""', "'''")  # a line's state is the index of the one that is open at its end, or -1


def utf16_length(text: str) -> int:
    """A text's length as Qt counts it, with two for a character outside the basic plane."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


class Highlighter(QSyntaxHighlighter):
    """The colouring of a document as Python, which also suits JSON, or as YAML."""

    def __init__(self, document: QTextDocument) -> None:
        super().__init__(document)
        self.is_yaml = False

    def highlightBlock(self, text: str) -> None:
        if self.currentBlock().blockNumber() >= _MAX_LINES:
            return
        position, state = 0, self.previousBlockState()
        while position < min(len(text), 2000):
            if state >= 0:
                close = text.find(_LONG_QUOTES[state], position)
                end, state = (len(text), state) if close < 0 else (close + 3, -1)
                self._paint(text, position, end, "good")
                position = end
            elif found := (_YAML if self.is_yaml else _PYTHON).search(text, position, 2000):
                state = _LONG_QUOTES.index(found[0]) if found.lastgroup == "long" else -1
                self._paint(text, *found.span(), "good" if state >= 0 else found.lastgroup or "text")
                position = found.end()
            else:
                break
        self.setCurrentBlockState(state)

    def _paint(self, text: str, start: int, end: int, color: str) -> None:
        style = QTextCharFormat()
        style.setForeground(QColor(getattr(colors(), color)))
        style.setFontWeight(700 if color == "text" else 400)
        self.setFormat(utf16_length(text[:start]), utf16_length(text[start:end]), style)
