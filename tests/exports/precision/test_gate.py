"""Smaller exports from end to end: their size, their answers beside RLlib's, and the gate."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.errors import StudioError, VerificationError
from rlmodel_studio.exports.precision import calibration
from tests.cases import BUILT_IN, case
from tests.conformance import LOADERS
from tests.rllib.environments.helpers import AUCTION, AUCTION_WITHOUT_RAY, BIDDERS, written

pytestmark = pytest.mark.slow

TRAINED, CNN = case("ray2.61-ppo-torch-cartpole-trained"), case("ray2.61-ppo-torch-cnn")
LSTM = case("ray2.61-ppo-torch-lstm-prev-action")
WIDE = case("ray0.8-ppo-tf-cartpole-defaults")  # RLlib's default network, 256-256
MODEL_FILES = {"onnx": "model.onnx", "litert": "model.tflite"}
NEAR = {"int8": 0.03, "float16": 0.002}  # of the largest logit: a few times one weight's rounding


def logit_error(folder, form, found):
    """The largest difference from RLlib's logits, over its episode, as a share of the largest logit."""
    step, episode, due = LOADERS[form](folder), found.episode, found.episode["action_dist_inputs"]
    state = dict(np.load(folder / "initial_state.npz")) if (folder / "initial_state.npz").exists() else {}
    ports = json.loads((folder / "manifest.json").read_text())["inputs"]
    dtypes = {name: port["dtype"] for name, port in ports.items() if name not in state}
    errors = []
    for time in range(len(due)):
        outputs = step({name: np.asarray([episode[name][time]], dtype) for name, dtype in dtypes.items()} | state)
        state = {name: np.array(outputs[name.replace("_in_", "_out_")]) for name in state}
        errors.append(np.abs(outputs["action_dist_inputs"][0] - due[time]).max())
    return max(errors) / np.abs(due).max()


@pytest.fixture(scope="module")
def small_cartpole(tmp_path_factory):
    return studio.export(TRAINED.checkpoint, tmp_path_factory.mktemp("int8") / "out", "onnx", precision="int8")


@pytest.mark.parametrize("form", ["onnx", "litert", "c"])
@pytest.mark.parametrize(
    ("precision", "least"), [("int8", 3.5), pytest.param("float16", 1.9, marks=pytest.mark.thorough)]
)
def test_the_default_network_shrinks_and_stays_near_rllibs_answers(tmp_path, form, precision, least):
    options = {"precision": precision, "episode": WIDE.episode_file, "min_agreement": 0.5}
    report = studio.export(WIDE.policy(), tmp_path / "out", form, **options)
    size = report.footprint.flash if form == "c" else (report.folder / MODEL_FILES[form]).stat().st_size
    assert report.precision.size == size < 4 * WIDE.about_policy["parameters"] / least
    assert 0 < logit_error(report.folder, form, WIDE) < NEAR[precision]


@pytest.mark.parametrize(
    ("found", "form", "precision"),
    [
        (CNN, "litert", "float16"),
        (LSTM, "onnx", "float16"),
        *(
            pytest.param(found, form, precision, marks=pytest.mark.thorough)
            for found in (CNN, LSTM, case("ray1.13-ppo-tf-vision"), case("ray2.3-ppo-torch-attention"))
            for form, precision in (("litert", "int8"), ("onnx", "int8"), ("c", "int8"), ("c", "float16"))
        ),
    ],
    ids=str,
)
def test_convolutions_and_memory_shrink_with_no_environment(tmp_path, found, form, precision):
    report = studio.export(found.policy(), tmp_path / "out", form, precision=precision)
    assert report.precision.size < report.precision.float32_size and report.precision.returns is None
    assert "drawn at random" in str(report) and "the return was not measured" in str(report)
    assert 0 < logit_error(report.folder, form, found) < NEAR[precision]


@pytest.mark.thorough
@pytest.mark.parametrize("found", BUILT_IN[::12], ids=str)
def test_any_policy_can_be_rounded_with_the_other_options(tmp_path, found):
    policy = found.policy()
    options = {"valid": True, "float32": True, "actor_only": True, "noise_input": policy.can_sample}
    gate = {"precision": "int8", "episode": found.episode_file, "min_agreement": 0}
    assert studio.verify(studio.export(policy, tmp_path / "out", "onnx", **options, **gate).folder).precision.size


def test_a_trained_policy_keeps_its_return_and_the_manifest_keeps_the_proof(small_cartpole):
    proof = small_cartpole.precision
    assert proof.returns.float32 == proof.returns.smaller == [500] * 25  # as RLlib's own episodes were
    assert 0.95 < proof.agreement.share < 1
    assert studio.verify(small_cartpole.folder).precision == proof
    again = studio.verify(small_cartpole.folder, env="CartPole-v1", max_return_loss=0).precision
    assert again.returns == proof.returns and again.gate.max_return_loss == 0


