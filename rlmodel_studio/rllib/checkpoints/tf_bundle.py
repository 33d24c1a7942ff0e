"""Reads a TensorFlow checkpoint, as `save_weights` writes it, without TensorFlow.

The `.index` file is a LevelDB table from each variable's path to a message that says where its bytes lie.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array, array_view
from rlmodel_studio.files.data import read_data, reading
from rlmodel_studio.files.records import DamagedData
from rlmodel_studio.files.source import Source

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_CHECKSUM_SHIFT = 0xA282EAD8
_MAX_KEY_BYTES = 1024
_VARIABLE = b"/.ATTRIBUTES/VARIABLE_VALUE"
_DTYPES = {1: "<f4", 2: "<f8", 3: "<i4", 9: "<i8", 19: "<f2"}  # by their number in types.proto
_DTYPE, _SHAPE, _OFFSET, _SIZE, _CHECKSUM = 1, 2, 4, 5, 6  # fields of BundleEntryProto
_AXIS_SIZE = 1  # of TensorShapeProto.Dim
_VARINT, _LENGTH_FIRST = 0, 2  # wire types of Protocol Buffers
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type

Bytes = bytes | bytearray


@dataclass(frozen=True)
class Variable:
    """One tensor of a checkpoint, and where its bytes lie."""

    path: str  # of attributes, such as `pi/net/network/layer_with_weights-0/kernel`
    dtype: str
    shape: list[int]
    values: slice  # in the data file
    checksum: slice  # in the index


def read_bundle(index: Source) -> dict[str, Array]:
    """The tensors by path, from an `.index` file and the data file beside it."""
    table = index.read()
    if not table.endswith(_MAGIC):
        read_data(index)  # names an LFS pointer or an empty file
    file = (index.parent or index) / index.name.replace(".index", ".data-00000-of-00001")
    if not file.is_file():
        raise StudioError(str(file), "this file of the checkpoint is missing", "Copy the whole checkpoint again.")
    with reading(index):
        found = list(variables(table))
    data = memoryview(file.read())
    with reading(file):
        return {each.path: array_view(data[each.values], np.dtype(each.dtype), each.shape) for each in found}


def variables(index: bytes) -> Iterator[Variable]:
    """The variables that an index lists."""

    def number(message: dict[int, slice], field: int) -> int:
        return _varint(index, message[field].start)[0] if field in message else 0

    for key, value in (entry for block in blocks(index) for entry in _entries(index, block)):
        if key.endswith(_VARIABLE):
            entry = dict(message_fields(index, value))
            axes = message_fields(index, entry.get(_SHAPE, slice(0, 0)))
            start = number(entry, _OFFSET)
            yield Variable(
                key.removesuffix(_VARIABLE).decode(),
                _DTYPES[number(entry, _DTYPE)],
                [number(dict(message_fields(index, axis)), _AXIS_SIZE) for _, axis in axes],
                slice(start, start + number(entry, _SIZE)),
                entry[_CHECKSUM],
            )


def blocks(index: bytes) -> Iterator[slice]:
    """The index's blocks of entries. Each is followed by a byte that says whether it is compressed, and a checksum."""

    def handle(position: int) -> tuple[slice, int]:
        start, position = _varint(index, position)
        size, position = _varint(index, position)
        if index[start + size]:
            raise DamagedData("it is compressed")
        return slice(start, start + size), position

    _, second_handle = handle(len(index) - _FOOTER_BYTES)
    directory, _ = handle(second_handle)
    end = 0
    for _, value in _entries(index, directory):
        block, _ = handle(value.start)
        if block.start < end:
            raise DamagedData("its blocks overlap")
        end = block.stop
        yield block


def message_fields(data: Bytes, message: slice) -> Iterator[tuple[int, slice]]:
    """The number of each field of a Protocol Buffers message, and where its value lies."""
    position = message.start
    while position < message.stop:
        tag, start = _varint(data, position)
        number, wire_type = divmod(tag, 8)
        if wire_type == _LENGTH_FIRST:
            size, start = _varint(data, start)
        elif wire_type == _VARINT:
            size = _varint(data, start)[1] - start
        else:
            size = _FIXED_SIZES[wire_type]
        position = start + size
        if position > message.stop:
            raise DamagedData("a field is longer than its message")
        yield number, slice(start, position)


def checksum(content: Bytes) -> bytes:
    """The CRC-32C of a block or a variable, rotated and shifted as LevelDB stores it."""
    import google_crc32c  # only writing needs it

    crc = google_crc32c.value(bytes(content))
    rotated = crc >> 15 | crc << 17
    return int((rotated + _CHECKSUM_SHIFT) % 2**32).to_bytes(4, "little")


def _entries(index: bytes, block: slice) -> Iterator[tuple[bytes, slice]]:
    """A block's keys, each with where its value lies.

    A key is stored as what it adds to the start of the one before. A list of restart points ends the block.
    """
    restarts = int.from_bytes(index[block.stop - 4 : block.stop], "little")
    key, position = b"", block.start
    while position < block.stop - 4 * (restarts + 1):
        shared, position = _varint(index, position)
        added, position = _varint(index, position)
        size, position = _varint(index, position)
        if shared + added > _MAX_KEY_BYTES or position + added + size > block.stop:
            raise DamagedData("an entry is too long")
        key = key[:shared] + index[position : position + added]
        position += added + size
        yield key, slice(position - size, position)


def _varint(data: Bytes, position: int) -> tuple[int, int]:
    """The variable-length integer at this position, and where it ends."""
    value = 0
    for count in range(10):
        value |= (data[position + count] & 127) << 7 * count
        if data[position + count] < 128:
            return value, position + count + 1
    raise DamagedData("a number in it has no end")
