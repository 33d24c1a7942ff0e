"""The findings in a config, with the buttons that fix or silence one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QHeaderView, QPlainTextEdit, QWidget

from rlmodel_studio.gui.config_tab.text_edit import finding_text, severity_color
from rlmodel_studio.gui.widgets.basics import button, column, label, row, set_message
from rlmodel_studio.gui.widgets.notices import explanation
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

    def __init__(self, go_to: Callable[[int], None], apply: Callable[[Sequence[Edit]], None]) -> None:
        super().__init__()
        self._go_to, self._apply = go_to, apply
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
        self.table.clicked.connect(self._visit)
        self.table.activated.connect(self._visit)
        heading = row(self.status, self.fix_button, self.silence_button, grow=self.status)
        body = row(self.table, self.detail)
        body.setStretch(0, 4)
        body.setStretch(1, 5)
        column(heading, body, on=self, grow=body)

    @property
    def chosen(self) -> Finding | None:
        return next((row.value for row in self.table.selected_rows()), None)

    def show_analysis(self, analysis: ConfigAnalysis, line: int) -> None:
        self._silencers = analysis.silencers
        if analysis.error is None:
            set_message(
                self.status, analysis.verdict, "muted" if analysis.findings or not analysis.settings else "good"
            )
        elif analysis.findings:
            set_message(self.status, _DOES_NOT_PARSE, "muted")
        else:
            set_message(self.status, f"Not checked. {explanation(analysis.error)}", "muted")
        self.table.set_rows(
            Row([finding.severity, finding.line, finding.key], finding, color=severity_color(finding))
            for finding in analysis.findings[:MOST_FINDINGS]
        )
        self.table.setVisible(bool(analysis.findings))
        self.detail.setVisible(bool(analysis.findings))
        # With nothing to list, the text gets the room.
        self.setMaximumHeight(100_000 if analysis.findings else 3 * self.fontMetrics().height())
        self.table.select(next(iter(self.table.rows), None))
        self.follow(line)

    def follow(self, line: int) -> None:
        if found := self.table.find_row(lambda finding: finding.line == line):
            self.table.select(found)
        self._show_chosen()

    def fix(self) -> None:
        if self.chosen and self.chosen.edits:
            self._apply(self.chosen.edits)

    def _silence(self) -> None:
        if self.chosen:
            self._apply(self._silencers[self.chosen])

    def _visit(self) -> None:
        if self.chosen and self.chosen.line:
            self._go_to(self.chosen.line)

    def _show_chosen(self) -> None:
        finding = self.chosen
        self.detail.setPlainText(finding_text(finding) if finding else "")
        self.fix_button.setVisible(bool(finding and finding.edits))
        self.silence_button.setVisible(bool(finding and self._silencers.get(finding)))
