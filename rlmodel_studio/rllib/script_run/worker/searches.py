"""Tune's search spaces in a live config."""

from __future__ import annotations

import copy
from typing import Any


def kinds_of(value: Any) -> set[str]:
    return {kind.__name__ for kind in type(value).__mro__}


def options(value: Any) -> list[Any] | None:
    """The values of a search space, or one drawn from it. None for anything else."""
    if isinstance(value, dict) and list(value) == ["grid_search"]:
        return list(value["grid_search"])
    if "Domain" in kinds_of(value):
        return list(value.categories) if hasattr(value, "categories") else [value.sample()]
    return None


def first_trial(value: Any) -> Any:
    """The value with the first option of each search space in it."""
    searched = options(value)
    if searched:
        return first_trial(searched[0])
    if type(value) is dict:
        return {key: first_trial(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(first_trial, value))
    if kinds_of(value) & {"AlgorithmConfig", "DefaultModelConfig"}:
        value = copy.copy(value)
        vars(value).update(first_trial(vars(value)))
    return value
