"""A config file's text, and the edits that change it."""

import bisect
import io
import json
import os
import re
import secrets
import shutil
import tokenize
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.configs.kinds import LANGUAGES, Language

MAX_BYTES = 1_000_000


class Span(NamedTuple):
    """A stretch of the text, in character offsets."""

    start: int
    end: int

    def holds(self, other: "Span | None") -> bool:
        return other is not None and self.start <= other.start and other.end <= self.end


class Edit(NamedTuple):
    """One replacement in the text."""

    start: int
    end: int
    text: str = ""


def applied(text: str, edits: Iterable[Edit]) -> str:
    parts, position = [], 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        parts += [text[position : edit.start], edit.text]
        position = max(position, edit.end)
    return "".join(parts) + text[position:]


class ConfigSyntaxError(StudioError):
    """The file is not valid Python, YAML or JSON."""

    def __init__(self, subject: str, cause: str, next_step: str, line: int = 1) -> None:
        super().__init__(subject, cause, next_step)
        self.line = line


@dataclass(frozen=True)
class ConfigText:
    """The text of a config file, with what is needed to save it as it was."""

    text: str  # with "\n" for every line end
    language: Language
    path: Path | None = None
    encoding: str = "utf-8"
    newline: str = "\n"
    others: tuple[tuple[int, "ConfigText"], ...] = ()  # files whose text follows this one's, each with its offset

    @property
    def name(self) -> str:
        return str(self.path or "the config")

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def line(self, offset: int) -> int:
        return bisect.bisect_right(self.line_starts, offset)

    def place(self, offset: int) -> tuple["ConfigText", int]:
        """The file that holds an offset, and the line in it."""
        start, file = next((other for other in reversed(self.others) if other[0] <= offset), (0, self))
        return file, file.line(offset - start)

    def is_own(self, offset: int) -> bool:
        return not self.others or offset < self.others[0][0]

    def line_span(self, offset: int) -> Span:
        end = self.text.find("\n", offset)
        return Span(self.line_starts[self.line(offset) - 1], len(self.text) if end < 0 else end)

    def __getitem__(self, span: tuple[int, int]) -> str:
        return self.text[span[0] : span[1]]

    def syntax_error(self, line: int, problem: str) -> ConfigSyntaxError:
        cause = f"line {line} has a syntax error: {problem}"
        return ConfigSyntaxError(self.name, cause, "Correct that line, then check again.", line)


def read_source(path: Path) -> ConfigText:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise StudioError(path, f"it cannot be read ({error.strerror})", "Check the path.") from error
    language = LANGUAGES.get(path.suffix.lower())
    if language is None:
        raise StudioError(path, "it is not a config file", "Give a .py, .yaml or .json file.")
    if len(data) > MAX_BYTES:
        raise StudioError(path, "it is over 1 MB, far more than a config", "Give the file that holds the config.")
    try:
        encoding: str = json.detect_encoding(data)
        if language == "python" and encoding == "utf-8":
            encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        text = data.decode(encoding)
    except (ValueError, SyntaxError) as error:
        raise StudioError(path, "it is not UTF-8 or UTF-16 text", "Save it as UTF-8.") from error
    line_end = re.search(r"\r\n?|\n", text)
    return ConfigText(re.sub(r"\r\n?", "\n", text), language, path, encoding, line_end[0] if line_end else "\n")


def write_source(source: ConfigText, path: Path) -> None:
    """Replaces the file in one step, keeping its encoding, line ends and permissions, and any link to it."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            file.write(source.text.replace("\n", source.newline).encode(source.encoding))
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except (OSError, UnicodeError) as error:
        cause = f"it cannot be saved ({getattr(error, 'strerror', None) or error})"
        raise StudioError(path, cause, "Save it somewhere else; the file was not changed.") from error
    finally:
        if draft.exists():
            draft.unlink()
