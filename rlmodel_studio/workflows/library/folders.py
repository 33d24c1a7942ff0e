"""Adds folders to the library, and takes them out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from rlmodel_studio.catalog import database, index
from rlmodel_studio.catalog.events import FolderAdded, FolderForgotten
from rlmodel_studio.catalog.replay import record
from rlmodel_studio.catalog.tables import WITHIN, Tables, within
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_file
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.workflows.cataloguing.aliases import resolved
from rlmodel_studio.workflows.cataloguing.identity import address_like
from rlmodel_studio.workflows.cataloguing.recording import noting
from rlmodel_studio.workflows.cataloguing.refreshing import refresh
from rlmodel_studio.workflows.cataloguing.scanning import hash_places
from rlmodel_studio.workflows.opening import AnyPath, place_of


@dataclass(frozen=True)
class Added:
    """How many models each added folder holds."""

    counts: dict[str, int]  # by path
    warnings: list[str]


def add_folders(paths: Sequence[AnyPath], hash_all: bool = False, progress: Progress = no_progress) -> Added:
    """Indexes folders, archives or buckets where they are. Adding one again reads all of it anew."""
    events = [_folder_event(path) for path in paths]
    # The secret in an address is never stored, so this scan is the only one that has it.
    addresses = {event.path: os.fspath(path) for event, path in zip(events, paths, strict=True) if event.address}

    def work(tables: Tables) -> Added:
        database.require_sound(tables)
        record(tables, events)
        refresh(tables, {event.path: addresses.get(event.path) for event in events}, progress)
        for event in events if hash_all else ():
            unhashed = index.places(tables, f"id IS NULL AND NOT is_missing AND {WITHIN}", *within(event.path))
            hash_places(tables, unhashed, progress)
        count = f"SELECT count(*) FROM places WHERE NOT is_missing AND {WITHIN}"
        return Added({event.path: tables.first(count, *within(event.path)) for event in events}, tables.warnings)

    return database.change(work)


def add_later(path: str) -> None:
    """Has the next look at the library index a folder. It never fails, and waits for nothing."""
    with noting() as events:
        events.append(_folder_event(path))


def _folder_event(path: AnyPath) -> FolderAdded:
    place = place_of(path)
    if not (place.file.is_file() or place.contents.is_dir()):
        raise StudioError(str(place.file), "there is no such file or folder", "Check the path.")
    return FolderAdded(str(place.file), address_like(str(place.file), os.fspath(resolved(path))))


def forget_folders(paths: Sequence[AnyPath], missing: bool = False) -> list[str]:
    """Takes folders out of the library, and with `missing` all that has vanished. No file and no label is touched."""

    def work(tables: Tables) -> list[str]:
        refresh(tables)
        folders = index.folders(tables)
        given = [str(open_file(path)) for path in paths]
        for path in given:
            if path not in [folder.path for folder in folders]:
                raise StudioError(path, "this is not a folder of the library", "`library list` shows those that are.")
        given += [folder.path for folder in folders if missing and folder.is_missing]
        record(tables, [FolderForgotten(path) for path in given])
        if missing:
            index.forget_missing(tables)
        return tables.warnings

    return database.change(work)


def rescan(progress: Progress = no_progress) -> list[str]:
    """Reads every added folder anew, buckets too. Returns the warnings."""

    def work(tables: Tables) -> list[str]:
        refresh(tables, {folder.path: None for folder in index.folders(tables) if folder.is_added}, progress)
        return tables.warnings

    return database.change(work)
