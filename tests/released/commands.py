"""Describes the command line of whichever studio is imported: its arguments, and what a fixed set of runs gives."""

import argparse
import contextlib
import io
import json
from pathlib import Path
from unittest import mock

from rlmodel_studio.cli.main import main
from tests.released import inputs
from tests.released.inputs import CUSTOM, EXPERIMENT, FILTERED, MULTI_AGENT, OLDER, RECURRENT, SAMPLE, WEIGHT_FILE
from tests.released.shapes import shape_of

# The empty name is the program without a command, which opens the window.
COMMANDS = ["", "inspect", "summary", "export", "verify", "check", "weights", "compare", "evaluate"]
COMMANDS += ["import-weights", "upgrade", "sweep"]

_EXPORT_SAMPLE = ["export", SAMPLE, "--format", "numpy", "--out", "out"]
_EXPORT_RECURRENT = ["export", RECURRENT, "--format", "onnx", "--out", "out"]

# Each run is one command or more, in a folder that holds `inputs.write_small_files`. The last one is described.
RUNS = {
    "inspect": [["inspect", SAMPLE]],
    "inspect Ray 0.8": [["inspect", FILTERED]],
    "inspect a custom model": [["inspect", CUSTOM]],
    "inspect an experiment": [["inspect", EXPERIMENT]],
    "inspect a trial": [["inspect", min(EXPERIMENT.glob("PPO*"))]],
    "inspect the best": [["inspect", EXPERIMENT, "--best", "return"]],
    "inspect nothing": [["inspect", "absent"]],
    "inspect with an unknown flag": [["inspect", SAMPLE, "--no-such-flag"]],
    "summary": [["summary", SAMPLE]],
    "summary of several policies": [["summary", MULTI_AGENT]],
    "summary of a custom model": [["summary", CUSTOM]],
    "summary of a config": [["summary", "search.yaml"]],
    "summary of a weight file": [["summary", WEIGHT_FILE]],
    "export": [_EXPORT_RECURRENT],
    "export with sampling": [["export", FILTERED, "--format", "numpy", "--sample", "--out", "out"]],
    "export several policies": [["export", MULTI_AGENT, "--format", "numpy", "--out", "out"]],
    "export over an export": [_EXPORT_SAMPLE, _EXPORT_SAMPLE],
    "export a custom model": [["export", CUSTOM, "--format", "numpy", "--out", "out"]],
    "verify": [_EXPORT_RECURRENT, ["verify", "out", "--against", inputs.episode(inputs.RECURRENT_CASE)]],
    "verify and fail": [_EXPORT_SAMPLE, ["verify", "out", "--against", inputs.episode(OLDER.parent.name)]],
    "check": [["check", "search.yaml"]],
    "check with findings": [["check", "faulty.yaml", "--ray", "2.9"]],
    "check nothing": [["check", "absent.yaml"]],
    "weights": [["weights", WEIGHT_FILE]],
    "weights of a policy": [["weights", SAMPLE]],
    "weights with findings": [["weights", "broken.npz"]],
    "compare": [["compare", SAMPLE, SAMPLE, "--min-agreement", "1"]],
    "compare and fail": [["compare", OLDER, SAMPLE, "--max-kl", "0"]],
    "compare without behaviour": [["compare", FILTERED, SAMPLE]],
    "compare what cannot be gated": [["compare", FILTERED, SAMPLE, "--max-kl", "1"]],
    "evaluate": [["evaluate", OLDER, "--episodes", "1"]],
    "evaluate and interrupt": [["evaluate", SAMPLE, "--env", "tests.released.interrupting_env:Interrupting-v0"]],
    "import-weights and only show": [["import-weights", WEIGHT_FILE, "--into", SAMPLE]],
    "import-weights into a checkpoint": [["import-weights", WEIGHT_FILE, "--into", OLDER, "--out", "out"]],
    "import-weights into a config": [["import-weights", WEIGHT_FILE, "--into", "search.yaml", "--out", "out"]],
    "upgrade in a dry run": [["upgrade", FILTERED, "--dry-run", "--out", "out"]],
}
RUNS_WITH_RAY = {
    "evaluate all": [["evaluate", min(EXPERIMENT.glob("PPO*")), "--all", "--episodes", "1"]],
    "import-weights and prove": [["import-weights", WEIGHT_FILE, "--into", "search.yaml", "--prove"]],
    "sweep": [["sweep", "search.yaml", "--iterations", "1", "--out", "results"]],
    "upgrade": [["upgrade", OLDER, "--local", "--out", "out"]],
}
OWN_JSON_FILES = {"manifest.json", "upgrade_report.json", "weights-mapping.json"}


def run(arguments):
    """The exit status and the standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return status, output.getvalue()


def shape_of_run(name, folder):
    """The exit status, the printed JSON, and the files in the folder `out` with the keys of those that are ours."""
    inputs.write_small_files(folder)
    with contextlib.chdir(folder):
        for arguments in (RUNS | RUNS_WITH_RAY)[name]:
            status, output = run([*arguments, "--json"])
    shape = {f"exit status {status}": "word"} | shape_of(json.loads(output or "{}"))
    is_writer = arguments[0] != "verify" and status == 0
    for file in sorted(Path(folder, "out").glob("*")) if is_writer else ():
        shape[f"out/{file.name}"] = "folder" if file.is_dir() else "file"
        if file.name in OWN_JSON_FILES:
            shape |= shape_of({f"out/{file.name}": json.loads(file.read_text())})
    return shape


def parser_of(command):
    """The parser that answers the command's --help."""
    with mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help:
        run([*command.split(), "--help"])
    return print_help.call_args.args[0]


def arguments_of_command(command):
    """Flags by name, each choice on its own so that more may come, and positional arguments by their place."""
    actions = parser_of(command)._actions
    named = {flag: action for action in actions for flag in action.option_strings}
    positionals = [action for action in actions if not action.option_strings]
    named |= {f"argument {place}": action for place, action in enumerate(positionals, 1)}
    arguments = {}
    for name, action in named.items():
        arguments[name] = _description(action)
        for choice in action.choices or ():
            arguments[f"{name} {choice}"] = "a choice"
    return arguments


def _description(action):
    arity = {None: "one value", 0: "no value", "*": "any number of values"}.get(action.nargs, f"{action.nargs} values")
    parts = [arity]
    if isinstance(action, argparse._AppendAction):
        parts.append("repeatable")
    if action.choices:
        parts.append("from choices")
    if action.nargs is None and action.default not in (None, []):
        parts.append(f"default {action.default!r}")
    if action.required and action.nargs != "*":
        parts.append("required")
    return ", ".join(parts)
