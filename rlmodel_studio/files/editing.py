"""Edits a copy of a data file and leaves all else in it as it is. The file is not pickled again, and nothing runs.

An array is overwritten where its bytes lie. A dict entry is replaced by instructions added at the pickle's end.
"""

import io
import pickle
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlmodel_studio.files.arrays import Array, numeric_dtype
from rlmodel_studio.files.data import is_pickle
from rlmodel_studio.files.pickles import DataPickle, torch_members
from rlmodel_studio.files.records import DamagedData, Record


class Editable(ABC):
    """A data file that is open for editing. `root` is its content as data."""

    root: Any

    @abstractmethod
    def overwrite(self, array: Array, values: Array) -> None:
        """Gives new values to an array that was found under `root`."""

    @abstractmethod
    def replace(self, owner: dict[Any, Any], key: str, value: Any) -> None:
        """Sets an entry of a dict that was found under `root`, to a value of Python's own plain types."""

    @abstractmethod
    def dump(self) -> bytes: ...


def editable(data: bytes) -> Editable:
    """Opens a pickle, a `torch.save` zip or msgpack for editing."""
    if is_pickle(data):
        return EditablePickle(data)
    return _TorchZip(data) if data.startswith(b"PK") else _Msgpack(data)


class _Survey(DataPickle):
    """A pickle reader that also notes where frames lie, and the bytes that protocol 2 spells as text."""

    def __init__(self, data: bytearray, storages: Mapping[str, bytearray]) -> None:
        super().__init__(memoryview(data), lambda key: memoryview(storages[key]))
        self.frames: list[int] = []
        self.spelt: list[tuple[int, int, bytearray]] = []
        self._texts: dict[int, tuple[int, int, str]] = {}

    def _frame(self) -> None:
        self.frames.append(self.position - 1)
        super()._frame()

    def _text(self, width: int) -> str:
        start = self.position - 1  # of the opcode
        text = super()._text(width)
        self._texts[id(text)] = start, self.position, text
        return text

    def call(self, function: Record, args: tuple[Any, ...]) -> Any:
        if function.name != "_codecs.encode" or len(args[0]) < 2:  # Python shares shorter strings
            return super().call(function, args)
        start, end, text = self._texts[id(args[0])]
        self.spelt.append((start, end, bytearray(text, "latin-1")))
        return memoryview(self.spelt[-1][2])


class EditablePickle(Editable):
    """A pickle that is edited in its own bytes."""

    def __init__(self, data: bytes | memoryview, storages: Mapping[str, bytearray] | None = None) -> None:
        self._data = bytearray(data)
        self._survey = _Survey(self._data, storages or {})
        self.root = self._survey.load()
        self._buffers = [self._data, *(storages or {}).values(), *(raw for _, _, raw in self._survey.spelt)]
        self._added = b""
        self._nested: list[tuple[memoryview, EditablePickle]] = []

    def nested(self, inner: memoryview) -> "EditablePickle":
        """The pickle in a byte string under `root`; its edits become a part of this one."""
        self._nested.append((inner, EditablePickle(inner)))
        return self._nested[-1][1]

    def overwrite(self, array: Array, values: Array) -> None:
        for buffer in self._buffers:
            if 0 <= (offset := array.ctypes.data - _address(buffer)) < len(buffer):
                np.ndarray(array.shape, array.dtype, buffer, offset, array.strides)[...] = values
                return
        raise DamagedData("a tensor is stored in a way that cannot be overwritten, such as bfloat16")

    def replace(self, owner: dict[Any, Any], key: str, value: Any) -> None:
        assignment = _literal(key) + _literal(value) + pickle.SETITEM
        if owner is not self.root:  # the root is already on the stack, and torch's safe loader knows no POP
            index = {id(item): index for index, item in self._survey.memo.items()}[id(owner)]
            assignment = pickle.LONG_BINGET + index.to_bytes(4, "little") + assignment + pickle.POP
        self._added += assignment

    def dump(self) -> bytes:
        stop = self._survey.position - 1
        # Frames are optional, and their lengths would no longer hold.
        splices = [(stop, stop, self._added), *((start, start + 9, b"") for start in self._survey.frames)]
        for start, end, raw in self._survey.spelt:
            splices.append((start, end, _sized(pickle.BINUNICODE, raw.decode("latin-1").encode())))
        for inner, edited in self._nested:
            start, content = _address(inner) - _address(self._data), edited.dump()
            header_size = self._header_size(start, len(inner))
            is_long = len(content) >= 2**32
            spelt = _sized(pickle.BINBYTES8, content, 8) if is_long else _sized(pickle.BINBYTES, content)
            splices.append((start - header_size, start + len(inner), spelt))
        parts: list[bytes | memoryview] = []
        position, whole = 0, memoryview(self._data)
        for start, end, content in sorted(splices):
            parts += [whole[position:start], content]
            position = end
        return b"".join([*parts, whole[position:]])

    def _header_size(self, start: int, length: int) -> int:
        """The bytes of the opcode and the length before a byte string that starts here."""
        for opcode, width in ((pickle.BINBYTES8, 8), (pickle.BINBYTES, 4), (pickle.SHORT_BINBYTES, 1)):
            header = opcode + length.to_bytes(8, "little")[:width]
            if self._data.endswith(header, 0, start):
                return len(header)
        raise DamagedData("a pickle inside it is stored in a way that cannot be edited")


