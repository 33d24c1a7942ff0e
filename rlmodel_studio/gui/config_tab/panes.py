"""The panes around the text: findings, effective values, and the network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QFormLayout, QHeaderView, QPlainTextEdit, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.config_tab.text_edit import explanation, severity_color
from rlmodel_studio.gui.widgets.basics import button, column, combo, label, line_edit, row, search_box, set_message
from rlmodel_studio.gui.widgets.notices import ContentOrNotice
from rlmodel_studio.gui.widgets.rows import FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.refusals import SpacesNeeded
from rlmodel_studio.policy.summary import shape_text
from rlmodel_studio.rllib.configs.findings import Finding
from rlmodel_studio.rllib.configs.source import Edit

if TYPE_CHECKING:
    from rlmodel_studio.gui.config_tab.analysis import Analysis


class FindingsPane(QWidget):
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
        self.silence_button = button(
            "Silence", lambda: self._apply(self._silencers[self.chosen]) if self.chosen else None
        )
        self.silence_button.setToolTip("Add a comment that silences this finding")
        self.table.chosen.connect(self._show_chosen)
        self.table.clicked.connect(self._visit)
        self.table.activated.connect(self._visit)
        heading, body = row(self.status, self.fix_button, self.silence_button), row(self.table, self.detail)
        heading.setStretch(0, 1)
        body.setStretch(0, 4)
        body.setStretch(1, 5)
        column(heading, body, on=self).setStretch(1, 1)

    @property
    def chosen(self) -> Finding | None:
        return next((row.value for row in self.table.selected_rows()), None)

    def show_analysis(self, analysis: "Analysis", line: int) -> None:
        self._silencers = analysis.silencers
        set_message(self.status, analysis.status, "muted" if analysis.findings or not analysis.settings else "good")
        self.table.set_rows(
            Row([finding.severity, finding.line, finding.key], finding, color=severity_color(finding))
            for finding in analysis.findings[:200]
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

    def _visit(self) -> None:
        if self.chosen and self.chosen.line:
            self._go_to(self.chosen.line)

    def _show_chosen(self) -> None:
        finding = self.chosen
        self.detail.setPlainText(explanation(finding) if finding else "")
        self.fix_button.setVisible(bool(finding and finding.edits))
        self.silence_button.setVisible(bool(finding and self._silencers.get(finding)))


class ValuesPane(QWidget):
    def __init__(self, go_to: Callable[[int], None]) -> None:
        super().__init__()
        self._rows: list[Row] = []
        self._is_stale = False
        self.table = RowTable("Effective values", ["Setting", "Value", "Default"], is_tree=True, wide_column=1)
        self.table.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.search = search_box("Search settings", "Search settings", self._filter)
        self.changed_only = QCheckBox("Changed only")
        self.changed_only.toggled.connect(self._fill)
        self.table.clicked.connect(self._visit)
        self._go_to = go_to
        column(row(self.search, self.changed_only), self.table, on=self, margin=6)

    def show_rows(self, rows: list[Row]) -> None:
        self._rows, self._is_stale = rows, True
        if self.isVisible():
            self._fill()

    def _visit(self) -> None:
        if line := next((row.value for row in self.table.selected_rows()), None):
            self._go_to(line)

    def showEvent(self, event: QShowEvent) -> None:
        if self._is_stale:
            self._fill()

    def _filter(self, query: str) -> None:
        self.table.filter(query)
        for shown in self.table.rows:
            if shown.children and (query or not shown.is_dim) and self.table.is_shown(shown):
                self.table.expand_row(shown)

    def _fill(self) -> None:
        def arranged(rows: list[Row]) -> list[Row]:
            kept = (row for row in rows if not (row.is_dim and self.changed_only.isChecked()))
            return [replace(row, children=arranged(row.children)) for row in sorted(kept, key=lambda row: row.is_dim)]

        self._is_stale, position = False, self.table.verticalScrollBar().value()
        self.table.set_rows(arranged(self._rows))
        self._filter(self.search.text())
        self.table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Interactive)
        self.table.setColumnWidth(0, self.table.viewport().width() // 2)
        self.table.verticalScrollBar().setValue(position)


class NetworkPane(QWidget):
    def __init__(self, changed: Callable[[], None]) -> None:
        super().__init__()
        self._networks: dict[str, Policy | StudioError] = {}
        self.policy = combo("Policy", chosen=self._show_policy)
        self.total, self.notes = label(scale=1.1), label(tone="muted", wrap=True)
        self.table = RowTable("Layers", ["Layer", "Type", "Output shape", "Parameters"], wide_column=0)
        self.table.setSortingEnabled(False)
        self.table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.content = ContentOrNotice(self.table, "No network yet", "It appears once the text holds a config.")
        self.fields = (
            line_edit("Environment", "the config's own"),
            line_edit("Observation space", "such as Box(-1.0, 1.0, (8,))"),
            line_edit("Action space", "such as Discrete(4)"),
        )
        form = QFormLayout()
        for field in self.fields:
            form.addRow(field.accessibleName(), field)
            field.textEdited.connect(lambda: changed())
        column(row(self.total, None, self.policy), self.content, self.notes, form, on=self, margin=6).setStretch(1, 1)

    @property
    def given(self) -> tuple[str, str, str]:
        return self.fields[0].text(), self.fields[1].text(), self.fields[2].text()

    def set_spaces(self, spaces: tuple[str, str]) -> None:
        for field, text in zip(self.fields, ("", *spaces), strict=True):
            field.setMaxLength(max(len(text), 32767))
            field.setText(text)
            field.setCursorPosition(0)

    def show_networks(self, networks: dict[str, Policy | StudioError], notes: list[str]) -> None:
        self._networks, chosen = networks, self.policy.currentText()
        self.policy.clear()
        self.policy.addItems(list(networks))
        self.policy.setCurrentText(chosen)
        self.policy.setVisible(len(networks) > 1)
        set_message(self.notes, " ".join(notes), "muted")
        self.notes.setVisible(bool(notes))
        self._show_policy()

    def _show_policy(self) -> None:
        network = self._networks.get(self.policy.currentText())
        self.total.setText(f"{network.parameters:,} parameters" if isinstance(network, Policy) else "")
        if isinstance(network, Policy):
            self.table.set_rows(
                Row(
                    [
                        layer.name,
                        ", ".join(filter(None, (layer.type, layer.activation, "unused" * layer.unused))),
                        shape_text(layer),
                        FormattedNumber(f"{layer.parameters:,}", layer.parameters),
                    ],
                    tip=f"Reads {', '.join(layer.inputs)}" if layer.inputs else "",
                    is_dim=layer.unused,
                )
                for layer in network.layers[:300]
            )
            self.content.show_content()
        elif network is None:
            self.content.show_empty("No network yet", "It appears once the text holds a config.")
        else:
            next_step = (
                "Give a well-known environment or the spaces below."
                if remedies.ENV in network.remedies
                else network.next_step_in("window")
            )
            title = "Spaces needed" if isinstance(network, SpacesNeeded) else "No network to show"
            self.content.show_empty(title, f"{network.cause[:1].upper()}{network.cause[1:]}. {next_step}")
