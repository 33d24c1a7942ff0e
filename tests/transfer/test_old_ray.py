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
from tests.transfer.helpers import ENVS, OLD, torch_tensors

pytestmark = [pytest.mark.old_ray, pytest.mark.filterwarnings("ignore::UserWarning")]

ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$@"', "-"]
MODULE = {"_model_config_dict": {"fcnet_hiddens": [24], "vf_share_layers": False}}
SMALL = {"num_workers": 0, "train_batch_size": 200, "sgd_minibatch_size": 50, "num_sgd_iter": 2}


def run(env, checkpoint, due, config, tmp_path, *model):
    """What old_ray_search.py prints. Only loopback exists there."""
    np.savez(tmp_path / "due.npz", **due)
    script = Path(__file__).with_name("old_ray_search.py")
    arguments = [checkpoint, tmp_path / "due.npz", json.dumps(config), tmp_path / "results", *model]
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("RAY_", "PYTHON"))}
    if env in ("r220", "r230"):  # they save NumPy arrays, which the torch of their day loaded without being told to
        environment["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    if config["framework"] != "torch":
        del environment["RLLIB_TEST_NO_TF_IMPORT"]
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [*ISOLATED, ENVS / env / "bin/python", script, *arguments],
            env=environment | {"HOME": home, "TMPDIR": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": "0"},
            capture_output=True,
            text=True,
        )
    assert "RESULT" in done.stdout, done.stdout[-3000:] + done.stderr[-5000:]
    print(line := done.stdout.partition("RESULT")[2].splitlines()[0])
    return json.loads(line)


def assert_kept_and_moved(result, idle_iterations=0):
    kept, moved = result["trials"]["0.0"], result["trials"]["0.01"]
    assert kept == [0, 0, 0]
    assert not any(moved[: 1 + idle_iterations])
    assert moved[1 + idle_iterations] > 0.01  # eight steps at the checkpoint's own rate could not go this far


def test_ray_0_8_starts_a_search_from_a_keras_backbone(tmp_path):
    custom = case("ray0.8-ppo-tf-custom-keras")
    copy = studio.import_weights(OLD / "backbone_only.h5", custom.checkpoint, tmp_path / "copy")
    with h5py.File(OLD / "backbone_only.h5") as file:
        due = {f"default_policy/layer1/{part}": file[f"layer1/layer1/{part}:0"][()] for part in ("kernel", "bias")}
    config = json.loads((custom.checkpoint / "params.json").read_text())
    assert_kept_and_moved(run("r086", copy, due, config, tmp_path, custom.folder / "code" / "keras_model.py"))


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
    assert_kept_and_moved(run(env, copy, due, {"env": "CartPole-v1", "framework": "torch"} | settings, tmp_path))


def early_learner_search(env, settings, tmp_path, warning):
    """From the copy of a checkpoint that this release has just trained at a rate of 1e-4."""
    config = {"env": "CartPole-v1", "framework": "torch", "model": {"fcnet_hiddens": [24]}} | SMALL | settings
    saved = run(env, tmp_path / "saved", {}, config, tmp_path)["checkpoint"]
    tensors = torch_tensors(first=(4, 24))
    np.savez(tmp_path / "first.npz", **tensors)
    with pytest.warns(UserWarning, match=warning):
        copy = studio.import_weights(tmp_path / "first.npz", saved, tmp_path / "copy")
    due = {key.replace("first", "encoder.actor_encoder.net.mlp.0"): value for key, value in tensors.items()}
    due = due if config["framework"] == "torch" else {"0": tensors["first.weight"].T, "1": tensors["first.bias"]}
    return run(env, copy, due, config, tmp_path)


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("r26", {"_enable_rl_module_api": True, "_enable_learner_api": True}),
        ("r29", {"_enable_new_api_stack": True}),
        ("r220", {"_enable_new_api_stack": True} | MODULE),
        ("r230", {"enable_rl_module_and_learner": True, "enable_env_runner_and_connector_v2": True} | MODULE),
    ],
)
def test_an_early_learner_never_steps_at_the_saved_rate(env, settings, tmp_path):
    assert_kept_and_moved(early_learner_search(env, settings, tmp_path, "first update"), idle_iterations=1)


def test_a_tensorflow_learner_starts_from_the_weights_and_keeps_the_saved_rate_as_the_import_warns(tmp_path):
    settings = {"_enable_new_api_stack": True, "framework": "tf2", "eager_tracing": False}
    for start, first, _ in early_learner_search("r29", settings, tmp_path, "the saved one")["trials"].values():
        assert start == 0
        assert 1e-4 < first < 1e-3  # eight steps at 1e-4
