"""The findings in all the configs of a folder."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QWidget

from rlmodel_studio.gui.config_tab.sarif_file import SAVE_SARIF, save_sarif
from rlmodel_studio.gui.config_tab.text_edit import finding_text, severity_color
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import Tone, button
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.workflows.check import Checked, CheckOptions, check_several

if TYPE_CHECKING:
    from rlmodel_studio.rllib.configs.findings import Finding

_MOST_FINDINGS = 2000


class FolderDialog(JobDialog):
    """Checks a folder by reading, and lists what it finds. A double click opens a finding's file."""

    stops_when_closed = True
    close_text = "Close"

    def __init__(
        self,
        parent: QWidget,
        session: Session,
        folder: Path,
        release: str | None,
        is_strict: bool,
        visit: Callable[[Finding], None],
    ) -> None:
        super().__init__(parent, session, f"Configs in {folder.name}", "Check again")
        self._folder, self._release_name, self._visit = folder, release, visit
        self._options, self.checked = CheckOptions(is_strict=is_strict), Checked()
        self.table = RowTable("Findings", ["Severity", "File", "Line", "Finding"], wide_column=3)
        self.table.header().setSectionResizeMode(1, QHeaderView.ResizeMode.ResizeToContents)
        self.table.header().setSectionResizeMode(3, QHeaderView.ResizeMode.Stretch)
        self.table.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.table.activated.connect(self._open_chosen)
        self.save_button = button(SAVE_SARIF, lambda: save_sarif(self, self.checked))
        self.lay_out(self.table, grow=self.table, inputs=[], more_buttons=[self.save_button])
        self.resize(900, 480)
        self.start()

    def start(self) -> None:
        self.save_button.setEnabled(False)
        self.status.show_text("Checking…")
        self.preview("", lambda: check_several([self._folder], self._release_name, self._options), self._show_checked)

    def _show_checked(self, checked: Checked) -> None:
        self.checked = checked
        self.table.set_rows(map(self._row, checked.findings[:_MOST_FINDINGS]))
        failures = [failure.message_in("window") for failure in checked.failures[:3]]
        tone: Tone = "bad" if failures else "muted"
        self.status.show_text(" ".join([checked.verdict, *failures]), tone)
        self.save_button.setEnabled(True)
        self.set_ready(True)

    def _row(self, finding: Finding) -> Row:
        file = os.path.relpath(finding.file or self._folder, self._folder)
        cells = finding.severity, file, finding.line, finding.message.replace("`", "")
        return Row(cells, finding, tip=finding_text(finding), color=severity_color(finding))

    def _open_chosen(self) -> None:
        for row in self.table.selected_rows()[:1]:
            self._visit(row.value)
