"""The small files that Tune writes around a checkpoint. All are optional, so a damaged one counts as absent."""

import json
import re
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.data import read_data, read_json
from rlmodel_studio.files.records import fields
from rlmodel_studio.files.source import Source

TRIAL_FILES = ("params.pkl", "params.json", "result.json", "progress.csv")
_RESULT_BYTES = 2**25


def optional(file: Source, notes: list[str]) -> dict[Any, Any]:
    """The dict in a JSON or pickle file; empty, with a note, if it cannot be read."""
    try:
        return fields((read_json if file.name.endswith(".json") else read_data)(file)) if file.is_file() else {}
    except StudioError as error:
        notes.append(f"{file.name} was passed over: {error.cause}.")
        return {}


def trial_folder(folder: Source) -> Source | None:
    """The folder with the trial's files: this one, or the one above."""
    candidates = [folder, *([folder.parent] if folder.parent else [])]
    return next((place for place in candidates if any((place / name).is_file() for name in TRIAL_FILES)), None)


def result_of(trial: Source, iteration: int | None) -> dict[str, Any]:
    """One iteration's line of result.json, or else the first. Each holds the merged config."""
    file = trial / "result.json"
    data = file.read(0, _RESULT_BYTES) if file.is_file() else b""
    found = re.search(rb'"training_iteration": %d\b' % (iteration or 0), data)
    for start in (data.rfind(b"\n", 0, found.start()) + 1 if found else 0, 0):
        end = data.find(b"\n", start)
        try:
            return fields(json.loads(data[start : end if end >= 0 else None]))
        except (ValueError, RecursionError):
            continue
    return {}


def first_result(file: Source) -> dict[str, Any]:
    """The first line of a result.json; empty for any other file."""
    try:
        return fields(json.loads(file.read(0, _RESULT_BYTES).partition(b"\n")[0]))
    except (ValueError, RecursionError):
        return {}


def whole_number(*candidates: Any) -> int | None:
    """The first of these that is a count."""
    return next((int(value) for value in candidates if hasattr(value, "__index__") and not _is_array(value)), None)


def _is_array(value: Any) -> bool:
    return bool(getattr(value, "ndim", 0))


def is_experiment_file(file: Source) -> bool:
    """Whether it has the name of a file that Tune keeps beside an experiment's trials."""
    return file.name.startswith(("experiment_state", "basic-variant", "tuner.pkl"))
