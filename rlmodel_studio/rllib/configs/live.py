"""Reads a config that is already in memory: a checkpoint's, or the user's dict or AlgorithmConfig."""

import dataclasses
import enum
import numbers
from collections.abc import Mapping
from typing import Any

from rlmodel_studio.rllib.configs.data_files import REPR
from rlmodel_studio.rllib.configs.nodes import (
    Alternatives,
    Code,
    ConfigTable,
    ConfigValue,
    Entry,
    Items,
    Scalar,
    as_search,
)
from rlmodel_studio.rllib.releases.tables import algorithm_named

_SPECS = {"PolicySpec", "RLModuleSpec", "SingleAgentRLModuleSpec", "MultiRLModuleSpec", "MultiAgentRLModuleSpec"}


def live_node(value: Any, seen: dict[int, tuple[Any, ConfigValue]] | None = None) -> ConfigValue:
    """The node for a live Python value. Ray's classes are told by their names, so that Ray is not imported."""
    seen = {} if seen is None else seen
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, str):
        is_opaque = type(value).__name__ == "Opaque"  # how a checkpoint's reader marks what was not data
        return Code(str(value)) if is_opaque or REPR.fullmatch(value) else Scalar(str(value))
    if value is None or isinstance(value, bool):
        return Scalar(value)
    if isinstance(value, numbers.Real):
        return Scalar(int(value) if isinstance(value, numbers.Integral) else float(value))
    if id(value) not in seen:
        seen[id(value)] = value, ConfigValue()  # holding the value keeps its id from being used again
        seen[id(value)] = value, _compound(value, seen)
    return seen[id(value)][1]


def _compound(value: Any, seen: dict[int, tuple[Any, ConfigValue]]) -> ConfigValue:
    def entries(items: Mapping[Any, Any], way: str = "dict") -> list[Entry]:
        return [Entry(str(key), live_node(item, seen), way=way) for key, item in items.items()]

    bases = type(value).__mro__
    names = {base.__name__ for base in bases}
    if names & {"AlgorithmConfig", "TrainerConfig"}:
        own = [base for base in bases if base.__module__.startswith(("ray.rllib.algorithms", "ray.rllib.agents"))]
        return ConfigTable(
            entries(vars(value), "attribute"),
            is_object=True,
            algorithm=next(filter(None, (algorithm_named(base.__name__) for base in own)), None),
            custom=bases[0] not in own,
        )
    if isinstance(value, Mapping) and "Space" not in names:
        return as_search(ConfigTable(entries(value)))
    if isinstance(value, list | tuple | set | frozenset):
        return Items([live_node(item, seen) for item in value])
    if names & _SPECS or ("DefaultModelConfig" in names and dataclasses.is_dataclass(value)):
        return ConfigTable(entries(vars(value)), maker=type(value).__name__)
    if "Domain" in names:
        if "Categorical" in names:
            return Alternatives([live_node(option, seen) for option in value.categories])
        if "Integer" in names:
            return Alternatives([Scalar(value.lower), Scalar(value.upper - 1)])
        bounded = "Float" in names and abs(value.upper - value.lower) < float("inf")
        return Alternatives([Scalar(value.lower), Scalar(value.upper)]) if bounded else ConfigValue()
    if "Space" in names:
        return Code(str(value))
    return Code(getattr(value, "__name__", type(value).__name__)) if callable(value) else ConfigValue()
