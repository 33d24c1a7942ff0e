"""Builds our spaces from pickled gym objects and from the dicts that RLlib writes for them."""

from typing import Any

import numpy as np

from rlmodel_studio.files.arrays import checked_shape, decoded_array, numeric_dtype
from rlmodel_studio.files.pickles import record_dtype
from rlmodel_studio.files.records import DamagedData, PastLimit, Record, fields
from rlmodel_studio.spaces import model
from rlmodel_studio.spaces.model import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OtherSpace, Space, Tuple

MAX_PARTS = 10_000
_MAX_DEPTH = 32


def is_space(value: Any) -> bool:
    return isinstance(value, Record) and value.args is not None and ".spaces." in value.name


def stored_space(value: Any) -> Space | None:
    """The space as it was stored, which for an old-stack observation is the preprocessed one."""
    if isinstance(value, dict) and isinstance(value.get("space"), dict):
        value = value["space"]
    if not (isinstance(value, Record) or (isinstance(value, dict) and "space" in value)):
        return None
    return _SpaceReader().read(value, 0)


def original_space(value: Any) -> Space | None:
    """The environment's own space, which a preprocessed one carries along."""
    return stored_space(fields(value).get("original_space")) or stored_space(value)


class _SpaceReader:
    """Reads one stored space, within the limits on its size."""

    def __init__(self) -> None:
        self.parts = self.values = 0

    def read(self, value: Any, depth: int) -> Space:
        self.parts += 1
        if self.parts > MAX_PARTS or depth > _MAX_DEPTH:
            raise PastLimit(f"a space has more than {MAX_PARTS:,} parts or {_MAX_DEPTH} levels")
        data = fields(value)
        name = value.short_name if isinstance(value, Record) else str(data["space"])
        kind = name.lower().replace("-", "")
        if kind in ("tuple", "dict", "flexdict", "flex_dict"):
            parts = data["spaces"]
            if isinstance(parts, dict):
                return Dict({key: self.read(part, depth + 1) for key, part in parts.items()})
            return Tuple(tuple(self.read(part, depth + 1) for part in parts))
        if kind == "repeated":
            return self.repeated(data, depth)
        leaf = _leaf(kind, data)
        if leaf is None:
            return OtherSpace(name.title() if name.islower() else name)
        self.count(model.encoded_size(leaf))
        try:
            return model.checked(leaf)
        except ValueError as error:
            raise DamagedData(str(error)) from error

    def repeated(self, data: dict[Any, Any], depth: int) -> Space:
        before, max_len = self.values, int(data["max_len"])
        child = self.read(data["child_space"], depth + 1)
        if max_len < 1:
            raise DamagedData("a Repeated space must have room for a value")
        self.count(max(self.values - before, 1) * max_len + 1)
        return model.Repeated.of(child, max_len)

    def count(self, values: int) -> None:
        self.values += values
        if self.values > model.MAX_VALUES:
            raise PastLimit(f"a space has more than the limit of {model.MAX_VALUES:,} values")


def _leaf(kind: str, data: dict[Any, Any]) -> model.Leaf | None:
    dtype = record_dtype(data.get("dtype")) or numeric_dtype(data.get("dtype"))
    dtype = None if dtype is None else dtype.newbyteorder("=")
    if kind == "box":
        low, high = decoded_array(data["low"]), decoded_array(data["high"])
        return Box.between(low, high, low.shape, dtype or low.dtype)
    if kind == "discrete":
        return Discrete(int(data["n"]), int(data.get("start", 0)), dtype or np.dtype(np.int64))
    if kind == "multidiscrete":
        return MultiDiscrete.of(decoded_array(data["nvec"]), decoded_array(data.get("start", 0)), dtype or np.int64)
    if kind == "multibinary":
        sizes = data["n"] if isinstance(data["n"], tuple | list) else np.ravel(decoded_array(data["n"])).tolist()
        return MultiBinary(checked_shape(sizes))
    return None
