"""Each target's files, used as that target uses them, against RLlib's recorded answers."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest
import yaml
from scipy import special, stats

import rlmodel_studio as studio
from rlmodel_studio import StudioError, VerificationError
from rlmodel_studio.bundled import resource
from rlmodel_studio.exports.reverify import verify_export
from rlmodel_studio.exports.targets import tflite_micro, unity
from rlmodel_studio.policy.blueprint import TraceOptions
from tests.cases import BUILT_IN, TOLERANCE, case
from tests.conformance import LOADERS
from tests.exports.consumers import micro_mismatch
from tests.exports.helpers import agent_of, export, manifest_of
from tests.exports.test_ports import MASKED, masked_policy
from tests.exports.test_runner import assert_plays_as_rllib

LSTM = case("ray2.61-ppo-torch-lstm-prev-action")
PLAIN_LSTM = case("ray2.9-ppo-torch-lstm-previous-dict")
MIXED = case("ray2.9-ppo-torch-tuple-action")  # Discrete(3), a 2-D Box and MultiDiscrete
IMAGES = case("ray1.13-ppo-tf-vision")
REMEMBERS_ACTION = case("ray1.13-ppo-tf-attention-previous-unflattened")  # its first state is not all zeros
DQN = case("ray1.13-dqn-tf-dueling")


def for_target(found, folder, target, **options):
    return export(found.policy(), folder, "savedmodel", target=target, **options)


def close(got, expected):
    np.testing.assert_allclose(got, expected, TOLERANCE, TOLERANCE)


@pytest.mark.slow
@pytest.mark.parametrize("found", [LSTM, IMAGES, DQN, case("ray1.13-ppo-tf-tuple-complex")], ids=str)
def test_tflite_micro_gives_rllibs_answers(tmp_path, found):
    pytest.importorskip("tflite_micro")
    folder = for_target(found, tmp_path, "tflite-micro")
    assert "It ran in TFLite Micro" in manifest_of(folder)["verification"]["target_check"]
    assert micro_mismatch(folder, found.episode) is None


@pytest.mark.thorough
@pytest.mark.parametrize("found", BUILT_IN, ids=str)
def test_the_whole_corpus_runs_in_tflite_micro(tmp_path, found):
    assert verify_export(for_target(found, tmp_path, "tflite-micro", valid=True), found.episode_file).verified


@pytest.mark.slow
def test_the_firmware_files_hold_the_model_and_a_report_without_tflite_micro_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(tflite_micro, "find_spec", lambda name: None)
    folder = for_target(LSTM, tmp_path, "tflite-micro", sample=True, valid=True)
    manifest = manifest_of(folder)
    assert "not installed" in manifest["verification"]["target_check"] and "noise_0" in manifest["inputs"]
    assert len(agent_of(folder, batch_size=2).act(LSTM.episode["obs"][:2])) == 2
    if not shutil.which("c++"):
        pytest.skip("it needs a C++ compiler")
    size = (folder / "model.tflite").stat().st_size
    (tmp_path / "main.cc").write_text(
        '#include <cstdio>\n#include "policy_model.h"\n'
        f"int main() {{ std::fwrite(policy::model, 1, {size}, stdout); return policy::initial_state_in_4[0]; }}\n"
    )
    flags = ["-std=c++11", "-Wall", "-Wextra", "-Werror", f"-I{folder}"]
    subprocess.run(["c++", *flags, "main.cc", folder / "policy_model.cc", "-o", "main"], cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "main"], capture_output=True)
    assert done.stdout == (folder / "model.tflite").read_bytes()
    assert done.returncode == np.load(folder / "initial_state.npz")["state_in_4"][0, 0]


def test_unity_gets_its_names_constants_and_actions(tmp_path):
    folder, episode = for_target(MIXED, tmp_path, "unity"), MIXED.episode
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    branches, step = [3, *MIXED.policy().action_space.parts[2].sizes], LOADERS["onnx"](folder)
    masks = np.ones((len(episode["obs"]), sum(branches)), np.float32)
    outputs = step({"obs_0": episode["obs"], "action_masks": masks})
    constants = ["version_number", "memory_size", "continuous_action_output_shape", "discrete_action_output_shape"]
    assert [outputs[name].tolist() for name in constants] == [[3], [0], [2], [branches]]
    for prefix in ("", "deterministic_"):
        close(outputs[f"{prefix}continuous_actions"], episode["action_1"])
        close(outputs[f"{prefix}discrete_actions"], np.column_stack([episode["action_0"], episode["action_2"]]))

    masks[np.arange(len(masks)), episode["action_0"]] = 0
    masked = step({"obs_0": episode["obs"], "action_masks": masks})["discrete_actions"]
    close(masked[:, 0], episode["action_dist_inputs"][:, :3].argsort(1)[:, -2])
    close(masked[:, 1:], episode["action_2"])
    assert "Unity itself was not run" in str(verify_export(folder, MIXED.episode_file))


def test_unity_samples_beside_the_deterministic_action(tmp_path):
    step, count = LOADERS["onnx"](for_target(MIXED, tmp_path, "unity", sample=True)), 5000
    masks = np.ones((count, 3 + sum(MIXED.policy().action_space.parts[2].sizes)), np.float32)
    masks[:, 0] = 0
    outputs = step({"obs_0": np.repeat(MIXED.episode["obs"][:1], count, axis=0), "action_masks": masks})
    counts, logits = np.bincount(outputs["discrete_actions"][:, 0]), MIXED.episode["action_dist_inputs"][0, 1:3]
    assert counts[0] == 0 and stats.chisquare(counts[1:], special.softmax(logits.astype(float)) * count).pvalue > 1e-6
    close(outputs["deterministic_continuous_actions"][-1], MIXED.episode["action_1"][0])


def test_unitys_memory_starts_as_zeros_whatever_the_policys_does(tmp_path):
    found = REMEMBERS_ACTION
    policy = found.policy()
    folder = export(policy, tmp_path, "onnx", target="unity")
    size = sum(state.size for state in policy.trace(TraceOptions(actor_only=True)).initial_state.values())
    assert np.load(folder / "initial_state.npz")["recurrent_in"].tolist() == [[[0] * size]]
    assert_plays_as_rllib(agent_of(folder), found, policy)
    assert any(first.any() for first in policy.network.initial_state.values())


def test_unity_gives_an_image_with_its_channels_first_from_zero_to_one(tmp_path):
    step, images = LOADERS["onnx"](for_target(IMAGES, tmp_path, "unity")), IMAGES.episode["obs"]
    assert images.dtype == np.uint8
    masks = np.ones_like(IMAGES.episode["action_dist_inputs"])
    outputs = step({"obs_0": np.float32(images.transpose(0, 3, 1, 2) / 255), "action_masks": masks})
    close(outputs["discrete_actions"][:, 0], IMAGES.episode["action"])


def test_a_policys_own_mask_is_unitys(tmp_path):
    step, episode = LOADERS["onnx"](export(masked_policy(), tmp_path, "onnx", target="unity")), MASKED.episode
    outputs = step({"obs_0": episode["obs_board"], "action_masks": np.float32(episode["obs_action_mask"])})
    close(outputs["discrete_actions"][:, 0], episode["action"])


def test_a_model_that_breaks_unitys_contract_is_not_written(tmp_path, monkeypatch):
    add_constant = unity._UnityModel._add_constant
    monkeypatch.setattr(
        unity._UnityModel, "_add_constant", lambda self, name, *rest: add_constant(self, f"{name}_", *rest)
    )
    with pytest.raises(VerificationError, match="the model has no version_number"):
        for_target(MIXED, tmp_path, "unity")
    assert not list(tmp_path.iterdir())


def test_godot_gets_logits_then_means_and_log_deviations_in_the_order_of_the_keys(tmp_path):
    found = case("ray2.9-ppo-torch-module-dict")  # gear: Discrete(3), turn: Box([-2, 0], [3, 0.5])
    folder, episode = for_target(found, tmp_path, "godot"), found.episode
    given = {"a": episode["obs_a"][:, np.newaxis], "b": episode["obs_b"], "state_ins": np.ones(len(episode["obs_a"]))}
    outputs = LOADERS["onnx"](folder)({name: np.float32(value) for name, value in given.items()})
    logits, means, log_deviations = np.split(outputs["output"], [3, 5], axis=1)
    recorded = episode["action_dist_inputs"][:, :3]
    close(logits, recorded - recorded.max(1, keepdims=True) + 1)  # the plugin may overlook a negative one
    close(log_deviations, episode["action_dist_inputs"][:, 5:])
    assert np.abs(means).max() <= 1 and outputs.keys() == {"output", "state_outs"}
    close(means * [2.5, 0.25] + [0.5, 0.25], episode["action_turn"])
    assert "multiply it by [2.5, 0.25] and add [0.5, 0.25]" in str(verify_export(folder, found.episode_file))
    assert_plays_as_rllib(agent_of(folder), found, found.policy())


@pytest.mark.parametrize("target", ["godot", "unity", "triton"])
def test_an_export_for_a_target_scores_as_its_checkpoint(tmp_path, target):
    sample = resource("samples", "cartpole")
    studio.export(sample, tmp_path, target=target)
    assert (
        studio.evaluate(tmp_path, env="CartPole-v1", episodes=1).returns == studio.evaluate(sample, episodes=1).returns
    )


def test_mlflow_gets_both_flavours_and_a_signature_with_the_state(tmp_path):
    folder = for_target(LSTM, tmp_path, "mlflow")
    model = yaml.safe_load((folder / "MLmodel").read_text())
    assert model["flavors"]["python_function"]["loader_module"] == "mlflow.onnx"
    assert (folder / model["flavors"]["onnx"]["data"]).is_file()
    state = {"name": "state_in_0", "type": "tensor", "tensor-spec": {"dtype": "float32", "shape": [-1, 11]}}
    assert state in json.loads(model["signature"]["inputs"])

    manifest = manifest_of(folder)
    del manifest["sha256"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "MLmodel").write_text((folder / "MLmodel").read_text().replace("mlflow.onnx", "agent"))
    with pytest.raises(VerificationError, match="flavours in MLmodel"):
        studio.verify(folder)


def test_triton_keeps_the_state_and_starts_it_as_the_policy_does(tmp_path):
    found = REMEMBERS_ACTION
    folder = for_target(found, tmp_path, "triton")
    config = (folder / "config.pbtxt").read_text()
    assert (folder / "1/model.onnx").is_file() and "sequence_batching" in config
    assert 'input { name: "state' not in config and 'name: "value" data_type: TYPE_FP32 dims: [1] reshape' in config
    for name, first in found.policy().network.initial_state.items():
        assert f'input_name: "{name}" output_name: "{name.replace("_in_", "_out_")}"' in config
        assert (f'data_file: "{name}"' in config) == first.any()
        assert not first.any() or (folder / "initial_state" / name).read_bytes() == first.tobytes()


@pytest.mark.slow
def test_tf_serving_gets_a_numbered_folder_that_a_session_loads_and_a_request_that_it_takes(tmp_path):
    import tensorflow as tf

    folder = for_target(LSTM, tmp_path, "tf-serving")
    request = json.loads((folder / "request.json").read_text())
    with tf.compat.v1.Session(graph=tf.Graph()) as session:  # as the server loads it
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder / "1"))
        signature = graph.signature_def[request["signature_name"]]
        given = request["inputs"] | {"obs": LSTM.episode["obs"][:1]}
        feed = {signature.inputs[name].name: value for name, value in given.items()}
        close(session.run(signature.outputs["value"].name, feed), LSTM.episode["value"][:1])
    assert_plays_as_rllib(agent_of(folder), LSTM, LSTM.policy())


@pytest.mark.parametrize(
    ("found", "options", "said"),
    [
        (PLAIN_LSTM, {"target": "godot"}, "for Godot RL Agents: it has memory"),
        (LSTM, {"target": "unity"}, "for Unity ML-Agents: it reads the reward"),
        (case("ray2.9-ppo-torch-actions", "policy_unbounded"), {"target": "godot"}, "action has no bounds"),
        (case("ray2.9-ppo-torch-actions", "policy_integer"), {"target": "unity"}, "floats or choices"),
        (MIXED, {"target": "godot", "sample": True}, "cannot take sampled actions"),
        (MIXED, {"target": "unity", "rename": {"obs": "x"}}, "cannot take other names"),
        (MIXED, {"target": "godot", "rename": {"output": "x"}}, "output cannot be renamed"),
        (MIXED, {"target": "triton", "format": "torch"}, "it takes ONNX, and not torch.export"),
        (MIXED, {"target": "unreal"}, "no such target. Use one of: tflite-micro, unity"),
    ],
    ids=str,
)
def test_what_a_target_cannot_take_is_refused_by_name(tmp_path, found, options, said):
    with pytest.raises(StudioError, match=said):
        studio.export(found.policy(), tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
