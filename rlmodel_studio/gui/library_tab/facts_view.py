"""Headed tables of facts, in which a path can be a link. All that is shown stays text."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from PySide6.QtCore import QEvent, QUrl, Signal
from PySide6.QtGui import QTextOption
from PySide6.QtWidgets import QTextBrowser

from rlmodel_studio.gui.theme import colors

_LONGEST_TEXT = 400


class Fact(NamedTuple):
    """One line. It is left out if it has no text."""

    name: str
    text: object
    leads_to: str | None = None  # a path


class FactsView(QTextBrowser):
    followed = Signal(str)  # The path of a link.

    def __init__(self, name: str) -> None:
        super().__init__(openLinks=False)
        self._sections: Mapping[str, Sequence[Fact]] = {}
        self._links: list[str] = []
        self.setAccessibleName(name)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.anchorClicked.connect(self._follow)

    def show_sections(self, sections: Mapping[str, Sequence[Fact]]) -> None:
        if sections != self._sections:
            self._sections = sections
            self._write()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange:
            self._write()

    def _write(self) -> None:
        self._links, parts = [], []
        for title, facts in self._sections.items():
            if rows := "".join(self._row(fact) for fact in facts if fact.text not in (None, "")):
                parts.append(f"<h4>{escape(title)}</h4><table width='100%' cellpadding='2'>{rows}</table>")
        self.setHtml("".join(parts))

    def _row(self, fact: Fact) -> str:
        text = f"{fact.text:,}" if type(fact.text) is int else str(fact.text)
        shown = escape(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…")
        if fact.leads_to:
            shown = f"<a href='{len(self._links)}' style='color: {colors().link}'>{shown}</a>"
            self._links.append(fact.leads_to)
        return f"<tr><td width='96' style='color: {colors().muted}'>{escape(fact.name)}</td><td>{shown}</td></tr>"

    def _follow(self, link: QUrl) -> None:
        self.followed.emit(self._links[int(link.toString())])
