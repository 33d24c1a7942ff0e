"""The metrics that a trial logged at each iteration."""

import difflib
import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.experiments.agent_logs import is_agents_run, read_agent_logs
from rlmodel_studio.rllib.experiments.columns import LOGGED_NAN, Columns, Pause
from rlmodel_studio.rllib.experiments.event_files import is_event_file, read_event_files
from rlmodel_studio.rllib.experiments.log_files import is_plain_utf8, read_csv_log, read_json_log, skim_log
from rlmodel_studio.rllib.experiments.metric_names import ITERATION, RETURN, STEPS, common_name, is_main, split_policy

__all__ = ["LOG_FILES", "RETURN", "STEPS", "Results", "read_results", "resolve_metric"]

LOG_FILES = ("result.json", "progress.csv")
LARGE_LOG_BYTES = 2**21  # From here on, a log is worth skimming, and worth reading on from where it ended.
_ENDING_BYTES = 4096
_RENUMBERED = "The event files do not number the iterations, so these are only counted, and match no checkpoint."


class Bookmark(NamedTuple):
    """How far a result.json has been read, and what stood before that place."""

    position: int
    ending: bytes
    extra: frozenset[str] | None


@dataclass(frozen=True, eq=False)
class Results:
    """The numbers of each iteration, by metric. Nested names are joined by `/`, as Tune joins them."""

    columns: dict[str, Array] = field(default_factory=dict)  # NaN where an iteration has no number.
    logged_nan: dict[str, Array] = field(default_factory=dict)  # Where NaN is what was logged, if it ever was.
    names: frozenset[str] = frozenset()  # As they were logged, whether or not they were read.
    flaw: str = ""  # What could not be read.
    is_skimmed: bool = False  # Whether these are only some rows of a large log.
    is_from_events: bool = False
    is_renumbered: bool = False  # Whether the iterations may differ from those of the checkpoints.
    bookmark: Bookmark | None = None
    counts_steps: bool = False  # Whether steps stand for iterations, which Stable-Baselines3 does not count.

    def __len__(self) -> int:
        return len(self.iterations)

    @property
    def iterations(self) -> Array:
        return self.columns.get(ITERATION, np.empty(0))

    @property
    def rows(self) -> list[int]:
        """The iterations that were logged."""
        return list(map(int, self.iterations.tolist()))

    def metrics(self) -> set[str]:
        """The names of all its metrics: those that were logged, and the common ones."""
        return {*self.names, *self.columns}

    def has_yet_to_read(self, metric: str) -> bool:
        """Whether the log holds a metric that was not among those to read."""
        return metric in self.names and metric not in self.columns and common_name(metric) not in self.columns

    def column(self, metric: str) -> Array:
        """A metric at each iteration. A name of any release stands for the same metric in every other."""
        values = self.columns.get(metric, self.columns.get(common_name(metric)))
        return np.full(len(self), np.nan) if values is None else values

    def value(self, metric: str, iteration: int | None) -> float:
        """A metric at a checkpoint's iteration, or NaN. A neighbour's value is never put in its place."""
        if iteration is None or self.is_renumbered or abs(iteration) > 2**53:
            return math.nan
        place = self.iterations.searchsorted(iteration)
        is_logged = place < len(self) and self.iterations[place] == iteration
        return float(self.column(metric)[place]) if is_logged else math.nan

    def last(self, metric: str) -> float:
        """The last number that was logged for a metric, or NaN."""
        values = self.column(metric)
        if len(values) and not math.isnan(values[-1]):
            return float(values[-1])
        values = values[~np.isnan(values)]
        return float(values[-1]) if len(values) else math.nan

    def highest(self, metric: str) -> float:
        return float(np.fmax.reduce(self.column(metric), initial=math.nan))

    def points(self, metric: str, against: str = ITERATION) -> tuple[Array, Array]:
        """The finite points of a metric's curve."""
        xs, ys = self.column(against), self.column(metric)
        is_finite = np.isfinite(xs) & np.isfinite(ys)
        return (xs, ys) if is_finite.all() else (xs[is_finite], ys[is_finite])

    def curve(self, metric: str, against: str = ITERATION) -> tuple[list[float], list[float]]:
        xs, ys = self.points(metric, against)
        return xs.tolist(), ys.tolist()


def resolve_metric(wanted: str, logged: Collection[str], subject: str) -> str:
    """The metric that the user means: by its full name, its name in any release, or the end of exactly one name."""
    if wanted in logged or common_name(wanted) in logged:
        return wanted
    if len(of_policies := [name for name in logged if split_policy(name)[0] == wanted]) == 1:
        return of_policies[0]
    if of_policies:
        advice = f"Name one of: {', '.join(sorted(of_policies)[:8])}."
        raise StudioError(subject, f"several policies have logged {wanted!r}", advice)
    endings = sorted(name for name in logged if name.endswith(f"/{wanted}"))
    if len(endings) == 1:
        return endings[0]
    if endings:
        raise StudioError(subject, f"several metrics end in {wanted!r}", f"Name one of: {', '.join(endings[:8])}.")
    near = sorted(logged, key=lambda name: -difflib.SequenceMatcher(None, wanted, name.rpartition("/")[2]).ratio())
    advice = f"The closest are: {', '.join(near[:4])}." if near else "Keep result.json or progress.csv with the trial."
    raise StudioError(subject, f"no trial has logged a metric {wanted!r}", advice)


