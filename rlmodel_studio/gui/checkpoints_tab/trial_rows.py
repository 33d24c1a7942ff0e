"""The rows of a trial and its checkpoints. They are built on the thread that scans."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rlmodel_studio.gui.widgets.rows import Cell, FormattedNumber, Row

if TYPE_CHECKING:
    from rlmodel_studio.rllib.experiments.saved import SavedCheckpoint
    from rlmodel_studio.rllib.experiments.trials import IterationStats, Trial

HEADERS = ("Name", "Iteration", "Steps", "Return", "Size", "Date")
# Each unit's bytes, name and decimal places, from the largest down.
_SIZE_UNITS = ((10**12, "TB", 1), (10**9, "GB", 1), (10**6, "MB", 1), (10**3, "kB", 0))


@dataclass(frozen=True)
class TreeEntry:
    """What a row stands for: a trial, or one of its checkpoints."""

    trial: Trial
    saved: SavedCheckpoint | None = None

    @property
    def checkpoint(self) -> SavedCheckpoint | None:
        """The checkpoint that the row means, which for a trial is its latest."""
        return self.saved or next(reversed(self.trial.complete_checkpoints), None)


def trial_row(trial: Trial, with_sizes: bool) -> Row:
    children = []
    for saved in trial.checkpoints:
        name = saved.source.name if saved.is_complete else f"{saved.source.name} (unfinished)"
        cells = _cells(name, trial.stats_at(saved), saved.size if with_sizes else None)
        children.append(Row(cells, TreeEntry(trial, saved), is_dim=not saved.is_complete))
    size = sum(saved.size for saved in trial.checkpoints) if with_sizes else None
    tip = f"{trial.source}\n{trial.summary.flaw}".strip()
    return Row(_cells(trial.source.name, trial.stats_at(), size), TreeEntry(trial), children, tip=tip)


def _cells(name: str, stats: IterationStats, size: int | None) -> list[Cell]:
    date = ""
    with suppress(ValueError, OverflowError, OSError):
        date = time.strftime("%Y-%m-%d %H:%M", time.localtime(stats.time))
    return [name, stats.iteration, stats.steps, stats.episode_return, None if size is None else _size(size), date]


def _size(count: int) -> FormattedNumber:
    for unit, name, places in _SIZE_UNITS:
        if count >= unit:
            return FormattedNumber(f"{count / unit:.{places}f} {name}", count)
    return FormattedNumber(f"{count} B", count)
