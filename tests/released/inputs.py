"""The files that the release and today's product are both given."""

import json
import shutil
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
TESTS = HERE.parent
CORPUS = TESTS / "corpus"


def checkpoint(name):
    return CORPUS / name / "checkpoint"


def episode(name):
    return CORPUS / name / "expected" / "default_policy.npz"


SAMPLE = TESTS.parent / "resources" / "samples" / "cartpole"
OLDER = checkpoint("ray2.9-ppo-torch-cartpole-trained")
FILTERED = checkpoint("ray0.8-ppo-tf-pendulum-filter")
MULTI_AGENT = checkpoint("ray2.61-ppo-torch-multi-agent")
CUSTOM = checkpoint("ray2.61-ppo-torch-custom-masked-residual")
CUSTOM_CODE = CUSTOM.parent / "code" / "new_masked_residual_module.py"
RECURRENT_CASE = "ray2.61-ppo-torch-lstm-prev-action"
RECURRENT = checkpoint(RECURRENT_CASE)
EXPERIMENT = TESTS / "experiments" / "ray2.61-ppo-grid"
WEIGHT_FILE = TESTS / "transfer" / "samples" / "current" / "torch-mlp" / "model.safetensors"

# samples/exports.tar.gz holds RECURRENT in each format, and as NumPy with each option.
FORMATS = ["savedmodel", "onnx", "litert", "torch", "numpy"]
EXPORT_OPTIONS = ["sample", "feed_prev_action", "actor_only", "bare"]

CONFIG = """\
search:
  run: PPO
  env: CartPole-v1
  config:
    num_env_runners: 0
    lr: {grid_search: [0.001]}
    train_batch_size_per_learner: 64
    minibatch_size: 32
    num_epochs: 1
    _model_config: {fcnet_hiddens: [32, 32]}
"""
FAULTY_CONFIG = "env: CartPole-v1\ngama: 0.9\nlr: -1\nlstm_cell_size: 8\n"


def write_small_files(folder):
    (folder / "search.yaml").write_text(CONFIG)
    (folder / "faulty.yaml").write_text(FAULTY_CONFIG)
    np.savez(folder / "broken.npz", **{"dense.weight": np.eye(2), "dense.bias": np.array([1.0, np.nan])})


def recorded(name):
    """What record.sh found in the release."""
    return json.loads((HERE / "recorded" / f"{name}.json").read_text())


def unpacked(name, folder):
    """A copy of an output that the release wrote."""
    shutil.unpack_archive(HERE / "samples" / f"{name}.tar.gz", folder, filter="data")
    return folder / name
