"""The options that change what goes in and out: valid, noise, float32 and new names."""

import json

import numpy as np
import onnx
import pytest
from scipy import special, stats

import rlmodel_studio as studio
from rlmodel_studio import StudioError, VerificationError
from rlmodel_studio.bundled import resource
from rlmodel_studio.cli.main import main
from rlmodel_studio.exports import onnx_file
from rlmodel_studio.exports.reverify import verify_export
from rlmodel_studio.network.narrowing import in_floats
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.network.tracing import Tracer
from tests.cases import BUILT_IN, TOLERANCE, case
from tests.conformance import LOADERS, first_mismatch
from tests.exports.helpers import agent_of, export, manifest_of
from tests.rllib.loading.lost_code import custom

LSTM = case("ray2.61-ppo-torch-lstm-prev-action")
MASKED = custom("action-mask")
SAMPLE = resource("samples", "cartpole")


def masked_policy():
    return studio.open(MASKED.checkpoint).policy(assume={"model": "rllib:board", "mask": "action_mask"})


@pytest.mark.parametrize("form", ["numpy", "onnx"])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_an_observation_that_is_not_finite_is_flagged_and_the_mask_still_holds(tmp_path, form, bad):
    folder = export(masked_policy(), tmp_path, form, valid=True)
    assert first_mismatch(folder, form, MASKED.episode) is None
    board, mask = MASKED.episode["obs_board"][:3].copy(), np.zeros_like(MASKED.episode["obs_action_mask"][:3])
    board[1].flat[0], mask[:, -1] = bad, 1
    outputs = LOADERS[form](folder)({"obs_board": board, "obs_action_mask": mask})
    assert outputs["valid"].dtype == bool and outputs["valid"].tolist() == [True, False, True]
    assert outputs["action"].tolist() == [mask.shape[1] - 1] * 3


def test_a_bad_step_does_not_poison_the_memory(tmp_path):
    agent = agent_of(export(LSTM.policy(), tmp_path, "numpy", valid=True))
    agent.act(np.full(5, np.nan))
    assert agent.valid is False
    agent.act(LSTM.episode["obs"][0], np.inf)
    assert agent.valid is False
    agent.act(LSTM.episode["obs"][0], 1.0)
    assert agent.valid is True and np.isfinite(agent.outputs["action_dist_inputs"]).all()


def test_a_runtime_that_drops_the_check_fails_verification(tmp_path, monkeypatch):
    monkeypatch.setitem(onnx_file.TABLE, "where", lambda g, n, condition, a, b: a)
    with pytest.raises(VerificationError, match="not finite"):
        export(case("ray2.61-sac-torch-pendulum").policy(), tmp_path, "onnx", valid=True)


def test_noise_as_an_input_gives_the_textbook_draw(tmp_path):
    """A Tuple of Discrete(3), a 2-D Box and MultiDiscrete: Gumbel's maximum, and the mean plus the deviation."""
    found = case("ray2.9-ppo-torch-tuple-action")
    policy, episode = found.policy(), found.episode
    folder = export(policy, tmp_path, "onnx", noise_input=True)
    assert not [node for node in onnx.load(folder / "model.onnx").graph.node if "Random" in node.op_type]
    agent = agent_of(folder, batch_size=len(episode["obs"]), seed=1)
    choice, box, _ = agent.act(episode["obs"])
    logits, mean, log_std, _ = np.split(episode["action_dist_inputs"], [3, 5, 7], axis=1)
    np.testing.assert_array_equal(choice, (logits - np.log(-np.log(agent.noise["noise_0"]))).argmax(1))
    space, drawn = policy.action_space.parts[1], np.clip(mean + np.exp(log_std) * agent.noise["noise_1"], -1, 1)
    np.testing.assert_allclose(box, space.low + (drawn + 1) / 2 * (space.high - space.low), TOLERANCE, TOLERANCE)


def test_an_incident_is_replayed_from_its_noise_and_the_draws_follow_the_policy(tmp_path):
    folder, count = export(LSTM.policy(), tmp_path, "numpy", noise_input=True), 5000
    first, second = (agent_of(folder, batch_size=count, seed=seed) for seed in (0, 1))
    observation = np.repeat(LSTM.episode["obs"][:1], count, axis=0)
    actions = first.act(observation)
    np.testing.assert_array_equal(second.act(observation, noise=first.noise), actions)
    shares = special.softmax(LSTM.episode["action_dist_inputs"][0].astype(float))
    assert stats.chisquare(np.bincount(actions, minlength=3), shares * count).pvalue > 1e-6
    assert "action" not in verify_export(folder, LSTM.episode_file).verification.outputs


