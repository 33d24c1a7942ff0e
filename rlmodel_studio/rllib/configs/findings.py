"""What a check reports."""

from dataclasses import dataclass, field
from typing import Any, Literal

from rlmodel_studio.rllib.configs.source import Edit, Span

# An error: RLlib raises, or trains something other than what is written.
# A warning: a setting has no effect, or no checkpoint will keep something.
Severity = Literal["error", "warning"]
RULES = {
    "misplaced": "A setting stands where RLlib does not read it.",
    "unknown": "A name is not a setting of the algorithm.",
    "renamed": "The release takes a setting under another name.",
    "removed": "The release no longer has a setting, an algorithm or an environment.",
    "duplicate": "A setting is given twice.",
    "unread": "A setting is accepted and never read.",
    "stack": "A setting belongs to the other API stack.",
    "type": "A value is of the wrong type.",
    "range": "A number is out of range.",
    "value": "A value is not among those that RLlib takes.",
    "inactive": "A setting has no effect without another.",
    "conflict": "Settings contradict each other.",
    "network": "The network cannot be built for the spaces.",
    "signature": "A function does not take what RLlib calls it with.",
    "wrapper-statistics": "No checkpoint will keep a wrapper's statistics.",
    "raises": "The script or RLlib raised when it was run.",
    "unchecked": "Something could not be checked.",
}


@dataclass(frozen=True)
class Finding:
    """One fault in a config, with its place and its fix."""

    key: str
    line: int | None  # None for a config that is not a file
    severity: Severity
    message: str
    fix: str
    rule: str
    span: Span | None = field(default=None, repr=False, compare=False)
    edits: tuple[Edit, ...] = field(default=(), repr=False, compare=False)  # empty where the fix needs a person
    file: str | None = None  # if the line is not in the file that was checked, but in one that this imports or loads

    def __str__(self) -> str:
        line = f"line {self.line}{f' of {self.file}' if self.file else ''}: " if self.line else ""
        return f"{line}{self.severity}: {self.key}: {self.message} Fix: {self.fix}"

    def as_data(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("key", "line", "severity", "message", "fix", "rule", "file")}