def _literal(value: Any) -> bytes:
    """The instructions that put plain data on the stack. They name no function, and leave the file's memo alone."""

    class Plain(pickle.Pickler):
        def reducer_override(self, item: Any) -> Any:  # which is not asked about the plain types
            raise DamagedData(f"it holds a {type(item).__name__} where plain data is due")

    file = io.BytesIO()
    pickler = Plain(file, 2)
    pickler.fast = True
    pickler.dump(value)
    return file.getvalue()[2:-1]  # without PROTO and STOP


def _address(buffer: bytearray | memoryview) -> int:
    return int(np.frombuffer(buffer, np.uint8).ctypes.data)


def _sized(opcode: bytes, content: bytes, width: int = 4) -> bytes:
    return opcode + len(content).to_bytes(width, "little") + content


class _TorchZip(EditablePickle):
    """A `torch.save` zip: a pickle whose tensors lie in members beside it."""

    def __init__(self, data: bytes) -> None:
        self._index, members = torch_members(data)
        self._members = {name: bytearray(content) for name, content in members.items()}
        folder = self._index.removesuffix(".pkl") + "/"
        storages = {name.removeprefix(folder): content for name, content in self._members.items()}
        super().__init__(members[self._index], storages)

    def dump(self) -> bytes:
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in self._members.items():
                archive.writestr(zipfile.ZipInfo(name), super().dump() if name == self._index else content)
        return file.getvalue()


class _Msgpack(Editable):
    """A msgpack file. It holds only data, so it is unpacked and packed again without loss."""

    def __init__(self, data: bytes) -> None:
        import msgpack

        self._entries: dict[int, dict[Any, Any]] = {}
        self.root = msgpack.unpackb(data, object_hook=self._array, strict_map_key=False)

    def _array(self, entries: dict[Any, Any]) -> Any:
        dtype = numeric_dtype(entries.get(b"type"))
        if dtype is None or not entries.get(b"nd"):
            return entries
        entries[b"data"] = bytearray(entries[b"data"])
        array = np.frombuffer(entries[b"data"], dtype).reshape(entries[b"shape"])
        self._entries[id(array)] = entries
        return array

    def overwrite(self, array: Array, values: Array) -> None:
        array[...] = values

    def replace(self, owner: dict[Any, Any], key: str, value: Any) -> None:
        owner[key] = value

    def dump(self) -> bytes:
        import msgpack

        return bytes(msgpack.packb(self.root, default=lambda array: self._entries[id(array)]))
