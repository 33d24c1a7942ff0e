"""Searches the catalogue. What few models have is tested here, and what each has is tested by SQLite."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from rlmodel_studio.catalog import memory
from rlmodel_studio.catalog.records import Entry, Facts, Labels, Relative
from rlmodel_studio.catalog.tables import AMONG, WITHIN, Tables, as_list, within
from rlmodel_studio.catalog.terms import Term, terms_of
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.provenance import RAY

MOST_TERMS = 100
Condition = tuple[str, Sequence[object]]  # SQL, and the values for it

_NUMBERS = {"return": "score", "score": "score", "iteration": "iteration", "steps": "steps", "size": "bytes"}
_SYNONYMS = {"environment": "env", "tags": "tag", "aliases": "alias", "starred": "star"}
_SPACES = {
    "space": ("observation_space", "action_space"),
    **dict.fromkeys(("observation_space", "observations", "obs"), ("observation_space",)),
    **dict.fromkeys(("action_space", "actions", "action"), ("action_space",)),
}
_YES = ("yes", "true", "1")
_DUPLICATED = "SELECT id FROM places WHERE id IS NOT NULL AND NOT is_missing GROUP BY id HAVING count(*) > 1"
_NO_FACTS, _NO_LABELS = Facts(), Labels()
_NOTHING: tuple[object, ...] = _NO_LABELS, (), (), (), ()  # is remembered of a model


def search(tables: Tables, query: str = "", folder: str | None = None) -> list[Entry]:
    """The entries that match, in the order of their paths; with a `folder`, only those at or below it."""
    terms, found = terms_of(query), _Search(tables)
    if len(terms) > MOST_TERMS:
        raise StudioError("The query", f"it has more than {MOST_TERMS} terms", "Give a shorter one.")
    conditions = [found.condition(term) for term in terms]
    return found.entries(conditions if folder is None else [*conditions, (WITHIN, within(folder))])


class _Search:
    """What one search has read of the small tables."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._labels, self._evaluations = memory.labels(tables), memory.evaluations(tables)

    @cached_property
    def _runs(self) -> dict[Facts, list[int]]:
        """The numbers of the runs, by their facts, of which there are few."""
        columns = ", ".join(Facts._fields)
        rows = self._tables.run(f"SELECT {columns}, group_concat(id) FROM runs GROUP BY {columns}")
        return {Facts(*facts): list(map(int, numbers.split(","))) for *facts, numbers in rows}

    def entries(self, conditions: list[Condition]) -> list[Entry]:
        columns = "path, id, kind, iteration, steps, score, bytes, modified, is_missing, run"
        where = " AND ".join(f"({sql})" for sql, _ in conditions) or "1"
        values = [value for _, own in conditions for value in own]
        rows = self._tables.run(f"SELECT {columns} FROM places WHERE {where} ORDER BY path", *values).fetchall()
        facts = {number: each for each, numbers in self._runs.items() for number in numbers}
        copies = defaultdict(list)
        condition = f"NOT is_missing AND id IN ({_DUPLICATED})"
        for model_id, path in self._tables.run(f"SELECT id, path FROM places WHERE {condition}"):
            copies[model_id].append(os.fsdecode(path))
        sources, derived, trained_from = self._relatives()
        runs_with_source = tuple(trained_from)
        paths = os.fsdecode(b"\0".join([row[0] for row in rows])).split("\0")  # Far quicker than one by one.
        entries = []
        for path, (_, model_id, kind, iteration, steps, score, size, modified, is_missing, run) in zip(
            paths, rows, strict=False
        ):
            remembered = _NOTHING
            if model_id is not None:
                remembered = (
                    self._labels.get(model_id, _NO_LABELS),
                    self._evaluations.get(model_id, ()),
                    tuple(other for other in copies.get(model_id, ()) if other != path),
                    tuple(each for each in sources.get(model_id, ()) if each.path != path),
                    tuple(each for each in derived.get(model_id, ()) if each.path != path),
                )
            own = (
                path,
                model_id,
                kind,
                iteration,
                steps,
                score,
                size,
                modified,
                is_missing == 1,
                facts.get(run, _NO_FACTS),
            )
            entry = tuple.__new__(Entry, own + remembered)  # Twice as quick as the constructor.
            if runs_with_source and path.startswith(runs_with_source):
                origins = (each for start in runs_with_source if path.startswith(start) for each in trained_from[start])
                entry = entry._replace(sources=(*entry.sources, *origins))
            entries.append(entry)
        return entries

    def _relatives(self) -> list[dict[str, tuple[Relative, ...]]]:
        """The sources of each model, what was made of each, and the sources of each run by the start of its paths."""
        sources, derived, of_runs = (defaultdict[str, tuple[Relative, ...]](tuple) for _ in range(3))
        for source, product in memory.lineage(self._tables):
            derived[source.id or ""] += (product,)
            if product.id:
                sources[product.id] += (source,)
            else:
                of_runs[os.fsdecode(within(product.path)[1])] += (source,)
        return [sources, derived, of_runs]

    def condition(self, term: Term) -> Condition:
        name = _SYNONYMS.get(term.name or "", term.name)
        is_wanted = (term.wanted in _YES) != (term.sign == "!=")  # for the columns that hold yes or no
        match name:
            case None:
                return self._text(term.wanted)
            case "algorithm" | "env":
                return self._of_runs(lambda facts: term.holds_for(getattr(facts, name)))
            case "release":
                return self._of_runs(lambda facts: _release_holds(term, facts.release_number))
            case "ray":
                return self._of_runs(lambda facts: facts.library == RAY and _release_holds(term, facts.release))
            case "name" | "note":
                return self._of_models(key for key, each in self._labels.items() if term.holds_for(getattr(each, name)))
            case "tag" | "alias":
                equal = Term(name, "=", term.wanted.removeprefix("@" if name == "alias" else ""))
                lists = {key: each.tags if name == "tag" else each.aliases for key, each in self._labels.items()}
                having = (key for key, texts in lists.items() if any(map(equal.holds_for, texts)))
                return _unless(term.sign == "!=", self._of_models(having))
            case "star":
                return _unless(not is_wanted, self._of_models(key for key, each in self._labels.items() if each.star))
            case "evaluation":
                return self._of_models(key for key, each in self._evaluations.items() if term.holds_for(each[0].mean))
            case "missing":
                return _unless(not is_wanted, ("is_missing", ()))
            case "duplicate":
                return _unless(not is_wanted, (f"id IN ({_DUPLICATED})", ()))
            case "kind":
                return f"kind {term.sign} ?", [term.wanted]
            case "id":
                return f"substr(id, 1, ?) {term.sign} ?", [len(term.wanted), term.wanted]
        if name in _NUMBERS:
            return f"{_NUMBERS[name]} {term.sign} ?", [term.number]
        if name in _SPACES:
            return self._of_runs(lambda facts: _space_holds(term, [getattr(facts, each) for each in _SPACES[name]]))
        return self._setting(term) or self._text(term.text)

    def _text(self, text: str) -> Condition:
        def words_of(labels: Labels) -> Iterable[str]:
            return labels.name, labels.note, *labels.tags, *(f"@{alias}" for alias in labels.aliases)

        in_runs, runs = self._of_runs(lambda facts: any(text in (fact or "").casefold() for fact in facts))
        having = (key for key, each in self._labels.items() if any(text in word.casefold() for word in words_of(each)))
        in_labels, models = self._of_models(having)
        return f"instr(words, ?) OR {in_runs} OR {in_labels}", [text, *runs, *models]

    def _setting(self, term: Term) -> Condition | None:
        """The test of a config's value, by its whole key or by the end of it. None if no config has such a key."""
        name = (term.name or "").replace(".", "/")
        leaves = {name.rpartition("/")[2], (term.name or "").rpartition("/")[2]}  # A key may have a dot of its own.
        by_config: dict[int, dict[str, object]] = defaultdict(dict)
        for config, key, value in self._tables.run(
            f"SELECT config, key, value FROM settings WHERE leaf {AMONG}", as_list(leaves)
        ):
            if f"/{key}".replace(".", "/").endswith(f"/{name}"):
                by_config[config][key] = value
        if not by_config:
            return None
        packed = term._replace(wanted=term.wanted.replace(" ", ""))

        def holds(value: object) -> bool:
            return packed.holds_for(value if isinstance(value, int | float) else str(value).replace(" ", ""))

        numbers = []
        for number, shared, own in self._tables.run("SELECT id, shared_settings, own_settings FROM runs"):
            values = by_config.get(shared, {}) | by_config.get(own, {})
            if holds(values[name]) if name in values else any(map(holds, values.values())):
                numbers.append(number)
        return f"run {AMONG}", [as_list(numbers)]

    def _of_runs(self, holds: Callable[[Facts], bool]) -> Condition:
        return f"run {AMONG}", [
            as_list(number for facts, runs in self._runs.items() if holds(facts) for number in runs)
        ]

    def _of_models(self, ids: Iterable[str]) -> Condition:
        return f"id {AMONG}", [as_list(ids)]


def _unless(is_negated: bool, condition: Condition) -> Condition:
    return (f"NOT coalesce({condition[0]}, 0)", condition[1]) if is_negated else condition


def _release_holds(term: Term, release: str | None) -> bool:
    """Compares as many parts as the term has, so that 2.9 is before 2.10 and equal to 2.9.3."""
    wanted, parts = ([int(part) for part in re.findall(r"\d{1,9}", text)] for text in (term.wanted, release or ""))
    return bool(wanted and parts) and term.compares(parts[: len(wanted)], wanted)


def _space_holds(term: Term, spaces: list[str | None]) -> bool:
    """Finds the text in a space, whatever its blanks: `space=Discrete(2)`, `obs=(84,84,4)`."""
    known = [space.casefold().replace(" ", "") for space in spaces if space]
    return bool(known) and any(term.wanted.replace(" ", "") in space for space in known) != (term.sign == "!=")
