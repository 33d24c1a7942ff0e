"""Checkpoints that were once exported wrongly or refused, each with the commands that must now hold in expect.json.

A run has the command's `args`, and may have: its `exit` status, patterns that it `says` and `never_says`, values in
its printed `json`, an episode that the export in `out` `matches`, and a pattern with which it may refuse instead.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from tests.conformance import first_mismatch

CASES = sorted(file.parent for file in Path(__file__).parent.glob("*/expect.json"))
SLOW = {"env-training-script", "env-turns"}  # their files import RLlib


def value_at(value, path):
    """`*` in the path gathers a list's items."""
    if not path:
        return value
    if path[0] == "*":
        return [value_at(item, path[1:]) for item in value]
    return value_at(value[int(path[0]) if isinstance(value, list) else path[0]], path[1:])


@pytest.mark.parametrize(
    "case", [pytest.param(case, id=case.name, marks=[pytest.mark.slow] if case.name in SLOW else []) for case in CASES]
)
def test_the_commands_hold(case, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(case, tmp_path / "case"))
    for run in json.loads((case / "expect.json").read_text())["runs"]:
        if "--python" in run["args"]:  # it would download an old Ray
            continue
        status, printed = main(run["args"]), capsys.readouterr()
        text = printed.out + printed.err
        if status == 2 and "or_refuses" in run:
            assert re.search(run["or_refuses"], text, re.IGNORECASE)
            continue
        assert status in np.atleast_1d(run.get("exit", 0)), text
        assert [pattern for pattern in run.get("says", ()) if not re.search(pattern, text, re.IGNORECASE)] == []
        assert [pattern for pattern in run.get("never_says", ()) if re.search(pattern, text, re.IGNORECASE)] == []
        for path, due in run.get("json", {}).items():
            assert value_at(json.loads(printed.out), path.split("/")) == pytest.approx(due)
        if "matches" in run:
            assert first_mismatch(Path("out"), "numpy", dict(np.load(run["matches"]))) is None


@pytest.mark.slow
@pytest.mark.parametrize("form", ["savedmodel", "onnx", "litert", "torch"])
@pytest.mark.parametrize("name", ["checkpoint-empty-box", "action-ray1.13-ppo-torch-uint8-box-action"])
def test_unusual_spaces_work_in_every_format(name, form, tmp_path):
    case = Path(__file__).parent / name
    report = studio.export(studio.open(case / "checkpoint").policy(), tmp_path / "out", form)
    assert first_mismatch(report.folder, form, dict(np.load(case / "expected" / "default_policy.npz"))) is None
