"""The comments that silence findings."""

import re
from collections import defaultdict

from rlmodel_studio.rllib.configs.findings import Finding
from rlmodel_studio.rllib.configs.source import ConfigText, Edit

_IGNORE = re.compile(r"#.*\brlmodel-studio: *ignore(-file)?(?:\[([^\]]*)\])?")
_EVERYTHING = "*"


def without_silenced(text: ConfigText, findings: list[Finding]) -> list[Finding]:
    silenced: dict[tuple[str | None, int | None], set[str]] = defaultdict(set)  # by file and line; None for all lines
    for comment in _IGNORE.finditer(text.text):
        file, line = text.place(comment.start())
        stands_alone = not text[text.line_span(comment.start()).start, comment.start()].strip()
        names = {name.strip() for name in (comment[2] or "").split(",")} - {""}
        place = None if file is text else file.name, None if comment[1] else line + stands_alone
        silenced[place] |= names or {_EVERYTHING}

    def is_silenced(finding: Finding) -> bool:
        names = silenced[finding.file, finding.line] | silenced[finding.file, None]
        return bool(names & {_EVERYTHING, finding.rule, finding.key})

    return [finding for finding in findings if not is_silenced(finding)]


def silencing(source: ConfigText, finding: Finding) -> list[Edit]:
    """The edit that silences a finding; none in JSON, which has no comments, or in another file."""
    if source.language == "json" or not finding.span or finding.file:
        return []
    end = source.line_span(finding.span.start).end
    return [] if source[end - 1, end] == "\\" else [Edit(end, end, f"  # rlmodel-studio: ignore[{finding.rule}]")]
