"""The index: which folders the library has, and which models lie where."""

import hashlib
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from rlmodel_studio.catalog.events import ModelSeen
from rlmodel_studio.catalog.records import Folder, Run, SettingValue
from rlmodel_studio.catalog.tables import AMONG, WITHIN, Tables, as_list, within

_LABELLED = (
    "SELECT id FROM labels WHERE name != '' OR note != '' OR star UNION SELECT id FROM tags "
    "UNION SELECT id FROM aliases"
)
_IS_UNLABELLED = f"(id IS NULL OR id NOT IN ({_LABELLED}))"
_IN_A_RUN = (
    "SELECT 1 FROM places JOIN runs ON runs.id = run WHERE runs.path != places.path AND runs.stamp != '' "
    "AND places.path ="
)
_STORE_PLACE = """
INSERT INTO places (path, run, kind, fingerprint, stamp, iteration, steps, score, bytes, modified, words)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (path) DO UPDATE SET
    id = CASE WHEN stamp = excluded.stamp THEN id END, run = excluded.run, kind = excluded.kind,
    fingerprint = excluded.fingerprint, stamp = excluded.stamp, iteration = excluded.iteration, steps = excluded.steps,
    score = excluded.score, bytes = excluded.bytes, modified = excluded.modified,
    is_new = is_new OR is_missing, is_missing = 0
"""


class Place(NamedTuple):
    """A path at which a model is, or was, with the stamp that its files had then."""

    path: str
    kind: str
    id: str | None
    stamp: str


def add_folder(tables: Tables, path: str, address: str | None) -> None:
    statement = "INSERT INTO folders (path, address, is_added) VALUES (?, ?, 1) ON CONFLICT (path) DO UPDATE SET"
    tables.run(f"{statement} address = excluded.address, is_added = 1", os.fsencode(path), address)


def forget_folder(tables: Tables, path: str) -> None:
    """Drops a folder and its models. Those with labels stay, each by itself."""
    kept = [
        (each.path, address_of(tables, each.path))
        for each in places(tables, f"{WITHIN} AND NOT {_IS_UNLABELLED}", *within(path))
    ]
    tables.run(f"DELETE FROM places WHERE {WITHIN} AND {_IS_UNLABELLED}", *within(path))
    tables.run(f"DELETE FROM folders WHERE {WITHIN}", *within(path))
    tables.run(f"UPDATE runs SET stamp = '' WHERE {WITHIN}", *within(path))
    for kept_path, address in kept:
        _add_lone(tables, kept_path, address)


def add_place(tables: Tables, path: str, seen: ModelSeen) -> None:
    """Notes a model that was used, whether or not a folder of the library holds it."""
    tables.run(
        "INSERT INTO places (path, kind, id, fingerprint, stamp, words) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (path) "
        "DO UPDATE SET id = excluded.id, fingerprint = excluded.fingerprint, stamp = excluded.stamp, is_missing = 0",
        *(os.fsencode(path), seen.kind, seen.id, seen.fingerprint, seen.stamp, path.casefold()),
    )
    _add_lone(tables, path, seen.address)


def _add_lone(tables: Tables, path: str, address: str | None) -> None:
    statement = "INSERT INTO folders (path, address, is_added) VALUES (?, ?, 0) ON CONFLICT (path) DO UPDATE SET"
    tables.run(f"{statement} address = coalesce(excluded.address, address)", os.fsencode(path), address)


def folders(tables: Tables) -> list[Folder]:
    """The added folders, and then the models that lie outside all of them."""
    condition = f"is_added OR NOT EXISTS ({_IN_A_RUN} own.path) ORDER BY is_added DESC, path"
    rows = tables.run(
        f"SELECT path, address, is_added, is_missing, watched, stamp FROM folders AS own WHERE {condition}"
    )
    found = []
    for stored, address, is_added, is_missing, watched, stamp in rows:
        path, paths = os.fsdecode(stored), os.fsdecode(watched).split("\0") if watched else []
        found.append(Folder(path, address or path, bool(is_added), bool(is_missing), paths, stamp))
    return found


