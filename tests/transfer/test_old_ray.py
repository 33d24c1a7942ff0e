"""Real old releases restore the copy, and Tune starts from it. Run with `-m old_ray -s` to see the distances."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import rlmodel_studio as studio
from tests.cases import case
from tests.transfer.helpers import OLD, torch_tensors

pytestmark = [pytest.mark.old_ray, pytest.mark.filterwarnings("ignore::UserWarning")]

ENVS = Path(os.environ.get("ENVS", Path(tempfile.gettempdir()) / "envs"))
SMALL = {"num_workers": 0, "train_batch_size": 200, "sgd_minibatch_size": 50, "num_sgd_iter": 2}


def search(env, checkpoint, due, config, tmp_path, *model):
    """Each trial's distance from `due` at its start and at its end, by learning rate. Only loopback exists there."""
    np.savez(tmp_path / "due.npz", **due)
    script = Path(__file__).with_name("old_ray_search.py")
    arguments = [checkpoint, tmp_path / "due.npz", json.dumps(config), tmp_path / "results", *model]
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "PYTHON"))}
    if config["framework"] != "torch":
        del environment["RLLIB_TEST_NO_TF_IMPORT"]
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [
                "unshare",
                "-rn",
                "sh",
                "-c",
                'ip link set lo up; exec "$@"',
                "-",
                ENVS / env / "bin/python",
                script,
                *arguments,
            ],
            env=environment | {"HOME": home, "TMPDIR": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": "0"},
            capture_output=True,
            text=True,
        )
    assert "RESULT" in done.stdout, done.stdout[-3000:] + done.stderr[-5000:]
    print(line := done.stdout.partition("RESULT")[2].splitlines()[0])
    return json.loads(line)["trials"]


def assert_kept_and_moved(trials):
    assert trials["0.0"] == [0, 0]
    assert trials["0.01"][0] == 0
    assert trials["0.01"][1] > 0.01  # eight steps at the checkpoint's own rate could not go this far


def test_ray_0_8_starts_a_search_from_a_keras_backbone(tmp_path):
    custom = case("ray0.8-ppo-tf-custom-keras")
    copy = studio.import_weights(OLD / "backbone_only.h5", custom.checkpoint, tmp_path / "copy")
    with h5py.File(OLD / "backbone_only.h5") as file:
        due = {f"default_policy/layer1/{part}": file[f"layer1/layer1/{part}:0"][()] for part in ("kernel", "bias")}
    config = json.loads((custom.checkpoint / "params.json").read_text())
    assert_kept_and_moved(search("r086", copy, due, config, tmp_path, custom.folder / "code" / "keras_model.py"))


@pytest.mark.parametrize(
    ("env", "name", "layer", "width", "settings"),
    [
        (
            "r29",
            "ray2.9-ppo-torch-cartpole-trained",
            "_hidden_layers.0._model.0",
            32,
            SMALL | {"model": {"fcnet_hiddens": [32, 32]}},
        ),
        (
            "r240",
            "ray2.40-ppo-torch-cartpole",
            "encoder.encoder.net.mlp.0",
            24,
            {"num_env_runners": 0, "train_batch_size_per_learner": 200, "minibatch_size": 50, "num_epochs": 2}
            | {"_model_config": {"fcnet_hiddens": [24, 17], "vf_share_layers": True}},
        ),
    ],
)
def test_torch_trials_train_at_their_own_rate(env, name, layer, width, settings, tmp_path):
    tensors = torch_tensors(first=(4, width))
    np.savez(tmp_path / "first.npz", **tensors)
    copy = studio.import_weights(tmp_path / "first.npz", case(name).checkpoint, tmp_path / "copy")
    due = {key.replace("first", layer): value for key, value in tensors.items()}
    assert_kept_and_moved(search(env, copy, due, {"env": "CartPole-v1", "framework": "torch"} | settings, tmp_path))
