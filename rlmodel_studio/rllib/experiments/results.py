"""The metrics that a trial logged at each iteration."""

import difflib
import json
import math
from collections.abc import Collection
from dataclasses import dataclass, field

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.experiments.log_files import ITERATION, csv_records, json_records

STEPS, RETURN, TIME = "steps", "return", "time_total_s"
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
_LARGEST_INTEGER = 2**1000  # that float() takes, with room to spare
_SYNONYMS_OF = {name: names for names in _SYNONYMS for name in names}
_SUMMARY = frozenset((*_SYNONYMS_OF, ITERATION, "timestamp"))


@dataclass
class Results:
    """The numbers of each iteration, by metric. Nested names are joined by `/`, as Tune joins them."""

    rows: dict[int, dict[str, float]] = field(default_factory=dict)
    flaw: str = ""  # What could not be read.

    def metrics(self) -> set[str]:
        return set().union(*self.rows.values())

    def value(self, metric: str, iteration: int | None) -> float:
        """A metric at one iteration; NaN where that did not log it. A neighbour's value is never put in its place."""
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
    """A trial's logged numbers: every metric, or only steps, return and time stamp.

    result.json comes first, and progress.csv fills in where it is missing or damaged. The latter has only the columns
    of its first row, so it lacks later metrics, such as the return when no episode ended in the first iteration.
    """
    rows: dict[int, dict[str, float]] = {}
    flaws: list[str] = []
    for name in LOG_FILES:
        if (rows and not flaws) or not (trial / name).is_file():
            continue
        found, lost = _read_log(trial / name, _SUMMARY if summary_only else None)
        rows = found | rows
        if lost:
            flaws.append(f"{lost:,} {'line' if lost == 1 else 'lines'} of {name}")
    flaw = f"Left out as damaged, or without a {ITERATION}: {' and '.join(flaws)}." if flaws else ""
    return Results(dict(sorted(rows.items())), flaw)


def _read_log(file: Source, only: frozenset[str] | None) -> tuple[dict[int, dict[str, float]], int]:
    """One log's numbers by iteration, and how many of its lines were left out."""
    data = file.read()
    text = data.decode(json.detect_encoding(data), errors="replace")
    records = json_records(text, only) if file.name.endswith(".json") else csv_records(text)
    rows, lost = {}, 0
    for record in records:
        if record and isinstance(iteration := record.get(ITERATION), int | float) and abs(iteration) < 2**53:
            # A resumed trial logs some iterations twice, and its checkpoints belong to the later try.
            rows[int(iteration)] = {
                key: float(value)
                for key, value in record.items()
                if (isinstance(value, float) or (type(value) is int and abs(value) < _LARGEST_INTEGER))
                and (only is None or key in only)
            }
        else:
            lost += 1
    return rows, lost
