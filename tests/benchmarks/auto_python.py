"""Builds each release's Python as `--python auto` does, trains a custom model in it, and holds the export to RLlib.

Usage: python tests/benchmarks/auto_python.py OUTPUT_FOLDER RELEASE[/FRAMEWORK]...

The model's class is pickled by value, so each checkpoint is exported twice: from its file, and from its own code.
Training runs without a network. A build's time depends on the connection, and on what earlier builds have fetched.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[2]))

from rlmodel_studio.files.sizes import size_text
from rlmodel_studio.progress import no_progress
from rlmodel_studio.pythons.build import already_built, build
from rlmodel_studio.pythons.plan import make_plan
from rlmodel_studio.pythons.store import bytes_in
from rlmodel_studio.rllib.custom_models.recipes import order_for
from rlmodel_studio.rllib.resolve.releases import version_of
from tests.conformance import first_mismatch, model_code

WRITERS = Path(__file__).parents[1] / "corpus" / "writers"


def built(release, framework):
    order, started = order_for(version_of(release), framework), time.monotonic()
    if python := already_built(order):
        return python.parents[1], "built before"
    plan = make_plan(order, no_progress)
    folder = build(plan, no_progress).parents[1]
    sizes = f"{size_text(plan.bytes)} to download, {size_text(bytes_in([folder]))} on disk"
    return folder, f"Python {plan.python}, {sizes}, {time.monotonic() - started:.0f} s"


def trained(environment, release, framework, output):
    case = output / f"ray{'.'.join(release.split('.')[:2])}-ppo-{framework}-by-value"
    if not case.exists():
        command = [WRITERS / "write.sh", environment.name, "custom_by_value.py", output, f"-{framework}-"]
        variables = os.environ | {"ENVS": str(environment.parent)}
        with open(output / f"{case.name}.log", "wb") as log:
            subprocess.run(command, env=variables, stdout=log, stderr=log, check=False)
    return case if case.exists() else None


def verdicts(case):
    facts = json.loads((case / "case.json").read_text())
    spaces = facts["policies"]["default_policy"]
    episode = dict(np.load(case / "expected" / "default_policy.npz"))
    for flags in (["--code", model_code(case, facts)], ["--code-in-checkpoint"]):
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch, "out")
            command = [sys.executable, "-m", "rlmodel_studio", "export", case / "checkpoint", *flags]
            command += ["--python", "auto", "--format", "numpy", "--out", out]
            command += ["--observation-space", "Box(-2, 2, (5,), float32)", "--action-space", spaces["action_space"]]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            fault = done.stderr.strip()[-1500:] if done.returncode else first_mismatch(out, "numpy", episode)
        yield f"{flags[0]}: {fault or 'matches'}"


def main():
    output = Path(sys.argv[1]).resolve()
    output.mkdir(parents=True, exist_ok=True)
    for release, _, only in (argument.partition("/") for argument in sys.argv[2:]):
        for framework in [only] if only else ["torch", "tf"]:
            try:
                environment, cost = built(release, framework)
            except Exception as error:
                print(f"Ray {release}, {framework}: not built: {error}", flush=True)
                continue
            case = trained(environment, release, framework, output)
            results = "; ".join(verdicts(case)) if case else "Ray itself failed to train; see the log"
            print(f"Ray {release}, {framework}: {cost}; {results}", flush=True)


if __name__ == "__main__":
    main()
