"""The findings in a config, with the buttons that fix or silence one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHeaderView, QPlainTextEdit, QWidget

from rlmodel_studio.gui.config_tab.text_edit import finding_text, severity_color
from rlmodel_studio.gui.widgets.basics import button, column, label, row, set_message
from rlmodel_studio.gui.widgets.notices import RemedyActions, RemedyButtons, explanation
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable

if TYPE_CHECKING:
    from rlmodel_studio.rllib.configs.findings import Finding
    from rlmodel_studio.rllib.configs.source import Edit
    from rlmodel_studio.workflows.config_editing import ConfigAnalysis

MOST_FINDINGS = 200
_DOES_NOT_PARSE = "The text does not parse, so the other panes show the last version that did."


class FindingsPane(QWidget):
    """A table of findings, beside the text of the chosen one."""

    def __init__(
        self, visit: Callable[[Finding], None], apply: Callable[[Sequence[Edit]], None], actions: RemedyActions
    ) -> None:
        super().__init__()
        self._go_to, self._apply, self._actions = visit, apply, actions
        self._silencers: dict[Finding, list[Edit]] = {}
        self.table = RowTable("Findings", ["Severity", "Line", "Key"], wide_column=2)
        self.table.header().setSectionResizeMode(2, QHeaderView.ResizeMode.Stretch)
        self.status, self.detail = label(tone="muted", wrap=True), QPlainTextEdit(readOnly=True)
        self.detail.setAccessibleName("The chosen finding")
        self.fix_button = button("Apply fix", self.fix, primary=True)
        self.fix_button.setToolTip("Ctrl+. applies the fix on the cursor's line")
        self.silence_button = button("Silence", self._silence)
        self.silence_button.setToolTip("Add a comment that silences this finding")
        self.table.chosen.connect(self._show_chosen)
        self.open_button = button("Open that file", self._visit)
        self.remedies = RemedyButtons()
        self.table.clicked.connect(self._follow_click)
        self.table.activated.connect(self._visit)
        buttons = row(self.remedies, None, self.open_button, self.fix_button, self.silence_button)
        body = row(self.table, self.detail)
        body.setStretch(0, 4)
        body.setStretch(1, 5)
        column(self.status, buttons, body, on=self, grow=body)

    @property
    def chosen(self) -> Finding | None:
        return next((row.value for row in self.table.selected_rows()), None)

    def show_analysis(self, analysis: ConfigAnalysis, line: int) -> None:
        self._silencers = analysis.silencers
        if analysis.error is None:
            is_sure = analysis.report and not (analysis.remedies or analysis.report.checked_nothing)
            set_message(self.status, analysis.verdict, "good" if is_sure and not analysis.findings else "muted")
        elif analysis.findings:
            set_message(self.status, _DOES_NOT_PARSE, "muted")
        else:
            set_message(self.status, f"Not checked. {explanation(analysis.error)}", "muted")
        self.remedies.offer_remedies(analysis.remedies, self._actions)
        self.table.set_rows(map(_finding_row, analysis.findings[:MOST_FINDINGS]))
        self.table.setVisible(bool(analysis.findings))
        self.detail.setVisible(bool(analysis.findings))
        self.table.select(next(iter(self.table.rows), None))
        self.follow(line)
        self._fit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        """With nothing to list, the text gets the room."""
        needed = max(self.heightForWidth(self.width()), self.fontMetrics().height())
        self.setMaximumHeight(100_000 if self.table.rows else needed)

    def follow(self, line: int) -> None:
        if found := self.table.find_row(lambda finding: finding.line == line and not finding.file):
            self.table.select(found)
        self._show_chosen()

    def fix(self) -> None:
        if self.chosen and self.chosen.edits:
            self._apply(self.chosen.edits)

    def _silence(self) -> None:
        if self.chosen:
            self._apply(self._silencers[self.chosen])

    def _visit(self) -> None:
        if self.chosen:
            self._go_to(self.chosen)

    def _follow_click(self) -> None:
        """One click moves the cursor, but does not put another file in this one's place."""
        if self.chosen and not self.chosen.file:
            self._visit()

    def _show_chosen(self) -> None:
        finding = self.chosen
        self.detail.setPlainText(finding_text(finding) if finding else "")
        self.fix_button.setVisible(bool(finding and finding.edits))
        self.silence_button.setVisible(bool(finding and self._silencers.get(finding)))
        self.open_button.setVisible(bool(finding and finding.file))


def _finding_row(finding: Finding) -> Row:
    line = f"{Path(finding.file).name}:{finding.line}" if finding.file else finding.line
    return Row([finding.severity, line, finding.key], finding, color=severity_color(finding))
