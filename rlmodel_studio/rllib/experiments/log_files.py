"""Reads the lines of result.json and progress.csv as flat records."""

import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

ITERATION = "training_iteration"
_NOT_METRICS = ("config", "hist_stats", "pid", "trial_id")
_CONFIG = '"config": '
_MAX_DEPTH = 16

Records = Iterator[dict[str, Any] | None]  # None is a damaged line. One that is still being written is left out.


def json_records(text: str, only: frozenset[str] | None = None) -> Records:
    """The record of each line of a result.json. Reading `only` some names is several times faster."""
    lines = text.replace("\r", "\n").split("\n")
    config = ""
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        record = None
        with suppress(ValueError, RecursionError):
            # Most of each line is the same config again, which need not be parsed.
            key_at = line.find(_CONFIG + "{")
            if key_at >= 0:
                start = key_at + len(_CONFIG)
                if not (config and line.startswith(config, start)):
                    config = line[start : json.JSONDecoder().raw_decode(line, start)[1]]
                line = f"{line[:start]}0{line[start + len(config) :]}"
            record = _picker(only)(line) if only else None
            if record is None and isinstance(tree := json.loads(line), dict):
                record = flatten(tree, skip=_NOT_METRICS)
        if record is not None or number < len(lines):
            yield record


@cache
def _picker(names: frozenset[str]) -> Callable[[str], dict[str, Any] | None]:
    """A function that reads these names, of one or two parts, from a line; or gives None, for the general parser."""

    def struct(fields: dict[str, Any]) -> Any:
        return msgspec.defstruct("Line", [(name, kind | None, None) for name, kind in fields.items()])

    paths = {name: name.partition("/")[::2] for name in names}
    inner_fields: dict[str, dict[str, Any]] = {}
    for top, key in paths.values():
        if key:
            inner_fields.setdefault(top, {})[key] = float
    top_fields = {top: struct(inner_fields[top]) if top in inner_fields else float for top, _ in paths.values()}
    decoder = msgspec.json.Decoder(struct(top_fields))

    def pick(line: str) -> dict[str, Any] | None:
        try:
            # Python writes these two words, which are not JSON.
            found = decoder.decode(line.replace("NaN", "null").replace("Infinity", "1e999"))
        except (ValueError, RecursionError):
            return None
        return {
            name: getattr(getattr(found, top), key, None) if key else getattr(found, top)
            for name, (top, key) in paths.items()
        }

    return pick


def csv_records(text: str) -> Records:
    """The numbers in each row of a progress.csv as Tune writes it: with commas between cells, and decimal points."""
    csv.field_size_limit(2**31 - 1)  # hist_stats columns list every episode.
    lines = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    rows = [[cell.strip() for cell in cells] for cells in lines]
    rows = [cells for cells in rows if any(cells)]
    if not rows:
        return
    names = rows[0]
    rows = [cells for cells in rows if cells != names]  # A resumed trial may write the names again.
    if rows and not text.endswith(("\n", "\r")):
        # Tune ends every line, so this one is being written, and its last number may lack digits.
        last = rows.pop()
        if len(last) == len(names):
            rows.append([*last[:-1], ""])
    for cells in rows:
        yield _numbers(names, cells) if len(cells) == len(names) else None


def _numbers(names: list[str], cells: list[str]) -> dict[str, Any]:
    record = {}
    for name, cell in zip(names, cells, strict=True):
        with suppress(ValueError):
            record[name] = float(cell)
    return record


def flatten(tree: dict[str, Any], prefix: str = "", skip: tuple[str, ...] = ()) -> dict[str, Any]:
    """The tree as one flat dict, with nested keys joined by `/`."""
    flat = {}
    for key, value in tree.items():
        if skip and key.partition("/")[0] in skip:
            continue
        if isinstance(value, dict) and value and prefix.count("/") < _MAX_DEPTH:
            flat.update(flatten(value, f"{prefix}{key}/", skip))
        else:
            flat[prefix + key] = value
    return flat
