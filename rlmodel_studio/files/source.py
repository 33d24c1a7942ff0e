"""Where files lie. Readers take a `Source`, so a folder, an archive and a bucket all read alike."""

import os
from abc import ABC, abstractmethod
from pathlib import Path

from rlmodel_studio.errors import StudioError

MAX_FILE_BYTES = 16 * 2**30


class Source(ABC):
    """A file or folder that may not exist. `str()` gives its address as the user knows it."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def parent(self) -> "Source | None":
        """The folder above, or None at the top."""

    @property
    def identity(self) -> str:
        """Text that is the same for every way to reach this place."""
        return str(self)

    @abstractmethod
    def __truediv__(self, name: str) -> "Source": ...

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def is_dir(self) -> bool: ...

    @abstractmethod
    def children(self) -> list["Source"]:
        """What a folder holds, sorted by name; empty for anything but a folder."""

    def names(self) -> list[str]:
        return [child.name for child in self.children()]

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def _read(self, start: int, length: int) -> bytes: ...

    def read(self, start: int = 0, length: int | None = None) -> bytes:
        """The file's bytes, or a part of them. Never mapped: a mapped file that shrinks kills the process."""
        try:
            length = max(self.size() - start, 0) if length is None else length
            if length > MAX_FILE_BYTES:
                cause = f"it is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB"
                raise StudioError(str(self), cause, "Save the policy alone, without its replay buffer, and open that.")
            return self._read(start, length)
        except OSError as error:
            raise unreadable(self, error) from error


def unreadable(source: Source, error: OSError) -> StudioError:
    cause = f"it cannot be read ({error.strerror or error})"
    return StudioError(str(source), cause, "Check that it exists and that you may read it.")


def is_within(path: str, folder: str) -> bool:
    return path.startswith(folder) and path[len(folder) : len(folder) + 1] in ("", "/", "\\")


def descend(source: Source, path: str) -> Source:
    """What lies at `path`, if that is below `source`, and else `source`."""
    below = path.removeprefix(str(source)) if is_within(path, str(source)) else ""
    for name in filter(None, below.replace(os.sep, "/").split("/")):
        source = source / name
    return source


class LocalSource(Source):
    """A file or folder on this machine's disks."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        # Text, because a Path for each of an experiment's many files would slow its scan.
        self._text = os.path.abspath(os.path.expanduser(path))
        self._name = os.path.basename(self._text)

    def __str__(self) -> str:
        return self._text

    @property
    def path(self) -> Path:
        return Path(self._text)

    @property
    def name(self) -> str:
        return self._name

    @property
    def identity(self) -> str:
        return os.path.realpath(self._text)

    @property
    def parent(self) -> Source | None:
        above = os.path.dirname(self._text)
        return None if above == self._text else LocalSource(above)

    def __truediv__(self, name: str) -> Source:
        if name in ("", ".", "..") or "/" in name or os.sep in name:
            return LocalSource(os.path.join(self._text, name))
        child = object.__new__(LocalSource)  # A plain name needs none of the constructor's work.
        child._text, child._name = self._text.rstrip(os.sep) + os.sep + name, name
        return child

    def is_file(self) -> bool:
        return os.path.isfile(self._text)

    def is_dir(self) -> bool:
        return os.path.isdir(self._text)

    def children(self) -> list[Source]:
        return [self / name for name in self.names()]

    def names(self) -> list[str]:
        try:
            return sorted(os.listdir(self._text))
        except OSError as error:
            if self.is_dir():
                raise unreadable(self, error) from error
            return []

    def size(self) -> int:
        return os.stat(self._text).st_size

    def _read(self, start: int, length: int) -> bytes:
        # Without a buffer it takes half the system calls, but one read of gigabytes may then give only a part.
        with open(self._text, "rb", buffering=0 if length < 2**12 else -1) as file:
            file.seek(start)
            return file.read(length)
