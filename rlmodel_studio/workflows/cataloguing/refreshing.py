"""Tells which folders have changed. Where none has, no reader is imported, so a search starts at once."""

from collections.abc import Mapping

from rlmodel_studio.catalog import index
from rlmodel_studio.catalog.records import Folder
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.workflows.cataloguing.states import digest_of, state_of


def refresh(tables: Tables, in_full: Mapping[str, str | None] | None = None, progress: Progress = no_progress) -> None:
    """Scans each folder whose dates show a change.

    The folders `in_full` are read again whole, and only so is a bucket. Each may come with the address to use.
    """
    in_full = in_full or {}
    due = [folder for folder in index.folders(tables) if folder.path in in_full or _has_changed(folder)]
    # A model that was just labelled or exported may have copies in folders that have not changed.
    if due or index.unhashed_but_known(tables):
        from rlmodel_studio.workflows.cataloguing.scanning import scan

        scan(tables, due, in_full, progress)


def _has_changed(folder: Folder) -> bool:
    if folder.stamp is None:  # Of a bucket that was only used, the options that lead to its server are not known.
        return folder.is_added or folder.address != folder.path or "://" not in folder.path
    return "://" not in folder.path and folder.stamp != digest_of(map(state_of, folder.watched))
