"""How a trial's return has moved, measured against the luck of single episodes."""

from dataclasses import dataclass

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.rllib.experiments import metric_names as names
from rlmodel_studio.rllib.experiments.results import Results

LEAST_ROWS = 10  # Before a curve can be said to go nowhere.
CLEAR_SHARE = 0.1  # Of the range of the first episodes' returns, which makes it about half their deviation.
LOST_SHARE, KEPT_SHARE = 2 / 3, 0.8  # Of the gain: lost in a collapse, and still there before it.
_LEAST_ROWS_FOR_A_TREND, _LEAST_WINDOW, _WINDOWS = 5, 3, 20


@dataclass(frozen=True)
class ReturnTrend:
    """The return at the start, at its best and at the end. Each is a median of several iterations."""

    start: float
    peak: float
    end: float
    has_risen: bool
    fell_at: float | None  # The iteration at which a collapse began, if it ended in one.
    rows_of_learning: int  # Those since the first update.
    is_near_best_episode: bool


def return_trend(log: Results) -> ReturnTrend | None:
    """None if too few iterations have a return."""
    iterations, returns = log.points(names.RETURN)
    if len(returns) < _LEAST_ROWS_FOR_A_TREND:
        return None
    window = _window(len(returns))
    levels = np.median(np.lib.stride_tricks.sliding_window_view(returns, window)[:: max(window // 4, 1)], axis=1)
    start, end = float(np.median(returns[:_LEAST_WINDOW])), ending(returns)
    peak = max(float(levels.max()), start, end)
    clear = _clear_change(log, returns, start)
    gain, loss = peak - start, peak - end
    # Without a gain, as after a warm start, only a fall far beyond luck is a collapse.
    has_collapsed = loss >= LOST_SHARE * gain if gain > 2 * clear else loss > 5 * clear > 0
    fell_at = None
    if has_collapsed:
        still_good = np.flatnonzero(returns[:-1] >= peak - (1 - KEPT_SHARE) * (gain if gain > 2 * clear else loss))
        fell_at = float(iterations[still_good[-1] + 1 if len(still_good) else 0])
    # Off-policy runs often dip before they climb.
    is_climbing_back = end - float(levels.min()) > 2 * clear and end > start
    has_risen = end - start > clear or gain > 2 * clear or is_climbing_back
    is_near_best = not log.highest(names.HIGHEST_RETURN) - end > max(clear, CLEAR_SHARE * gain)
    rows_of_learning = int((iterations >= _first_update(log)).sum())
    return ReturnTrend(start, peak, end, has_risen, fell_at, rows_of_learning, is_near_best)


def ending(values: Array) -> float:
    """Where a curve has come to: the median of its last twentieth, or of its last three values."""
    return float(np.median(values[-_window(len(values)) :]))


def _window(count: int) -> int:
    return max(_LEAST_WINDOW, count // _WINDOWS)


def _clear_change(log: Results, returns: Array, start: float) -> float:
    """The least change of the mean return that is more than luck."""
    ranges = log.column(names.HIGHEST_RETURN) - log.column(names.LOWEST_RETURN)
    ranges = ranges[np.isfinite(ranges)][:LEAST_ROWS]
    steps = np.diff(returns)
    jitter = float(np.median(np.abs(steps - np.median(steps))))
    if len(ranges) and ranges.max() > 0:
        return max(CLEAR_SHARE * float(np.median(ranges[ranges > 0][:_LEAST_WINDOW])), min(jitter, float(ranges.max())))
    return max(3 * jitter, 0.05 * abs(start))


def _first_update(log: Results) -> float:
    """The first iteration that logged a loss. DQN and SAC only collect steps before it."""
    firsts = [xs[0] for name in log.columns if names.is_learners(name) and len(xs := log.points(name)[0])]
    return float(min(firsts, default=0))
