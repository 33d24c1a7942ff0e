"""Writes the labels to a text file, and takes them from one."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rlmodel_studio.catalog import database, index, labels_file, memory
from rlmodel_studio.catalog.events import AnyEvent, ModelSeen
from rlmodel_studio.catalog.labels_file import LabelledModel
from rlmodel_studio.catalog.records import Labels, short_name
from rlmodel_studio.catalog.replay import record
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.output import local_folder
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.workflows.cataloguing.refreshing import refresh
from rlmodel_studio.workflows.library.labelling import Changes, alias_name
from rlmodel_studio.workflows.library.writing import free_file, write_text
from rlmodel_studio.workflows.opening import AnyPath


@dataclass(frozen=True)
class Shared:
    """What went to a labels file, or came from one."""

    file: Path
    count: int  # of models
    notes: list[str]
    warnings: list[str]


def export_labels(out: AnyPath, force: bool = False) -> Shared:
    """Writes every label. An earlier file is replaced unasked only if this library knows all of its models."""

    def work(tables: Tables) -> Shared:
        fingerprints = memory.fingerprints(tables)
        models = []
        for model_id, labels in memory.labels(tables).items():
            place = min((short_name(each.path) for each in index.places(tables, "id = ?", model_id)), default="")
            models.append(LabelledModel(model_id, labels, tuple(filter(None, fingerprints[model_id])), place))
        is_own = False
        with suppress(StudioError):
            is_own = all(fingerprints[model.id] for model in _read(local_folder(out)))
        file = free_file(out, force or is_own)
        write_text(file, labels_file.to_text(models))
        return Shared(file, len(models), [], tables.warnings)

    return database.consult(work)


def import_labels(path: AnyPath) -> Shared:
    """Adds a file's labels to the library's, all or none. Its names, notes and aliases take the place of others."""
    file = LocalSource(path).path
    models = _read(file)
    _require_one_model_each(models, file)

    def work(tables: Tables) -> Shared:
        own, holders, known = memory.labels(tables), memory.aliases(tables), memory.fingerprints(tables)
        events: list[AnyEvent] = []
        notes = []
        for model in models:
            before = own.get(model.id, Labels())
            try:
                changes = _changes(before, model.labels)
                events += changes.events(model.id, None)
            except StudioError as error:
                raise StudioError(file, f"{error.subject}: {error.cause}", error.next_step) from None
            events += [ModelSeen(model.id, each) for each in model.fingerprints or [""] if each not in known[model.id]]
            for what, old, new in (("name", before.name, changes.name), ("note", before.note, changes.note)):
                notes += [f"The {what} {old!r} became {new!r}."] if old and new else []
            notes += [f"@{alias} moved to another model." for alias in changes.aliases if alias in holders]
        record(tables, events)
        refresh(tables)
        if absent := sum(not index.places(tables, "id = ? AND NOT is_missing", model.id) for model in models):
            notes.append(f"{absent:,} of them are in no folder of the library yet, and get their labels once they are.")
        return Shared(file, len(models), notes, tables.warnings)

    return database.change(work)


def _changes(before: Labels, given: Labels) -> Changes:
    return Changes(
        name=given.name if given.name not in ("", before.name) else None,
        note=given.note if given.note not in ("", before.note) else None,
        star=True if given.star and not before.star else None,
        tags=[tag for tag in given.tags if tag not in before.tags],
        aliases=[alias for alias in map(alias_name, given.aliases) if alias not in before.aliases],
    )


def _require_one_model_each(models: list[LabelledModel], file: Path) -> None:
    holders: dict[str, str] = {}
    for model in models:
        for alias in (text.strip().removeprefix("@") for text in model.labels.aliases):
            if holders.setdefault(alias, model.id) != model.id:
                raise StudioError(file, f"it gives the alias {alias[:100]} to two models", "Take it off one of them.")


def _read(file: Path) -> list[LabelledModel]:
    if not file.is_file():
        raise StudioError(file, "there is no such file", "Give one that `library export` wrote.")
    return labels_file.from_bytes(LocalSource(file).read(0, labels_file.LARGEST_FILE + 1), str(file))
