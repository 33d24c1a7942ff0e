"""Gives a model a name, tags, a note, a star and aliases."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from rlmodel_studio.catalog import database, memory
from rlmodel_studio.catalog.events import AliasMoved, AnyEvent, Labelled
from rlmodel_studio.catalog.records import AliasMove, Entry
from rlmodel_studio.catalog.replay import record
from rlmodel_studio.catalog.search import search
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.workflows.cataloguing import aliases
from rlmodel_studio.workflows.cataloguing.answers import forgetting
from rlmodel_studio.workflows.cataloguing.identity import Identified, identify, identify_checkpoint
from rlmodel_studio.workflows.cataloguing.locating import unknown_alias
from rlmodel_studio.workflows.cataloguing.refreshing import refresh
from rlmodel_studio.workflows.library.browsing import address_of
from rlmodel_studio.workflows.opening import AnyPath, open_checkpoint, place_of

LONGEST_NAME, LONGEST_NOTE = 200, 100_000


@dataclass(frozen=True)
class Changes:
    """What to change of a model's labels. What is None stays, and an empty text clears."""

    name: str | None = None
    note: str | None = None
    star: bool | None = None
    tags: Sequence[str] = ()
    aliases: Sequence[str] = ()
    dropped_tags: Sequence[str] = ()
    dropped_aliases: Sequence[str] = ()
    forget_answers: bool = False

    def events(self, model_id: str, path: str | None) -> list[AnyEvent]:
        """The changes as events. Raises for a label that cannot be one."""
        name = None if self.name is None else _one_line("The name", self.name, may_be_empty=True)
        tags, dropped = (tuple(_one_line("A tag", tag) for tag in each) for each in (self.tags, self.dropped_tags))
        if self.note is not None and len(self.note) > LONGEST_NOTE:
            raise StudioError("The note", f"it is longer than {LONGEST_NOTE:,} characters", "Shorten it.")
        labelled = Labelled(model_id, name, self.note, self.star, tags, dropped)
        return [
            *([labelled] if labelled != Labelled(model_id) else []),
            *(AliasMoved(alias_name(alias), None) for alias in self.dropped_aliases),
            *(AliasMoved(alias_name(alias), model_id, path) for alias in self.aliases),
        ]


@dataclass(frozen=True)
class Relabelled:
    """A model after a change of its labels."""

    entry: Entry
    notes: list[str]  # such as from which model an alias was taken
    warnings: list[str]


def label(path: AnyPath, changes: Changes, best: str | None = None) -> Relabelled:
    """Changes the labels of the model at a path, which need not lie in a folder of the library."""
    model = identify_checkpoint(open_checkpoint(path, best)) if best else identify(place_of(path).file)
    return _label(model, os.fspath(aliases.resolved(path)), changes)


def enter(checkpoint: Checkpoint) -> str:
    """Has the library list an open checkpoint, and gives the path under which it does."""
    model = identify_checkpoint(checkpoint)
    seen = model.seen()
    database.change(lambda tables: record(tables, [seen]))
    return model.path


def label_entry(entry: Entry, changes: Changes) -> Relabelled:
    """The same for a model that a search has found. One that is missing can still be labelled, if it was hashed."""
    if entry.missing and entry.id:
        model_id, events = entry.id, changes.events(entry.id, entry.path)
        return database.change(lambda tables: _relabel(tables, model_id, entry.path, changes, events))
    address = address_of(entry.path)
    model = identify(place_of(address).file)
    if entry.id not in (None, model.id):
        raise StudioError(entry.path, "other weights have been saved there since it was listed", "Look at it again.")
    return _label(model, address, changes)


def _label(model: Identified, address: str, changes: Changes) -> Relabelled:
    events = [model.seen(address), *changes.events(model.id, model.path)]
    if changes.forget_answers:
        events.append(forgetting(open_checkpoint(model.source)))
    return database.change(lambda tables: _relabel(tables, model.id, model.path, changes, events))


def _relabel(tables: Tables, model_id: str, path: str, changes: Changes, events: list[AnyEvent]) -> Relabelled:
    held = memory.aliases(tables)
    for alias in map(alias_name, changes.dropped_aliases):
        if alias not in held or held[alias][0] != model_id:
            raise StudioError(path, f"it does not have the alias @{alias}", "Nothing was changed.")
    taken = [alias for alias in map(alias_name, changes.aliases) if alias in held and held[alias][0] != model_id]
    record(tables, events)
    refresh(tables)
    notes = [f"@{alias} was on {held[alias][1] or 'another model'}." for alias in taken]
    found = search(tables, f"id={model_id}")
    if not found:
        raise StudioError(path, "it changed while it was being labelled", "Label it again once it is complete.")
    return Relabelled(min(found, key=lambda entry: entry.path != path), notes, tables.warnings)


def history(alias: str | None = None) -> list[AliasMove]:
    """Each move of one alias, or of all, oldest first."""
    moves = database.consult(memory.alias_history)
    if alias is not None and alias_name(alias) not in (known := list(dict.fromkeys(move.alias for move in moves))):
        raise unknown_alias(alias_name(alias), known)
    return [move for move in moves if alias is None or move.alias == alias_name(alias)]


def alias_name(text: str) -> str:
    name = text.strip().removeprefix("@")
    if not aliases.NAME.fullmatch(name):
        next_step = "Use up to 100 letters, digits, and the marks _ . + - after the first."
        raise StudioError(repr(text[:100]), "this cannot be an alias", next_step)
    return name


def _one_line(what: str, text: str, may_be_empty: bool = False) -> str:
    line = text.strip()
    if len(line) > LONGEST_NAME or "\n" in line or "\r" in line or not (line or may_be_empty):
        raise StudioError(
            what, f"it must be one line of 1 to {LONGEST_NAME} characters", "Put longer text in the note."
        )
    return line