def read_results(
    trial: Source,
    summary_only: bool = False,
    extra: frozenset[str] = frozenset(),
    earlier: Results | None = None,
    pause: Pause = lambda: None,
) -> Results:
    """A trial's logged numbers: every metric, or only the main ones and the `extra` ones.

    result.json comes first, and progress.csv fills in where it is missing or damaged. The latter has only the columns
    of its first row, so it lacks later metrics, such as the return when no episode ended in the first iteration.
    Event files come last, since they hold fewer digits and no NaN. What was read `earlier` is not read again.
    """
    if entries := _of_agents_run(trial):
        by_steps, logged, lost = read_agent_logs(trial, entries, pause)
        flaw = f"Left out as damaged: {_counted(lost, 'line', 'its logs')}." if lost else ""
        return Results(*_without_stand_ins(by_steps), _shared(frozenset(logged)), flaw, counts_steps=True)
    kept = frozenset(name for name in extra if not is_main(name)) if summary_only else None
    columns, bookmark, losses = Columns(kept), None, []
    if (file := trial / "result.json").is_file():
        end = read_json_log(file, columns, pause, _take_over(earlier, file, columns))
        if columns.lost:
            losses.append(_counted(columns.lost, "line", file.name))
        elif end >= LARGE_LOG_BYTES and is_plain_utf8(file):
            bookmark = Bookmark(end, file.read(end - _ENDING_BYTES, _ENDING_BYTES), kept)
    found = columns.by_iteration()
    if (losses or not found) and (file := trial / "progress.csv").is_file():
        columns = Columns(kept, columns.names)
        read_csv_log(file, columns, pause)
        losses += [_counted(columns.lost, "line", file.name)] if columns.lost else []
        if found:
            columns.add_block(found)
        found = columns.by_iteration()
    is_numbered, is_from_events = True, False
    if not found and (files := [trial / name for name in trial.names() if is_event_file(name)]):
        columns, is_from_events = Columns(kept), True
        is_numbered = read_event_files([file for file in files if file.is_file()], columns, pause)
        losses += [_counted(columns.lost, "record", "the event files")] if columns.lost else []
        found = columns.by_iteration()
    flaws = [f"Left out as damaged, or without a {ITERATION}: {' and '.join(losses)}."] if losses else []
    flaw = " ".join(flaws if is_numbered else [*flaws, _RENUMBERED])
    return Results(
        *_without_stand_ins(found),
        _shared(frozenset(columns.names)),
        flaw,
        is_from_events=is_from_events,
        is_renumbered=not is_numbered,
        bookmark=bookmark,
    )


def skim_results(trial: Source, extra: frozenset[str]) -> Results | None:
    """Some rows of a large log, which give the shape of its curves at once. None if it is as well read whole."""
    file = next((trial / name for name in LOG_FILES if (trial / name).is_file()), None)
    if file is None or file.size() < LARGE_LOG_BYTES or _of_agents_run(trial):
        return None
    skim_log(file, columns := Columns(extra))
    found = columns.by_iteration()
    return Results(*_without_stand_ins(found), _shared(frozenset(columns.names)), is_skimmed=True) if found else None


def _of_agents_run(trial: Source) -> list[Source]:
    """What a folder holds, if it is a run of Stable-Baselines3."""
    entries = [] if (trial / LOG_FILES[0]).is_file() or not trial.is_dir() else trial.children()
    return entries if is_agents_run(entries) else []


def _take_over(earlier: Results | None, file: Source, columns: Columns) -> int:
    """Gives the columns what was read earlier, if the file has only grown since. Returns where to read on."""
    if earlier is None or (mark := earlier.bookmark) is None or mark.extra != columns.extra:
        return 0
    if file.size() < mark.position or file.read(mark.position - _ENDING_BYTES, _ENDING_BYTES) != mark.ending:
        return 0
    marked = {name: np.where(places, LOGGED_NAN, earlier.columns[name]) for name, places in earlier.logged_nan.items()}
    columns.add_block(earlier.columns | marked)
    columns.names |= earlier.names
    return mark.position


def _without_stand_ins(columns: dict[str, Array]) -> tuple[dict[str, Array], dict[str, Array]]:
    """The columns with NaN where that was logged, and those places."""
    logged_nan = {name: places for name, values in columns.items() if (places := values == LOGGED_NAN).any()}
    return columns | {name: np.where(at, np.nan, columns[name]) for name, at in logged_nan.items()}, logged_nan


@lru_cache(maxsize=64)
def _shared(names: frozenset[str]) -> frozenset[str]:
    """One copy of a set of names, for the thousand trials that have it."""
    return names


def _counted(count: int, noun: str, where: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'} of {where}"
