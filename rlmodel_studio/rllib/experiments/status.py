"""Tells whether a trial is pending, running, done, stopped or failed.

No one file says so. Tune's state stays "RUNNING" when Tune is killed, and `error.txt` stays when a trial recovers.
"""

import math
import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource, Source
from rlmodel_studio.rllib.experiments.metric_names import DONE, PID, TIME, TIMESTAMP, common_name, is_main
from rlmodel_studio.rllib.experiments.results import LOG_FILES, Results
from rlmodel_studio.rllib.experiments.saved import SavedCheckpoint
from rlmodel_studio.rllib.experiments.tune_state import TuneRecord, modified_at

ERROR_FILE = "error.txt"
# A trial counts as running until it has been quiet for this many seconds, and for this many of its slowest iterations.
_PATIENCE, _PATIENCE_WITHOUT_PROCESS = (600, 5), (15, 2)
_RECENT_ROWS = 20
_TAIL_BYTES = 2**17
_LONGEST_ERROR, _LONGEST_CAUSE = 8000, 300
_DATE = r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d"
_FAILURE = re.compile(rf"^Failure # ?\d+ \(occurred at ({_DATE})\)\s*", re.MULTILINE)
_ROW_DATE = re.compile(rf'(?:"date": "|,)({_DATE})[",\r\n]')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception|Exit|Interrupt)\b.*", re.MULTILINE)

State = Literal["pending", "running", "done", "stopped", "failed"]


@dataclass(frozen=True)
class Status:
    """A trial's state, with the evidence for it as a sentence."""

    state: State
    reason: str
    error: str = ""  # The last failure's text, also of one that the trial recovered from.

    @property
    def cause(self) -> str:
        """The line of the error that names it."""
        raised = _EXCEPTION.findall(self.error)
        # RLlib raises a bare RuntimeError from what an environment raised.
        lines = [line for line in raised if line.partition(":")[2].strip()] or raised or self.error.splitlines()
        return str(lines[-1]).strip()[:_LONGEST_CAUSE] if lines else ""


@dataclass(frozen=True)
class Signs:
    """What a trial's own files tell of its state, beside its numbers."""

    error: str = ""
    has_recovered: bool = False  # Whether it logged a row after that error.
    is_on_this_machine: bool = False
    changed_at: float | None = None  # When its log, or else its folder, was written.


def read_signs(trial: Source, logs: list[Source]) -> Signs:
    by_name = {log.name: log for log in logs}
    log = next((by_name[name] for name in LOG_FILES if name in by_name), None)
    last_rows = _tail(log) if log else ""
    error, has_recovered = "", False
    if ERROR_FILE in by_name:
        text = _COLOUR.sub("", _tail(by_name[ERROR_FILE]))
        failures, dates = list(_FAILURE.finditer(text)), _ROW_DATE.findall(last_rows)
        error = text[failures[-1].end() if failures else 0 :].strip()[-_LONGEST_ERROR:] or f"{ERROR_FILE} is empty."
        has_recovered = bool(failures and dates and dates[-1] > failures[-1][1])  # Both are in the run's own time zone.
    host = last_rows.rpartition('"hostname": "')[2].partition('"')[0]
    is_here = isinstance(trial, LocalSource) and host == socket.gethostname()
    return Signs(error, has_recovered, is_here, modified_at(log or trial))


def status_of(
    results: Results, checkpoints: tuple[SavedCheckpoint, ...], signs: Signs, record: TuneRecord | None, now: float
) -> Status:
    noted = record.status if record else ""
    is_active = _is_active(results, signs, now)
    if signs.error and not signs.has_recovered and (len(results) or noted != "TERMINATED"):
        return Status("failed", f"It raised an error, which Tune wrote to {ERROR_FILE}.", signs.error)
    if noted == "ERROR":
        return Status("failed", "Tune noted an error.", signs.error)
    if noted == "TERMINATED" or results.last(DONE) == 1:
        if record and _has_ended_early(results, record):
            return Status("stopped", "Tune ended it before its stopping criterion, as a scheduler does.", signs.error)
        return Status("done", "It ran to its end.", signs.error)
    if noted == "PAUSED":
        return Status("pending" if is_active else "stopped", "Tune has paused it.", signs.error)
    if len(results):
        if is_active:
            return Status("running", "It has logged a row lately.", signs.error)
        return Status("stopped", "Its log ends with no word of an end or an error.", signs.error)
    if checkpoints:
        if is_active and not checkpoints[-1].is_complete:
            return Status("running", "It is writing a checkpoint.")
        return Status("stopped", "It has no log that says how it ended.")
    if noted == "RUNNING":
        if is_active:
            return Status("running", "It is in its first iteration.")
        return Status("stopped", "It was started, and has never logged a row.")
    return Status("pending", "It has logged nothing yet.")


def last_row_at(results: Results, signs: Signs) -> float:
    """When the last row was logged, in seconds since 1970; NaN without a row."""
    logged = results.last(TIMESTAMP)
    return logged if math.isfinite(logged) or not len(results) else signs.changed_at or math.nan


def _is_active(results: Results, signs: Signs, now: float) -> bool:
    # A copy gets new dates, so those of the files count only where the rows have none.
    quiet = now - (last_row_at(results, signs) if len(results) else signs.changed_at or math.nan)
    has_lost_process = signs.is_on_this_machine and _is_gone(results.last(PID))
    seconds, iterations = _PATIENCE_WITHOUT_PROCESS if has_lost_process else _PATIENCE
    with np.errstate(all="ignore"):
        gaps = np.diff(results.column(TIMESTAMP)[-_RECENT_ROWS:]) / np.diff(results.iterations[-_RECENT_ROWS:])
    gaps = np.sort(gaps[np.isfinite(gaps)])
    # The longest gap may be the wait for a resume. A lone row has only its own time to go by.
    slowest = gaps[max(len(gaps) - 2, 0)] if len(gaps) else np.nan_to_num(results.last(TIME))
    return bool(abs(quiet) < max(seconds, iterations * float(slowest)))


def _is_gone(pid: float) -> bool:
    if hasattr(os, "getpgid") and 0 < pid < 2**31:
        try:
            os.getpgid(int(pid))
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False


def _has_ended_early(results: Results, record: TuneRecord) -> bool:
    """Whether every stopping criterion is known not to have been met."""
    criteria = record.stopping_criterion
    if not (isinstance(criteria, dict) and criteria) or results.flaw:
        return False
    return all(
        isinstance(limit, int | float) and is_main(common_name(name)) and results.highest(name) < limit
        for name, limit in criteria.items()
    )


def _tail(file: Source) -> str:
    with suppress(StudioError, OSError):
        size = file.size()
        return file.read(max(size - _TAIL_BYTES, 0), min(size, _TAIL_BYTES)).decode(errors="replace")
    return ""
