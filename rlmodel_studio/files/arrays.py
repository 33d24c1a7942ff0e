"""Builds NumPy arrays from a checked type code, shape and buffer. A file's own state never reaches NumPy."""

import ast
import base64
import binascii
import math
import re
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlmodel_studio.files.records import DamagedData, PastLimit

Array = NDArray[Any]
Buffer = bytes | memoryview

MAX_AXES = 32
MAX_ENCODED_BYTES = 2**27
_NUMERIC = re.compile(r"[<>|=]?(b1|[iu][1248]|f[248])")


def numeric_dtype(code: Any) -> np.dtype[Any] | None:
    """The dtype for a code such as `<f4`; None for objects, text and structures."""
    return np.dtype(code) if isinstance(code, str) and _NUMERIC.fullmatch(code) else None


def checked_shape(shape: Any) -> tuple[int, ...]:
    """The shape that a file gives, as a tuple of integers. Raises DamagedData for one that no array has."""
    if not isinstance(shape, tuple | list) or len(shape) > MAX_AXES:
        raise DamagedData("an array has an impossible shape")
    if not all(isinstance(size, int | np.integer) and 0 <= size < 2**40 for size in shape):
        raise DamagedData("an array has an impossible shape")
    return tuple(int(size) for size in shape)


def array_view(buffer: Any, dtype: np.dtype[Any], shape: Any, fortran: bool = False) -> Array:
    """A read-only array over the file's own bytes."""
    shape = checked_shape(shape)
    if not isinstance(buffer, Buffer) or len(buffer) != math.prod(shape) * dtype.itemsize:
        raise DamagedData(f"an array of shape {shape} has the wrong number of bytes")
    return np.frombuffer(buffer, dtype).reshape(shape, order="F" if fortran else "C")


def npy_array(data: Buffer) -> Array:
    """The numeric array in a `.npy` file."""
    data = memoryview(data)
    start = 10 if bytes(data[6:7]) == b"\x01" else 12
    end = start + int.from_bytes(data[8:start], "little")
    if bytes(data[:6]) != b"\x93NUMPY" or end > min(len(data), 4096):
        raise DamagedData("an array has no valid .npy header")
    try:
        header = ast.literal_eval(str(data[start:end], "latin-1"))
        code, shape, fortran = header["descr"], header["shape"], header["fortran_order"]
    except (ValueError, SyntaxError, TypeError, KeyError, MemoryError, RecursionError) as error:
        raise DamagedData("an array has no valid .npy header") from error
    if (dtype := numeric_dtype(code)) is None:
        raise DamagedData("an array does not hold numbers")
    return array_view(data[end:], dtype, shape, bool(fortran))


def decoded_array(value: Any) -> Array:
    """An array as RLlib stores bounds and statistics: as it is, or as base64 of zlib of a `.npy` file."""
    if isinstance(value, np.ndarray | np.number | int | float):
        return np.asarray(value)
    try:
        inflater = zlib.decompressobj()
        data = inflater.decompress(base64.b64decode(value), MAX_ENCODED_BYTES)
    except (binascii.Error, zlib.error, TypeError, ValueError) as error:
        raise DamagedData("an encoded array cannot be decoded") from error
    if inflater.unconsumed_tail:
        raise PastLimit(f"an encoded array is larger than the limit of {MAX_ENCODED_BYTES // 2**20} MiB")
    return npy_array(data)


def from_bfloat16(bits: Array) -> Array:
    """Floats from the bits of bfloat16, which NumPy lacks. They are the upper half of a float32."""
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)
