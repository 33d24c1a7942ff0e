"""`s3://` and `gs://` addresses as a `Source`, through pyarrow's file systems and their usual credentials."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source

SCHEMES = ("s3://", "gs://")
_FRESH_SECONDS = 2  # What a listing said about a file is trusted this long, which saves a request for most files.


def is_remote(address: str) -> bool:
    return address.startswith(SCHEMES)


def open_remote(address: str) -> Source:
    """The source at an address.

    Options go in the query, as Ray takes them: `s3://bucket/run?endpoint_override=host:9000&scheme=http`.
    """
    from pyarrow import fs

    scheme, _, rest = address.partition("://")
    credentials, rest = _split_credentials(scheme, rest)
    path, _, options = rest.partition("?")
    if scheme == "gs" and "retry_limit_seconds" not in options:  # By default it tries for a quarter of an hour.
        options = f"{options}&retry_limit_seconds=15".lstrip("&")
    # Only the bucket is parsed as an address: Tune's folder names hold characters that one may not.
    bucket = quote(path.partition("/")[0], safe="%")
    if credentials:
        bucket = ":".join(quote(unquote(part), safe="") for part in credentials.split(":", 1)) + f"@{bucket}"
    query = f"?{options}" if options else ""
    with _reaching(f"{scheme}://{path}"):
        system, _ = fs.FileSystem.from_uri(f"{scheme}://{bucket}{query}")
    return RemoteSource(system, scheme, path.rstrip("/"))


def _split_credentials(scheme: str, rest: str) -> tuple[str, str]:
    """`KEY:SECRET` or `anonymous`, and what follows its `@`. A secret may hold `/`, `?` or `@`, but no bucket a `:`."""
    if not re.match(r"[^/:?@]*:", rest):
        user = re.match(r"([^/?]*)@(.*)", rest, re.DOTALL)
        return (user[1], user[2]) if user else ("", rest)
    credentials, at, after = rest.rpartition("@")
    if not at or re.search(r"@.*[/?]", credentials):
        # A wrong guess would show a part of the secret as the bucket or the folder.
        cause = "it is not clear where the credentials in this address end"
        next_step = "Write it as KEY:SECRET@BUCKET/FOLDER with just one @, or keep the credentials in the environment."
        raise StudioError(f"{scheme}://...", cause, next_step)
    return credentials, after


@contextmanager
def _reaching(address: str) -> Iterator[None]:
    """Turns a fault of the network or the bucket inside the block into a StudioError."""
    try:
        yield
    except (OSError, ValueError, NotImplementedError) as error:
        advice = "Check the address, the network and your cloud credentials."
        raise StudioError(address, f"it cannot be reached ({error})", advice) from error


class RemoteSource(Source):
    """A file or folder in a bucket. `listed` is what a listing has just said about it."""

    def __init__(self, system: Any, scheme: str, path: str, listed: Any = None) -> None:
        self._system, self._scheme, self._path = system, scheme, path
        self._known, self._known_at = listed, time.monotonic()

    def __str__(self) -> str:
        return f"{self._scheme}://{self._path}"

    @property
    def name(self) -> str:
        return self._path.rpartition("/")[2]

    @property
    def parent(self) -> Source | None:
        above = self._path.rpartition("/")[0]
        return RemoteSource(self._system, self._scheme, above) if above else None

    def __truediv__(self, name: str) -> Source:
        return RemoteSource(self._system, self._scheme, f"{self._path}/{name}")

    def _info(self) -> Any:
        if self._known is None or time.monotonic() - self._known_at > _FRESH_SECONDS:
            with _reaching(str(self)):
                self._known, self._known_at = self._system.get_file_info(self._path), time.monotonic()
        return self._known

    def is_file(self) -> bool:
        return bool(self._info().is_file)

    def is_dir(self) -> bool:
        return bool(self._info().type.name == "Directory")

    def children(self) -> list[Source]:
        from pyarrow import fs

        if not self.is_dir():
            return []
        # On GCS a flat listing lacks every folder that has no marker object, and most uploads write none.
        selector = fs.FileSelector(self._path, allow_not_found=True, recursive=self._scheme == "gs")
        with _reaching(str(self)):
            listed = self._system.get_file_info(selector)
        found = {}
        for info in listed:
            name, _, deeper = info.path[len(self._path) + 1 :].partition("/")
            path = f"{self._path}/{name}"
            if name:
                found[path] = fs.FileInfo(path, fs.FileType.Directory) if deeper else info
        return [RemoteSource(self._system, self._scheme, path, found[path]) for path in sorted(found)]

    def size(self) -> int:
        if not self.is_file():
            raise FileNotFoundError("it is not in the bucket")
        return int(self._info().size)

    def _read(self, start: int, length: int) -> bytes:
        with self._system.open_input_file(self._path) as file:
            return bytes(file.read_at(length, start)) if length else b""
