"""What Tune last noted of each trial, in an experiment's `experiment_state-*.json`."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource, Source

_STATE_FILE = "experiment_state"


class TuneRecord(msgspec.Struct):
    """One trial in Tune's words. What a release has pickled is left as it is."""

    trial_id: str = ""
    status: str = ""  # PENDING, RUNNING, PAUSED, TERMINATED or ERROR.
    trainable_name: Any = None
    experiment_tag: Any = None
    logdir: Any = None
    relative_logdir: Any = None
    evaluated_params: Any = None
    stopping_criterion: Any = None

    @property
    def folder_name(self) -> str:
        """The name of its folder. It is empty before an old release has started the trial."""
        path = self.relative_logdir or self.logdir
        name = path.replace("\\", "/").rstrip("/").rpartition("/")[2] if isinstance(path, str) else ""
        return name if name.strip(".") and "\0" not in name else ""


class _StateFile(msgspec.Struct):
    checkpoints: list[msgspec.Raw] = []  # A record, as an object up to Ray 1.0 and then as text.
    trial_data: list[tuple[msgspec.Raw, msgspec.Raw]] = []  # Since Ray 2.7: a record, and its last results.


@dataclass(frozen=True)
class TuneState:
    """The records of one experiment's folder, by the name of each trial's folder."""

    records: dict[str, TuneRecord]
    signature: object = None


def read_tune_state(folder: Source, earlier: TuneState | None = None) -> TuneState:
    """The records of every run that used this folder. They are read again only if a file has changed."""
    try:
        files = [folder / name for name in folder.names() if name.startswith(_STATE_FILE) and name.endswith(".json")]
        signature = [(file.name, file.size(), modified_at(file)) for file in files]
    except (StudioError, OSError):
        return earlier or TuneState({})
    if earlier and earlier.signature == signature:
        return earlier
    records = dict(earlier.records) if earlier and files else {}  # They stand in for a file that is being written.
    for file in files:
        with suppress(StudioError, ValueError, RecursionError):
            found = _records(file.read())
            ids = {record.trial_id for record in found}
            records = {name: record for name, record in records.items() if record.trial_id not in ids}
            records |= {record.folder_name or _future_name(record): record for record in found}
    return TuneState(records, signature)


def modified_at(source: Source) -> float | None:
    """When a local file or folder was last changed, in seconds since 1970."""
    with suppress(OSError):
        return os.stat(source.path).st_mtime if isinstance(source, LocalSource) else None
    return None


def _records(data: bytes) -> list[TuneRecord]:
    if (encoding := json.detect_encoding(data)) != "utf-8":
        data = data.decode(encoding).encode()
    # Python writes these words, which are not JSON. A number can stand in for them inside text too.
    state = msgspec.json.decode(data.replace(b"Infinity", b"1e308").replace(b"NaN", b"0.0"), type=_StateFile)
    records = []
    for raw in [*state.checkpoints, *(pair[0] for pair in state.trial_data)]:
        with suppress(ValueError):
            text = msgspec.json.decode(raw, type=str) if bytes(memoryview(raw)[:1]) == b'"' else raw
            records.append(msgspec.json.decode(text, type=TuneRecord))
    return records


def _future_name(record: TuneRecord) -> str:
    """The start of the name that Tune will give a trial's folder."""
    parts = (record.trainable_name, record.trial_id, record.experiment_tag)
    return "_".join(part for part in parts if isinstance(part, str)).replace("/", "_").replace("\0", "") + "_"
