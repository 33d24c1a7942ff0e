"""Compiles policy.c and calls it from Python, for a batch of any size. It needs NumPy and a C compiler.

Each export has a copy of this file, so it imports nothing of the studio.
"""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

FLAGS = ("-std=c99", "-O2")
_STRUCT = re.compile(r"^typedef struct \{\n(.*?)^\} (\w+)_(inputs|outputs|state);", re.MULTILINE | re.DOTALL)
_FIELD = re.compile(r"^ +(\w+) (\w+)((?:\[\d+\])*);(?: /\* (\S*) \((\w+)\))?", re.MULTILINE)
_DTYPES = {"float": "float32", "double": "float64"}


class Struct(NamedTuple):
    """A struct of policy.h."""

    dtype: np.dtype[Any]
    fields: dict[str, str]  # by the name in manifest.json


def find_compiler() -> list[str] | None:
    """The command in the variable CC, or else the first of the usual ones that is installed."""
    wanted = shlex.split(os.environ.get("CC", ""), posix=os.name != "nt")
    commands = [wanted] if wanted else [["cc"], ["gcc"], ["clang"]]
    return next((command for command in commands if shutil.which(command[0])), None)


def build_library(files: Mapping[str, bytes], flags: Sequence[str] = FLAGS) -> ctypes.CDLL:
    """Compiles these files, by name, in a folder where nothing else can be included, and loads the result."""
    compiler = find_compiler()
    if compiler is None:
        raise RuntimeError("no C compiler was found; install one, or name it in the variable CC")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        sources = [name for name in files if name.endswith(".c")]
        command = [*compiler, *flags, "-shared", "-fPIC", *sources, "-o", "policy.so"]
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            lines = done.stderr.decode(errors="replace").splitlines() or [f"exit status {done.returncode}"]
            raise RuntimeError(f"{compiler[0]} failed: {next((line for line in lines if 'error' in line), lines[0])}")
        return ctypes.CDLL(str(Path(folder, "policy.so")))


def read_header(text: str) -> tuple[str, dict[str, Struct]]:
    """The prefix, and the structs `inputs`, `outputs` and `state`."""
    prefix, structs = "", {}
    for body, prefix, role in _STRUCT.findall(text.replace("\r\n", "\n")):  # noqa: B007
        members, fields = [], {}
        for c_type, name, sizes, port, dtype in _FIELD.findall(body):
            shape = tuple(map(int, re.findall(r"\d+", sizes)))
            members.append((name, dtype or _DTYPES.get(c_type, c_type.removesuffix("_t")), shape))
            if dtype:
                fields[unquote(port)] = name
        structs[role] = Struct(np.dtype(members, align=True), fields)
    if len(structs) != 3:
        raise ValueError("policy.h does not declare the inputs, the outputs and the state")
    return prefix, structs


class CompiledPolicy:
    """A function from inputs to outputs, as manifest.json lists them. It calls the C once for each row."""

    def __init__(self, folder: Path, seed: int | None = None, flags: Sequence[str] = FLAGS) -> None:
        files = {name: Path(folder, name).read_bytes() for name in ("policy.c", "policy.h")}
        prefix, self._structs = read_header(files["policy.h"].decode(errors="replace"))
        # The compiler confirms the sizes, so that an edited header cannot make a step write out of bounds.
        checks = [
            f"typedef char {role}_as_read[sizeof({prefix}_{role}) == {struct.dtype.itemsize} ? 1 : -1];"
            for role, struct in self._structs.items()
        ]
        files["sizes.c"] = "\n".join(['#include "policy.h"', *checks, ""]).encode()
        self._step = build_library(files, flags)[f"{prefix}_step"]
        self._step.argtypes, self._step.restype = [ctypes.c_void_p] * 3, None
        self._state = np.zeros(1, self._structs["state"].dtype)
        if "seed" in (self._state.dtype.names or ()):
            self._state["seed"] = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        given, taken, memory = (self._structs[role] for role in ("inputs", "outputs", "state"))
        count = len(next(iter(inputs.values()), [None]))
        rows_in, rows_out = np.zeros(count, given.dtype), np.zeros(count, taken.dtype)
        for name, field in given.fields.items():
            rows_in[field] = _checked(name, inputs[name], rows_in[field].shape)
        states = {
            name: np.array(_checked(name, inputs[name], (count, *memory.dtype[field].shape)), memory.dtype[field].base)
            for name, field in memory.fields.items()
        }
        state, first_in, first_out = self._state.ctypes.data, rows_in.ctypes.data, rows_out.ctypes.data
        for row in range(count):
            for name, field in memory.fields.items():
                self._state[field] = states[name][row]
            self._step(state, first_in + row * rows_in.itemsize, first_out + row * rows_out.itemsize)
            for name, field in memory.fields.items():
                states[name][row] = self._state[field][0]
        outputs = {name: rows_out[field].copy() for name, field in taken.fields.items()}
        return outputs | {name.replace("_in_", "_out_"): rows for name, rows in states.items()}


def _checked(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    """The value, which NumPy would otherwise broadcast without a word."""
    if np.shape(value) != shape:
        raise ValueError(f"{name} has shape {np.shape(value)}, and {shape} was expected")
    return value
