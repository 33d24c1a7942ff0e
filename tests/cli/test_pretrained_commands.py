import json

import numpy as np
import pytest
import torch

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.rllib.sweep.messages import Look, Result, TrialState
from tests.cases import case
from tests.transfer.helpers import CURRENT, MLP, OLD, torch_tensors

TRAINED = case("ray2.61-ppo-torch-cartpole-trained").checkpoint
FIRST = "encoder.actor_encoder.net.mlp.0"
YAML = """\
search:
  run: PPO
  env: CartPole-v1
  config:
    num_env_runners: 1
    evaluation_interval: 5
    evaluation_duration: 1
    train_batch_size_per_learner: 64
    minibatch_size: 32
    num_epochs: 1
    _model_config: {fcnet_hiddens: [32, 32]}
"""
SCRIPT = """\
import ray
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from pole import Pole

config = PPOConfig().environment("pole").env_runners(num_env_runners=0)
config.training(lr=tune.grid_search([0.0, 0.01]), train_batch_size_per_learner=64, minibatch_size=32, num_epochs=1)
config.rl_module(model_config={"fcnet_hiddens": [32, 32]})

if __name__ == "__main__":
    ray.init()
    tune.register_env("pole", lambda _: Pole())
    tune.Tuner("PPO", param_space=config, run_config=tune.RunConfig(stop={"training_iteration": 2})).fit()
    raise SystemExit("never reached")
"""


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


def test_a_supervised_model_goes_into_a_custom_model(run, tmp_path):
    arguments = ("import-weights", OLD / "supervised_model.h5", "--into", case("ray0.8-ppo-tf-custom-keras").checkpoint)
    status, out, _ = run(*arguments)
    assert (status, "Nothing was written" in out, "classes has 3 outputs, but out needs 2" in out) == (0, True, True)
    status, out, _ = run(*arguments, "--out", tmp_path / "copy", "--json")
    data = json.loads(out)
    assert [(row["source"], row["remark"]) for row in data["layers"][:2]] == [("layer1", "by name"), (None, "no match")]
    assert (status, data["parameters_loaded"], data["parameters_left"]) == (0, 80, 51)
    assert data["checkpoint"] == str(tmp_path / "copy" / "checkpoint_1" / "checkpoint-1")


def test_an_ambiguous_match_is_answered_once_and_the_mapping_used_again(run, tmp_path):
    np.savez(tmp_path / "two.npz", **torch_tensors(model__0=(4, 32), ema__0=(4, 32)))
    arguments = ("import-weights", tmp_path / "two.npz", "--into", TRAINED, "--out")
    status, _, error = run(*arguments, tmp_path / "a")
    assert (status, "could take model.0 or ema.0" in error, (tmp_path / "a").exists()) == (2, True, False)
    assert run(*arguments, tmp_path / "a", "--map", f"{FIRST}=ema.0")[0] == 0
    assert run(*arguments, tmp_path / "b", "--mapping", tmp_path / "a" / "weights-mapping.json")[0] == 0
    found = studio.open(tmp_path / "b").stored().tensors[f"{FIRST}.weight"]
    np.testing.assert_array_equal(found, np.load(tmp_path / "two.npz")["ema.0.weight"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("import-weights", CURRENT / "keras-conv" / "model.h5", "--into", TRAINED), "none of its layers"),
        (("import-weights", CURRENT / "index.json", "--into", TRAINED), "not a weight file"),
        (("import-weights", CURRENT / "absent.h5", "--into", TRAINED), "no such file"),
        (("import-weights", MLP, "--into", TRAINED, "--skip", "x"), "no layer 'x'"),
        (("import-weights", MLP, "--into", TRAINED, "--freeze", "hidden_a"), "are for a config"),
        (("import-weights", MLP, "--into", case("ray2.61-ppo-torch-multi-agent").checkpoint), "several policies"),
        (("sweep", CURRENT / "absent.yaml"), "cannot be read"),
        (("sweep", CURRENT / "absent.yaml", "--backbone"), "no weights"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause, run):
    status, _, error = run(*arguments)
    assert (status, cause in error, error.count("\n")) == (2, True, 1)


@pytest.mark.ray
def test_the_line_is_given_and_proved(run, tmp_path):
    (config := tmp_path / "search.yaml").write_text(YAML)
    status, out, _ = run("import-weights", MLP, "--into", config, "--out", tmp_path / "start", "--prove")
    assert status == 0
    assert f"rlmodel_studio.warm_start(config, {str(MLP)!r}, mapping=" in out
    for who in ("env runner 1", "evaluation runner 0"):
        assert f"{who}: all 6 tensors are the file's inside its first sample" in out
    assert "learner 0: all 6" in out and "Proved" in out


def test_a_proof_needs_every_trial_to_have_been_looked_into():
    good = TrialState("a", "done", {}, looks=(Look("learner 0", "before any update", 2, 0),))
    assert Result(None, (good,)).is_proof
    assert not Result(None, (good, TrialState("b", "failed", {}))).is_proof
    assert not Result(None, ()).is_proof


@pytest.mark.ray
def test_a_scripts_own_search_runs_from_the_weights(run, tmp_path):
    (tmp_path / "pole.py").write_text(
        "from gymnasium.envs.classic_control import CartPoleEnv\nclass Pole(CartPoleEnv): ..."
    )
    (script := tmp_path / "train.py").write_text(SCRIPT)
    file = CURRENT / "torch-backbone" / "backbone.pt"
    status, out, error = run("sweep", script, "--weights", file, "--out", tmp_path / "results", "--json")
    assert status == 0, out + error
    assert "100%" in error
    for trial in json.loads(out)["trials"]:
        checkpoint = studio.open(next((tmp_path / "results").glob(f"{trial['name']}*")))
        is_kept = np.array_equal(checkpoint.stored().tensors[f"{FIRST}.weight"], torch.load(file)["0.weight"])
        assert (trial["status"], checkpoint.iteration, is_kept) == ("done", 2, trial["settings"] == {"lr": "0"})
    assert len(json.loads(out)["trials"]) == 2
    assert "never written over" in run("sweep", script, "--out", tmp_path / "results")[2]
