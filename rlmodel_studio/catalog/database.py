"""Opens the catalogue, whatever state it is in: missing, locked, read-only, damaged, or of a later release."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from rlmodel_studio.catalog.journal import journal_file
from rlmodel_studio.catalog.replay import catch_up
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.errors import StudioError
from rlmodel_studio.user_folders import library_folder

T = TypeVar("T")
Work = Callable[[Tables], T]  # It may be called again, on another copy of the tables.

SCHEMA_VERSION = 1
WAIT_SECONDS = 10.0  # for another process's lock
_BRIEF_WAIT_SECONDS = 0.25
_APPLICATION_ID = 0x524C4D53  # "RLMS"
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


class Unavailable(StudioError):
    """The catalogue is locked, or cannot be written."""


class _Damaged(Exception):
    """The file is no catalogue, or no longer one."""


def catalog_file() -> Path:
    return library_folder() / "catalog.sqlite"


def exists() -> bool:
    return os.path.exists(catalog_file()) or os.path.exists(journal_file())


def change(work: Work[T]) -> T:
    """Does work that must be stored. Raises Unavailable if it cannot be."""
    return _on_disk(work, WAIT_SECONDS)


def consult(work: Work[T]) -> T:
    """Does work whose changes may be lost, such as a search with a scan before it."""
    if exists():
        with suppress(Unavailable):
            return _on_disk(work, _BRIEF_WAIT_SECONDS)
    return _in_memory(work, WAIT_SECONDS)


def glance(work: Work[T]) -> T:
    """The same for a command that must not wait: if it has to, it makes do with the journal."""
    with suppress(Unavailable):
        return _on_disk(work, _BRIEF_WAIT_SECONDS)
    with suppress(Unavailable):
        return _in_memory(work, _BRIEF_WAIT_SECONDS)
    return from_journal(work)


def from_journal(work: Work[T]) -> T:
    """Does the work on what the journal alone holds."""
    return _in_memory(work, None)


def require_sound(tables: Tables) -> None:
    """Has the catalogue made again if any page of it is damaged, even one that no query has read yet."""
    if tables.first("PRAGMA quick_check") != "ok":
        raise _Damaged


def _on_disk(work: Work[T], wait: float) -> T:
    file, aside = catalog_file(), None
    while True:
        try:
            with _reporting_faults():
                file.parent.mkdir(parents=True, exist_ok=True)
                # SQLite's default journal, since its write-ahead log does not work on a network's home folders.
                with closing(sqlite3.connect(file, timeout=wait, isolation_level=None)) as connection:
                    opened = file.stat()
                    tables, had_journal = Tables(connection), journal_file().exists()
                    with _suspecting(tables):
                        _prepare(tables)
                        damaged_lines = catch_up(tables, may_mend=True)
                        if aside:
                            _note_recovery(tables, aside, had_journal and not damaged_lines)
                        return work(tables)
        except _Damaged:
            if aside:
                raise Unavailable(file, "it is damaged again at once", "Check the disk that it is on.") from None
            with _reporting_faults():
                aside = _set_aside(file, opened)


def _in_memory(work: Work[T], wait: float | None) -> T:
    """Does the work on a copy of the catalogue, or with no `wait` on what the journal alone holds."""
    with _reporting_faults(), closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        tables = Tables(connection)
        try:
            with _reporting_faults():
                if wait is not None and os.path.exists(catalog_file()):
                    _copy_into(connection, wait)
                    require_sound(tables)
                _prepare(tables)
        except _Damaged:
            if not journal_file().exists():
                cause = "it is damaged, has no backup, and cannot be set aside"
                raise Unavailable(catalog_file(), cause, "Move it away yourself.") from None
            return _in_memory(work, None)
        catch_up(tables, may_mend=False)
        return work(tables)


def _copy_into(copy: sqlite3.Connection, wait: float) -> None:
    address = f"{catalog_file().absolute().as_uri()}?mode=ro"
    with closing(sqlite3.connect(address, uri=True, timeout=wait, isolation_level=None)) as connection:
        connection.execute("BEGIN")
        connection.execute("SELECT count(*) FROM sqlite_master")  # It gives up on a lock; `backup` would never.
        connection.backup(copy)


def _prepare(tables: Tables) -> None:
    """Makes the tables if there are none, and checks whose they are."""
    is_empty = "SELECT count(*) = 0 FROM sqlite_master"
    if tables.first(is_empty):
        with tables.writing():
            if tables.first(is_empty):  # or another process was first
                for statement in Path(__file__).with_name("schema.sql").read_text("utf-8").split(";\n"):
                    tables.run(statement)
                tables.run(f"PRAGMA application_id = {_APPLICATION_ID}")
                tables.run(f"PRAGMA user_version = {SCHEMA_VERSION}")
    if (version := tables.first("PRAGMA user_version")) > SCHEMA_VERSION:
        cause = f"a later release wrote it, in schema version {version}"
        raise StudioError(catalog_file(), cause, "Update RLModel Studio.")
    if tables.first("PRAGMA application_id") != _APPLICATION_ID or not tables.first("SELECT count(*) FROM journal"):
        raise _Damaged


def _set_aside(file: Path, opened: os.stat_result) -> Path:
    aside = file.with_name(f"catalog-damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}.sqlite")
    with suppress(FileNotFoundError):
        if os.path.samestat(file.stat(), opened):  # or another process has done it, and this is the new one
            with suppress(FileNotFoundError):
                os.rename(f"{file}-journal", f"{aside}-journal")
            file.rename(aside)
    return aside


def _note_recovery(tables: Tables, aside: Path, is_backup_whole: bool) -> None:
    outcome = "Labels, evaluations and lineage came back from the backup."
    if not is_backup_whole:
        outcome = "Its backup is missing or damaged too, so labels may be lost."
    tables.warnings.append(f"The catalogue was damaged, and is set aside as {aside}. {outcome}")
    tables.may_lack_labels = not is_backup_whole


@contextmanager
def _suspecting(tables: Tables) -> Iterator[None]:
    """Checks the file when a value in it is not of its kind, which is how a damaged row first shows."""
    try:
        yield
    except (TypeError, ValueError, sqlite3.IntegrityError):
        require_sound(tables)
        raise


@contextmanager
def _reporting_faults() -> Iterator[None]:
    """Turns a fault of the catalogue's files into Unavailable or _Damaged."""
    next_step = "Check that you may write in its folder, and that the disk has room."
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        # Bytes that have changed inside a sound page show as bad text, or as a table or column that is not there.
        if code in _DAMAGED or str(error).startswith(("Could not decode", "no such ", "unsupported file format")):
            raise _Damaged from error
        if code in _LOCKED:
            cause = "another program keeps it locked"
            raise Unavailable(catalog_file(), cause, "Close that program, or try again later.") from error
        raise Unavailable(catalog_file(), f"it cannot be written ({error})", next_step) from error
    except UnicodeDecodeError as error:  # SQLite's complaint quotes the damaged bytes.
        raise _Damaged from error
    except OSError as error:
        cause = f"it cannot be read or written ({error.strerror or error})"
        raise Unavailable(error.filename or catalog_file(), cause, next_step) from error
