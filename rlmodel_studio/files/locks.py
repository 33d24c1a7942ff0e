"""A lock on a file. The system frees it when its process ends, so a lock that is held shows that its owner is alive."""

import sys
from typing import IO


def try_lock(file: IO[bytes], where_unsupported: bool) -> bool:
    """Whether the lock is now ours. Some cluster file systems have no locks; there the caller gives the answer."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError:
        return where_unsupported
    return True
