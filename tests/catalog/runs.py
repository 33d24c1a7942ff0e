"""Trials for the library's tests: real checkpoints, each with weights of its own, and logs that the test chooses."""

import json
import os
import shutil
import struct
import subprocess
import sys
import zlib
from functools import cache
from pathlib import Path

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main

TESTS = Path(__file__).parents[1]
GRIDS = {release: TESTS / "experiments" / f"ray{release}-ppo-grid" for release in ("1.13", "2.61")}
_SINGLE_FILE = TESTS / "corpus/ray0.8-pg-tf-linear/checkpoint/checkpoint_1/checkpoint-1"
_PARAMS = _SINGLE_FILE.parents[1] / "params.json"
_LONG_AGO = 1_700_000_000


@cache
def _template():
    """A checkpoint's bytes, and where one of its tensors starts."""
    data = _SINGLE_FILE.read_bytes()
    largest = max(studio.open(_SINGLE_FILE).stored().tensors.values(), key=lambda tensor: tensor.size)
    return data, data.index(largest.tobytes())


def write_weights(file, seed):
    data, start = _template()
    file.write_bytes(data[:start] + struct.pack("f", zlib.crc32(seed.encode()) % 2**24 / 2**24) + data[start + 4 :])


def write_trial(folder, returns, is_done=True, is_loose=False, **params):
    """A checkpoint for each of the returns, from iteration 1 on. None logs no return. Gives their paths.

    `is_loose` lays them out as Ray 0.5 did, as files in the trial's own folder.
    """
    folder.mkdir(parents=True)
    (folder / "params.json").write_text(json.dumps({**json.loads(_PARAMS.read_text()), "env": "Tiny-v0", **params}))
    paths, rows = [], []
    for iteration, value in enumerate(returns, 1):
        holder = folder if is_loose else folder / f"checkpoint_{iteration}"
        holder.mkdir(exist_ok=True)
        file = holder / f"checkpoint-{iteration}"
        write_weights(file, f"{folder.name}/{iteration}")
        os.utime(file, (_LONG_AGO, _LONG_AGO))
        metadata = holder / f"{file.name}.tune_metadata"
        metadata.write_bytes(b"\x80\x02}.")
        os.utime(metadata, (_LONG_AGO, _LONG_AGO))
        paths.append(file if is_loose else holder)
        row = {"training_iteration": iteration, "done": is_done and iteration == len(returns), "loss": iteration}
        rows.append(row | ({} if value is None else {"episode_reward_mean": value}))
    (folder / "result.json").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return paths


def copy_grid(release, folder):
    """A real experiment's copy, and its checkpoints in the order of trial and iteration."""
    shutil.copytree(GRIDS[release], folder)
    return sorted(folder.glob("*/checkpoint_*"))


def contents(folder):
    """Every file's bytes, and every link's target, by path."""
    paths = [Path(top, name) for top, folders, files in os.walk(folder) for name in (*folders, *files)]
    return {path: os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes() for path in paths}


def listed(query=""):
    return {Path(model.path): model for model in studio.library.list(query)}


def run_json(capsys, *arguments):
    capsys.readouterr()
    status = main([*map(str, arguments), "--json"])
    return status, json.loads(capsys.readouterr().out)


def start(*arguments, before="", **options):
    """The command in a new process, which first runs the code `before`."""
    program = f"import sys\n{before}\nfrom rlmodel_studio.cli.main import main\nsys.exit(main(sys.argv[1:]))"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def killed_at(module, name, call):
    """Code after which the process gets SIGKILL when a function has been called so many times."""
    return f"""
import importlib, os, signal
module = importlib.import_module({module!r})
real, calls = getattr(module, {name!r}), []
def counting(*arguments, **keywords):
    result = real(*arguments, **keywords)
    calls.append(1)
    if len(calls) == {call}:
        os.kill(os.getpid(), signal.SIGKILL)
    return result
setattr(module, {name!r}, counting)
"""
