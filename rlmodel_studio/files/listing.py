"""The list that every output keeps of its own files. It is what tells our files from the user's."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath

from rlmodel_studio.errors import StudioError

LIST_FILE = ".rlmodel-studio.json"
_FORMAT, _VERSION = "rlmodel-studio output", 1
_ONE_WRITE_SECONDS = 60
_NO_HASH = "unknown"  # which no file has, so the file counts as changed


@dataclass(frozen=True)
class Listing:
    """What one output wrote."""

    kind: str  # "export", "import" or "upgrade"
    hashes: dict[str, str]  # SHA-256 by relative path, with `/` between its parts

    def to_json(self) -> bytes:
        data = {"format": _FORMAT, "format_version": _VERSION, "kind": self.kind, "sha256": self.hashes}
        return json.dumps(data, indent=2).encode() + b"\n"


def hashes_of(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}


def read_listing(folder: Path) -> Listing | None:
    """The folder's list, or None where it has none."""
    path = folder / LIST_FILE
    if not os.path.lexists(path):
        return None
    try:
        data = json.loads(path.read_bytes()) if is_plain_file(folder, LIST_FILE) else {}
        if data["format"] == _FORMAT and data["format_version"] > _VERSION:
            cause = f"a later release wrote it, in format version {data['format_version']}"
            raise StudioError(path, cause, "Update RLModel Studio.")
        if data["format"] == _FORMAT and are_hashes(data["sha256"]):
            return Listing(str(data["kind"]), data["sha256"])
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    cause = "this list of an output's files is damaged, or names a file outside its folder"
    raise StudioError(path, cause, "Write the output again, to a new folder.")


def are_hashes(value: object) -> bool:
    """Whether this, read from a file, is a table of hashes whose paths all stay inside their folder."""
    return isinstance(value, dict) and all(is_inside(name) and isinstance(value[name], str) for name in value)


def is_inside(name: object) -> bool:
    """Whether this is a relative path, written in the one plain way, that does not lead out of its folder."""
    if not isinstance(name, str) or "\0" in name:
        return False
    path = PurePath(name)
    return bool(path.parts) and path.as_posix() == name and not path.anchor and ".." not in path.parts


def is_plain_file(folder: Path, name: str) -> bool:
    """Whether a regular file lies there, with no link on the way from `folder`."""
    steps = [PurePath(name), *PurePath(name).parents[:-1]]
    return (folder / name).is_file() and not any((folder / step).is_symlink() for step in steps)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_unchanged(folder: Path, name: str, expected_hash: str) -> bool:
    return is_plain_file(folder, name) and file_hash(folder / name) == expected_hash


def hashes_by_date(folder: Path, names: Iterable[object], marker: str) -> dict[str, str]:
    """Hashes for an output of release 0.1.0, which kept none.

    That release wrote all of a folder in one go. So a file counts as unchanged if it has the date of `marker`, the
    file by which the output is known.
    """
    written = (folder / marker).stat().st_mtime
    hashes = {}
    for name in (*names, marker):
        if not (isinstance(name, str) and is_inside(name)):
            cause = f"it lists {name!r}, which is not a file inside its folder"
            raise StudioError(folder / marker, cause, "Write the output again, to a new folder.")
        path = folder / name
        is_as_written = is_plain_file(folder, name) and abs(path.stat().st_mtime - written) <= _ONE_WRITE_SECONDS
        hashes[name] = file_hash(path) if is_as_written else _NO_HASH
    return hashes
