"""A space as the data in a manifest: its structure, and each leaf's name, dtype and bounds as numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.spaces.model import (
    ITEMS,
    LENGTH,
    Box,
    Dict,
    Discrete,
    Leaf,
    MultiDiscrete,
    OtherSpace,
    Repeated,
    Space,
    Tuple,
)
from rlmodel_studio.spaces.structure import Path, named_leaves


def space_data(prefix: str, space: Space) -> dict[str, Any]:
    """The space of the inputs or outputs whose names start with `prefix`."""
    return _data(space, (), {leaf.path: leaf.name for leaf in named_leaves(prefix, space)})


def plain_key(key: Any) -> int | str:
    return key if isinstance(key, int) else str(key)


def _data(space: Space, path: Path, names: Mapping[Path, str]) -> dict[str, Any]:
    if isinstance(space, Repeated):
        item = _data(space.child, (*path, ITEMS), names)
        return {"type": "Repeated", "max_len": space.max_len, "length": names[(*path, LENGTH)], "item": item}
    if isinstance(space, Dict):
        parts = [_data(part, (*path, key), names) for key, part in space.parts.items()]
        return {"type": "Dict", "keys": list(map(plain_key, space.parts)), "parts": parts}
    if isinstance(space, Tuple):
        return {"type": "Tuple", "parts": [_data(part, (*path, at), names) for at, part in enumerate(space.parts)]}
    if isinstance(space, OtherSpace):
        return {"type": space.name}
    leaf = {"type": type(space).__name__, "name": names[path], "shape": list(space.shape), "dtype": space.dtype.name}
    return leaf | _bounds(space)


def _bounds(leaf: Leaf) -> dict[str, Any]:
    """The lowest and the highest value, both included."""
    if isinstance(leaf, Box):
        if not leaf.bounds_known:
            return {"low": None, "high": None, "bounds_known": False}
        return {"low": _bound(leaf.low), "high": _bound(leaf.high)}
    if isinstance(leaf, Discrete):
        return {"n": int(leaf.n), "low": int(leaf.start), "high": int(leaf.start + leaf.n - 1)}
    if isinstance(leaf, MultiDiscrete):
        starts, sizes = np.reshape(leaf.starts, leaf.shape), np.reshape(leaf.sizes, leaf.shape)
        return {"nvec": sizes.tolist(), "low": _bound(starts), "high": _bound(starts + sizes - 1)}
    return {"low": 0, "high": 1}


def _bound(bound: Array) -> Any:
    """One number if all are the same, and else nested lists. JSON has no infinity, so no bound is None."""
    if bound.size and (bound == bound.flat[0]).all():
        bound = np.asarray(bound.flat[0])
    return np.where(np.isfinite(bound), bound.astype(object), np.array(None)).tolist()
