"""Reads an HDF5 file into plain dicts. Whatever would make the library open another file is refused."""

import io
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlmodel_studio.errors import OutOfMemory
from rlmodel_studio.files.arrays import Array, from_bfloat16
from rlmodel_studio.files.records import DamagedData
from rlmodel_studio.files.weights.model import Budget, Refused

MAX_SECONDS = 20
_SLOWEST_BYTES_PER_SECOND = 10 * 2**20
_ATTRIBUTES = ("layer_names", "weight_names", "model_config", "name")
_BUILT_IN_FILTERS = {1, 2, 3, 32000}  # deflate, shuffle, Fletcher-32 and LZF; others are plug-ins, which are code


@dataclass
class Group:
    """An HDF5 group as plain data, with only those attributes that Keras needs."""

    attributes: dict[str, list[str]] = field(default_factory=dict)
    groups: dict[str, "Group"] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    def all_arrays(self) -> dict[str, Array]:
        """The arrays of this group and of all below it, by path."""
        below = {f"{name}/{path}": a for name, group in self.groups.items() for path, a in group.all_arrays().items()}
        return self.arrays | below


def read_hdf5(data: bytes) -> Group:
    """The file's top group, read in a child process: on a few damaged bytes the library can loop for ever."""
    from rlmodel_studio.jobs.child import ChildEnded, ChildTimedOut, run_in_child  # other formats are spared this

    seconds = MAX_SECONDS + len(data) / _SLOWEST_BYTES_PER_SECOND
    try:
        found = run_in_child(_read_here, (data,), seconds=seconds)
    except ChildTimedOut:
        raise DamagedData(f"the HDF5 library did not finish it within the limit of {seconds:.0f} s") from None
    except (ChildEnded, OutOfMemory):  # a damaged size makes the library ask for any amount
        raise DamagedData("it is not valid HDF5") from None
    if isinstance(found, Refused):
        raise found
    return found


def _read_here(data: bytes) -> Group | Refused:
    import h5py

    try:
        with h5py.File(io.BytesIO(data), "r") as file:
            return _group(file, Budget(len(data)), 0)
    except Refused as refusal:
        return refusal


def _group(stored: Any, budget: Budget, depth: int) -> Group:
    import h5py

    group = Group()
    for key in sorted(stored.attrs, key=lambda key: (len(key), key)):  # Keras splits a long list: name0, name1, ...
        if (name := key.rstrip("0123456789")) in _ATTRIBUTES:
            texts = np.atleast_1d(stored.attrs[key]).tolist()
            group.attributes.setdefault(name, []).extend(_text(text) for text in texts)
    for name in stored:
        budget.spend(depth=depth)
        if not isinstance(stored.get(name, getlink=True), h5py.HardLink):
            raise Refused(f"{name} in it is a link to another place or file")
        item = stored[name]
        if isinstance(item, h5py.Group):
            group.groups[name] = _group(item, budget, depth + 1)
        elif isinstance(item, h5py.Dataset):
            layout = item.id.get_create_plist()
            if layout.get_layout() == h5py.h5d.VIRTUAL or layout.get_external_count():
                raise Refused(f"{name} in it keeps its values in another file")
            if {layout.get_filter(index)[0] for index in range(layout.get_nfilters())} - _BUILT_IN_FILTERS:
                raise Refused(f"{name} in it is compressed by a plug-in")
            is_bfloat16 = item.dtype == "V2" and _text(item.attrs.get("dtype")) == "bfloat16"
            if item.shape is not None and (item.dtype.kind in "fiub" or is_bfloat16):
                budget.spend(max(math.prod(item.shape), math.prod(item.chunks or ())) * item.dtype.itemsize)
                array = np.asarray(item[()])
                group.arrays[name] = from_bfloat16(array.view("<u2")) if is_bfloat16 else array
    return group


def _text(value: Any) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)
