"""The outcome of one check: its findings, and what it did and did not see."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from rlmodel_studio.errors import Advice
from rlmodel_studio.remedies import RUN, FrontEnd
from rlmodel_studio.rllib.configs.findings import Finding
from rlmodel_studio.rllib.configs.nodes import (
    UNKNOWN,
    Alternatives,
    Code,
    ConfigTable,
    ConfigValue,
    Entry,
    GivenEnvironment,
    children,
    options,
    plain,
    walk,
)
from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.rllib.configs.script.command_line import NAMESPACE
from rlmodel_studio.rllib.configs.script.values import Array
from rlmodel_studio.rllib.configs.settings import ReleaseConfig
from rlmodel_studio.rllib.releases.tables import has_table, releases_near

if TYPE_CHECKING:
    from rlmodel_studio.network.graph import Layer


@dataclass(frozen=True)
class BuiltPolicy:
    """A policy as RLlib built it in a run."""

    spaces: GivenEnvironment  # as they reach its network
    layers: "tuple[Layer, ...]"  # those that have weights


@dataclass(frozen=True)
class Report:
    """The findings of one check, with the release and the settings that it went by."""

    findings: list[Finding]
    release: str
    settings: list[ReleaseConfig]  # of each config that was found
    silenced: int = 0
    remarks: list[Advice] = field(default_factory=list)  # on the network, and on a run
    project: Project | None = None
    was_run: bool = False
    readings: list[str] = field(default_factory=list)  # how the release was chosen, and how the script was read
    built: dict[str, BuiltPolicy] = field(default_factory=dict)  # by a run
    older_release: str | None = None  # in which it has no error, if nothing names its release and today's has some

    @property
    def checked_nothing(self) -> bool:
        total, unknown = self.coverage
        return not self.settings or (total == unknown and (bool(unknown) or self.is_open))

    @property
    def verdict(self) -> str:
        counts = Counter(finding.severity for finding in self.findings)
        found = ", ".join(f"{n} {kind}{'s' if n > 1 else ''}" for kind, n in sorted(counts.items()))
        return found or ("Nothing was checked" if self.checked_nothing else "No findings")

    @property
    def coverage(self) -> tuple[int, int]:
        """How many settings there are, and how many of them could not be known without running the script."""
        return len(self._entries), len(self.unknown_entries)

    @cached_property
    def unknown_entries(self) -> list[Entry]:
        return [] if self.was_run else [entry for entry in self._entries if _has_unknown(entry.node)]

    @cached_property
    def _entries(self) -> list[Entry]:
        return [entry for table in self._tables for entry in table.live() if not isinstance(entry.node, ConfigTable)]

    @cached_property
    def _tables(self) -> list[ConfigTable]:
        return [node for one in self.settings for node in walk(one.table) if isinstance(node, ConfigTable)]

    @property
    def is_open(self) -> bool:
        """Whether code that could not be followed may set more."""
        return any(table.open and table.maker != NAMESPACE for table in self._tables)

    @property
    def advice(self) -> list[Advice]:
        """What was checked, and what could not be, with the ways to check more."""
        if not self.settings:
            none: Advice = ("No RLlib config was found in it; ", RUN, " takes the live one.")
            return self.remarks if self.was_run else [none, *((note,) for note in self.readings)]
        total, unknown = self.coverage
        kinds = (
            f"{one.config.algorithm or one.algorithm.name or 'any algorithm'}, {one.stack or 'unknown'} API stack"
            for one in self.settings
        )
        counted = f"{total} setting{'' if total == 1 else 's'}"
        notes: list[Advice] = [(f"Checked {counted} against Ray {self.release} ({'; '.join(dict.fromkeys(kinds))}).",)]
        tables = [release.name for release in releases_near(self.release)]
        if len(tables) > 1:
            notes.append(
                (f"That release has no table, so only what holds in both {' and '.join(tables)} is reported.",)
            )
        elif not has_table(self.release):
            notes.append((f"That release has no table, so the one of {tables[0]} was used.",))
        notes += [*((note,) for note in self.readings), *self.remarks]
        if unknown:
            notes.append(
                (f"{unknown} of the values cannot be known without running the script, and raise no finding.",)
            )
        if self.is_open:
            notes.append(("Code that cannot be followed may set more.",))
        if (unknown or self.is_open) and self.project and self.project.main.language == "python":
            notes.append(("The live config is checked with ", RUN, "."))
        if self.silenced:
            notes.append((f"{self.silenced} silenced by comments.",))
        return notes

    @property
    def notes(self) -> list[str]:
        return self.notes_in("library")

    def notes_in(self, front_end: FrontEnd) -> list[str]:
        return [worded(note, front_end) for note in self.advice]


def worded(advice: Advice, front_end: FrontEnd) -> str:
    return "".join(piece if isinstance(piece, str) else piece.worded(front_end) for piece in advice)


def _has_unknown(node: ConfigValue) -> bool:
    either = isinstance(node, Alternatives) and not node.searched
    parts = (part for option in options(node) for part in (option, *children(option)))
    return either or any(type(part) in (ConfigValue, Code, Array) and plain(part) is UNKNOWN for part in parts)