@pytest.mark.parametrize(
    ("gate", "said"), [({}, "the action agreement is"), ({"min_agreement": 0}, ".* of the return is lost")]
)
def test_a_rounding_that_ruins_the_policy_is_refused_and_nothing_is_written(tmp_path, monkeypatch, gate, said):
    rounded_kernel = calibration.rounded_kernel

    def ruined(kernel, inputs, precision):
        small = rounded_kernel(kernel, inputs, precision)
        return replace(small, numbers=-small.numbers) if kernel.shape[-1] == 2 else small

    monkeypatch.setattr(calibration, "rounded_kernel", ruined)
    monkeypatch.setattr(calibration, "_LARGEST_ERROR", np.inf)
    with pytest.raises(VerificationError, match=f"int8 fails the gate: {said}"):
        studio.export(TRAINED.checkpoint, tmp_path / "out", "onnx", precision="int8", **gate)
    assert not list(tmp_path.iterdir())


def test_verify_holds_a_recording_to_the_gate(small_cartpole, tmp_path, capsys):
    assert studio.verify(small_cartpole.folder, TRAINED.episode_file).precision.agreement.share == 1
    episode = TRAINED.episode
    episode["action"][:3] = 1 - episode["action"][:3]
    np.savez(file := tmp_path / "episode.npz", **episode)
    share = 1 - 3 / len(episode["action"])
    plain = studio.export(TRAINED.checkpoint, tmp_path / "plain", "numpy").folder
    for folder in (small_cartpole.folder, plain):
        command = ["verify", str(folder), "--against", str(file), "--min-agreement"]
        assert main([*command, str(share + 0.01)]) == 1
        assert f"the action agreement is {share:.2%}" in capsys.readouterr().err
        assert main([*command, str(share - 0.01), "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["precision"]["agreement"]["share"] == pytest.approx(share)
    with pytest.raises(VerificationError, match=r"must be at least 100\.00%"):
        studio.verify(small_cartpole.folder, min_agreement=1)
    for gate, said in (({"min_agreement": 0.9}, "no agreement was measured"), ({"max_return_loss": 0.1}, "no returns")):
        with pytest.raises(StudioError, match=said):
            studio.verify(plain, **gate)


def test_verify_refuses_another_environment_and_a_damaged_proof(small_cartpole, tmp_path):
    with pytest.raises(StudioError, match="returns are of CartPole-v1"):
        studio.verify(small_cartpole.folder, env="CartPole-v1", env_config={"max_episode_steps": 5})
    folder = shutil.copytree(small_cartpole.folder, tmp_path / "copy")
    manifest = json.loads((folder / "manifest.json").read_text())
    for damage in ("text", {"gate": 1}, manifest["precision"] | {"returns": {"loss": []}}):
        (folder / "manifest.json").write_text(json.dumps(manifest | {"precision": damage}))
        with pytest.raises(StudioError, match="damaged"):
            studio.verify(folder)


@pytest.mark.thorough
def test_each_of_several_policies_is_gated_on_its_own_agents_returns(tmp_path):
    where = {"env": written(tmp_path, AUCTION_WITHOUT_RAY), "env_config": {"purse": 9}, "agents": BIDDERS}
    report = studio.export(AUCTION.checkpoint, tmp_path / "out", "onnx", precision="float16", episodes=8, **where)
    by_policy = [part.precision.returns.float32[5:] for part in report.policies.values()]
    assert np.sum(by_policy, axis=0).tolist() == AUCTION.returns  # RLlib's, for the seeds 5 to 7


@pytest.mark.parametrize(
    ("found", "options", "said"),
    [
        (TRAINED, {"format": "numpy"}, "cannot be written in the precision"),
        (TRAINED, {"precision": "float32", "min_agreement": 0.9}, "this export is in float32"),
        (TRAINED, {"min_agreement": 95}, "a share from 0 to 1"),
        (TRAINED, {"max_return_loss": float("nan")}, "a share from 0 to 1"),
        (TRAINED, {"episodes": 0}, "at least 1"),
        (TRAINED, {"env": "Pendulum-v1"}, "its observations have"),
        (TRAINED, {"episode": CNN.episode_file}, "shape"),
        (TRAINED, {"episode": TRAINED.episode_file, "max_return_loss": 0.1}, "cannot be measured on a recorded"),
        (LSTM, {"max_return_loss": 0.1}, "argument env"),
    ],
)
def test_a_gate_that_cannot_be_measured_is_refused(tmp_path, found, options, said):
    with pytest.raises(StudioError, match=said):
        studio.export(found.checkpoint, tmp_path / "out", **{"format": "onnx", "precision": "int8", **options})
