"""What an export came to: its largest error, its folder and the example."""

import os
from collections.abc import Sequence

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QWidget

from rlmodel_studio.gui.export_dialog.run import Target
from rlmodel_studio.gui.widgets.basics import (
    button,
    code_view,
    column,
    label,
    row,
    set_message,
    short_path,
    tool_button,
)
from rlmodel_studio.gui.widgets.rows import FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable


class ResultPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._top = ""
        self.headline, self.details, self.folder = label(scale=1.3), label(wrap=True), label(wrap=True)
        self.table = RowTable("Exports", ["Folder", "Largest error", "Result"])
        self.example = code_view("example.py")
        opening = button("Open folder", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(self._top)))
        copying = tool_button(
            "Copy", "copy", lambda: QApplication.clipboard().setText(self.example.toPlainText()), True
        )
        place = row(label("Folder", "muted"), self.folder, opening)
        place.setStretch(1, 1)
        caption = row(label("example.py, in that folder, runs the policy without Ray", "muted"), None, copying)
        column(self.headline, self.details, self.table, place, caption, self.example, on=self)

    def show_targets(self, targets: Sequence[Target]) -> None:
        """At least one of them was written."""
        reports = [report for target in targets for report in target.reports]
        missing = [target for target in targets if not target.reports]
        worst = max(reports, key=lambda report: report.largest_error)
        done = f"{len(targets) - len(missing)} of {len(targets)} exported" if missing else "Exported"
        set_message(
            self.headline,
            f"{done} and verified: largest error {worst.largest_error:.1e}",
            "warning" if missing else "good",
        )
        notes = dict.fromkeys(f"Note: {assumption}" for report in reports for assumption in report.assumptions)
        warnings = dict.fromkeys(f"Warning: {warning}" for report in reports for warning in report.warnings)
        self.details.setText("\n".join([str(worst.verification), *notes, *warnings]))
        self._top = top = os.path.commonpath([target.folder for target in targets])
        self.folder.setText(short_path(top))
        self.example.setPlainText(next(target.example for target in targets if target.reports))
        rows = [
            Row(
                [
                    os.path.relpath(each.folder, top),
                    FormattedNumber(f"{each.largest_error:.1e}", each.largest_error),
                    "verified",
                ]
            )
            for each in reports
        ]
        rows += [Row([target.folder.name, None, str(target.error or "cancelled")]) for target in missing]
        self.table.setVisible(len(rows) > 1)
        self.table.set_rows(rows)
