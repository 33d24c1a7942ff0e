"""Turns what the user typed or dropped into a `Source`."""

import os

from rlmodel_studio.files import remote
from rlmodel_studio.files.source import LocalSource, Source

_ARCHIVE_MAGIC = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ\x00")


def open_file(path: str | os.PathLike[str]) -> Source:
    """The path as it is, even where it is an archive."""
    return remote.open_remote(path) if isinstance(path, str) and remote.is_remote(path) else LocalSource(path)


def open_source(path: str | os.PathLike[str]) -> Source:
    """A folder or file; an archive opens as the folder that it holds."""
    source = open_file(path)
    if not isinstance(source, LocalSource):
        return source
    head = source.read(0, 512) if source.is_file() else b""
    is_torch_file = head.startswith(b"PK") and b"/data.pkl" in head[:200]
    if (head.startswith(_ARCHIVE_MAGIC) or head[257:262] == b"ustar") and not is_torch_file:
        from rlmodel_studio.files.archive import open_archive

        return open_archive(source.path, is_zip=head.startswith(b"PK"))
    return source
