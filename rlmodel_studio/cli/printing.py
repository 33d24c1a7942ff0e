"""Prints text that came from files, so that it stays text, and never the credentials in a bucket's address."""

import json
import math
import re
import sys
from typing import Any, TextIO

from rlmodel_studio.errors import StudioError, without_credentials

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str, stream: TextIO | None = None) -> None:
    """Escape sequences are shown and not obeyed, and what the terminal cannot encode is escaped."""
    stream, text = stream or sys.stdout, without_credentials(text)
    shown, encoding = _CONTROL.sub(lambda found: repr(found[0])[1:-1], text), stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def message_of(error: StudioError) -> str:
    """The error's message, with its remedies as flags."""
    return error.message_in("command line")


def say_json(data: Any) -> None:
    print(json.dumps(_strict(data), indent=2))


def _strict(data: Any) -> Any:
    """JSON has no NaN or infinity, so they become text."""
    if isinstance(data, dict):
        return {key: _strict(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_strict(value) for value in data]
    if isinstance(data, str):
        return without_credentials(data)
    return str(data) if isinstance(data, float) and not math.isfinite(data) else data
