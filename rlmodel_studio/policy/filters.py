"""The step that standardises an observation with the statistics that a filter gathered in training."""

from dataclasses import dataclass

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.tracing import FLOAT, ShapeError, Tensor
from rlmodel_studio.policy.encoding import wrapped
from rlmodel_studio.policy.history import Past
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.spaces.model import Discrete, Leaf, MultiDiscrete, Space
from rlmodel_studio.spaces.structure import Path, leaves

_EXACT_IN_FLOAT32 = 2**23


@dataclass(frozen=True)
class RunningStats:
    """The count, mean and spread of all the values that one array has had."""

    count: int
    mean: Array
    squared_deviations: Array  # their sum; some releases call it `std_array`
    zero_until_two: bool = False  # the variance of a single sample is 0, not its square

    @property
    def deviation(self) -> Array:
        if self.count > 1:
            return np.asarray(np.sqrt(np.maximum(self.squared_deviations, 0) / (self.count - 1)))
        return np.asarray(np.zeros_like(self.mean) if self.zero_until_two else np.abs(self.mean))


@dataclass(frozen=True)
class FilterState:
    """A filter's state: one set of statistics, or one per leaf of a nested observation."""

    stats: tuple[RunningStats, ...]
    subtract_mean: bool = True
    divide_by_std: bool = True
    clip: float | None = None

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(part.mean).all() and np.isfinite(part.deviation).all() for part in self.stats)


@dataclass(frozen=True)
class Normalize:
    """Subtracts the mean and divides by the deviation."""

    state: FilterState
    epsilon: float
    keeps_dtype: bool  # the result is cast back, which truncates integer observations and rounds float16 ones
    only: tuple[Path, ...] | None = None  # the leaves that it changes, unless that is all
    name: str = "filter"

    def leaves_of(self, space: Space) -> list[tuple[Path, Leaf]]:
        """The leaves that its statistics are for, in their order."""
        return [(path, leaf) for path, leaf in leaves(space) if self.only is None or path in self.only]

    def apply(self, seen: Observed, past: Past) -> Observed:
        return _normalize(seen, self)


def _normalize(seen: Observed, step: Normalize) -> Observed:
    found = step.leaves_of(seen.space)
    if len(found) != len(step.state.stats):
        raise ShapeError(f"its filter has statistics for {len(step.state.stats)} arrays, but gets {len(found)}")
    values = dict(seen.values)
    for (path, leaf), stats in zip(found, step.state.stats, strict=True):
        if isinstance(leaf, Discrete | MultiDiscrete) and not stats.count:
            continue
        with values[path].tracer.layer(Label(step.name, config_key="observation_filter"), "MeanStdFilter"):
            values[path] = _standardised(values[path], stats, step)
            if step.keeps_dtype:
                values[path] = _as_held_in(values[path], leaf.dtype)
    return Observed(seen.space, values, seen.joined)


def _standardised(x: Tensor, stats: RunningStats, step: Normalize) -> Tensor:
    if stats.mean.shape != x.shape[1:]:
        raise ShapeError(f"the statistics have shape {stats.mean.shape}, but the observation has {x.shape[1:]}")
    state = step.state
    if state.subtract_mean:
        x = _centred(x, stats.mean)
    x = x.cast() / (stats.deviation + step.epsilon) if state.divide_by_std else x.cast()
    return x.clip(-state.clip, state.clip) if state.clip else x


def _as_held_in(x: Tensor, dtype: np.dtype[np.generic]) -> Tensor:
    """The values, still as floats, that an array of this type keeps of them."""
    if dtype == np.float16:
        return x.cast(dtype).cast()
    if dtype.kind == "f":
        return x
    x = x.apply("relu").apply("floor") - (x * -1.0).apply("relu").apply("floor")
    return wrapped(x, dtype)


def _centred(x: Tensor, mean: Array) -> Tensor:
    """The difference from the mean. Training took it in float64, and a tiny deviation magnifies every lost digit."""
    if x.dtype == np.float64:
        return x - mean
    if x.dtype.kind in "iu" and np.abs(mean).max(initial=0) > _EXACT_IN_FLOAT32:
        whole = np.rint(mean).astype(np.int64)
        return (x.cast(np.int64) - whole).cast() - (mean - whole)
    coarse = mean.astype(FLOAT)
    return x.cast() - coarse - (mean - coarse)
