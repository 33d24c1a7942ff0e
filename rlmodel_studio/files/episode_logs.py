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
    steps: Array  # of the whole run, when each ended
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
    """The training episodes in a run's Monitor files. One with "eval" in its name is left out, beside others."""
    files = [file for file in files if "eval" not in file.name] or files
    read = [_rows(file.read()) for file in files]
    table = np.concatenate([np.empty((0, 3)), *(rows for rows, _, _ in read)])
    if files and {file.name for file in files} == {f"{rank}.monitor.csv" for rank in range(len(files))}:
        # These are the environments of one VecEnv, which take their steps together.
        steps = np.concatenate([np.cumsum(rows[:, 1]) * len(files) for rows, _, _ in read])
        order = np.argsort(steps, kind="stable")
        steps = steps[order]
    else:
        order = np.argsort(table[:, 2], kind="stable")
        steps = np.cumsum(table[order, 1])
    returns, lengths, times = table[order].T
    began_at = min((start for _, start, _ in read), default=0.0)
    return Episodes(returns, lengths, steps, times, began_at, sum(lost for _, _, lost in read))


def _rows(content: bytes) -> tuple[Array, float, int]:
    """One file's return, length and time for each episode; when it began; and how many of its lines are damaged."""
    start, text = _header(content).get("t_start"), _text(content)
    start = float(start) if isinstance(start, int | float) and abs(start) < 2**53 else 0.0
    is_cut = not text.endswith(("\n", "\r"))  # Monitor ends every line, so the last is being written.
    lines = [line for line in text.splitlines()[: -1 if is_cut else None] if line.strip()]
    lines = [line for line in lines if not line.startswith(("#", '"#'))]
    rows = []
    with suppress(csv.Error):
        for row in csv.DictReader(lines, skipinitialspace=True):
            with suppress(KeyError, TypeError, ValueError):
                reward, length, seconds = (float(row[column]) for column in "rlt")
                if 0 < length < 2**40 and abs(seconds) < 2**53:
                    rows.append((reward, length, start + seconds))
    return np.array(rows, float).reshape(-1, 3), start, max(len(lines) - 1, 0) - len(rows)


def read_evaluations(file: Source) -> tuple[Array, Array] | None:
    """The steps at which the agent was evaluated, and the mean return of each. None if the file is damaged."""
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(content := file.read())) as archive:  # NumPy raises many kinds
        if sum(member.file_size for member in archive.infolist()) <= _LARGEST_EVALUATIONS:
            with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
                steps = arrays["timesteps"].astype(float).reshape(-1)
                means = arrays["results"].astype(float).reshape(len(steps), -1).mean(axis=1)
                return (steps, means) if (np.abs(steps) < 2**53).all() else None
    return None
