"""A live config as JSON. What is not data goes by its name, as in Tune's params.json."""

from __future__ import annotations

import enum
import numbers
from typing import Any

from . import searches

_RECORDS = {"PolicySpec", "RLModuleSpec", "SingleAgentRLModuleSpec", "MultiRLModuleSpec", "MultiAgentRLModuleSpec"}
_RECORDS |= {"DefaultModelConfig"}
_DEEPEST, _MOST_ITEMS = 8, 1000


def start_of_training(start: Any) -> dict[str, Any]:
    """The algorithm, and the settings that it is given. Of a config object, those that are not at their defaults."""
    is_object = not isinstance(start.config, dict)
    kinds = [kind for kind in start.trainable.__mro__ if kind.__module__.startswith("ray.rllib.")]
    settings = vars(start.config) if is_object else start.config
    defaults = kinds[0].get_default_config() if is_object else {}
    usual = {} if isinstance(defaults, dict) else {key: described(value) for key, value in vars(defaults).items()}
    given = {str(key): described(value) for key, value in settings.items() if key != "env_config"}
    return {
        "algorithms": [getattr(kind, "_name", kind.__name__) for kind in kinds],
        "is_custom": start.trainable not in kinds
        or (is_object and not type(start.config).__module__.startswith("ray.")),
        "is_object": is_object,
        "config": {key: value for key, value in given.items() if key not in usual or value != usual[key]},
        "place": start.place,
    }


def described(value: Any, depth: int = 0) -> Any:
    kinds, searched = searches.kinds_of(value), searches.options(value)
    if isinstance(value, enum.Enum):
        return described(value.value)
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if "Space" in kinds:
        return str(value)
    if depth < _DEEPEST and searched:
        return {"grid_search": described(searched, depth + 1)}
    if depth < _DEEPEST and kinds & _RECORDS:
        return dict(described(vars(value), depth + 1), __maker__=type(value).__name__)
    if depth < _DEEPEST and isinstance(value, (dict, list, tuple, set, frozenset)) and len(value) <= _MOST_ITEMS:
        if isinstance(value, dict):
            return {str(key): described(item, depth + 1) for key, item in value.items()}
        return [described(item, depth + 1) for item in value]
    return f"<{getattr(value, '__name__', type(value).__name__)}>"
