"""What an export came to: its largest error, its folder and the example."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.widgets.basics import button, code_view, column, label, row, set_message, tool_button
from rlmodel_studio.gui.widgets.rows import FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.gui.widgets.wording import short_path
from rlmodel_studio.workflows.export import TARGET_TITLES, Selection, example_of
from rlmodel_studio.workflows.runners import JobCancelled

if TYPE_CHECKING:
    from rlmodel_studio.exports.report import ExportReport


@dataclass(frozen=True)
class Exported:
    """What is shown of one checkpoint's export. It holds no weights, so a long batch stays small."""

    reports: list[ExportReport]
    notes: list[str]
    warnings: list[str]
    example: str

    @classmethod
    def of(cls, selection: Selection, reports: list[ExportReport]) -> Exported:
        notes = [*selection.notes, *(text for report in reports for text in (*report.notes, *report.assumptions))]
        warnings = [*selection.warnings, *(text for report in reports for text in report.warnings)]
        return cls(reports, notes, warnings, example_of(reports[0]))


class ResultPage(QWidget):
    """The page that takes the form's place once something has been exported."""

    def __init__(self) -> None:
        super().__init__()
        self._top = ""  # The folder that holds all the exports.
        self.headline, self.details, self.folder = label(scale=1.3), label(wrap=True), label(wrap=True)
        self.table = RowTable("Exports", ["Folder", "Largest error", "Result"])
        self.example, self.example_caption = code_view("Example"), label(tone="muted")
        opening = button("Open folder", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(self._top)))
        copying = tool_button("Copy", "copy", self._copy_example, show_name=True)
        place = row(label("Folder", "muted"), self.folder, opening, grow=self.folder)
        caption = row(self.example_caption, None, copying)
        column(self.headline, self.details, self.table, place, caption, self.example, on=self)

    def show_outcomes(self, outcomes: Mapping[Path, Exported | StudioError]) -> None:
        """Shows what became of each folder. At least one of them must have been written."""
        written = [outcome for outcome in outcomes.values() if isinstance(outcome, Exported)]
        reports = [report for each in written for report in each.reports]
        worst = max(reports, key=lambda report: report.largest_error)
        verdict = f"and verified: largest error {worst.largest_error:.1e}"
        is_verified = all(report.verified for report in reports)
        if not is_verified:
            verdict = "but not verified"
        doubts = dict.fromkeys(report.doubt for report in reports if report.doubt)
        if doubts:
            unproven = sum(report.unproven for report in reports)
            verdict = "as an unproven rebuild" if len(reports) == 1 else f"with {unproven:,} unproven"
        if len(written) == len(outcomes):
            set_message(self.headline, f"Exported {verdict}", "good" if is_verified and not doubts else "warning")
        else:
            set_message(self.headline, f"{len(written):,} of {len(outcomes):,} exported {verdict}", "warning")
        notes = dict.fromkeys(f"Note: {text}" for each in written for text in each.notes)
        warnings = dict.fromkeys(f"Warning: {text}" for each in written for text in each.warnings)
        wrappers = dict.fromkeys(str(report.wrappers) for report in reports)
        checks = [str(part) for part in (worst.verification, worst.precision, worst.footprint) if part]
        self.details.setText("\n".join([*doubts, *checks, *wrappers, *notes, *warnings]))
        self._top = os.path.commonpath(list(outcomes))
        self.folder.setText(short_path(self._top))
        self.example.setPlainText(written[0].example)
        recipe = f"; docs/deployment.md has the steps for {TARGET_TITLES[worst.target]}" if worst.target else ""
        self.example_caption.setText(f"{worst.example.name}, beside each policy, runs it without Ray{recipe}")
        rows = [self._report_row(report) for report in reports]
        rows += [_error_row(folder, error) for folder, error in outcomes.items() if isinstance(error, StudioError)]
        self.table.setVisible(len(rows) > 1)
        self.table.set_rows(rows)

    def _report_row(self, report: ExportReport) -> Row:
        folder = os.path.relpath(report.folder, self._top)
        if not report.verified:
            return Row([folder, None, "not verified"])
        error = FormattedNumber(f"{report.largest_error:.1e}", report.largest_error)
        return Row([folder, error, "unproven" if report.unproven else "verified"])

    def _copy_example(self) -> None:
        QApplication.clipboard().setText(self.example.toPlainText())


def _error_row(folder: Path, error: StudioError) -> Row:
    return Row([folder.name, None, "cancelled" if isinstance(error, JobCancelled) else error.message_in("window")])
