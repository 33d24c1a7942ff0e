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
        self._is_complete = False
        self.setAccessibleName("Health")
        self.setOpenLinks(False)
        self.document().setDocumentMargin(8)
        self.anchorClicked.connect(self._follow)

    def show_findings(self, findings: list[HealthFinding], remarks: list[str], is_complete: bool = False) -> None:
        """Shows findings, and remarks on what was checked. Only a check that `is_complete` can come out green."""
        self._is_complete = is_complete
        self.findings, self._remarks, theme = findings, remarks, colors()
        lines = [
            f"<b style='color: {theme.bad if finding.kind == 'not-finite' else theme.warning}'>▲</b> "
            f"{escape(finding.message)} <a href='{index}'>Show</a>"
            for index, finding in enumerate(findings)
        ]
        if is_complete and not findings:
            lines.append(f"<b style='color: {theme.good}'>✓ Nothing wrong was found.</b>")
        elif remarks and not findings:
            lines.append("<b>Nothing was found so far, but not everything has been checked.</b>")
        lines += [f"<span style='color: {theme.muted}'>{escape(remark)}</span>" for remark in remarks]
        self.setHtml("".join(f"<p style='margin: 0 0 6px 0'>{line}</p>" for line in lines))

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and getattr(self, "_remarks", None):
            self.show_findings(self.findings, self._remarks, self._is_complete)

    def _follow(self, link: QUrl) -> None:
        self.layer_clicked.emit(self.findings[int(link.toString())].layer)
