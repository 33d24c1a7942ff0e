"""A quick, seeded slice of the differential test, under the installed Ray. docs/benchmarks.md has the whole run."""

import os
import subprocess
import sys

import pytest

from tests.cases import CORPUS
from tests.differential import judge

pytestmark = pytest.mark.slow

SEEDS = 12


@pytest.mark.parametrize("stack", ["old", "new"])
def test_no_export_differs_in_silence_from_what_the_environment_got(stack, tmp_path):
    writer = CORPUS / "writers" / "random_cases.py"
    environment = os.environ | {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    command = [sys.executable, writer, tmp_path / "cases", stack, "0", str(SEEDS)]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    verdicts = {case.name: judge.judge_case(case) for case in (tmp_path / "cases").iterdir()}
    faults = {name: v for name, found in verdicts.items() for v in found if v.outcome in (judge.WRONG, judge.CRASHED)}
    assert faults == {}
    assert sum(any(v.outcome == judge.EXACT for v in found) for found in verdicts.values()) >= SEEDS // 2
