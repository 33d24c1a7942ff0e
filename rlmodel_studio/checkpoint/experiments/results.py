"""A trial's logs: the metrics of each iteration, and the hyperparameters."""

import csv
import difflib
import io
import json
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source

ITERATION, STEPS, RETURN, TIME = "training_iteration", "steps", "return", "time_total_s"
LOG_FILES = ("result.json", "progress.csv")

# Releases renamed these. Any name of a row stands for the whole row, so trials of different releases share a curve.
_SYNONYMS = (
    (
        RETURN,
        "env_runners/episode_return_mean",
        "episode_reward_mean",
        "env_runners/episode_reward_mean",
        "sampler_results/episode_reward_mean",
        "env_runner_results/episode_return_mean",
        "episode_return_mean",
    ),
    (STEPS, "num_env_steps_sampled_lifetime", "timesteps_total", "env_runners/num_env_steps_sampled_lifetime"),
)
_SYNONYMS_OF = {name: names for names in _SYNONYMS for name in names}
_SUMMARY = frozenset((*_SYNONYMS_OF, "timestamp"))
_SUMMARY_GROUPS = {
    group: [(name, name.partition("/")[2]) for name in _SUMMARY if name.startswith(f"{group}/")]
    for group in {name.partition("/")[0] for name in _SUMMARY if "/" in name}
}
_NOT_METRICS = ("config", "hist_stats", "pid", "trial_id")
_MAX_DEPTH = 16
_NUMBERS = (int, float)
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")

Value = str | int | float | bool | None


@dataclass
class Results:
    """The numbers of each iteration, by metric. Nested names are joined by `/`, as Tune joins them."""

    rows: dict[int, dict[str, float]] = field(default_factory=dict)

    def metrics(self) -> set[str]:
        return set().union(*self.rows.values())

    def value(self, metric: str, iteration: int | None) -> float:
        """NaN where that iteration did not log the metric. A neighbour's value is never put in its place."""
        row = self.rows.get(iteration, {}) if iteration is not None else {}
        for name in (metric, *_SYNONYMS_OF.get(metric, ())):
            if name in row:
                return row[name]
        return math.nan

    def curve(self, metric: str, against: str = ITERATION) -> tuple[list[float], list[float]]:
        points = [(self.value(against, iteration), self.value(metric, iteration)) for iteration in self.rows]
        finite = [(x, y) for x, y in points if math.isfinite(x) and math.isfinite(y)]
        return [x for x, _ in finite], [y for _, y in finite]


def resolve_metric(wanted: str, logged: Collection[str], subject: str) -> str:
    """The logged metric that the user means: its full name, a synonym, or the end of exactly one name."""
    if any(name in logged for name in (wanted, *_SYNONYMS_OF.get(wanted, ()))):
        return wanted
    endings = sorted(name for name in logged if name.endswith(f"/{wanted}"))
    if len(endings) == 1:
        return endings[0]
    if endings:
        raise StudioError(subject, f"several metrics end in {wanted!r}", f"Name one of: {', '.join(endings[:8])}.")
    near = sorted(logged, key=lambda name: -difflib.SequenceMatcher(None, wanted, name.rpartition("/")[2]).ratio())
    advice = f"The closest are: {', '.join(near[:4])}." if near else "Keep result.json or progress.csv with the trial."
    raise StudioError(subject, f"no trial has logged a metric {wanted!r}", advice)


def read_results(trial: Source, summary_only: bool = False) -> Results:
    """Every metric, or only steps, return and time stamp. Lines that are cut short or damaged are left out.

    result.json comes first. progress.csv has only the columns of its first row, so it lacks later metrics, such as
    the return when no episode ended in the first iteration.
    """
    rows: dict[int, dict[str, float]] = {}
    for name, parse in zip(LOG_FILES, (_json_rows, _csv_rows), strict=True):
        if rows or not (trial / name).is_file():
            continue
        for record in parse((trial / name).read()):
            iteration = record.get(ITERATION)
            if isinstance(iteration, int | float) and abs(iteration) < 2**53:
                entries = _summary(record) if summary_only else flatten(record, skip=_NOT_METRICS)
                # A resumed trial logs some iterations twice, and its checkpoints belong to the later try.
                rows[int(iteration)] = {
                    key: float(value)
                    for key, value in entries.items()
                    if isinstance(value, float) or (type(value) is int and abs(value) < 2**1000)
                }
    return Results(dict(sorted(rows.items())))


