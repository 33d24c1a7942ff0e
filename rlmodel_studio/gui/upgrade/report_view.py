"""An upgrade's report: what the user must supply, and a table of everything else."""

from PySide6.QtWidgets import QWidget

from rlmodel_studio.gui.widgets.basics import column, label, row, search_box
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.rllib.upgrade.report import KINDS, UpgradeReport

# The report's advice names the command line's flags.
_IN_THE_FORM = {
    "--set env=ID": "an id as Environment",
    "--set input=PATH": "its path as Data set",
    "--agent AGENT=POLICY": "AGENT=POLICY under Agents",
    "with --code": "as Your code",
    "the --code file": "Your code",
    "upgrade with --local": "choose One process, no GPU",
}


class ReportView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.title, self.needs, self.notes = (
            label(scale=1.0),
            label(tone="warning", wrap=True),
            label("", "muted", True),
        )
        self.table = RowTable("Upgrade report", ["Key", "What becomes of it"], is_tree=True, wide_column=1)
        self.table.setSortingEnabled(False)
        heading = row(self.title, None, search_box("Filter the report", "Filter", self.table.filter))
        column(heading, self.needs, self.notes, self.table, on=self).setStretch(3, 1)

    def show_report(self, report: UpgradeReport | None) -> None:
        self.title.setText(report.title if report else "The report is shown here once the upgrade can be planned")
        needs = [f"Supply {need.key} again. {need.why} {need.how}" for need in report.needs] if report else []
        for widget, lines in ((self.needs, needs), (self.notes, report.notes if report else [])):
            text = "\n".join(f"• {line}" for line in lines).replace("`", "")
            for flag, field in _IN_THE_FORM.items():
                text = text.replace(flag, field)
            widget.setText(text)
            widget.setVisible(bool(text))
        groups = {"Carried": report.carried()} if report else {}
        for change in sorted(report.changes, key=lambda change: KINDS.index(change.kind)) if report else ():
            groups.setdefault(change.kind.title(), []).append((change.key, change.detail))
        rows = [Row([f"{name} ({len(lines)})", ""], children=list(map(Row, lines))) for name, lines in groups.items()]
        self.table.set_rows(rows)
        if rows:
            self.table.expand_row(rows[0])
            self.table.tidy()
