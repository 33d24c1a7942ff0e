"""Tells the user's code from that of Python, the libraries and the worker, by the file that it is in."""

from __future__ import annotations

import functools
import os
import re

from ....user_code.worker import OURS

_NOT_USERS = re.compile(
    r"<frozen |.*[/\\](site|dist)-packages[/\\]"
    r"(torch|ray(?![/\\]rllib[/\\]examples)|numpy|tree|tensorflow\w*|keras|gym(nasium)?)[/\\]"
)
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


@functools.lru_cache(None)
def is_users_file(path: str) -> bool:
    is_standard = path.startswith(_STANDARD_LIBRARY + os.sep) and "-packages" not in path
    return not (is_standard or path.startswith(OURS) or _NOT_USERS.match(path))
