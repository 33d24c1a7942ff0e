"""Zip and tar archives as a `Source`. No member becomes a file on disk, so its path can point nowhere."""

import bz2
import gzip
import io
import lzma
import posixpath
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource, Source
from rlmodel_studio.files.streams import Decompressed, ExpandsTooFar, SourceFile

MAX_MEMBERS = 60_000
MAX_EXPANSION = 200  # weights hardly compress; logs reach some tens
_ALWAYS_ALLOWED_BYTES = 2**28
_HEADER_BYTES = 2**12  # room for one tar member's headers and padding
_FETCH_BYTES = 2**18  # of one request to a bucket
_MOST_LINKS_FOLLOWED = 8
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_COPY_AGAIN = "Copy it again, or unpack it yourself and open the folder."
_READING = threading.Lock()  # the members of a tar share one file position
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RuntimeError, ValueError)


@dataclass
class _Entry:
    """A file or folder in an archive. Only a file has `open`."""

    size: int = 0
    open: Callable[[], IO[bytes] | None] | None = None
    children: dict[str, "_Entry"] = field(default_factory=dict)


class ArchiveSource(Source):
    """A file or folder inside an archive, which may not exist."""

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


class _Tree:
    """An archive's members as they are listed, held to the limits."""

    def __init__(self, archive_bytes: int) -> None:
        self.top = _Entry()
        self.members = 0
        self.room = max(archive_bytes * MAX_EXPANSION, _ALWAYS_ALLOWED_BYTES)

    def count(self, size: int, members: int = 1) -> None:
        self.room -= size
        self.members += members
        if self.room < 0 or self.members > MAX_MEMBERS:
            raise ExpandsTooFar

    def add(self, name: str, size: int, opener: Callable[[], IO[bytes] | None]) -> None:
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]
        if parts and parts[0] != "__MACOSX" and not parts[-1].startswith("._"):
            entry = self.top
            for part in parts:
                entry = entry.children.setdefault(part, _Entry())
            entry.size, entry.open = size, opener


def open_archive(archive: Source) -> Source:
    """The top folder of a zip, or of a tar with any compression. The file stays open as long as any source in it."""
    try:
        tree = _Tree(archive.size())
        if archive.read(0, 2) == b"PK" and archive.read(257, 5) != b"ustar":
            _list_zip(archive, tree)
        else:
            _list_tar(archive, tree)
    except ExpandsTooFar:
        cause = f"it expands more than {MAX_EXPANSION} times or holds more than {MAX_MEMBERS:,} files"
        raise StudioError(str(archive), cause, "Unpack it yourself if you trust it, and open the folder.") from None
    except (*_DAMAGE, OSError) as error:
        raise _damaged(str(archive), error) from error
    return ArchiveSource(str(archive), tree.top, None)


def _opened(archive: Source) -> IO[bytes]:
    if isinstance(archive, LocalSource):
        return archive.path.open("rb")
    return io.BufferedReader(SourceFile(archive), _FETCH_BYTES)


def _list_zip(archive: Source, tree: _Tree) -> None:
    if _zip_index_is_huge(archive):
        raise ExpandsTooFar
    zipped = zipfile.ZipFile(archive.path if isinstance(archive, LocalSource) else _opened(archive))
    for info in zipped.infolist():
        if not info.filename.endswith(("/", "\\")):
            tree.count(info.file_size)
            tree.add(info.filename, info.file_size, partial(zipped.open, info))


def _list_tar(archive: Source, tree: _Tree) -> None:
    file, head = _opened(archive), archive.read(0, 512)
    decompress = next((each for magic, each in _DECOMPRESSORS.items() if head.startswith(magic)), None)
    if decompress and head[257:262] != b"ustar":
        file = io.BufferedReader(Decompressed(decompress(file), tree.room + MAX_MEMBERS * _HEADER_BYTES))
    try:
        tar = tarfile.open(fileobj=file, mode="r:")  # noqa: SIM115 - members are read later
    except tarfile.ReadError as error:
        cause = "it is damaged, or it is compressed and not a tar"
        raise StudioError(str(archive), cause, _COPY_AGAIN) from error
    members = {}
    for member in tar:
        tree.count(member.size)
        name = posixpath.normpath(member.name)
        if not (member.islnk() and posixpath.normpath(member.linkname) == name):  # as tar stores a file given twice
            members[name] = member
    file.seek(0, io.SEEK_END)  # A tar has no checksum of its data, but its compression has one, at the very end.
    for member in members.values():
        if content := _content_of(member, members):
            tree.count(0 if content is member else content.size, members=0)
            tree.add(member.name, content.size, partial(tar.extractfile, content))


def _content_of(member: tarfile.TarInfo, members: dict[str, tarfile.TarInfo]) -> tarfile.TarInfo | None:
    """The member that holds this one's bytes: itself, or the file inside the archive that it is a link to."""
    for _ in range(_MOST_LINKS_FOLLOWED):
        if not (member.islnk() or member.issym()):
            return member if member.isfile() else None
        folder = posixpath.dirname(member.name) if member.issym() else ""
        if (target := members.get(posixpath.normpath(posixpath.join(folder, member.linkname)))) is None:
            return None
        member = target
    return None


def _zip_index_is_huge(archive: Source) -> bool:
    """Whether the record at a zip's end shows too many files. `zipfile` would read the whole index first."""
    _, mark, record = archive.read(max(archive.size() - 2**16 - 22, 0)).rpartition(b"PK\x05\x06")
    count, index_bytes = int.from_bytes(record[6:8], "little"), int.from_bytes(record[8:12], "little")
    return bool(mark) and (count > MAX_MEMBERS or index_bytes > 400 * MAX_MEMBERS)


def _damaged(subject: str, error: Exception) -> StudioError:
    detail = str(error).partition("\n")[0] or "it ends early"
    return StudioError(subject, f"the archive is damaged or encrypted ({detail})", _COPY_AGAIN)
