"""Reads one data file, going by its content and never by its name: pickle, msgpack, torch zip or JSON."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import array_view, numeric_dtype
from rlmodel_studio.files.pickles import load_pickle, load_torch_zip
from rlmodel_studio.files.records import DamagedData, PastLimit, Record
from rlmodel_studio.files.source import Source

_LFS_POINTER = b"version https://git-lfs"


def is_pickle(head: bytes) -> bool:
    return head[:1] == b"\x80" and head[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05")


def read_data(source: Source) -> Any:
    """The pickle, msgpack or `torch.save` file as plain data. Nothing in it runs."""
    data = source.read()
    if data.startswith(_LFS_POINTER):
        raise StudioError(str(source), "this is a Git LFS pointer, not the file", "Run `git lfs pull` to fetch it.")
    with reading(source):
        if is_pickle(data):
            return load_pickle(data)
        if data.startswith(b"PK"):
            return load_torch_zip(data)
        if not data:
            raise DamagedData("it is empty")
        if 0x80 <= data[0] <= 0x8F or data[0] in (0xDE, 0xDF):  # a msgpack map
            return _load_msgpack(data)
        raise DamagedData("it is neither a pickle nor msgpack")


def read_json(source: Source) -> Any:
    data = source.read()
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise damaged(source, f"it is not valid JSON: {error}") from error


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Names this file in the error when its content turns out not to have the expected structure."""
    try:
        yield
    except PastLimit as error:
        raise StudioError(
            str(source), str(error), "Save the policy alone and open that; see docs/limits.md."
        ) from error
    except DamagedData as error:
        raise damaged(source, str(error)) from error
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise damaged(source, "its content is not laid out as RLlib writes it") from error


def damaged(source: Source, cause: str) -> StudioError:
    next_step = "Copy it again from where it was written, or wait if Ray is still writing it."
    return StudioError(str(source), f"the file is damaged or incomplete ({cause})", next_step)


def _load_msgpack(data: bytes) -> Any:
    import msgpack

    try:
        return msgpack.unpackb(data, object_hook=_msgpack_array, strict_map_key=False)
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise DamagedData(str(error) or "it is not valid msgpack") from error


def _msgpack_array(entries: dict[Any, Any]) -> Any:
    """The array in a map of msgpack-numpy's layout. That library is not used, because it unpickles object arrays."""
    if b"nd" not in entries:
        return entries
    dtype = numeric_dtype(entries.get(b"type"))
    if dtype is None:
        return Record("numpy.array", ())
    array = array_view(entries.get(b"data"), dtype, entries.get(b"shape", ()))
    return array if entries[b"nd"] else array[()]
