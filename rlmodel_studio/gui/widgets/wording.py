"""Small pieces of the window's sentences."""

import re
from pathlib import Path

from rlmodel_studio.policy.provenance import RAY


def counted(count: int, singular: str, plural: str = "") -> str:
    """A number with its noun, such as "1 setting" or "2,000 settings"."""
    return f"1 {singular}" if count == 1 else f"{count:,} {plural or singular + 's'}"


def sentence(cause: str) -> str:
    """An error's cause as a sentence of its own."""
    return f"{cause[:1].upper()}{cause[1:].rstrip('.')}."


def with_quotes(message: str) -> str:
    """A message with quotation marks around its names and commands, where a terminal has backticks."""
    return re.sub(r"`([^`\n]+)`", r"“\1”", message)


def short_path(path: str) -> str:
    """A path with `~` for the home folder."""
    if Path(path).is_relative_to(Path.home()):
        return str("~" / Path(path).relative_to(Path.home()))
    return path


def release_fact(library: str, release: str | None, if_unknown: str | None = "not saved") -> tuple[str, str | None]:
    """A row's name and value, for the release that wrote a checkpoint."""
    if library == RAY:
        return "Ray release", release or if_unknown
    return "Written by", f"{library} {release or ''}".strip()