def test_float32_leaves_no_double_and_keeps_rllibs_answers(tmp_path):
    found = next(x for x in BUILT_IN if "filter" in str(x) and "float64" in x.about_policy["observation_space"])

    def doubles(folder):
        graph = onnx.shape_inference.infer_shapes(onnx.load(folder / "model.onnx")).graph
        types = [value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info, *graph.output)]
        return [*types, *(tensor.data_type for tensor in graph.initializer)].count(onnx.TensorProto.DOUBLE)

    assert doubles(export(found.policy(), tmp_path / "plain", "onnx"))
    folder = export(found.policy(), tmp_path, "onnx", float32=True)
    assert not doubles(folder) and "now takes float32" in manifest_of(folder)["notes"][0]
    assert first_mismatch(folder, "onnx", found.episode) is None


def test_in_floats_a_subtraction_and_every_cast_keep_their_numbers():
    tracer, mean = Tracer(), np.array([48.137123456789, 1.7e9 + 0.25, 0.1, -3.0])
    x = tracer.input("x", (4,), np.float64, "")
    centred = (x - mean).cast()
    casts = {name: (centred.cast(name), "") for name in ("int32", "bool", "float16")}
    network = in_floats(tracer.finish({"centred": (centred, ""), **casts}), {})
    assert {node.dtype for node in network.nodes} == {np.dtype(np.float32)}
    given = (mean + np.random.default_rng(0).normal(size=(200, 4)) * [1e-4, 500, 3, 3]).astype(np.float32)
    given[0, 3] = -3
    outputs = NumpyRun(network, {})({"x": given})
    np.testing.assert_allclose(outputs["centred"], given.astype(np.float64) - mean, 1e-6, 1e-9)
    for name in casts:
        np.testing.assert_allclose(outputs[name], outputs["centred"].astype(name).astype(np.float32), 0, 1e-7)


def test_a_renamed_export_is_held_to_a_recording_and_plays(tmp_path, capsys):
    names = ["--rename", "obs=sensors", "--rename", "action=command", "--rename", "state_out_0=h"]
    assert main(["export", str(LSTM.checkpoint), "--format", "onnx", "--out", str(tmp_path / "lstm"), *names]) == 0
    model = onnx.load(tmp_path / "lstm/model.onnx").graph
    assert model.input[0].name == "sensors" and {"command", "h"} < {output.name for output in model.output}
    capsys.readouterr()
    assert main(["verify", str(tmp_path / "lstm"), "--against", str(LSTM.episode_file), "--json"]) == 0
    assert "action" in json.loads(capsys.readouterr().out)["verification"]["outputs"]
    studio.export(SAMPLE, tmp_path / "pole", "onnx", rename={"obs": "sensors", "action": "command"})
    shipped = studio.evaluate(tmp_path / "pole", env="CartPole-v1", episodes=1)
    assert shipped.returns == studio.evaluate(SAMPLE, episodes=1).returns


@pytest.mark.parametrize(
    ("form", "names", "said"),
    [
        ("onnx", {"observation": "x"}, "no input or output 'observation'. Rename one of: obs, "),
        ("onnx", {"obs": "x); exit()"}, "a name is a letter"),
        ("onnx", {"obs": "Value"}, "another input or output has that name"),
        ("onnx", {"obs": "x", "action": "X"}, "another input or output has that name"),
        ("numpy", {"obs": "lambda"}, "own code needs that name"),
        ("numpy", {"obs": "np"}, "own code needs that name"),
        ("c", {"obs": "int"}, "own code needs that name"),
        ("c", {"state_in_0": "h"}, "lies inside the state"),
    ],
)
def test_a_name_that_cannot_be_given_is_refused_before_anything_is_written(tmp_path, form, names, said):
    with pytest.raises(StudioError, match=said):
        studio.export(LSTM.policy(), tmp_path / "out", form, rename=names)
    assert not list(tmp_path.iterdir())
