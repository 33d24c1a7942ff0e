"""The health list: what was found, and what has not been looked at."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QUrl, Signal
from PySide6.QtWidgets import QTextBrowser

from rlmodel_studio.gui.theme import colors

if TYPE_CHECKING:
    from rlmodel_studio.analysis.health import HealthFinding


class HealthList(QTextBrowser):
    """The findings, each with a link to its layer."""

    layer_clicked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.findings: list[HealthFinding] = []
        self._remarks: list[str] = []
        self.setAccessibleName("Health")
        self.setOpenLinks(False)
        self.document().setDocumentMargin(8)
        self.anchorClicked.connect(self._follow)

    def show_findings(self, findings: list[HealthFinding], remarks: list[str]) -> None:
        self.findings, self._remarks, theme = findings, remarks, colors()
        lines = [
            f"<b style='color: {theme.bad if finding.kind == 'not-finite' else theme.warning}'>▲</b> "
            f"{escape(finding.message)} <a href='{index}'>Show</a>"
            for index, finding in enumerate(findings)
        ]
        if remarks and not findings:  # The remarks say what was checked.
            lines.append(f"<b style='color: {theme.good}'>✓ Nothing wrong was found.</b>")
        lines += [f"<span style='color: {theme.muted}'>{escape(remark)}</span>" for remark in remarks]
        self.setHtml("".join(f"<p style='margin: 0 0 6px 0'>{line}</p>" for line in lines))

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and getattr(self, "_remarks", None):
            self.show_findings(self.findings, self._remarks)

    def _follow(self, link: QUrl) -> None:
        self.layer_clicked.emit(self.findings[int(link.toString())].layer)
