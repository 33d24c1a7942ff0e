"""Zip and tar archives as a `Source`. Nothing is unpacked to disk, so a member's path can point nowhere."""

import lzma
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source

MAX_MEMBERS = 60_000
MAX_EXPANSION = 200  # weights hardly compress; logs reach some tens
_ALWAYS_ALLOWED_BYTES = 2**28
_FEW_MEMBERS = 5_000
_READING = threading.Lock()  # the members of a tar share one file position
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RuntimeError, ValueError)


@dataclass
class _Entry:
    size: int = 0
    open: Callable[[], IO[bytes] | None] | None = None
    children: dict[str, "_Entry"] = field(default_factory=dict)


class ArchiveSource(Source):
    def __init__(self, name: str, entry: _Entry | None, parent: "ArchiveSource | None") -> None:
        self._name, self._entry, self._parent = name, entry, parent

    def __str__(self) -> str:
        return f"{self._parent}/{self._name}" if self._parent else self._name

    @property
    def name(self) -> str:
        return self._name if self._parent else Path(self._name).name

    @property
    def parent(self) -> Source | None:
        return self._parent

    def __truediv__(self, name: str) -> Source:
        return ArchiveSource(name, self._entry and self._entry.children.get(name), self)

    def is_file(self) -> bool:
        return self._entry is not None and self._entry.open is not None

    def is_dir(self) -> bool:
        return self._entry is not None and self._entry.open is None

    def children(self) -> list[Source]:
        return [self / name for name in sorted(self._entry.children)] if self._entry else []

    def size(self) -> int:
        return self._entry.size if self._entry else 0

    def _read(self, start: int, length: int) -> bytes:
        try:
            file = self._entry.open() if self._entry and self._entry.open else None
            if file is None:
                raise FileNotFoundError("not in the archive")
            with file, _READING:
                file.seek(start)
                return file.read(length)
        except _DAMAGE as error:
            raise _damaged(str(self), error) from error


def open_archive(path: Path, is_zip: bool) -> Source:
    """The top folder of a zip, or of a tar with any compression."""
    top = _Entry()
    room = max(path.stat().st_size * MAX_EXPANSION, _ALWAYS_ALLOWED_BYTES)
    members = 0

    def refuse() -> NoReturn:
        cause = f"it expands more than {MAX_EXPANSION} times or holds more than {MAX_MEMBERS:,} files"
        raise StudioError(path, cause, "Unpack it yourself if you trust it, and open the folder.")

    def add(name: str, size: int, opener: Callable[[], IO[bytes] | None]) -> None:
        nonlocal room, members
        room, members = room - size, members + 1
        if room < 0 or members > MAX_MEMBERS:
            refuse()
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
        if parts and parts[0] != "__MACOSX" and not parts[-1].startswith("._"):
            entry = top
            for part in parts:
                entry = entry.children.setdefault(part, _Entry())
            entry.size, entry.open = size, opener

    try:
        if is_zip:
            if _zip_index_is_huge(path):
                refuse()
            zipped = zipfile.ZipFile(path)
            for info in zipped.infolist():
                if not info.filename.endswith(("/", "\\")):
                    add(info.filename, info.file_size, partial(zipped.open, info))
        else:
            tar = tarfile.open(path)  # noqa: SIM115 - members are read later; it closes with the last source
            for member in tar:
                if members == _FEW_MEMBERS and _more_members_than(tar, MAX_MEMBERS - members - 1, room):
                    refuse()
                if member.isfile():
                    add(member.name, member.size, partial(tar.extractfile, member))
                else:
                    add("", member.size, lambda: None)  # folders and links only count
    except (*_DAMAGE, OSError) as error:
        raise _damaged(str(path), error) from error
    return ArchiveSource(str(path), top, None)


def _zip_index_is_huge(path: Path) -> bool:
    """`zipfile` reads the whole index before it gives a count, so the record at the file's end is asked first."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2**16 - 22, 0))
        _, mark, record = file.read().rpartition(b"PK\x05\x06")
    count, index_bytes = int.from_bytes(record[6:8], "little"), int.from_bytes(record[8:12], "little")
    return bool(mark) and (count > MAX_MEMBERS or index_bytes > 400 * MAX_MEMBERS)


def _more_members_than(tar: tarfile.TarFile, most: int, room: int) -> bool:
    """Counts the headers that are still to come, many times faster than `tarfile` parses them."""
    position, end = tar.offset, tar.offset + room
    while most >= 0 and position < end:
        tar.fileobj.seek(position)
        header = tar.fileobj.read(tarfile.BLOCKSIZE)
        if not (size := header[124:136].strip(b"\0 ")).isdigit():
            return False
        most -= header[156:157] not in b"xgLK"  # these only extend the next header
        position += tarfile.BLOCKSIZE * (1 - -int(size, 8) // tarfile.BLOCKSIZE)
    return most < 0


def _damaged(subject: str, error: Exception) -> StudioError:
    detail = str(error).partition("\n")[0] or "it ends early"
    cause = (
        "it is compressed, but damaged or not a tar"
        if detail.endswith(":")
        else f"the archive is damaged or encrypted ({detail})"
    )
    return StudioError(subject, cause, "Copy it again, or unpack it yourself and open the folder.")