def _json_rows(data: bytes) -> Iterator[dict[str, Any]]:
    config = ""
    for line in data.decode(json.detect_encoding(data), errors="replace").replace("\r", "\n").split("\n"):
        with suppress(ValueError, RecursionError):
            # Most of each line is the same config again. Cutting it out makes the scan three times faster.
            if (start := line.find('"config": {') + len('"config": ')) >= len('"config": '):
                if not (config and line.startswith(config, start)):
                    config = line[start : json.JSONDecoder().raw_decode(line, start)[1]]
                line = f"{line[:start]}0{line[start + len(config) :]}"
            if isinstance(record := json.loads(line), dict):
                yield record


def _csv_rows(data: bytes) -> Iterator[dict[str, Any]]:
    text = data.decode(json.detect_encoding(data), errors="replace")
    header = re.search(rf"(?m)^.*\b{ITERATION}\b.*$", text.replace("\r", "\n"))
    if not header:
        return
    delimiter = max(",;\t|", key=header[0].count)  # A spreadsheet may have saved it again.
    csv.field_size_limit(2**31 - 1)  # hist_stats columns list every episode.
    lines = csv.reader(io.StringIO(text[header.start() :], newline=""), delimiter=delimiter, skipinitialspace=True)
    names = [name.strip() for name in next(lines)]
    rows = list(lines)
    if rows and not text.endswith(("\n", "\r")):
        rows[-1][-1] = ""  # Tune ends every line, so this number may have lost its last digits.
    # Decimal commas show in any number that cannot be read as groups of thousands. Group marks are dropped.
    has_commas = any(_DECIMAL_COMMA.fullmatch(cell) for cells in rows[:20] for cell in cells)
    digits = str.maketrans(",", ".", ". \u00a0\u202f") if has_commas else str.maketrans("", "", ", \u00a0\u202f")
    for cells in rows:
        if len(cells) == len(names):
            record = {}
            for name, cell in zip(names, cells, strict=True):
                with suppress(ValueError):
                    record[name] = float(cell.translate(digits))
            yield record


def _summary(record: dict[str, Any]) -> dict[str, Any]:
    found = {name: record[name] for name in record.keys() & _SUMMARY}
    for group in record.keys() & _SUMMARY_GROUPS:
        if isinstance(record[group], dict):
            found.update((name, record[group].get(key)) for name, key in _SUMMARY_GROUPS[group])
    return found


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


def read_hyperparameters(trial: Source) -> dict[str, Value]:
    """params.json, flat. It is empty where that file is missing, or is still being written."""
    with suppress(StudioError, ValueError, RecursionError):
        if isinstance(params := json.loads((trial / "params.json").read()), dict):
            return {key: comparable(value) for key, value in flatten(params).items()}
    return {}


def comparable(value: Any) -> Value:
    """Lists and NaN become text, and objects lose their memory addresses, which differ from trial to trial."""
    if value is None or (isinstance(value, _NUMBERS) and value == value):
        return value
    text = str(value)
    return _ADDRESS.sub("", text) if " at 0x" in text else text


class DifferingKeys:
    """The hyperparameters that are not the same in all the trials seen so far."""

    def __init__(self) -> None:
        self.keys: list[str] = []
        self._first: Mapping[str, Value] = {}

    def add(self, hyperparameters: Mapping[str, Value]) -> None:
        self._first = self._first or hyperparameters
        if hyperparameters:
            different = {key for key, _ in self._first.items() ^ hyperparameters.items()}
            self.keys += sorted(different.difference(self.keys))
