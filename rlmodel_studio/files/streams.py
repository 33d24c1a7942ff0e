"""File objects that `zipfile` and `tarfile` can seek in at will, whatever lies behind them."""

import io
import tempfile
from abc import abstractmethod
from contextlib import suppress
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source

_CHUNK_BYTES = 2**20
_IN_MEMORY_BYTES = 2**24


class ExpandsTooFar(Exception):
    """A compressed stream is longer than its limit."""


class _RandomAccess(io.RawIOBase):
    """A read-only file, made from a way to read at any position."""

    _position = 0

    @abstractmethod
    def read_at(self, start: int, length: int) -> bytes: ...

    @abstractmethod
    def size(self) -> int: ...

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = 0
        if whence == io.SEEK_END:
            origin = self.size()
        elif whence == io.SEEK_CUR:
            origin = self._position
        if origin + offset < 0:
            raise OSError("a position before the file's start")
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class SourceFile(_RandomAccess):
    """A file in a bucket, of which only the parts that are read are fetched."""

    def __init__(self, source: Source) -> None:
        self._source, self._size = source, source.size()

    def read_at(self, start: int, length: int) -> bytes:
        return self._source.read(start, min(length, self._size - start)) if start < self._size else b""

    def size(self) -> int:
        return self._size


class Decompressed(_RandomAccess):
    """A compressed stream, decompressed once and only as far as it is read.

    Going back in such a stream means decompressing it again from its start. So what has been read is kept, in memory
    or in a temporary file that has no name, and that therefore cannot be left behind.
    """

    def __init__(self, stream: io.BufferedIOBase, limit: int) -> None:
        self._stream, self._limit, self._kept_bytes = stream, limit, 0
        self._kept = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 - see close

    def read_at(self, start: int, length: int) -> bytes:
        self._fill(start + length)
        self._kept.seek(start)
        return self._kept.read(length)

    def size(self) -> int:
        """The decompressed size. It reads to the end, which is also where the checksum is checked."""
        self._fill(self._limit + 1)
        return self._kept_bytes

    def close(self) -> None:
        with suppress(OSError):  # on a full disk it tries the last write again
            self._kept.close()
        super().close()

    def _fill(self, end: int) -> None:
        while self._kept_bytes < end and (chunk := self._stream.read(_CHUNK_BYTES)):
            if self._kept_bytes + len(chunk) > self._limit:
                raise ExpandsTooFar
            try:
                self._kept.seek(self._kept_bytes)
                self._kept.write(chunk)
                self._kept.flush()
            except OSError as error:
                cause = f"the archive cannot be decompressed there ({error.strerror})"
                next_step = "Free some space or set TMPDIR; or unpack it yourself and open the folder."
                raise StudioError(tempfile.tempdir or "The temporary folder", cause, next_step) from error
            self._kept_bytes += len(chunk)
