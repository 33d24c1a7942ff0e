"""Reads what the catalogue remembers of models, by their ids."""

import json
import math
import os
from collections import defaultdict
from typing import Any, NamedTuple

from rlmodel_studio.catalog.records import EXPORT, AliasMove, Labels, PastEvaluation, Relative
from rlmodel_studio.catalog.tables import WITHIN, Tables, within

_MADE_INTO = {EXPORT: "exported", "upgrade": "upgraded", "import": "used in an import", "training": "trained on"}


class Link(NamedTuple):
    """One step of lineage, seen from both ends."""

    source: Relative
    product: Relative


class Answer(NamedTuple):
    """What was said of one model's policy."""

    id: str
    scope: str
    topic: str
    value: dict[str, Any]


def labels(tables: Tables) -> dict[str, Labels]:
    """The labels of each model that has any."""
    tags, aliases = defaultdict(list), defaultdict(list)
    for model_id, tag in tables.run("SELECT id, tag FROM tags ORDER BY rowid"):
        tags[model_id].append(tag)
    for model_id, alias in tables.run("SELECT id, alias FROM aliases ORDER BY alias"):
        aliases[model_id].append(alias)
    rows = tables.run("SELECT id, name, note, star FROM labels WHERE name != '' OR note != '' OR star")
    own = {model_id: (name, note, bool(star)) for model_id, name, note, star in rows}
    return {
        model_id: Labels(*own.get(model_id, ("", "", False)), tuple(tags[model_id]), tuple(aliases[model_id]))
        for model_id in sorted({*own, *tags, *aliases})
    }


def alias_history(tables: Tables) -> list[AliasMove]:
    """Every move of every alias, oldest first."""
    rows = tables.run("SELECT alias, id, path, at FROM alias_history ORDER BY rowid")
    return [AliasMove(alias, model_id, path and os.fsdecode(path), at) for alias, model_id, path, at in rows]


def aliases(tables: Tables) -> dict[str, tuple[str, str | None]]:
    """The id of each alias's model, and the path at which it was given."""
    rows = tables.run("SELECT alias, id, path FROM aliases ORDER BY alias")
    return {alias: (model_id, path and os.fsdecode(path)) for alias, model_id, path in rows}


def evaluations(tables: Tables) -> dict[str, tuple[PastEvaluation, ...]]:
    """Each model's evaluations: the setting of the latest first, and within a setting the most episodes first."""
    by_model: dict[str, dict[str, list[PastEvaluation]]] = defaultdict(dict)
    rows = tables.run("SELECT * FROM evaluations ORDER BY rowid DESC")
    for model_id, env, setting, mean, std, episodes, seed, low, high, unproven, at in rows:
        mean, std = (math.nan if number is None else number for number in (mean, std))  # SQLite has no NaN.
        interval = None if low is None or high is None else (low, high)
        found = PastEvaluation(env, setting, mean, std, episodes, seed, interval, bool(unproven), at)
        by_model[model_id].setdefault(setting, []).append(found)
    return {
        model_id: tuple(each for alike in settings.values() for each in sorted(alike, key=lambda one: -one.episodes))
        for model_id, settings in by_model.items()
    }


def lineage(tables: Tables) -> list[Link]:
    """Every link, with both ends at the paths where they are now."""
    links = []
    for relation, source, made_at, made, detail, at in tables.run("SELECT * FROM lineage ORDER BY at").fetchall():
        path, is_missing = _whereabouts(tables, made, made_at) if made else _run_whereabouts(tables, made_at)
        # An import of every layer has the id of its source.
        source_path, is_source_missing = _whereabouts(tables, source, b"", other_than=os.fsencode(path))
        product = Relative(relation, path, made or None, detail, at, is_missing)
        links.append(Link(Relative(relation, source_path, source, detail, at, is_source_missing), product))
    return links


def _whereabouts(tables: Tables, model_id: str, usual: bytes, other_than: bytes = b"") -> tuple[str, bool]:
    """A model's path, and whether it is missing. Of copies, one that was used itself is preferred."""
    order = "is_missing, path != ?, path NOT IN (SELECT path FROM folders)"
    statement = f"SELECT path, is_missing FROM places WHERE id = ? AND path != ? ORDER BY {order}"
    row = tables.run(statement, model_id, other_than, usual).fetchone()
    return (os.fsdecode(row[0]), bool(row[1])) if row else (os.fsdecode(usual), True)


def _run_whereabouts(tables: Tables, path: bytes) -> tuple[str, bool]:
    return os.fsdecode(path), bool(tables.first("SELECT is_missing FROM folders WHERE path = ?", path))


def protections(tables: Tables) -> dict[str, str]:
    """Why a model must not be pruned, by id."""
    reasons = {
        model_id: _MADE_INTO[relation] for relation, model_id in tables.run("SELECT relation, source FROM lineage")
    }
    return reasons | dict.fromkeys(labels(tables), "labelled")


def fingerprints(tables: Tables) -> dict[str, list[str]]:
    """The fingerprints under which each remembered model has been seen."""
    found = defaultdict(list)
    for model_id, fingerprint in tables.run("SELECT id, fingerprint FROM fingerprints"):
        found[model_id].append(fingerprint)
    return found


def answers(tables: Tables, policy: str, shapes: str) -> list[Answer]:
    """What was said of the policies with this id and these shapes, oldest first."""
    statement = "SELECT id, scope, topic, value FROM answers WHERE policy = ? AND shapes = ? ORDER BY rowid"
    rows = tables.run(statement, policy, shapes)
    return [Answer(model_id, scope, topic, json.loads(value)) for model_id, scope, topic, value in rows]


def is_in_library(tables: Tables, path: str, model_id: str) -> bool:
    """Whether the user has put this model into the library, by adding its folder or by labelling it."""
    added = map(os.fsdecode, tables.column("SELECT path FROM folders WHERE is_added"))
    return model_id in labels(tables) or any(
        tables.first(f"SELECT {WITHIN} FROM (SELECT ? AS path)", *within(folder), os.fsencode(path)) for folder in added
    )
