"""Groups the trials of a sweep by their hyperparameters, so that seeds can be averaged."""

import difflib
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.experiments.hyperparameters import Hyperparameter
from rlmodel_studio.rllib.experiments.metric_names import RETURN
from rlmodel_studio.rllib.experiments.naming import (
    by_experiment,
    differing_keys,
    experiment_titles,
    is_seed,
    setting_text,
    short_keys,
    telling_keys,
)
from rlmodel_studio.rllib.experiments.trials import Trial


class Spread(NamedTuple):
    """A number over the trials of a group that have it. What too few trials cannot give is NaN."""

    mean: float = math.nan
    deviation: float = math.nan
    lowest: float = math.nan
    highest: float = math.nan


@dataclass(frozen=True)
class Group:
    """The trials of one experiment that have some settings in common."""

    name: str
    settings: dict[str, Hyperparameter]
    trials: tuple[Trial, ...]

    def spread(self, metric: str, highest: bool = False) -> Spread:
        """Of each trial's last value of a metric, or of its highest."""
        values = [trial.summary.highest(metric) if highest else trial.summary.last(metric) for trial in self.trials]
        values = [value for value in values if abs(value) < 1e150]
        if not values:
            return Spread()
        deviation = statistics.stdev(values) if len(values) > 1 else math.nan
        return Spread(statistics.fmean(values), deviation, min(values), max(values))


def group_trials(trials: Sequence[Trial], keys: Sequence[str]) -> list[Group]:
    """The groups with equal values of these keys, the highest mean of the last return first.

    Experiments are kept apart, since they may differ in what no setting shows, unless a key differs between them only.
    """
    experiments = by_experiment(trials)
    varies_within = any(
        len({trial.hyperparameters.get(key) for trial in siblings}) > 1
        for siblings in experiments.values()
        for key in keys
    )
    is_split = len(experiments) > 1 and (varies_within or not keys)
    members: dict[tuple[Hyperparameter, ...], list[Trial]] = defaultdict(list)
    for trial in trials:
        members[(str(trial.experiment) if is_split else "", *map(trial.hyperparameters.get, keys))].append(trial)
    titles = experiment_titles([siblings[0].experiment for siblings in experiments.values()])
    taken = Counter[str]()
    labels, groups = short_keys(_splitting(keys, trials)), []
    for (_, *values), found in members.items():
        settings = dict(zip(keys, values, strict=True))
        parts = [setting_text(label, settings[key]) for key, label in labels.items()]
        name = " ".join([titles[str(found[0].experiment)], *parts] if is_split or not keys else parts)
        taken[name] += 1  # Values that differ may read alike.
        groups.append(Group(name if taken[name] == 1 else f"{name} ({taken[name]})", settings, tuple(found)))

    def mean_return(group: Group) -> float:
        mean = group.spread(RETURN).mean
        return -math.inf if math.isnan(mean) else mean

    return sorted(groups, key=mean_return, reverse=True)


def _splitting(keys: Sequence[str], trials: Sequence[Trial]) -> list[str]:
    """The keys that each tell some trials apart which those before it do not; or else the first."""
    kept: list[str] = []
    count = 1
    for key in keys:
        if count == len(trials):
            break
        found = len({tuple(map(trial.hyperparameters.get, (*kept, key))) for trial in trials})
        if found > count:
            kept, count = [*kept, key], found
    return kept or list(keys[:1])


def varied_keys(trials: Sequence[Trial]) -> list[str]:
    """The hyperparameters that differ within an experiment."""
    keys = dict.fromkeys(key for siblings in by_experiment(trials).values() for key in differing_keys(siblings))
    return telling_keys(keys, trials)


def repeated_keys(trials: Sequence[Trial], varied: Sequence[str]) -> list[str]:
    """The varied hyperparameters other than the seed, if some trials differ in none of them; or else none."""
    keys = [key for key in varied if not is_seed(key)]
    settings = {(str(trial.experiment), *map(trial.hyperparameters.get, keys)) for trial in trials}
    return keys if len(settings) < len(trials) else []


def find_key(wanted: str, known: Sequence[str]) -> str | None:
    """The hyperparameter with this name, or the least nested of those that end with it."""
    found = [key for key in known if f"/{key}".casefold().endswith(f"/{wanted}".casefold())]
    return min(found, key=lambda key: key.count("/"), default=None)


def resolve_keys(wanted: Sequence[str], trials: Sequence[Trial]) -> list[str]:
    known = list(dict.fromkeys(key for trial in trials for key in trial.hyperparameters))
    varied, keys = varied_keys(trials), []
    for name in (name.strip() for each in wanted for name in each.split(",")):
        if (key := name if name in known else find_key(name, varied) or find_key(name, known)) is None:
            near = difflib.get_close_matches(name, known, 3) or varied[:8]
            advice = f"Perhaps you mean: {', '.join(near)}." if near else "Keep params.json with each trial."
            raise StudioError(name, "no trial has a hyperparameter of this name", advice)
        keys.append(key)
    return list(dict.fromkeys(keys))
