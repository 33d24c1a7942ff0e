"""Reads the lines of result.json and progress.csv as flat records."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

ITERATION = "training_iteration"
_NOT_METRICS = ("config", "hist_stats", "pid", "trial_id")
_CONFIG = '"config": '
_MAX_DEPTH = 16
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})")

Records = Iterator[dict[str, Any] | None]  # None is a damaged line. One that is still being written is left out.


def json_records(text: str, only: frozenset[str] | None = None) -> Records:
    """With `only`, all other names are passed over, which is several times faster."""
    lines, config = text.replace("\r", "\n").split("\n"), ""
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        record = None
        with suppress(ValueError, RecursionError):
            # Most of each line is the same config again, which need not be parsed.
            if (start := line.find(_CONFIG + "{") + len(_CONFIG)) >= len(_CONFIG):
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
    """Reads these names, of one or two parts, from a line. It gives None for a line that needs the general parser."""

    def struct(fields: dict[str, Any]) -> Any:
        return msgspec.defstruct("Line", [(name, kind | None, None) for name, kind in fields.items()])

    paths = {name: name.partition("/")[::2] for name in names}
    groups = {
        group: struct({key: float for top, key in paths.values() if top == group})
        for group, key in paths.values()
        if key
    }
    decoder = msgspec.json.Decoder(struct({top: float for top, _ in paths.values()} | groups))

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
    header = re.search(rf"(?m)^.*\b{ITERATION}\b.*$", text.replace("\r", "\n"))
    if not header:
        yield from (None for line in text.splitlines()[1:] if line.strip())
        return
    delimiter = max(",;\t|", key=header[0].count)  # A spreadsheet may have saved it again.
    csv.field_size_limit(2**31 - 1)  # hist_stats columns list every episode.
    lines = csv.reader(io.StringIO(text[header.start() :], newline=""), delimiter=delimiter, skipinitialspace=True)
    names = [name.strip() for name in next(lines)]
    rows = [cells for cells in lines if any(map(str.strip, cells)) and cells != names]
    if rows and not text.endswith(("\n", "\r")):
        # Tune ends every line, so this one is being written, and its last number may lack digits.
        last = rows.pop()
        rows += [[*last[:-1], ""]] if len(last) == len(names) else []
    # Decimal commas show in any number that cannot be read as groups of thousands. Group marks are dropped.
    has_commas = any(_DECIMAL_COMMA.fullmatch(cell) for cells in rows[:20] for cell in cells)
    digits = str.maketrans(",", ".", ". \u00a0\u202f") if has_commas else str.maketrans("", "", ", \u00a0\u202f")
    for cells in rows:
        record = {}
        for name, cell in zip(names, cells, strict=False):
            with suppress(ValueError):
                record[name] = float(cell.translate(digits))
        yield record if len(cells) == len(names) else None


def flatten(tree: dict[str, Any], prefix: str = "", skip: tuple[str, ...] = ()) -> dict[str, Any]:
    """Nested keys are joined by `/`."""
    flat = {}
    for key, value in tree.items():
        if skip and key.partition("/")[0] in skip:
            continue
        if isinstance(value, dict) and value and prefix.count("/") < _MAX_DEPTH:
            flat.update(flatten(value, f"{prefix}{key}/", skip))
        else:
            flat[prefix + key] = value
    return flat
