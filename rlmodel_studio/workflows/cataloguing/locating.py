"""Finds a model's files from its id. What is found has been checked to be those very weights."""

import difflib
from contextlib import suppress

from rlmodel_studio.catalog import database, index, memory
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.errors import StudioError
from rlmodel_studio.workflows.cataloguing.identity import identify, source_at
from rlmodel_studio.workflows.cataloguing.refreshing import refresh
from rlmodel_studio.workflows.cataloguing.surveys import survey


def address_of_alias(alias: str) -> str:
    def find(tables: Tables) -> str:
        known = memory.aliases(tables)
        if alias not in known:
            raise unknown_alias(alias, list(known))
        model_id, usual = known[alias]
        if address := address_of_model(tables, model_id, usual):
            return address
        cause = f"its model is no longer at {usual}" if usual else "no folder of the library has its model"
        next_step = "Add the folder where it is now with `rlmodel-studio library add`, or give the alias to another."
        raise StudioError(f"@{alias}", cause, next_step)

    if not database.exists():
        raise unknown_alias(alias, [])
    return database.glance(find)


def unknown_alias(alias: str, known: list[str]) -> StudioError:
    nearest = difflib.get_close_matches(alias, known, n=8, cutoff=0)
    next_step = f"Give one of: {', '.join(f'@{each}' for each in nearest)}."
    if not known:
        next_step = f"Give it to a model with `rlmodel-studio library label PATH --alias {alias}`."
    return StudioError(f"@{alias}", "there is no such file, and no model has this alias", next_step)


def address_of_model(tables: Tables, model_id: str, usual: str | None = None) -> str | None:
    """The `usual` path if the model is still there, and else any other that has it."""
    if address := _first_copy(tables, model_id, usual):
        return address
    refresh(tables)
    return _first_copy(tables, model_id, usual)


def _first_copy(tables: Tables, model_id: str, usual: str | None) -> str | None:
    copies = index.copies_of(tables, model_id)
    if usual and usual not in [place.path for place in copies]:
        copies.append(index.Place(usual, "weights", None, ""))
    for place in sorted(copies, key=lambda place: place.path != usual):
        address = index.address_of(tables, place.path)
        with suppress(StudioError):
            source = source_at(address, place.kind)
            found = survey(source)
            # Without dates, as in a bucket, the stamp is no proof.
            if (place.id and found.modified and found.stamp == place.stamp) or identify(source).id == model_id:
                return address
    return None
