"""Searches the library. It imports no reader, so that a search starts at once."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rlmodel_studio.catalog import database, index, memory
from rlmodel_studio.catalog.journal import journal_file
from rlmodel_studio.catalog.records import EXPORT, AliasMove, Folder
from rlmodel_studio.catalog.records import Entry as Entry
from rlmodel_studio.catalog.search import search
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.errors import StudioError
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.workflows.cataloguing.refreshing import refresh
from rlmodel_studio.workflows.cataloguing.states import state_of

SORT_KEYS: dict[str, Callable[[Entry], Any]] = {
    "name": lambda entry: (entry.name or short_title(entry.path)).casefold(),
    "return": lambda entry: entry.score,
    "evaluation": lambda entry: entry.evaluation and entry.evaluation.mean,
    "iteration": lambda entry: entry.iteration,
    "steps": lambda entry: entry.steps,
    "size": lambda entry: entry.bytes,
    "date": lambda entry: entry.modified,
    "algorithm": lambda entry: entry.facts.algorithm,
    "env": lambda entry: entry.facts.env,
    "release": lambda entry: entry.facts.release and [part.zfill(4) for part in entry.facts.release.split(".")],
    "labels": lambda entry: (*entry.aliases, *entry.tags) or None,
}
_TRIAL_NUMBER = re.compile(r"_[0-9a-f]{5}_([0-9]{5})(?:_|$)|_[0-9a-f]{8}_([0-9]{1,9})_")
_NUMBERED_CHECKPOINT = re.compile(r"checkpoint[_-]([0-9]{1,15})(\..*)?")
HIGHEST_FIRST = ("return", "evaluation", "iteration", "steps", "size", "date", "release")


@dataclass(frozen=True)
class Listing:
    """The models that a search found, with the state of the library."""

    models: list[Entry]
    nested: list[Entry]  # the exports that stand under one of those
    folders: list[Folder]  # those that the user has added
    alias_history: list[AliasMove]
    warnings: list[str]


@dataclass(frozen=True)
class Version:
    """The state of the library at one moment."""

    mark: object  # is another whenever a listing may be
    warnings: list[str]


def listing(query: str = "", folder: str | None = None, progress: Progress = no_progress) -> Listing:
    """The models that match, in one folder or in all. It first looks for changes in the local folders."""
    return database.consult(partial(_listing, query, folder, progress))


def version(progress: Progress = no_progress) -> Version:
    """Looks for changes in the local folders, and in what other commands have noted."""

    def work(tables: Tables) -> list[str]:
        refresh(tables, progress=progress)
        return tables.warnings

    warnings = database.consult(work)
    return Version((state_of(str(database.catalog_file())), state_of(str(journal_file()))), warnings)


def _listing(query: str, folder: str | None, progress: Progress, tables: Tables) -> Listing:
    refresh(tables, progress=progress)
    found = search(tables, query, folder)
    # An export stands under its source, and by itself only where that is not among the results or it has labels.
    under_source = {made.path for entry in found if entry.derived for made in entry.derived if made.relation == EXPORT}
    models = [entry for entry in found if entry.path not in under_source or any(entry.labels)]
    added = [folder for folder in index.folders(tables) if folder.is_added]
    nested = [entry for entry in found if entry.path in under_source]
    return Listing(models, nested, added, memory.alias_history(tables), tables.warnings)


def address_of(path: str) -> str:
    """What opens a model of the library: its path, or in a bucket its address with options."""
    return database.glance(lambda tables: index.address_of(tables, path)) if "://" in path else path


def ordered(entries: Sequence[Entry], column: str, descending: bool | None = None) -> list[Entry]:
    """The entries sorted by one of SORT_KEYS. Those without a value come last."""
    if column not in SORT_KEYS:
        raise StudioError(column, "the library cannot sort by this", f"Give one of: {', '.join(SORT_KEYS)}.")
    pairs = [(SORT_KEYS[column](entry), entry) for entry in entries]
    unknown = [value is None or (isinstance(value, float) and math.isnan(value)) for value, _ in pairs]
    known = [pair for pair, is_unknown in zip(pairs, unknown, strict=True) if not is_unknown]
    known.sort(key=lambda pair: pair[0], reverse=column in HIGHEST_FIRST if descending is None else descending)
    return [entry for _, entry in known] + [
        entry for entry, is_unknown in zip(entries, unknown, strict=True) if is_unknown
    ]


def foremost_first(entries: Sequence[Entry]) -> list[Entry]:
    """Those with labels, then those that were evaluated or exported, then the others; in each part the newest first."""

    def rank(entry: Entry) -> tuple[bool, bool, float, int]:
        is_used = bool(entry.evaluations or entry.derived)
        return any(entry.labels), is_used, round(entry.modified or 0), entry.iteration or 0

    return sorted(entries, key=rank, reverse=True)


def short_title(path: str) -> str:
    """A few words that tell a path from others, such as "PPO_grid #3, checkpoint 12"."""
    parts = [part for part in re.split(r"[/\\]", path) if part and part != "checkpoint"] or [path]
    numbered = _NUMBERED_CHECKPOINT.fullmatch(parts[-1]) if len(parts) > 1 else None
    *above, name = parts[:-1] if numbered else parts
    if above and name.endswith(".zip"):  # An agent of Stable-Baselines3 has the same name in every run.
        return f"{above[-1]}, {name.removesuffix('.zip')}"
    if above and (trial := _TRIAL_NUMBER.search(name)):
        name = f"{above[-1]} #{int(trial[1] or trial[2])}"
    return f"{name}, checkpoint {int(numbered[1])}" if numbered else name


def entry_data(entry: Entry) -> dict[str, Any]:
    """An entry as JSON data."""
    labels = {key: getattr(entry, key) for key in ("id", "path", "name", "tags", "aliases", "note", "star", "kind")}
    return {
        **labels,
        "missing": entry.missing,
        **entry.facts._asdict(),
        "iteration": entry.iteration,
        "steps": entry.steps,
        "return": entry.score,
        "evaluation": entry.evaluation and _strict(entry.evaluation.mean),
        "evaluations": [{key: _strict(value) for key, value in each._asdict().items()} for each in entry.evaluations],
        "bytes": entry.bytes,
        "modified": entry.modified,
        "duplicates": list(entry.duplicates),
        "sources": [each._asdict() for each in entry.sources],
        "derived": [each._asdict() for each in entry.derived],
    }


def _strict(value: object) -> object:
    """The value as strict JSON holds it: NaN and infinity become text."""
    if isinstance(value, tuple):
        return [_strict(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