def is_in_a_run(tables: Tables, path: str) -> bool:
    """Whether the scan of an added folder looks after the model at this path."""
    return bool(tables.first(f"{_IN_A_RUN} ?", os.fsencode(path)))


def address_of(tables: Tables, path: str) -> str:
    """What opens a path: in a bucket, it gets the user and the options that its folder was given with."""
    if "://" in path:
        for stored, address in tables.run(
            "SELECT path, address FROM folders WHERE address IS NOT NULL ORDER BY 1 DESC"
        ):
            folder = os.fsdecode(stored)
            if f"{path}/".startswith(f"{folder}/"):
                place, mark, options = str(address).partition("?")
                return f"{place.rstrip('/')}{path[len(folder) :]}{mark}{options}"
    return path


def run_stamps(tables: Tables, folder: str) -> dict[str, str]:
    """The stamp of each run below a folder at its last scan, by path."""
    rows = tables.run(f"SELECT path, stamp FROM runs WHERE {WITHIN}", *within(folder))
    return {os.fsdecode(path): stamp for path, stamp in rows}


def store_runs(tables: Tables, runs: Sequence[tuple[Run, str]]) -> None:
    """Stores runs with their stamps, in one transaction. A model that a run no longer has is marked missing."""
    configs: dict[int, int] = {}  # By the identity of a table of settings, since many runs have the very same one.
    with tables.writing():
        for run, stamp in runs:
            for settings in (run.shared_settings, run.own_settings):
                if id(settings) not in configs:
                    configs[id(settings)] = _store_settings(tables, settings)
            path = os.fsencode(run.path)
            known = tables.first("SELECT id FROM runs WHERE path = ?", path)
            row = known, path, stamp, *run.facts, configs[id(run.shared_settings)], configs[id(run.own_settings)]
            number = tables.run("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *row).lastrowid
            if known is not None:
                before = tables.column(f"SELECT path FROM places WHERE {WITHIN} AND run = ?", *within(run.path), known)
                gone = set(before) - {os.fsencode(model.path) for model in run.models}
                tables.run_each("UPDATE places SET is_missing = 1 WHERE path = ?", [(each,) for each in gone])
            rows = (
                (os.fsencode(path), number, kind, *survey[:2], *numbers, *survey[2:], path.casefold())
                for path, kind, survey, *numbers in run.models
            )
            tables.run_each(_STORE_PLACE, rows)


def _store_settings(tables: Tables, settings: Mapping[str, SettingValue]) -> int:
    config = int.from_bytes(hashlib.blake2b(ascii(settings).encode(), digest_size=7).digest())
    rows = (
        (key.casefold().rpartition("/")[2], config, key.casefold(), str(value) if isinstance(value, bool) else value)
        for key, value in settings.items()
    )
    tables.run_each("INSERT OR IGNORE INTO settings VALUES (?, ?, ?, ?)", rows)
    return config


def places_outside(tables: Tables, folder: str, runs: Collection[str]) -> list[str]:
    """The paths of the models below a folder that are taken to be there, and belong to none of these runs."""
    rows = tables.run(f"SELECT id, path FROM runs WHERE {WITHIN}", *within(folder))
    numbers = [number for number, path in rows if os.fsdecode(path) in runs]
    condition = f"{WITHIN} AND NOT is_missing AND coalesce(run, 0) NOT {AMONG}"
    return [place.path for place in places(tables, condition, *within(folder), as_list(numbers))]


def finish_scan(tables: Tables, folder: Folder, gone: Iterable[str]) -> None:
    """Stores the folder's new state, and marks the models at the `gone` paths missing."""
    paths = [(os.fsencode(path),) for path in gone]
    state = folder.is_missing, os.fsencode("\0".join(folder.watched)), folder.stamp, os.fsencode(folder.path)
    with tables.writing():
        tables.run_each("UPDATE places SET is_missing = 1 WHERE path = ?", paths)
        # So that their run is read again when it comes back as it was.
        tables.run_each("UPDATE runs SET stamp = 'gone' WHERE id = (SELECT run FROM places WHERE path = ?)", paths)
        tables.run("UPDATE folders SET is_missing = ?, watched = ?, stamp = ? WHERE path = ?", *state)


def follow_moves(tables: Tables) -> None:
    """Drops each missing entry whose model has turned up at a new path. A copy that was there before is no move."""
    condition = (
        "is_missing AND EXISTS (SELECT 1 FROM places AS new WHERE new.fingerprint = places.fingerprint "
        "AND new.is_new AND NOT new.is_missing AND (new.stamp = places.stamp OR new.id = places.id))"
    )
    remove_places(tables, [place.path for place in places(tables, condition)])
    with tables.writing():
        tables.run("UPDATE places SET is_new = 0 WHERE is_new")


def forget_missing(tables: Tables) -> int:
    """Drops the missing entries that have no label, and returns how many there were."""
    paths = [place.path for place in places(tables, f"is_missing AND {_IS_UNLABELLED}")]
    remove_places(tables, paths)
    return len(paths)


def remove_places(tables: Tables, paths: Sequence[str]) -> None:
    rows = [(os.fsencode(path),) for path in paths]
    if rows:
        with tables.writing():
            tables.run_each("DELETE FROM places WHERE path = ?", rows)
            tables.run_each("DELETE FROM folders WHERE path = ? AND NOT is_added", rows)


def places(tables: Tables, condition: str, *values: object) -> list[Place]:
    rows = tables.run(f"SELECT path, kind, id, stamp FROM places WHERE {condition}", *values)
    return [Place(os.fsdecode(path), *rest) for path, *rest in rows]


def place_at(tables: Tables, path: str) -> Place | None:
    return next(iter(places(tables, "path = ?", os.fsencode(path))), None)


def copies_of(tables: Tables, model_id: str) -> list[Place]:
    """Every place that has held these weights, and those that may and have not been hashed."""
    may_match = "id IS NULL AND fingerprint IN (SELECT fingerprint FROM fingerprints WHERE id = ?)"
    return places(tables, "id = ? ORDER BY is_missing, path", model_id) + places(tables, may_match, model_id)


def unhashed_but_known(tables: Tables) -> list[Place]:
    """The places that look like a model of which something is remembered."""
    return places(tables, "id IS NULL AND NOT is_missing AND fingerprint IN (SELECT fingerprint FROM fingerprints)")


def unhashed(tables: Tables, limit: int) -> list[tuple[Place, int, bool]]:
    """Places without an id, each with its size and whether another looks the same. Those come first, and the newest."""
    alike = "SELECT fingerprint FROM places WHERE NOT is_missing GROUP BY 1 HAVING count(*) > 1"
    rows = tables.run(
        f"SELECT path, kind, stamp, coalesce(bytes, 0), fingerprint IN ({alike}) AS has_twin FROM places "
        "WHERE id IS NULL AND NOT is_missing "
        "ORDER BY has_twin DESC, iif(has_twin, fingerprint, 0), modified DESC LIMIT ?",
        limit,
    )
    return [(Place(os.fsdecode(path), kind, None, stamp), size, twin) for path, kind, stamp, size, twin in rows]


def store_ids(tables: Tables, hashed: Sequence[Place]) -> None:
    """Stores the ids of places, unless a scan has found their files changed meanwhile."""
    rows = [(place.id, os.fsencode(place.path), place.stamp) for place in hashed]
    if rows:
        with tables.writing():
            tables.run_each("UPDATE places SET id = ? WHERE path = ? AND stamp = ?", rows)
