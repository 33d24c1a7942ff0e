"""Turns what the user typed or dropped into a `Source`."""

import os

from rlmodel_studio.files import remote
from rlmodel_studio.files.source import LocalSource, Source

_ARCHIVE_MAGIC = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ\x00")


def open_file(path: str | os.PathLike[str]) -> Source:
    """The source at this path, as it is: an archive stays a file."""
    return remote.open_remote(path) if isinstance(path, str) and remote.is_remote(path) else LocalSource(path)


def open_source(path: str | os.PathLike[str]) -> Source:
    """The source at this path. An archive opens as the folder that it holds, and a path may go on inside it."""
    return unpacked(open_file(path))


def unpacked(source: Source) -> Source:
    """The same place, seen from inside if it is an archive or lies in one."""
    nearest = source
    inner_names: list[str] = []
    while not (nearest.is_file() or nearest.is_dir()) and nearest.parent:
        inner_names.insert(0, nearest.name)
        nearest = nearest.parent
    if not _is_archive(nearest):
        return source
    from rlmodel_studio.files.archive import open_archive

    found = open_archive(nearest)
    for name in inner_names:
        found = found / name
    return found


def _is_archive(file: Source) -> bool:
    head = file.read(0, 512) if file.is_file() else b""
    is_torch_file = head.startswith(b"PK") and b"/data.pkl" in head[:200]
    return (head.startswith(_ARCHIVE_MAGIC) or head[257:262] == b"ustar") and not is_torch_file
