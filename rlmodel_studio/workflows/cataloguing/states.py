"""The dates by which a change on disk shows."""

import hashlib
import os
from collections.abc import Iterable


def state_of(path: str) -> tuple[int, int] | None:
    """What changes when a file is written, or when a folder gains or loses an entry. None if it is not there."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns + status.st_mtime_ns, status.st_size


def digest_of(states: Iterable[object]) -> str:
    return hashlib.blake2b(ascii(list(states)).encode(), digest_size=12).hexdigest()
