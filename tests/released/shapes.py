"""The shape of a result: each path in it with the types found there, in a form that two releases can be compared by."""

import inspect
from collections.abc import Mapping
from pathlib import PurePath

import numpy as np

# The keys below these are names from the input, such as a tensor's, and no part of the format.
NAMED_BY_INPUT = {"tensors", "hyperparameters", "settings", "layers", "statistics", "files"}
# These hold RLlib's settings or one of their values, whatever those are.
RLLIBS_OWN = {"config", "model_config"}
ANY_VALUE = {"old", "new"}
# Programs branch on the words under these keys, so each word counts as a path.
WORDS = {"kind", "status", "severity", "rule", "stack", "framework", "use", "format"}

_TYPES = {
    "null": type(None),
    "bool": bool,
    "int": int,
    "float": float,
    "str": str,
    "list": list,
    "tuple": tuple,
    "dict": Mapping,
    "path": PurePath,
    "array": np.ndarray,
}


def type_name(value):
    """The studio's own classes are all "object": their names and modules are not public."""
    return next((name for name, kind in _TYPES.items() if isinstance(value, kind)), "object")


def shape_of(data):
    """For example {"layers[].name": "str", "layers[].output_shape": "list|null"}."""
    types = {}
    for path, name in _typed_paths(data, "", None):
        types.setdefault(path.removeprefix("."), set()).add(name)
    return {path: "|".join(sorted(names)) for path, names in sorted(types.items()) if path}


def _typed_paths(value, path, key):
    if key in ANY_VALUE:
        yield path, "any"
        return
    yield path, type_name(value)
    if key in WORDS and isinstance(value, str):
        yield f"{path}={value}", "word"
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _typed_paths(item, f"{path}[]", None)
    elif isinstance(value, Mapping) and key in NAMED_BY_INPUT:
        for item in value.values():
            yield from _typed_paths(item, f"{path}.*", None)
    elif isinstance(value, Mapping) and key not in RLLIBS_OWN:
        for name, item in value.items():
            yield from _typed_paths(item, f"{path}.{name}", name)


def changes_of_shape(released, today):
    """Today may add paths, and give a value where the release gave null. It may not drop a path or add a type."""
    changes = []
    for path, types in released.items():
        if path not in today:
            changes.append(f"{path} is gone")
        elif types != "null" and not set(today[path].split("|")) <= set(types.split("|")):
            changes.append(f"{path} was {types}, and is {today[path]}")
    return changes


def arguments_of(function):
    """For example {"format": "positional or keyword, at 2, default 'savedmodel'"}."""
    arguments = {}
    for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        parts = [parameter.kind.description]
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            parts.append(f"at {position}")
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            parts.append("required" if parameter.default is parameter.empty else f"default {parameter.default!r}")
        arguments[name] = ", ".join(parts)
    return arguments


def changes_of_arguments(released, today):
    """Of a function or a command. Today may add optional arguments, or make one optional, and nothing else."""
    changes = []
    for name, description in released.items():
        if name not in today:
            changes.append(f"{name} is gone")
        elif today[name] != description and not _has_become_optional(description, today[name]):
            changes.append(f"{name} was ({description}), and is ({today[name]})")
    for name, description in today.items():
        if name not in released and description.endswith("required"):
            changes.append(f"{name} is new and required")
    return changes


def _has_become_optional(released, today):
    return released.endswith(", required") and released.removesuffix(", required") == today.partition(", default ")[0]
