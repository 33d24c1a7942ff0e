"""Counts a pickle's instructions without following them, some twenty times faster than they are read."""

import re
from functools import cache

_STRIDE = 1000
_FIXED = {
    0: b"(012N)t]ae}suRbQ\x81\x85\x86\x87\x88\x89\x8f\x90\x91\x92\x93\x94\x98",
    1: b"Kqh\x80",
    2: b"M",
    4: b"Jrj",
    8: b"G\x95",
}
_WITH_SHORT_LENGTH = b"UC\x8a\x8c"
_LENGTH_BYTES = {**dict.fromkeys(b"XTB\x8b", 4), **dict.fromkeys(b"\x8d\x8e\x96", 8)}


@cache
def _patterns() -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """One instruction that is short or of a fixed size, and a stride of them."""
    sized = b"|".join(b"%b.{%d}" % (re.escape(bytes([length])), length) for length in range(256))
    kinds = [b"[%b].{%d}" % (re.escape(opcodes), size) for size, opcodes in _FIXED.items()]
    kinds += [b"[%b](?:%b)" % (_WITH_SHORT_LENGTH, sized), b"[XTB](?=.\0\0\0)(?:%b).{3}" % sized, b"c[^\n]*\n[^\n]*\n"]
    one = b"(?>%b)" % b"|".join(kinds)
    return re.compile(one, re.DOTALL), re.compile(b"%b{%d}" % (one, _STRIDE), re.DOTALL)


def has_more_than(most: int, data: memoryview, position: int) -> bool:
    """Whether that many instructions follow before the pickle stops. False too where it is damaged."""
    (one, stride), next_try = _patterns(), most
    while 0 <= most < len(data) - position:
        if _STRIDE <= most <= next_try and (found := stride.match(data, position)):
            most, position = most - _STRIDE, found.end()
            continue
        next_try = most - _STRIDE if most <= next_try else next_try  # a long value lies within this stride
        if found := one.match(data, position):
            position = found.end()
        elif width := _LENGTH_BYTES.get(data[position]):
            position += 1 + width + int.from_bytes(data[position + 1 : position + 1 + width], "little")
        else:
            return False
        most -= 1
    return most < 0
