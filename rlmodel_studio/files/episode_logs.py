"""The logs that Stable-Baselines3 keeps of episodes: Monitor's files, and the evaluations of EvalCallback."""

import csv
import io
import json
import zipfile
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.source import Source

EVALUATIONS = "evaluations.npz"
_LONGEST_HEADER = 2**12
_LARGEST_EVALUATIONS = 2**28


class Episodes(NamedTuple):
    """The episodes of all of a run's environments, in the order in which they ended."""

    returns: Array
    lengths: Array
    times: Array  # in seconds since 1970
    began_at: float
    lost: int  # how many lines are damaged


def is_monitor_file(name: str) -> bool:
    return name.endswith("monitor.csv")


def monitored_env(run: Source) -> str | None:
    """The id of the environment, if the run's Monitor files agree on one."""
    with suppress(StudioError):
        files = [file for file in run.children() if is_monitor_file(file.name) and file.is_file()]
        ids = {str(_header(file.read(0, _LONGEST_HEADER)).get("env_id")) for file in files}
        return ids.pop() if len(ids) == 1 and ids != {"None"} else None
    return None


def _header(content: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        header = (
            json.loads(_text(content[:_LONGEST_HEADER]).splitlines()[0].strip().removeprefix("#")) if content else 0
        )
        return header if isinstance(header, dict) else {}
    return {}


def _text(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), "replace") or "\n"


def read_episodes(files: list[Source]) -> Episodes:
    rows, starts, lost = list[tuple[float, float, float]](), [], 0
    for file in files:
        content = file.read()
        start = _header(content).get("t_start")
        starts.append(float(start) if isinstance(start, int | float) and abs(start) < 2**53 else 0.0)
        text = _text(content)
        is_cut = not text.endswith(("\n", "\r"))  # Monitor ends every line, so the last is being written.
        lines = [line for line in text.splitlines()[: -1 if is_cut else None] if line.strip() and line[0] != "#"]
        for line in lines[1:]:
            try:
                reward, length, seconds = map(float, line.split(",", 3)[:3] if '"' not in line else _cells(line))
            except (ValueError, csv.Error):
                lost += 1
                continue
            if 0 < length < 2**40 and np.isfinite(seconds):
                rows.append((reward, length, starts[-1] + seconds))
            else:
                lost += 1
    table = np.array(rows, float).reshape(-1, 3)
    returns, lengths, times = table[np.argsort(table[:, 2], kind="stable")].T
    return Episodes(returns, lengths, times, min(starts, default=0.0), lost)


def _cells(line: str) -> list[str]:
    return next(csv.reader([line]))[:3]


def read_evaluations(file: Source) -> tuple[Array, Array] | None:
    """The steps at which the agent was evaluated, and the mean return of each. None if the file is damaged."""
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(content := file.read())) as archive:  # NumPy raises many kinds
        if sum(member.file_size for member in archive.infolist()) <= _LARGEST_EVALUATIONS:
            with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
                steps = arrays["timesteps"].astype(float).reshape(-1)
                return steps, arrays["results"].astype(float).reshape(len(steps), -1).mean(axis=1)
    return None
