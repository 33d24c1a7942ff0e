"""The rows of a trial and its checkpoints. What takes time in them is worked out on the thread that scans."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from rlmodel_studio.files.sizes import size_text
from rlmodel_studio.gui.widgets.rows import Cell, FormattedNumber, Row, text_of
from rlmodel_studio.workflows.experiments import DEFAULT_METRIC, diagnose
from rlmodel_studio.workflows.inspect import time_ago

if TYPE_CHECKING:
    from rlmodel_studio.rllib.experiments.diagnosis import Diagnosis
    from rlmodel_studio.rllib.experiments.saved import SavedCheckpoint
    from rlmodel_studio.rllib.experiments.trials import IterationStats, Trial

HEADERS = ("Name", "Status", "Findings", "Iteration", "Steps", "Return", "Best", "Updated", "Size", "Date")
STATUS, FINDINGS, UPDATED = (HEADERS.index(name) for name in ("Status", "Findings", "Updated"))


class Column(NamedTuple):
    """A column of the table: one of the HEADERS, a hyperparameter, or a metric."""

    kind: Literal["fact", "setting", "metric"]
    key: str


@dataclass(frozen=True)
class TreeEntry:
    """What a row stands for: a trial, or one of its checkpoints."""

    trial: Trial
    saved: SavedCheckpoint | None = None

    @property
    def checkpoint(self) -> SavedCheckpoint | None:
        """The checkpoint that the row means, which for a trial is its latest."""
        return self.saved or next(reversed(self.trial.complete_checkpoints), None)

    def cell(self, column: Column) -> Cell:
        """Its value of a hyperparameter or a metric."""
        if column.kind == "setting":
            return None if self.saved else self.trial.hyperparameters.get(column.key)
        log = self.trial.summary
        return log.value(column.key, self.saved.iteration) if self.saved else log.last(column.key)


@dataclass(eq=False)
class TrialRow(Row):
    """The row of a trial, which a search also finds by the name of its folder."""

    diagnosis: Diagnosis | None = field(default=None, kw_only=True)

    @cached_property
    def words(self) -> str:
        return "\t".join([*map(text_of, self.cells), self.value.trial.source.name]).casefold()

    @property
    def name(self) -> str:
        return text_of(self.cells[0])

    def cells_for(self, name: str, more: Sequence[Column]) -> list[Cell]:
        """Its cells under this name, as of now, with `more` columns after the HEADERS."""
        cells = [*self.cells[: len(HEADERS)], *map(self.value.cell, more)]
        cells[0], cells[UPDATED] = name, self.age()
        return cells

    def age(self) -> Cell:
        """How long ago the trial logged its last row."""
        seconds = time.time() - self.value.trial.last_row_at
        return FormattedNumber(time_ago(seconds), seconds) if math.isfinite(seconds) else None


def trial_row(trial: Trial, with_sizes: bool) -> TrialRow:
    children = []
    for saved in trial.checkpoints:
        name = saved.source.name if saved.is_complete else f"{saved.source.name} (unfinished)"
        cells = _cells(name, None, None, trial.stats_at(saved), None, saved.size if with_sizes else None)
        children.append(Row(cells, TreeEntry(trial, saved), is_dim=not saved.is_complete))
    size = sum(saved.size for saved in trial.checkpoints) if with_sizes and trial.checkpoints else None
    diagnosis, log = diagnose(trial), trial.summary
    found = ", ".join(finding.title for finding in diagnosis.findings)
    best = None if log.is_skimmed else log.highest(DEFAULT_METRIC)
    cells = _cells(trial.source.name, trial.status.state, found, trial.stats_at(), best, size)
    tip = f"{trial.source}\n{log.flaw}".strip()
    return TrialRow(cells, TreeEntry(trial), children, tip=tip, diagnosis=diagnosis)


def _cells(name: str, status: Cell, found: Cell, stats: IterationStats, best: Cell, size: int | None) -> list[Cell]:
    date = ""
    with suppress(ValueError, OverflowError, OSError):
        date = time.strftime("%Y-%m-%d %H:%M", time.localtime(stats.time))
    numbers = stats.iteration, stats.steps, stats.episode_return, best
    return [name, status, found, *numbers, None, None if size is None else FormattedNumber(size_text(size), size), date]
