"""Reads a weight file of any format, which is told by its content."""

import io
import json
import re
import zipfile
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import array_view, from_bfloat16, npy_array
from rlmodel_studio.files.data import is_pickle, read_data
from rlmodel_studio.files.pickles import load_pickle, load_torch_stream, load_torch_zip
from rlmodel_studio.files.records import DamagedData
from rlmodel_studio.files.source import Source
from rlmodel_studio.files.weights.keras import read_keras
from rlmodel_studio.files.weights.model import Budget, Refused, WeightFile
from rlmodel_studio.files.weights.trees import weights_in

FORMATS = "Keras .h5 or .keras, torch .pt, .safetensors, .npy or .npz"
_HDF5, _NPY = b"\x89HDF\r\n\x1a\n", b"\x93NUMPY"
_TORCH_STREAM = b"\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"  # the number that torch pickled first, before 1.6
_FIRST_MEMBER = re.compile(rb"[^/]*/data\.pkl|.*\.npy|model\.weights\.h5")
_SAFETENSORS_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "BOOL": "b1"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)
}
_UNEXPECTED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)
_BROKEN_ZIP = (zipfile.BadZipFile, EOFError, zlib.error, RuntimeError, OSError)


def is_weight_file(source: Source) -> bool:
    """Whether its first bytes are those of a weight format. A plain pickle may be anything, so it does not count."""
    head = source.read(0, 512) if source.is_file() else b""
    if head.startswith(b"PK\x03\x04"):
        first = head[30 : 30 + int.from_bytes(head[26:28], "little")]
        if first in (b"metadata.json", b"config.json"):  # a zipped module starts so too; the zip's index tells
            return b"model.weights.h5" in source.read(max(source.size() - 2**16, 0))
        return bool(_FIRST_MEMBER.fullmatch(first))
    return head.startswith((_HDF5, _NPY)) or _TORCH_STREAM in head[:32] or _is_safetensors(head)


def read_weights(source: Source) -> WeightFile:
    data = source.read()
    if data.startswith(b"version https://git-lfs"):
        read_data(source)  # which says what to do
    try:
        found = _parse(data)
    except Refused as error:
        raise StudioError(str(source), str(error), "Save the weights again as one plain file.") from error
    except (*_UNEXPECTED, *_BROKEN_ZIP) as error:
        why = str(error) if isinstance(error, DamagedData) else "its content is not laid out as its format says"
        cause = f"the file is damaged or incomplete ({why})"
        raise StudioError(str(source), cause, "Copy it again, or save the weights again.") from error
    if found is None:
        raise StudioError(str(source), "this is not a weight file", f"Give a checkpoint, or a {FORMATS} file.")
    tensors = {name: tensor for name, tensor in found.tensors.items() if tensor.dtype.kind == "f" and tensor.size}
    if not tensors:
        raise StudioError(str(source), "it holds no weights", "Save the model's weights, not only its description.")
    return replace(found, tensors=tensors)


def _parse(data: bytes) -> WeightFile | None:
    budget = Budget(len(data))
    if data.startswith(_HDF5):
        return read_keras(data)
    if data.startswith(_NPY):
        return weights_in(_npy(data), "NumPy", budget)
    if data.startswith(b"PK\x03\x04"):
        return _zip(data, budget)
    if _is_safetensors(data):
        return replace(weights_in(_safetensors(data), "safetensors", budget), ordered=False)
    if _TORCH_STREAM in data[:32]:
        return weights_in(load_torch_stream(data), "torch", budget)
    return weights_in(load_pickle(data), "pickle", budget) if is_pickle(data) else None


def _zip(data: bytes, budget: Budget) -> WeightFile | None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        for member in archive.infolist():
            budget.spend(member.file_size)
        if any(name.endswith("/data.pkl") for name in names):
            return weights_in(load_torch_zip(data), "torch", Budget(len(data)))
        if "model.weights.h5" in names:
            return read_keras(archive.read("model.weights.h5"), archive.read("config.json"))
        arrays = {name.removesuffix(".npy"): _npy(archive.read(name)) for name in names if name.endswith(".npy")}
    by_place = {re.sub(r"^arr_(?=\d+$)", "", name): array for name, array in arrays.items()}
    return weights_in(by_place, "NumPy", Budget(len(data))) if arrays else None


def _npy(data: bytes) -> Any:
    """The content of an `.npy` file. NumPy pickles a dict or a ragged list, inside an array of objects."""
    start = 10 if data[6] == 1 else 12
    end = start + int.from_bytes(data[8:start], "little")
    if re.search(rb"'descr': '[<>|][USM]", data[start:end]):
        return None  # text, saved beside the weights
    return load_pickle(memoryview(data)[end:]) if b"'|O'" in data[start:end] else npy_array(data)


def _is_safetensors(head: bytes) -> bool:
    return head[4:10] in (b'\0\0\0\0{"', b"\0\0\0\0{ ", b"\0\0\0\0{\n")


def _safetensors(data: bytes) -> dict[str, Any]:
    start = 8 + int.from_bytes(data[:8], "little")
    tensors, body = {}, memoryview(data)[start:]
    for name, entry in json.loads(data[8:start]).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] not in _SAFETENSORS_TYPES:
            raise Refused(f"{name} in it has the type {entry['dtype']}, which is not read")
        begin, end = entry["data_offsets"]
        array = array_view(body[begin:end], np.dtype(_SAFETENSORS_TYPES[entry["dtype"]]), entry["shape"])
        tensors[name] = from_bfloat16(array) if entry["dtype"] == "BF16" else array
    return tensors
