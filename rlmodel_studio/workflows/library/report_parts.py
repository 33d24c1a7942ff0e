"""The parts of a report, as plain data for its templates. None holds a path of this machine."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rlmodel_studio.errors import StudioError, without_credentials
from rlmodel_studio.policy.provenance import RAY
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.experiments.groups import varied_keys
from rlmodel_studio.rllib.experiments.hyperparameters import comparable
from rlmodel_studio.rllib.experiments.log_files import flatten
from rlmodel_studio.rllib.experiments.results import RETURN, Results
from rlmodel_studio.rllib.experiments.trials import Trial
from rlmodel_studio.rllib.releases.tables import releases_near

WIDTH, HEIGHT = 520, 220  # of a chart's plotting area
_MOST_POINTS = 600
_MOST_KEYS = 12
_LONGEST_VALUE = 200
_SECRET = re.compile(r"secret|passw|credential|(api|access|private|auth)[_-]?key|token(?!s|iz)", re.IGNORECASE)
_FOLDERS = re.compile(r"""(?<![\w:/.])(?:[A-Za-z]:[\\/]|~?/)(?:[^\s'",:/\\]+[/\\])+""")


class Line(NamedTuple):
    """One trial's curve."""

    name: str
    shade: int  # which of the page's colours it has
    points: str  # as SVG takes them


@dataclass(frozen=True)
class Chart:
    """One metric against the iteration, in the coordinates of the picture."""

    title: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    mark: tuple[float, float] | None  # of the checkpoint that the report is on


def chart(title: str, metric: str, logs: Mapping[str, Results], marked: tuple[str, int | None] | None) -> Chart | None:
    """The curves of these trials, by name. None if none has logged the metric."""
    curves = {name: np.array(results.curve(metric), float) for name, results in logs.items()}
    drawn = [curve for curve in curves.values() if curve.size]
    if not drawn:
        return None
    x_axis = _Axis(min(curve[0].min() for curve in drawn), max(curve[0].max() for curve in drawn), least_step=1)
    y_axis = _Axis(min(curve[1].min() for curve in drawn), max(curve[1].max() for curve in drawn))

    def place(x: float, y: float) -> tuple[float, float]:
        return round(x_axis.share(x) * WIDTH, 1), round((1 - y_axis.share(y)) * HEIGHT, 1)

    lines = []
    for shade, (name, curve) in enumerate(curves.items()):
        if curve.size:
            points = ["{},{}".format(*place(x, y)) for x, y in _thinned(curve).T]
            lines.append(Line(name, shade, " ".join(points if len(points) > 1 else points * 2)))
    value = logs[marked[0]].value(metric, marked[1]) if marked and marked[0] in logs else math.nan
    mark = place(marked[1] or 0, value) if marked and math.isfinite(value) else None
    x_ticks = [(place(tick, y_axis.low)[0], number_text(tick)) for tick in x_axis.ticks]
    return Chart(
        title, lines, x_ticks, [(place(x_axis.low, tick)[1], number_text(tick)) for tick in y_axis.ticks], mark
    )


class _Axis:
    """A range that ends on round numbers."""

    def __init__(self, low: float, high: float, least_step: float = 0) -> None:
        low, high = max(float(low), -1e300), min(float(high), 1e300)
        rough = max((high - low) / 5, abs(high) * 1e-4, least_step, 1e-12 if high != low else 0.2)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first, last = math.floor(low / step), math.ceil(high / step)
        self.ticks = [number * step for number in range(first, max(last, first + 1) + 1)]
        self.low, self.high = self.ticks[0], self.ticks[-1]

    def share(self, value: float) -> float:
        return float((value - self.low) / (self.high - self.low))


def _thinned(curve: Any) -> Any:
    """A long curve's lowest and highest point of each stretch, so that no spike is lost."""
    count = curve.shape[1]
    if count <= _MOST_POINTS:
        return curve
    stretches = np.array_split(np.arange(count), _MOST_POINTS // 2)
    kept = {each[pick(curve[1][each])] for each in stretches for pick in (np.argmin, np.argmax)}
    return curve[:, sorted({0, *kept, count - 1})]


def number_text(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e15 else f"{value + 0:.5g}"


def shareable(text: object) -> str:
    """Text from a file or an error, without the folders of a path or the secret in an address."""
    return _FOLDERS.sub("…/", without_credentials(str(text)))


def setting_text(key: str, value: object) -> str:
    if _SECRET.search(key) and not isinstance(value, bool | None):
        return "(left out)"
    text = shareable(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


def differing_keys(trials: Sequence[Trial]) -> list[str]:
    return varied_keys(trials)[:_MOST_KEYS]


def best_return(trial: Trial) -> float:
    """The highest return that was logged at one of its checkpoints, or NaN."""
    values = (trial.summary.value(RETURN, saved.iteration) for saved in trial.complete_checkpoints)
    return max(filter(math.isfinite, values), default=math.nan)


def changed_settings(checkpoint: Checkpoint) -> tuple[str | None, list[tuple[str, str, str]]]:
    """The release whose defaults are compared with, and each setting that differs: its key, its value, the default.

    Where the release is not known, no defaults are, and every plain setting is listed.
    """
    release, defaults = None, {}
    with suppress(StudioError, IndexError):
        table = releases_near(checkpoint.release or "")[0]
        if checkpoint.library == RAY and checkpoint.algorithm in table.algorithm_names:
            release, defaults = table.name, flatten(table.algorithm(checkpoint.algorithm).defaults)
    rows = []
    for key, value in sorted(flatten(checkpoint.config).items()):
        is_own = key.startswith(("env_config/", "_model_config/")) or release is None
        if key in defaults and _is_plain(defaults[key]):
            is_own = _is_plain(value) and comparable(_as_list(value)) != comparable(defaults[key])
        if is_own and _is_plain(value):
            default = setting_text(key, defaults[key]) if key in defaults else ""
            rows.append((key, setting_text(key, _as_list(value)), default))
    return release, rows


def _as_list(value: object) -> object:
    return [_as_list(item) for item in value] if isinstance(value, list | tuple) else value


def _is_plain(value: object) -> bool:
    """Whether it is a value that a user writes, and not the description of a class or an object."""
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | None) or (isinstance(value, str) and not value.startswith("<"))
