"""Writes Protocol Buffers fields. Importing the `onnx` package would take longer than a whole export does."""

import numpy as np

Field = int | str | bytes


def message(*fields: tuple[int, Field]) -> bytes:
    """A message of numbered fields: an integer as a varint; text, bytes or a nested message with its length."""
    parts = []
    for number, value in fields:
        if isinstance(value, int | np.integer):
            parts += [_varint(number << 3), _varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [field_head(number, len(data)), data]
    return b"".join(parts)


def field_head(number: int, size: int) -> bytes:
    """What comes before a field of so many bytes, for a writer that sends those on its own."""
    return _varint(number << 3 | 2) + _varint(size)


def _varint(value: int) -> bytes:
    """An integer in groups of seven bits, lowest first. A negative one takes all 64 bits."""
    value = int(value) & (2**64 - 1)  # A size may be one of NumPy's integers.
    groups = bytearray()
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*groups, value])
