"""Turns what a check could not see into findings, for those who want it to fail on that."""

from dataclasses import replace

from rlmodel_studio.rllib.configs.findings import Finding
from rlmodel_studio.rllib.configs.report import Report
from rlmodel_studio.rllib.configs.silencing import without_silenced
from rlmodel_studio.rllib.configs.source import Span

_FIX = "Write it out, or have the script run for the check."


def strictly(report: Report) -> Report:
    """The report, with a warning for each value that is unknown, and one if there may be more or there is nothing."""
    text = report.project.text if report.project else None

    def finding(key: str, span: Span | None, message: str) -> Finding:
        file, line = text.place(span.start) if text and span else (text, None)
        other_file = file.name if file and file is not text else None
        return Finding(key, line, "warning", message, _FIX, "unchecked", span, file=other_file)

    more = []
    for entry in report.unknown_entries:
        name = entry.way if entry.key.isdigit() else entry.key
        span = entry.place.whole if entry.place else entry.node.span
        more.append(finding(name, span, f"The value of `{name}` cannot be known by reading, so it was not checked."))
    if not report.settings:
        more.append(finding("config", None, "No RLlib config was found, so nothing was checked."))
    elif report.is_open:
        start = next((one.config.span or one.table.span for one in report.settings if one.open), None)
        more.append(finding("config", start, "Code that cannot be followed may set more than was checked."))
    more = list(dict.fromkeys(more))
    return replace(report, findings=[*report.findings, *(without_silenced(text, more) if text else more)])
