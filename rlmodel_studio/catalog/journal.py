"""The journal: a text file to which every event is appended.

It is the catalogue's backup, and its inbox. A command that only has something to note appends a line and never opens
the database, so no state of that can hold it up.
"""

import json
import os
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from rlmodel_studio.catalog.events import AnyEvent
from rlmodel_studio.errors import StudioError
from rlmodel_studio.user_folders import library_folder

FORMAT_VERSION = 1


def journal_file() -> Path:
    return library_folder() / "journal.jsonl"


def append(events: Iterable[AnyEvent], durable: bool = False) -> None:
    """Adds the events, each with a new key and the present time. If `durable`, it waits for the disk."""
    dated = (msgspec.structs.replace(event, key=os.urandom(8).hex(), at=time.time()) for event in events)
    append_lines(map(line_of, dated), durable)


def append_lines(lines: Iterable[str], durable: bool) -> None:
    file = journal_file()
    file.parent.mkdir(parents=True, exist_ok=True)
    # One write, so that those of two processes do not mix. Its first line break ends a line that a crash cut short.
    data = "".join(["\n", *(f"{line}\n" for line in lines)]).encode()
    with file.open("ab") as stream:
        stream.write(data)
        stream.flush()
        if durable:
            os.fsync(stream.fileno())


def read_from(offset: int) -> bytes:
    """The finished lines from this byte on."""
    try:
        with journal_file().open("rb") as stream:
            stream.seek(offset)
            data = stream.read()
    except (FileNotFoundError, NotADirectoryError):
        return b""
    return data[: data.rfind(b"\n") + 1]


def line_of(event: AnyEvent) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, **msgspec.to_builtins(event)})


def event_of(line: str | bytes) -> AnyEvent | None:
    """The event in a line, or None if the line is damaged."""
    try:
        data = json.loads(line)
        version = data["format_version"]
        if version > FORMAT_VERSION:
            cause = f"a later release wrote to it, in format version {version}"
            raise StudioError(journal_file(), cause, "Update RLModel Studio.")
        event: AnyEvent = msgspec.convert(data, AnyEvent)
    except (ValueError, LookupError, TypeError, RecursionError, msgspec.ValidationError):
        return None
    return event if event.key else None


def events_in(data: bytes) -> tuple[list[AnyEvent], int]:
    """The events in these lines, and how many lines are damaged. One that is there twice takes its later place."""
    by_key: dict[str, AnyEvent] = {}
    damaged = 0
    for line in filter(bytes.strip, data.split(b"\n")):
        if event := event_of(line):
            by_key.pop(event.key, None)
            by_key[event.key] = event
        else:
            damaged += 1
    return list(by_key.values()), damaged
