"""The connection to the catalogue's tables, and the few helpers that all its queries use."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

AMONG = "IN (SELECT value FROM json_each(?))"  # takes `as_list(values)`
WITHIN = "(path = ? OR (path > ? AND path < ?))"  # takes `*within(folder)`


class Tables:
    """An open catalogue, for one thread."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.warnings: list[str] = []  # what the user should hear of its state
        self.may_lack_labels = False  # whether it was just made again from a backup that is not whole

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self.connection.execute(statement, [_storable(value) for value in values])

    def run_each(self, statement: str, rows: Iterable[Iterable[object]]) -> None:
        self.connection.executemany(statement, ([_storable(value) for value in row] for row in rows))

    def column(self, statement: str, *values: object) -> list[Any]:
        return [row[0] for row in self.run(statement, *values)]

    def first(self, statement: str, *values: object) -> Any:
        """The first cell of the first row, or None."""
        return next(iter(self.column(statement, *values)), None)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction. It takes the lock at once, since SQLite cannot wait for it halfway through."""
        self.connection.execute("BEGIN IMMEDIATE")
        with self.connection:
            yield


def as_list(values: Iterable[str | int]) -> str:
    return json.dumps(list(values))


def within(folder: str) -> tuple[bytes, bytes, bytes]:
    """A folder's own path, and the two bounds of all paths below it."""
    separator = "/" if "://" in folder else os.sep
    stem = folder.rstrip(separator)
    return os.fsencode(folder), os.fsencode(stem + separator), os.fsencode(stem + chr(ord(separator) + 1))


def _storable(value: object) -> object:
    """The value as SQLite takes it: text without lone surrogates, and whole numbers of at most 64 bits."""
    if type(value) is str and not value.isascii():
        return value.encode(errors="backslashreplace").decode()
    if type(value) is int and not -(2**63) <= value < 2**63:
        return str(value)
    return value
