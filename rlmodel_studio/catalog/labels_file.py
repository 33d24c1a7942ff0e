"""Labels as a YAML file that can be kept in git, and edited by hand. It names models by id, and holds no path."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import yaml

from rlmodel_studio.catalog.records import Labels
from rlmodel_studio.errors import StudioError

FORMAT, FORMAT_VERSION = "rlmodel-studio labels", 1
LARGEST_FILE = 16 * 2**20
_KEYS = ("id", "found_in", "name", "aliases", "tags", "star", "note", "fingerprints")
_NEXT_STEP = "Correct it, or write it again with `library export`."


class LabelledModel(NamedTuple):
    """One model of the file."""

    id: str
    labels: Labels
    fingerprints: tuple[str, ...] = ()  # by which a scan finds it without hashing every model
    found_in: str = ""  # the end of its path, for a reader


class _Dumper(yaml.SafeDumper):
    """Writes a text of several lines as those lines, which is what a diff shows best."""

    def represent_text(self, text: str) -> yaml.Node:
        has_odd_break = re.search("[\x85\u2028\u2029]", text)  # which only an escape brings back as it was
        return self.represent_scalar(
            "tag:yaml.org,2002:str", text, '"' if has_odd_break else "|" if "\n" in text else None
        )


_Dumper.add_representer(str, _Dumper.represent_text)


class _Loader(yaml.BaseLoader):
    """Refuses a key that is there twice, as after a careless merge. YAML's own loader would drop the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise _RepeatedKey(f"the entry at line {node.start_mark.line + 1} has a key twice")
        return mapping


class _RepeatedKey(Exception):
    pass


def to_text(models: Iterable[LabelledModel]) -> str:
    """The file's content. The same labels always give the same text."""
    entries = []
    for model_id, labels, fingerprints, found_in in sorted(models):
        values = model_id, found_in, labels.name, sorted(labels.aliases), sorted(labels.tags), labels.star, labels.note
        pairs = zip(_KEYS, (*values, sorted(fingerprints)), strict=True)
        entries.append({key: value for key, value in pairs if value})
    document = {"format": FORMAT, "format_version": FORMAT_VERSION, "models": entries}
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)


def from_bytes(data: bytes, subject: str) -> list[LabelledModel]:
    """The models in a file. Every value is read as text, so that a tag such as `no` or `1.10` stays itself."""
    if len(data) > LARGEST_FILE:
        raise StudioError(subject, f"it is larger than the limit of {LARGEST_FILE >> 20} MiB", _NEXT_STEP)
    try:
        document = yaml.load(data, Loader=_Loader)
    except _RepeatedKey as error:
        raise StudioError(subject, str(error), _NEXT_STEP) from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"it is not YAML at line {mark.line + 1}" if mark else "it is not YAML in UTF-8"
        raise StudioError(subject, cause, _NEXT_STEP) from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if not (isinstance(version, str) and re.fullmatch(r"[0-9]{1,9}", version) and document.get("format") == FORMAT):
        raise StudioError(subject, "this is not a file of labels", "Give one that `library export` wrote.")
    if int(version) > FORMAT_VERSION:
        raise StudioError(subject, f"a later release wrote it, in format version {version}", "Update RLModel Studio.")
    entries = document.get("models") or []
    if not isinstance(entries, list):
        raise StudioError(subject, "its `models` is not a list", _NEXT_STEP)
    models = []
    for number, entry in enumerate(entries, 1):
        try:
            models.append(_model(entry))
        except ValueError as error:
            raise StudioError(subject, f"model {number} {error}", _NEXT_STEP) from None
    return models


def _model(entry: Any) -> LabelledModel:
    def text(key: str) -> str:
        if not isinstance(value := entry.get(key, ""), str):
            raise ValueError(f"has a {key} that is not text")
        return value

    def texts(key: str) -> tuple[str, ...]:
        value = entry.get(key) or []
        values = [value] if isinstance(value, str) else value
        if not (isinstance(values, list) and all(isinstance(each, str) for each in values)):
            raise ValueError(f"has {key} that are not a list of texts")
        return tuple(values)

    if not isinstance(entry, dict) or not re.fullmatch("[0-9a-f]{64}", text("id").lower()):
        raise ValueError("has no id of 64 hexadecimal digits")
    if unknown := [key for key in entry if key not in _KEYS]:
        raise ValueError(f"has the key {unknown[0][:40]!r}, which is none of {', '.join(_KEYS)}")
    star = text("star").lower()
    if star not in ("true", "yes", "false", "no", ""):
        raise ValueError("has a star that is neither true nor false")
    labels = Labels(text("name"), text("note"), star in ("true", "yes"), texts("tags"), texts("aliases"))
    return LabelledModel(text("id").lower(), labels, texts("fingerprints"), text("found_in"))
