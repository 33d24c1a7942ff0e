"""Sizes, dates and a fingerprint of a model's files, at a small part of the cost of reading them."""

import hashlib
import os

from rlmodel_studio.catalog.records import Survey
from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.manifest import MANIFEST
from rlmodel_studio.files.source import LocalSource, Source, descend, unreadable
from rlmodel_studio.rllib.checkpoints.own_files import holds_weights, own_folders

_MAX_DEPTH = 6  # of Ray's deepest file, and an end to any loop of links
_SAMPLE_BYTES = 2048
_File = tuple[int, str, str, int]  # its size, name, path, and date in nanoseconds


def survey(source: Source) -> Survey:
    """The survey of a file or folder.

    The fingerprint is of a few bytes of the largest file with weights, so that what a user puts beside it has no part.
    """
    try:
        files = _local_files(str(source)) if isinstance(source, LocalSource) else _files(source, _MAX_DEPTH)
        telling = [file for file in files if holds_weights(file[1])] or [file for file in files if file[1] == MANIFEST]
        if not files:
            raise StudioError(str(source), "it holds no file", "Check the path.")
        size, _, path, _ = max(telling or files)
        sampled = descend(source, path)
        samples = b"".join(sampled.read(start, min(_SAMPLE_BYTES, size - start)) for start in (size // 8, size // 2))
    except OSError as error:
        raise unreadable(source, error) from error
    fingerprint = hashlib.blake2b(b"%d:%b" % (size, samples), digest_size=8).hexdigest()
    total, newest = sum(file[0] for file in files), max(file[3] for file in files)
    return Survey(fingerprint, f"{fingerprint}:{total}:{newest}", total, newest / 1e9 or None)


def _local_files(top: str) -> list[_File]:
    if not os.path.isdir(top):
        status = os.stat(top)
        return [(status.st_size, os.path.basename(top), top, status.st_mtime_ns)]
    files, pending = [], [(top, _MAX_DEPTH)]
    while pending:
        folder, depth = pending.pop()
        with os.scandir(folder) as listing:
            entries = list(listing)
        inner = own_folders([entry.name for entry in entries]) if folder is top else None
        for entry in entries:
            if entry.is_file():
                status = entry.stat()
                files.append((status.st_size, entry.name, entry.path, status.st_mtime_ns))
            elif depth and entry.is_dir() and (inner is None or entry.name in inner):
                pending.append((entry.path, depth - 1))
    return files


def _files(source: Source, depth: int) -> list[_File]:
    if source.is_file():
        return [(source.size(), source.name, str(source), 0)]
    children = source.children() if depth else []
    names = [child.name for child in children]
    inner = own_folders(names) if depth == _MAX_DEPTH else names
    return [file for child in children if child.name in inner or child.is_file() for file in _files(child, depth - 1)]
