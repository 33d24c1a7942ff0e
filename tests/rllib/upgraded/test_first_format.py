"""Upgrades that the first release wrote, against the answers of the checkpoints that they were made from."""

import json

import pytest

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.blueprint import TraceOptions
from tests.cases import case
from tests.rllib.upgraded.reopening import SAMPLES, differing, module_alone, reopened, unpacked

# Between them: every fixed piece of the two files, and every operation.
NAMES = sorted(path.name.removesuffix(".tar.gz") for path in SAMPLES.iterdir())
PENDULUM = "ray0.8-sac-tf-box"


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_whole_and_acts_as_its_source(tmp_path, name):
    folder = unpacked(name, tmp_path)
    for file in folder.glob("*.py"):
        file.unlink()
    for policy_id, stored in studio.open(folder).policies.items():
        policy = reopened(folder, policy_id)
        assert differing(policy, case(name, policy_id).episode) == []
        assert [binding.stored for binding in policy.bindings] == list(stored.tensors)
        assert not policy.provenance.left_to_caller


@pytest.mark.parametrize("name", [PENDULUM, "ray1.13-sac-tf-not-normalized", "ray2.40-sac-torch-box"])
def test_a_soft_policy_samples_as_its_source(tmp_path, name):
    source, upgraded = case(name).policy(), reopened(unpacked(name, tmp_path))
    agents = [policy.agent(sample=True, seed=1) for policy in (source, upgraded)]
    for observation in case(name).episode["obs"]:
        assert agents[1].act(observation) == pytest.approx(agents[0].act(observation), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["savedmodel", "onnx", "litert", "torch", "numpy"])
def test_it_exports_in_every_format(tmp_path, format):
    name = "ray1.13-ppo-tf-attention-previous"
    studio.export(reopened(unpacked(name, tmp_path)), tmp_path / "out", format)
    assert studio.verify(tmp_path / "out", against=case(name).episode_file).largest_error < 1e-4


def test_the_caller_may_feed_the_previous_action(tmp_path):
    network = reopened(unpacked("ray1.13-ppo-tf-attention-previous", tmp_path)).trace(
        TraceOptions(feed_prev_action=True)
    )
    assert {"obs", "prev_action", "prev_reward"} <= network.inputs.keys()


def test_the_commands_see_the_layers_and_the_weights(tmp_path, capsys):
    name = "ray0.8-ppo-tf-lstm"
    folder = str(unpacked(name, tmp_path))
    assert main(["summary", folder, "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)["policies"]["default_policy"]
    live = sum(layer.parameters for layer in case(name).policy().layers if not layer.unused)
    cells = case(name).stored().model_config["lstm_cell_size"]
    assert summary["parameters"] == live + 4 * cells  # torch's second bias
    assert {"Dense", "LSTM"} <= {layer["type"] for layer in summary["layers"]}
    for command in ("inspect", "weights"):
        assert main([command, folder]) == 0
        assert "--code" not in capsys.readouterr().out


def test_its_module_opens_on_its_own(tmp_path):
    name = "ray2.3-dqn-torch-rainbow"
    policy = reopened(module_alone(name, tmp_path))
    assert differing(policy, case(name).episode) == []


def test_a_second_upgrade_is_refused_for_what_it_is(tmp_path):
    with pytest.raises(StudioError, match="an upgrade with a module file"):
        studio.upgrade(unpacked(PENDULUM, tmp_path), None)
