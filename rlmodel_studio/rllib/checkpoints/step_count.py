"""Reads the count of environment steps that an Algorithm on the new API stack reported."""

from typing import Any

import numpy as np

from rlmodel_studio.files.records import Record, fields

_STEPS = "num_env_steps_sampled_lifetime"
# In the order that RLlib itself reports them. Up to Ray 2.38 the EnvRunners' entry counts some steps many times.
_PATHS = (_STEPS, f"env_runners--{_STEPS}")


def step_count(algorithm_state: Any) -> int | None:
    """The count in the metrics logger of an `algorithm_state` file, or None where it has none.

    An EnvRunner's own count is no substitute: beside remote EnvRunners, or under APPO, the saved one may be 0.
    """
    logger = fields(fields(algorithm_state).get("metrics_logger"))
    metrics = {_path(key): fields(stats) for key, stats in fields(logger.get("stats")).items()}
    for path in _PATHS:
        stats = metrics.get(path, {})
        # Older releases keep a list of values that they have yet to add up.
        values = [stats["lifetime_sum"]] if "lifetime_sum" in stats else stats.get("values")
        if isinstance(values, list) and values and all(map(_is_count, values)):
            return sum(int(value) for value in values)
    return None


def _path(key: Any) -> str:
    """A metric's key as later releases write it. Earlier ones have a tuple, in Ray 2.20 of a subclass of `str`."""
    parts = key if isinstance(key, tuple) else (key,)
    texts = [part.args[0] if isinstance(part, Record) and part.args else part for part in parts]
    return "--".join(text if isinstance(text, str) else "?" for text in texts)


def _is_count(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and bool(0 <= value < 2**63)
