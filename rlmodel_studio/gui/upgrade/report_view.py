"""An upgrade's report: what the user must supply, and a table of everything else."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QLabel, QWidget

from rlmodel_studio.gui.widgets.basics import column, label, row, search_box
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.gui.widgets.wording import with_quotes
from rlmodel_studio.workflows.upgrade import changes_by_kind

if TYPE_CHECKING:
    from rlmodel_studio.rllib.upgrade.report import UpgradeReport

# The report's advice names the command line's flags, and is stored as it is.
_IN_THE_FORM = {
    "--set env=ID": "an id as Environment",
    "--set input=PATH": "its path as Data set",
    "--set input_read_method=...": "input_read_method=... under Other settings",
    "--agent AGENT=POLICY": "AGENT=POLICY under Agents",
    "with --code": "as Your code",
    "the --code file": "Your code",
    "upgrade with --local": "choose One process, no GPU",
}


class ReportView(QWidget):
    """The report of a planned or finished upgrade, in the words of the form."""

    def __init__(self) -> None:
        super().__init__()
        self.title = label(scale=1.0)
        self.needs, self.notes = label(tone="warning", wrap=True), label(tone="muted", wrap=True)
        self.table = RowTable("Upgrade report", ["Key", "What becomes of it"], is_tree=True, wide_column=1)
        self.table.setSortingEnabled(False)
        heading = row(self.title, None, search_box("Filter the report", "Filter", self.table.filter))
        column(heading, self.needs, self.notes, self.table, on=self, grow=self.table)

    def show_report(self, report: UpgradeReport | None) -> None:
        if report is None:
            self.title.setText("The report is shown here once the upgrade can be planned")
            _show_points(self.needs, [])
            _show_points(self.notes, [])
            self.table.set_rows([])
            return
        self.title.setText(report.title)
        _show_points(self.needs, [f"Supply {need.key} again. {need.why} {need.how}" for need in report.needs])
        _show_points(self.notes, report.notes)
        groups = [
            Row([f"{kind.title()} ({len(lines)})", ""], children=[Row(line) for line in lines])
            for kind, lines in changes_by_kind(report).items()
        ]
        self.table.set_rows(groups)
        self.table.expand_row(groups[0])
        self.table.tidy()


def _show_points(widget: QLabel, points: Sequence[str]) -> None:
    text = "\n".join(f"• {point}" for point in points)
    for flag, field in _IN_THE_FORM.items():
        text = text.replace(flag, field)
    widget.setText(with_quotes(text))
    widget.setVisible(bool(text))
