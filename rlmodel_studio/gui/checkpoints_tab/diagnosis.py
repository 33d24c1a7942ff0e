"""How the selected trial is doing: its status, its error, its findings, and what has not been checked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QUrl, Signal
from PySide6.QtGui import QTextOption
from PySide6.QtWidgets import QTextBrowser

from rlmodel_studio.gui.checkpoints_tab.trial_rows import TreeEntry, TrialRow
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.rows import text_of
from rlmodel_studio.gui.widgets.wording import counted, sentence

if TYPE_CHECKING:
    from rlmodel_studio.rllib.experiments.diagnosis import Diagnosis, Finding

_MOST_LISTED = 8


class DiagnosisPane(QTextBrowser):
    """The diagnosis of one trial, or a count of the states of several."""

    checkpoint_wanted = Signal(object)  # TreeEntry
    metric_wanted = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._rows: Sequence[TrialRow] = ()
        self._page, self._address = "", ""
        self.setAccessibleName("Status and findings")
        self.setOpenLinks(False)
        self.setMinimumHeight(90)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.document().setDocumentMargin(12)
        self.anchorClicked.connect(self._follow)

    def show_rows(self, rows: Sequence[TrialRow]) -> None:
        self._rows = rows
        self.refresh()

    def refresh(self) -> None:
        rows = self._rows
        page = "".join(_paragraph(each) for each in (_of_trial(rows[0]) if len(rows) == 1 else _of_several(rows)))
        address = str(rows[0].value.trial.source) if len(rows) == 1 else ""
        # The time since the last row changes all the while, and must not take away what the user is copying.
        if address != self._address or (page != self._page and not self.textCursor().hasSelection()):
            position = self.verticalScrollBar().value() if address == self._address else 0
            self._page, self._address = page, address
            self.setHtml(page)
            self.verticalScrollBar().setValue(position)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and getattr(self, "_rows", None):
            self.refresh()

    def _follow(self, link: QUrl) -> None:
        action, _, index = link.toString().partition("/")
        row = self._rows[0]
        for finding in row.diagnosis.findings[int(index) :][:1] if row.diagnosis else ():
            if action == "open":
                self.checkpoint_wanted.emit(TreeEntry(row.value.trial, finding.last_good))
            else:
                self.metric_wanted.emit(finding.metric)


def _paragraph(content: str) -> str:
    return f"<p style='margin: 0 0 6px 0'>{content}</p>"


def _tinted(text: str, color: str, is_bold: bool = False) -> str:
    return f"<span style='color: {color}; font-weight: {600 if is_bold else 400}'>{escape(text)}</span>"


def _of_several(rows: Sequence[TrialRow]) -> list[str]:
    if not rows:
        return [_tinted("No trial is shown.", colors().muted)]
    states = Counter(row.value.trial.status.state for row in rows)
    titles = Counter(finding.title for row in rows if row.diagnosis for finding in row.diagnosis.findings)
    return [
        f"<b>{counted(len(rows), 'trial')}</b>: {', '.join(f'{count:,} {state}' for state, count in states.items())}.",
        *(_tinted(f"▲ {title}: {count:,}", colors().warning) for title, count in titles.most_common(_MOST_LISTED)),
        _tinted("Select a trial to see how it went.", colors().muted),
    ]


def _of_trial(row: TrialRow) -> list[str]:
    trial, theme = row.value.trial, colors()
    status, age = trial.status, text_of(row.age())
    color = {"failed": theme.bad, "running": theme.link}.get(status.state, theme.text)
    reason = f"{status.reason} Last row: {age}." if age else status.reason
    parts = [
        f"<b>{escape(row.name)}</b>",
        f"{_tinted(sentence(status.state), color, True)} {_tinted(reason, theme.muted)}",
    ]
    if diagnosis := row.diagnosis:
        parts += [_of_finding(index, finding) for index, finding in enumerate(diagnosis.findings)]
        parts += _of_checks(diagnosis)
    if trial.summary.flaw:
        parts.insert(2, _tinted(trial.summary.flaw, theme.warning))
    if status.error:
        parts.append(
            f"<b>The error</b><br><code style='white-space: pre-wrap'><small>{escape(status.error)}</small></code>"
        )
    return parts


def _of_finding(index: int, finding: Finding) -> str:
    theme, way_back = colors(), escape(finding.way_back)
    if finding.last_good:
        name = escape(finding.last_good.source.name)
        way_back = way_back.replace(name, f"<a href='open/{index}'>{name}</a>", 1)
    title = _tinted(
        f"▲ {finding.title}", theme.bad if finding.kind in ("failed", "not-finite") else theme.warning, True
    )
    chart = f" &nbsp;<a href='chart/{index}'>Chart</a>" if finding.metric else ""
    return f"{title}{chart}<br>{escape(finding.seen)} {way_back} {_tinted(finding.usual_cause, theme.muted)}"


def _of_checks(diagnosis: Diagnosis) -> list[str]:
    theme, parts = colors(), []
    if passed := diagnosis.passed:
        listed = _first_few(passed)
        is_clear = not (diagnosis.findings or diagnosis.not_checked or diagnosis.remarks)
        parts.append(
            _tinted(f"{'✓ ' if is_clear else ''}No finding on {listed}.", theme.good if is_clear else theme.muted)
        )
    parts += [_tinted(remark, theme.muted) for remark in diagnosis.remarks[:_MOST_LISTED]]
    if diagnosis.not_checked:
        parts.append(_tinted(f"Not checked: {_first_few(diagnosis.not_checked)}.", theme.muted))
    return parts


def _first_few(names: Sequence[str]) -> str:
    left_out = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f", and {left_out:,} more" if left_out > 0 else "")
