"""Sample files, and small models to map."""

import os
import tempfile
from pathlib import Path

import numpy as np

from rlmodel_studio.files.weights.model import WeightFile
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.loading.load import load_policy
from rlmodel_studio.spaces.text import parse_space
from rlmodel_studio.transfer.nets import file_net, policy_net

ENVS = Path(os.environ.get("ENVS", Path(tempfile.gettempdir()) / "envs"))  # made by make-envs.sh
SAMPLES = Path(__file__).parent / "samples"
CURRENT, OLD = SAMPLES / "current", SAMPLES / "tf2.2"
MLP = CURRENT / "keras-mlp" / "model.keras"


def torch_tensors(**layers):
    """Dense layers as a state dict, from `name=(inputs, outputs)`; `__` in a name is a dot."""
    random, tensors = np.random.default_rng(0), {}
    for name, (inputs, outputs) in layers.items():
        name = name.replace("__", ".")
        tensors[f"{name}.weight"] = random.normal(size=(outputs, inputs)).astype(np.float32)
        tensors[f"{name}.bias"] = random.normal(size=outputs).astype(np.float32)
    return tensors


def source_of(tensors, ordered=True):
    return file_net(WeightFile("", tensors, ordered), "the file")


def module_net(observations="Box(-1, 1, (4,))", actions="Discrete(2)", algorithm="PPO", **model):
    stored = RllibPolicy(
        release="2.61.0",
        algorithm=algorithm,
        stack="new",
        framework="torch",
        config={},
        model_config={"fcnet_hiddens": [32, 32], "vf_share_layers": False} | model,
        observation_space=parse_space(observations),
        action_space=parse_space(actions),
        observation_connectors=(),
    )
    return policy_net(load_policy(stored, "the config"), {})


def by_role(mapping):
    return {target.role or target.name: source.name for source, target in mapping.pairs}
