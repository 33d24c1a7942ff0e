"""Reads MeanStdFilter statistics, which each release stores under other names."""

from typing import Any

import numpy as np

from rlmodel_studio.files.arrays import decoded_array
from rlmodel_studio.files.records import DamagedData, fields
from rlmodel_studio.policy.filters import FilterState, RunningStats

_MAX_DEPTH = 32


def filter_state(value: Any) -> FilterState | None:
    """The statistics in a filter object or a connector's state; None where there are none, as in a NoFilter."""
    data = fields(value)
    stored = data.get("running_stats", data.get("rs"))
    if stored is None:
        return None
    clip = data.get("clip", data.get("clip_by_value"))
    return FilterState(
        tuple(_statistics(stored, 0)),
        bool(data.get("demean", data.get("de_mean_to_zero", True))),
        bool(data.get("destd", data.get("de_std_to_one", True))),
        float(clip) if clip else None,
    )


def _statistics(value: Any, depth: int) -> list[RunningStats]:
    """One entry per leaf, Dict keys sorted."""
    if depth > _MAX_DEPTH:
        raise DamagedData("its filter statistics are nested too deeply")
    data = fields(value)
    if "num_pushes" not in data and "_n" not in data:
        parts = value if isinstance(value, list | tuple) else [data[key] for key in sorted(data)]
        return [stats for part in parts for stats in _statistics(part, depth + 1)]
    mean = decoded_array(data.get("mean_array", data.get("_M")))
    squares = decoded_array(data.get("sum_sq_diff_array", data.get("std_array", data.get("_S"))))
    if mean.shape != squares.shape:
        raise DamagedData("its filter's mean and deviation differ in shape")
    count = int(data.get("num_pushes", data.get("_n", 0)))
    return [RunningStats(count, mean.astype(np.float64), squares.astype(np.float64), "sum_sq_diff_array" in data)]
