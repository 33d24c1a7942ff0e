"""Upgrades corpus cases in one child process, and hands them to stock Ray in another."""

import importlib
import os
import pickle
import subprocess
import sys
from pathlib import Path
from unittest import mock

from rlmodel_studio.rllib.checkpoints.read import read_checkpoint
from rlmodel_studio.rllib.upgrade.job import CHILD_ENVIRONMENT, write_upgrade
from rlmodel_studio.rllib.upgrade.options import Options
from rlmodel_studio.rllib.upgrade.plan import plan_upgrade, policies_to_carry
from tests.cases import CORPUS, Case, case

HERE = Path(__file__).parent


def planned(name, config=None, model=None, **options):
    """As if the checkpoint had been saved with these `config` and `model` keys too."""
    checkpoint = read_checkpoint(CORPUS / name / "checkpoint")
    checkpoint.config.update(config or {})

    def load(policy_id):
        stored = checkpoint.policies[policy_id]
        stored.config.update(config or {})
        stored.model_config.update(model or {})
        with mock.patch.object(Case, "stored", return_value=stored):
            return case(name, policy_id).policy()

    return plan_upgrade(checkpoint, policies_to_carry(checkpoint, load), Options(**options))


def in_child(arguments, request, folder, environment=CHILD_ENVIRONMENT):
    """The child reads a pickle from the path that it is given, and writes its answer over it."""
    file = folder / "exchange.pkl"
    file.write_bytes(pickle.dumps(request))
    command = [sys.executable, *arguments, str(file)]
    done = subprocess.run(command, env=os.environ | environment, cwd=HERE.parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return pickle.loads(file.read_bytes())


def write_all(plans, folder):
    """Each plan goes to the folder of its key. Gives the errors."""
    return in_child(["-P", __file__], (plans, folder), folder, CHILD_ENVIRONMENT | {"PYTHONPATH": str(HERE.parents[2])})


def _write_all(plans, folder):
    import traceback

    from rlmodel_studio.rllib.upgrade.build import build

    importlib.import_module("tests.rllib.upgrade.quick_connectors")
    errors = {}
    for name, plan in plans.items():
        try:
            write_upgrade(build(plan), folder / name, force=False)
        except Exception:
            errors[name] = traceback.format_exc()[-600:]
    return errors


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    exchange.write_bytes(pickle.dumps(_write_all(*pickle.loads(exchange.read_bytes()))))
