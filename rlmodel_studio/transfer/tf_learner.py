"""A TensorFlow Learner's files. It keeps the module a second time, as a TensorFlow checkpoint, and trains from that.

Such a checkpoint is a data file and an index: a LevelDB table that gives each tensor's place and checksum.
"""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.records import DamagedData

_FOOTER_BYTES = 48
_VARIABLE = b"/.ATTRIBUTES/VARIABLE_VALUE"
_OFFSET, _SIZE, _CHECKSUM = 4, 5, 6  # fields of BundleEntryProto
_CONTENT = 4  # of TensorProto
_SEPARATOR = b"tensor: "  # RLlib's, between an optimizer's variables


@dataclass(frozen=True)
class _Variable:
    kind: bytes  # such as `kernel`
    values: slice  # in the data file
    checksum: slice  # in the index


def with_weights(index: bytes, data: bytes, old: Mapping[str, Array], new: Mapping[str, Array]) -> tuple[bytes, bytes]:
    """Both files. A policy only numbers its tensors, so each is found by the value that it has in `old`."""
    names, places = list(old), dict[bytes, list[int]]()
    for place, tensor in enumerate(old.values()):
        places.setdefault(tensor.tobytes(), []).append(place)
    new_index, new_data, found = bytearray(index), bytearray(data), set[int]()
    for layer in _layers(index):
        # Biases may all be zero, so a layer goes by its kernel, which comes first among its tensors.
        first = next((variable for variable in layer if variable.kind in (b"kernel", b"gamma")), layer[0])
        starts = places.get(data[first.values], [])
        for variable in layer:
            alike = places.get(data[variable.values], [])
            own = {at for start in starts if (at := next((p for p in alike if p >= start), None)) is not None}
            values = {new.get(names[place], old[names[place]]).tobytes() for place in own}
            if len(values) > 1:
                raise DamagedData("two of the Learner's layers hold equal values, and cannot be told apart")
            for content in values - {data[variable.values]}:
                new_data[variable.values], new_index[variable.checksum] = content, _checksum(content)
            found |= own
    if new.keys() - {names[place] for place in found}:
        raise DamagedData("the Learner's weights are not those of the policy")
    for block in _blocks(index):  # each is followed by a byte that says it is not compressed, and by a checksum
        new_index[block.stop + 1 : block.stop + 5] = _checksum(new_index[block.start : block.stop + 1])
    return bytes(new_index), bytes(new_data)


def without_moments(optimizer: bytes) -> bytes:
    """The step count and the moments are zero again."""
    variables = [bytearray(part) for part in optimizer.split(_SEPARATOR)]
    for variable in variables:
        if content := _fields(variable, slice(0, len(variable))).get(_CONTENT):
            variable[content] = bytes(len(variable[content]))
    return _SEPARATOR.join(variables)


def _layers(index: bytes) -> list[list[_Variable]]:
    layers: dict[bytes, list[_Variable]] = {}
    for key, value in (entry for block in _blocks(index) for entry in _entries(index, block)):
        if key.endswith(_VARIABLE):
            layer, _, kind = key.removesuffix(_VARIABLE).rpartition(b"/")
            fields = _fields(index, value)
            start, size = (_number(index, fields[at].start)[0] if at in fields else 0 for at in (_OFFSET, _SIZE))
            layers.setdefault(layer, []).append(_Variable(kind, slice(start, start + size), fields[_CHECKSUM]))
    return list(layers.values())


def _blocks(index: bytes) -> list[slice]:
    def handle(position: int) -> tuple[slice, int]:
        start, position = _number(index, position)
        size, position = _number(index, position)
        if index[start + size]:
            raise DamagedData("its index is compressed")
        return slice(start, start + size), position

    directory, _ = handle(handle(len(index) - _FOOTER_BYTES)[1])  # the footer's second handle
    return [handle(value.start)[0] for _, value in _entries(index, directory)]


def _entries(index: bytes, block: slice) -> Iterator[tuple[bytes, slice]]:
    """A key is stored as what it adds to the start of the one before. A list of restart points ends the block."""
    restarts = int.from_bytes(index[block.stop - 4 : block.stop], "little")
    key, position = b"", block.start
    while position < block.stop - 4 * (restarts + 1):
        shared, position = _number(index, position)
        added, position = _number(index, position)
        size, position = _number(index, position)
        key = key[:shared] + index[position : position + added]
        position += added + size
        yield key, slice(position - size, position)


def _fields(data: bytes | bytearray, message: slice) -> dict[int, slice]:
    """Where the value of each field of a protobuf message lies."""
    fields, position = {}, message.start
    while position < message.stop:
        tag, start = _number(data, position)
        if tag & 7 == 2:
            size, start = _number(data, start)
        else:
            size = _number(data, start)[1] - start if tag & 7 == 0 else {1: 8, 5: 4}[tag & 7]
        fields[tag >> 3] = slice(start, position := start + size)
    return fields


def _number(data: bytes | bytearray, position: int) -> tuple[int, int]:
    """A varint, and where it ends."""
    value = 0
    for count in range(10):
        value |= (data[position + count] & 127) << 7 * count
        if data[position + count] < 128:
            return value, position + count + 1
    raise DamagedData("a number in it has no end")


def _checksum(content: bytes | bytearray) -> bytes:
    """CRC-32C, rotated and shifted as LevelDB stores it."""
    table = list(range(256))
    for _ in range(8):
        table = [value >> 1 ^ 0x82F63B78 * (value & 1) for value in table]
    crc = 0xFFFFFFFF
    for byte in content:
        crc = table[(crc ^ byte) & 255] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
