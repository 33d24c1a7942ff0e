"""One value for each trial of a sweep, from a hyperparameter or a metric, to plot against the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.rllib.experiments.metric_names import DONE, PID, RETURN, TIMESTAMP, metric_title
from rlmodel_studio.rllib.experiments.naming import value_text
from rlmodel_studio.rllib.experiments.trials import Trial

_MOST_IN_A_GRID = 6  # So few numbers each get a tick of their own.
_LOG_RATIO = 50  # Settings that span more were most likely drawn on a log scale.


class Quantity(NamedTuple):
    """A hyperparameter, or the last or the highest value of a metric."""

    kind: Literal["setting", "last", "highest"]
    key: str

    @property
    def title(self) -> str:
        if self.kind == "setting":
            return self.key
        return f"{metric_title(self.key)}, {'last' if self.kind == 'last' else 'highest'}"


@dataclass(frozen=True)
class Dimension:
    """A quantity's value in each trial, which is NaN where a trial has none."""

    title: str
    values: Array  # For what is not a number, its place among the categories.
    categories: tuple[str, ...] = ()
    is_log: bool = False

    def text(self, index: int) -> str:
        value = float(self.values[index])
        if math.isnan(value):
            return "none"
        return self.categories[int(value)] if self.categories else value_text(value)


def dimension_of(trials: Sequence[Trial], quantity: Quantity) -> Dimension:
    kind, key = quantity
    if kind != "setting":
        values = np.array(
            [trial.summary.last(key) if kind == "last" else trial.summary.highest(key) for trial in trials]
        )
        return Dimension(quantity.title, np.where(np.abs(values) < 1e150, values, np.nan))
    settings = [trial.hyperparameters.get(key) for trial in trials]
    numbers = [
        float(each)
        for each in settings
        if isinstance(each, int | float) and not isinstance(each, bool) and abs(each) < 1e150
    ]
    if len(numbers) == len(settings) and len(set(numbers)) > _MOST_IN_A_GRID:
        return Dimension(key, np.array(numbers), is_log=min(numbers) > 0 and max(numbers) >= _LOG_RATIO * min(numbers))
    distinct = sorted(
        set(settings), key=lambda each: (0, each, "") if isinstance(each, int | float) else (1, 0, str(each))
    )
    places = {each: place for place, each in enumerate(distinct)}
    return Dimension(key, np.array([places[each] for each in settings], float), tuple(map(value_text, distinct)))


def outcomes_of(trials: Sequence[Trial]) -> list[Quantity]:
    """What the trials can be judged by: the return first, and then each other metric that has been read."""
    read = set[str]().union(*(trial.summary.columns for trial in trials)) - {RETURN, DONE, PID, TIMESTAMP}
    return [Quantity("last", RETURN), Quantity("highest", RETURN), *(Quantity("last", name) for name in sorted(read))]
