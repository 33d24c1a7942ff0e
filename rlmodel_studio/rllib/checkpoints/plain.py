"""Turns a stored config into plain data: dicts, lists, numbers and text."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlmodel_studio.files.pickles import FUNCTION
from rlmodel_studio.files.records import PastLimit, Record, fields
from rlmodel_studio.policy.stored_spaces import is_space, original_space
from rlmodel_studio.rllib.checkpoints.saved_code import SavedCode, saved_code

MAX_VALUES = 500_000
MAX_DEPTH = 40
_LONGEST_LISTED_ARRAY = 1000
_SCALARS, _SEQUENCES = (type(None), bool, int, float, str), (list, tuple)


class Opaque(str):
    """Stands for a value that is not data, such as a class or a function. Its text is for display."""

    code: SavedCode | None = None

    @classmethod
    def for_code(cls, text: str, code: SavedCode | None) -> "Opaque":
        opaque = cls(text)
        opaque.code = code
        return opaque


_CUT = Opaque("...")


def plain(value: Any) -> Any:
    return _Converter().convert(value, ())


def plain_config(config: Any) -> dict[str, Any]:
    """An algorithm's config, whether a dict or an `AlgorithmConfig`, with the keys that users write."""
    result: dict[str, Any] = plain(fields(config))
    if "framework_str" in result:
        result["framework"] = result.pop("framework_str")
    return result


def merged(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in overrides.items():
        both_dicts = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_dicts else _with_code_of(base.get(key), value)
    return result


def _with_code_of(earlier: Any, value: Any) -> Any:
    """The value. If it is JSON's print of the earlier one, a class that is pickled by value, it keeps that code."""
    code = earlier.code if isinstance(earlier, Opaque) else None
    is_printed = type(value) is str and value.startswith("<class '")
    if code and code.origin and is_printed and value.endswith(f".{code.name.rpartition('.')[2]}'>"):
        return Opaque.for_code(value, code)
    return value


def code_within(value: Any) -> Iterator[SavedCode]:
    """The classes and functions in plain data."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from code_within(part)
    elif isinstance(value, Opaque) and value.code:
        yield value.code


def class_names(value: Any) -> list[str]:
    """The dotted name of a stored class or of an instance's class, then those of its known bases."""
    if isinstance(value, Record):
        return [value.name, *(base.name for base in value.bases)]
    return [value] if isinstance(value, str) else []


class _Converter:
    """Turns stored values into plain data, within the limits on their number and depth."""

    def __init__(self) -> None:
        self.values = 0

    def convert(self, value: Any, above: tuple[int, ...]) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise PastLimit(f"its config has more than the limit of {MAX_VALUES:,} values")
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, _SCALARS):
            return value
        if isinstance(value, np.ndarray):
            short = 0 < value.size <= _LONGEST_LISTED_ARRAY
            return value.tolist() if short else Opaque(f"<array {value.shape} {value.dtype}>")
        if len(above) > MAX_DEPTH or id(value) in above:
            return _CUT
        above = (*above, id(value))
        if isinstance(value, dict):
            return {str(key): self.convert(item, above) for key, item in value.items()}
        if isinstance(value, _SEQUENCES):
            return [self.convert(item, above) for item in value]
        return self.record(value, above) if isinstance(value, Record) else Opaque("<bytes>")

    def record(self, record: Record, above: tuple[int, ...]) -> Any:
        if record.name == FUNCTION:
            return Opaque.for_code("<function>", saved_code(record))
        if record.args is None:
            return Opaque.for_code(record.name, saved_code(record))
        if is_space(record):
            return Opaque(original_space(record))
        if record.entries or (record.name.startswith("ray.") and record.attributes):
            return self.convert(fields(record), above)  # specs and config objects
        if record.short_name == "PolicySpec":  # a named tuple until Ray 2.0
            return self.convert(record.args, above)
        is_enum_or_device = record.name.startswith(("ray.", "gymnasium.", "torch.device"))
        if is_enum_or_device and len(record.args) == 1 and isinstance(record.args[0], str):
            return record.args[0]
        return Opaque.for_code(f"<{record.name}>", saved_code(record))
