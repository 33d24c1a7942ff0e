"""The learning curves of trials and of groups of trials, and the way from a point on one to a checkpoint."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.rllib.experiments import metric_names as names
from rlmodel_studio.rllib.experiments.metric_names import common_name, metric_title, of_policy, split_policy
from rlmodel_studio.rllib.experiments.saved import SavedCheckpoint
from rlmodel_studio.rllib.experiments.trials import Trial

__all__ = [
    "Curve",
    "checkpoint_places",
    "common_name",
    "curve_of",
    "default_metrics",
    "extent",
    "metric_title",
    "nearest_trial",
    "policies_of",
    "smoothed",
]

# Each algorithm logs only some of these: PPO and IMPALA the first five, DQN and SAC most of the others.
_OF_EACH_POLICY = (
    names.ENTROPY,
    names.KL,
    names.POLICY_LOSS,
    names.VALUE_LOSS,
    names.EXPLAINED_VARIANCE,
    names.Q_LOSS,
    names.Q_MEAN,
    names.TD_ERROR,
    names.ALPHA,
)
_LARGEST_VALUE = 1e150  # Its square, and any sum of such values, is finite.


@dataclass(frozen=True)
class Curve:
    """The points of a metric, in the order of their xs."""

    xs: Array
    ys: Array
    unsmoothed: Array | None = None
    band: tuple[Array, Array] | None = None  # Of a group: the lowest and the highest of its trials.

    def at(self, x: float) -> tuple[float, float] | None:
        """The logged point that is nearest to x, or None well beyond the curve's ends."""
        if not len(self.xs):
            return None
        margin = (self.xs[-1] - self.xs[0]) / max(len(self.xs) - 1, 1) / 2 or 0.5
        if not self.xs[0] - margin <= x <= self.xs[-1] + margin:
            return None
        after = min(int(self.xs.searchsorted(x)), len(self.xs) - 1)
        place = after - 1 if after and x - self.xs[after - 1] < self.xs[after] - x else after
        return float(self.xs[place]), float(self.ys[place])


def policies_of(trials: Sequence[Trial]) -> list[str]:
    """The ids of the policies that have metrics. That of the default policy is empty."""
    columns = set[str]().union(*(trial.summary.columns for trial in trials))
    return sorted({policy for name in columns if (policy := split_policy(name)[1]) or names.is_learners(name)})


def default_metrics(trials: Sequence[Trial], policies: Sequence[str]) -> list[str]:
    """The metrics to chart at first: those of the main ones that these trials' algorithms log for these policies."""
    columns = set[str]().union(*(trial.summary.columns for trial in trials))
    wanted = [names.RETURN, names.EVALUATION_RETURN, names.LENGTH]
    wanted += [of_policy(name, policy) for name in (names.RETURN, *_OF_EACH_POLICY) for policy in policies]
    if found := [name for name in dict.fromkeys(wanted) if name in columns]:
        return found
    # A log that is not RLlib's has none of them.
    logged = set[str]().union(*{trial.summary.names for trial in trials})
    return sorted(name for name in logged if not names.is_main(common_name(name)))[:6] or [names.RETURN]


def extent(trials: Sequence[Trial], against: str) -> tuple[float, float]:
    """The range of an axis that holds all that these trials have logged."""
    columns = [xs for trial in trials if len(xs := trial.summary.column(against))]
    columns = [xs for each in columns if len(xs := each[np.abs(each) < _LARGEST_VALUE])]
    low, high = min((xs.min() for xs in columns), default=0), max((xs.max() for xs in columns), default=1)
    return (float(low), float(high)) if low < high else (max(low - 1, 0) if low >= 0 else low - 1, high + 1)


def curve_of(trials: Sequence[Trial], metric: str, against: str, smoothing: float) -> Curve:
    """The curve of one trial; or of several, their mean and band. Each counts for as far as it has come."""
    members = [points for trial in trials if len((points := _points(trial, metric, against))[0])]
    if not members:
        return Curve(np.empty(0), np.empty(0))
    if len(members) == 1:
        xs, ys = members[0]
        return Curve(xs, smoothed(ys, smoothing), ys if smoothing else None)
    grid = max((xs for xs, _ in members), key=lambda xs: xs[-1])
    grid = np.union1d(grid, [xs[0] for xs, _ in members])
    table = np.array([np.interp(grid, xs, smoothed(ys, smoothing), np.nan, np.nan) for xs, ys in members])
    return Curve(grid, np.nanmean(table, 0), band=(np.nanmin(table, 0), np.nanmax(table, 0)))


def smoothed(values: Array, weight: float) -> Array:
    """An exponential moving average, corrected so that its start does not lean towards zero."""
    if not weight:
        return values
    totals, reach = values.copy(), 1
    while reach < len(values) and weight**reach > 0:  # Each round doubles how far back the totals reach.
        totals[reach:] += weight**reach * totals[:-reach]
        reach *= 2
    masses = np.full(len(values), 1 / (1 - weight))
    early = min(len(values), math.ceil(-40 / math.log(weight)))  # After these, the mass is complete.
    masses[:early] *= 1 - weight ** np.arange(1, early + 1)
    return np.asarray(totals / masses)


def nearest_trial(trials: Sequence[Trial], metric: str, against: str, x: float, y: float) -> Trial:
    """The trial of a group whose own curve passes nearest to a point."""

    def distance(trial: Trial) -> float:
        point = curve_of([trial], metric, against, 0).at(x)
        return abs(point[1] - y) if point else math.inf

    return min(trials, key=distance)


def checkpoint_places(trial: Trial, against: str) -> list[tuple[float, SavedCheckpoint]]:
    """Where a trial's checkpoints lie on an axis. Those that the log gives no place are left out."""
    log, saved = trial.summary, [each for each in trial.complete_checkpoints if each.iteration is not None]
    if log.is_renumbered:
        return []
    places = [
        float(each.iteration or 0) if against == names.ITERATION else log.value(against, each.iteration)
        for each in saved
    ]
    return [(place, each) for place, each in zip(places, saved, strict=True) if math.isfinite(place)]


def _points(trial: Trial, metric: str, against: str) -> tuple[Array, Array]:
    xs, ys = trial.summary.points(metric, against)
    if (xs[1:] < xs[:-1]).any():
        order = xs.argsort(kind="stable")
        xs, ys = xs[order], ys[order]
    return xs, ys.clip(-_LARGEST_VALUE, _LARGEST_VALUE) if np.abs(ys).max(initial=0) > _LARGEST_VALUE else ys
