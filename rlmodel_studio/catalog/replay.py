"""Brings the catalogue's tables up to date with the journal."""

import json
import os
from collections.abc import Sequence

from rlmodel_studio.catalog import events, index, journal
from rlmodel_studio.catalog.events import AnyEvent
from rlmodel_studio.catalog.tables import AMONG, Tables, as_list

_TAIL_BYTES = 120  # of what was read last, by which the journal is known to be the same file


def record(tables: Tables, happened: Sequence[AnyEvent]) -> None:
    """Stores events. They are on disk in the journal before the tables have them."""
    with tables.writing():
        tables.run("UPDATE journal SET bytes_read = bytes_read")  # A read-only catalogue refuses here.
        journal.append(happened, durable=True)
        _read_on(tables, may_mend=True)


def catch_up(tables: Tables, may_mend: bool) -> int:
    """Applies what other commands have noted. Returns how many of the new lines are damaged."""
    offset, tail = tables.run("SELECT bytes_read, tail FROM journal").fetchone()
    if journal.read_from(offset - len(tail)) == tail:
        return 0
    with tables.writing():
        return _read_on(tables, may_mend)


def _read_on(tables: Tables, may_mend: bool) -> int:
    offset, tail = tables.run("SELECT bytes_read, tail FROM journal").fetchone()
    start = offset - len(tail)
    data = journal.read_from(start)
    is_another_file = not data.startswith(tail)
    if is_another_file:
        start, tail, data = 0, b"", journal.read_from(0)
    found, damaged = journal.events_in(data[len(tail) :])
    for event in found:
        if tables.run("INSERT OR IGNORE INTO events VALUES (?, ?)", event.key, journal.line_of(event)).rowcount:
            _apply(tables, event)
    tables.run("UPDATE journal SET bytes_read = ?, tail = ?", start + len(data), data[-_TAIL_BYTES:])
    if is_another_file and may_mend:  # The backup was deleted or cut short, so it is written again.
        journal.append_lines(tables.column("SELECT line FROM events ORDER BY rowid"), durable=True)
    return damaged


def _apply(tables: Tables, event: AnyEvent) -> None:
    match event:
        case events.FolderAdded():
            index.add_folder(tables, event.path, event.address)
        case events.FolderForgotten():
            index.forget_folder(tables, event.path)
        case events.ModelSeen():
            tables.run("INSERT OR IGNORE INTO fingerprints VALUES (?, ?)", event.id, event.fingerprint)
            if event.path is not None:
                index.add_place(tables, event.path, event)
        case events.Labelled():
            _label(tables, event)
        case events.AliasMoved():
            _move_alias(tables, event)
        case events.Evaluated():
            numbers = event.mean, event.std, event.episodes, event.seed, *(event.interval or (None, None))
            row = event.id, event.env, event.setting, *numbers, event.unproven, event.at
            tables.run("INSERT OR REPLACE INTO evaluations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *row)
        case events.Derived():
            link = event.relation, event.source, os.fsencode(event.path), event.id or "", event.detail, event.at
            tables.run("INSERT OR REPLACE INTO lineage VALUES (?, ?, ?, ?, ?, ?)", *link)
        case events.Answered():
            answer = event.id, event.policy, event.topic, event.shapes, event.scope, json.dumps(event.value)
            tables.run("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?)", *answer)
        case events.AnswersForgotten():
            tables.run(f"DELETE FROM answers WHERE id = ? OR scope {AMONG}", event.id, as_list(event.scopes))


def _label(tables: Tables, event: events.Labelled) -> None:
    tables.run("INSERT OR IGNORE INTO labels (id) VALUES (?)", event.id)
    change = "name = coalesce(?, name), note = coalesce(?, note), star = coalesce(?, star)"
    tables.run(f"UPDATE labels SET {change} WHERE id = ?", event.name, event.note, event.star, event.id)
    tables.run_each("DELETE FROM tags WHERE id = ? AND tag = ?", [(event.id, tag) for tag in event.dropped_tags])
    tables.run_each("INSERT OR IGNORE INTO tags VALUES (?, ?)", [(event.id, tag) for tag in event.tags])


def _move_alias(tables: Tables, event: events.AliasMoved) -> None:
    path = None if event.path is None else os.fsencode(event.path)
    if event.id != tables.first("SELECT id FROM aliases WHERE alias = ?", event.alias):
        tables.run("INSERT INTO alias_history VALUES (?, ?, ?, ?)", event.alias, event.id, path, event.at)
    tables.run("DELETE FROM aliases WHERE alias = ?", event.alias)
    if event.id is not None:
        tables.run("INSERT INTO aliases VALUES (?, ?, ?)", event.alias, event.id, path)
