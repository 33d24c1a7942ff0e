"""Checkpoints that the tests of the workflows share."""

import pickle
import shutil
from pathlib import Path

from tests.cases import case

SINGLE = case("ray2.61-ppo-torch-cartpole-trained")
TEAM = case("ray2.61-ppo-torch-multi-agent")
EXPERIMENT = Path(__file__).parents[1] / "experiments" / "ray2.61-ppo-grid"


def with_a_fixed_scout(folder):
    """A copy of the team in which only the pilot has weights. RLlib saves a random module's state as an empty dict."""
    copy = shutil.copytree(TEAM.checkpoint, folder)
    for file in copy.glob("**/scout/module_state.pkl"):
        file.write_bytes(pickle.dumps({}))
    return copy
