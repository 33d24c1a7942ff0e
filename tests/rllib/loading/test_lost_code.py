"""`--assume model=...`: every expected number is one that real RLlib gave."""

import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.exports.verification import Mismatch
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.refusals import ChoiceNeeded, CodeNeeded, ConfigNeeded, SpacesNeeded, WrongAnswer
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.rllib.loading.load import load_policy
from rlmodel_studio.rllib.reader import RllibReader
from rlmodel_studio.spaces.text import parse_space
from rlmodel_studio.workflows import upgrade
from tests.cases import case
from tests.conformance import first_mismatch
from tests.exports.helpers import export
from tests.rllib.loading.lost_code import as_custom, custom, error_against, load

KERAS = case("ray0.8-ppo-tf-custom-keras")
TORCH = custom("wrapper-torch").stored()  # 5 observed values, 3 actions
CODE = UserCode.of(custom("wrapper-torch").folder / "code/model.py", None)
NO_SPACES = replace(TORCH, observation_space=None, action_space=None, model_space=None)


def offers(stored, *spaces):
    with pytest.raises((CodeNeeded, ConfigNeeded)) as raised:
        load_policy(stored, "here", *spaces)
    return list(raised.value.rebuilds.options) if raised.value.rebuilds else []


def with_layers(layers, framework="torch"):
    """A policy with 5 observed values and 3 actions. Each layer is a name, its inputs and its units."""
    tensors, random = {}, np.random.default_rng(0)
    for name, inputs, units in layers:
        kernel, bias = random.normal(size=(inputs, units)).astype("f4"), np.zeros(units, "f4")
        tensors |= {
            "torch": {f"{name}.weight": kernel.T, f"{name}.bias": bias},
            "tf": {f"p/{name}/kernel": kernel, f"p/{name}/bias": bias},
            "tf2": {str(len(tensors)): kernel, str(len(tensors) + 1): bias},
        }[framework]
    return replace(TORCH, tensors=tensors, framework=framework)


def chain_of(stored):
    policy = load_policy(stored, "here", assume={"model": "dense", "activation": "relu"})
    return [link.name for link in policy.blueprint.chain.actor], "value" in policy.network.outputs


@pytest.mark.parametrize(
    ("found", "assume", "has_value"),
    [
        (custom("wrapper-torch"), {"model": "rllib"}, True),
        (custom("wrapper-torch"), {"model": "dense", "activation": "relu"}, True),
        (custom("wrapper-tf"), {"model": "rllib"}, True),
        (custom("keras-mlp"), {"model": "dense", "activation": "relu,elu"}, True),
        (custom("central-critic"), {"model": "dense:view", "activation": "relu"}, False),
        (custom("action-mask"), {"model": "rllib:board", "mask": "action_mask"}, True),
        (custom("look-alike"), {"model": "dense", "activation": "tanh,tanh,tanh"}, True),
    ],
    ids=str,
)
def test_the_right_answers_give_what_rllib_gave(found, assume, has_value, tmp_path):
    policy = studio.open(found.checkpoint).policy(assume=assume)
    assert policy.unproven and ("value" in policy.network.outputs) == has_value
    assert [binding.stored for binding in policy.bindings] == list(found.stored().tensors)
    assert first_mismatch(export(policy, tmp_path, "numpy"), "numpy", found.episode) is None


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("ray2.9-ppo-torch-vision-post", "net."),
        ("ray2.9-ppo-torch-cartpole-trained", ""),
        ("ray1.13-ppo-tf-box-filter-free-log-std", ""),
        ("ray1.13-dqn-tf-dueling", ""),
        ("ray1.13-ppo-tf2-equal-sizes", ""),
        ("ray2.61-ppo-torch-lstm-shared", "base.model."),
        ("ray2.61-ppo-torch-module-inference-only", ""),
        ("ray2.34-ppo-tf2-module-dense", ""),
    ],
)
def test_rllibs_own_networks_are_found_under_a_prefix(name, prefix):
    found = case(name)
    error_against(load(found, as_custom(found.stored(), lambda name: prefix + name), model="rllib"), found.episode)


@pytest.mark.parametrize("name", ["ray2.61-ppo-torch-cartpole-trained", "ray2.3-ppo-tf2-shared-free-log-std"])
def test_a_module_and_a_list_without_names_are_read_as_chains(name):
    found = case(name)
    stored = as_custom(found.stored(), lambda name: name.replace("net.mlp.", ""))
    activation = found.policy().network.layers[1].activation
    error_against(load(found, stored, model="dense", activation=activation), found.episode)


def test_a_central_critic_beside_rllibs_network_leaves_the_value_out():
    critic = with_layers([("central_vf.0", 20, 8), ("central_vf.2", 8, 1)]).tensors
    policy = load_policy(replace(TORCH, tensors=TORCH.tensors | critic), "here", assume={"model": "rllib"})
    assert "value" not in policy.network.outputs
    error_against(policy, custom("wrapper-torch").episode)


def test_a_wrapper_may_have_had_another_activation_than_the_config():
    stored, episode = (
        replace(TORCH, model_config=TORCH.model_config | {"fcnet_activation": "tanh"}),
        custom("wrapper-torch").episode,
    )
    with pytest.raises(Mismatch):
        error_against(load_policy(stored, "here", assume={"model": "rllib"}), episode)
    error_against(load_policy(stored, "here", assume={"model": "rllib", "activation": "relu"}), episode)


@pytest.mark.parametrize(
    ("layers", "framework", "actor", "has_value"),
    [
        ([("z", 9, 3), ("a", 7, 9), ("m", 5, 7), ("w", 9, 1)], "torch", ["m", "a", "z"], True),
        ([("fc1", 5, 8), ("fc2", 8, 8), ("out", 8, 3), ("w", 8, 1)], "torch", ["fc1", "fc2", "out"], False),
        ([("h.10", 8, 8), ("h.2", 8, 8), ("h.0", 5, 8), ("o", 8, 3)], "torch", ["h.0", "h.2", "h.10", "o"], False),
        ([("a", 5, 8), ("b", 8, 3), ("vf_a", 5, 8), ("vf_b", 8, 1)], "tf", ["a", "b"], True),
        ([("a", 5, 8), ("b", 8, 3), ("c", 5, 6), ("d", 6, 1)], "tf", ["a", "b"], False),
        ([("", 5, 7), ("", 7, 1), ("", 7, 3)], "tf2", ["tensor_0", "tensor_4"], True),
        (
            [("pi.0", 8, 8), ("pi.2", 8, 3), ("v.0", 8, 8), ("v.2", 8, 1), ("body.0", 5, 8), ("body.2", 8, 8)],
            "torch",
            ["body.0", "body.2", "pi.0", "pi.2"],
            False,
        ),
    ],
)
def test_shapes_order_the_layers_and_names_break_ties(layers, framework, actor, has_value):
    assert chain_of(with_layers(layers, framework)) == (actor, has_value)


@pytest.mark.parametrize(
    ("layers", "framework", "why"),
    [
        ([("first", 5, 8), ("left", 8, 8), ("right", 8, 8), ("last", 8, 3)], "torch", "tell the order"),
        ([("", 5, 8), ("", 5, 8), ("", 8, 3), ("", 8, 1)], "tf2", "tell the order"),
        ([("dense", 5, 8), ("dense_1", 5, 8), ("dense_2", 8, 3), ("dense_3", 8, 1)], "tf", "tell the order"),
        ([("", 5, 8), *[("", 8, 8)] * 12, ("", 8, 3)], "tf2", "order cannot be told"),
        ([("a", 5, 8), ("b", 8, 3), ("skip", 5, 3)], "torch", "no one chain"),
        ([("a", 5, 8), ("b", 8, 3), ("target_encoder", 2, 8)], "torch", "no one chain"),
        ([("a", 5, 8), ("b", 8, 3), ("action_gate", 8, 1)], "torch", "no one chain"),
        ([("a", 6, 8), ("b", 8, 3)], "torch", "no one chain"),
    ],
)
def test_what_is_not_one_chain_is_not_offered_and_not_taken(layers, framework, why):
    stored = with_layers(layers, framework)
    assert offers(stored) == []
    with pytest.raises(CodeNeeded, match=why):
        chain_of(stored)


@settings(max_examples=15)
@given(st.lists(st.integers(6, 40), max_size=4, unique=True), st.randoms(use_true_random=False))
def test_the_order_of_saving_does_not_matter(hiddens, random):
    widths, names = [5, *hiddens, 3], random.sample("abcde", len(hiddens) + 1)
    layers = list(zip(names, widths, widths[1:], strict=False))
    assert chain_of(with_layers(random.sample(layers, len(layers))))[0] == names


def test_only_what_fits_is_offered():
    assert offers(TORCH) == ["rllib", "dense"]
    assert offers(custom("keras-mlp").stored()) == ["dense"]
    assert offers(custom("central-critic").stored()) == ["dense:view"]
    assert offers(case("ray2.61-ppo-torch-custom-masked-residual").stored()) == []
    assert offers(replace(TORCH, tensors=TORCH.tensors | {"scale": np.ones(5, "f4")})) == []
    assert offers(replace(TORCH, model_config=TORCH.model_config | {"custom_action_dist": "mine"})) == []
    assert offers(replace(custom("keras-mlp").stored(), algorithm="DQN")) == []


def test_the_refusal_names_the_code_first_and_survives_pickling():
    with pytest.raises(CodeNeeded) as raised:
        load_policy(TORCH, "here")
    error = pickle.loads(pickle.dumps(raised.value))
    text = error.message_in("command line")
    assert text.index("--code FILE") < text.index("--assume model=rllib") and "unproven" in text
    assert error.rebuilds == raised.value.rebuilds


@pytest.mark.parametrize(
    ("name", "model", "key"), [("keras-mlp", "dense", "activation"), ("action-mask", "rllib:board", "mask")]
)
def test_the_activation_of_a_chain_and_a_possible_mask_have_no_default(name, model, key):
    with pytest.raises(ChoiceNeeded, match=f"{key}="):
        studio.open(custom(name).checkpoint).policy(assume={"model": model}).agent()


def with_mask(space):
    """The action-mask case with another space for its mask, and no preprocessor."""
    stored = custom("action-mask").stored()
    observations = parse_space(f"Dict('action_mask': {space}, 'board': Box(-2, 2, (6,)))")
    connectors = tuple(each for each in stored.sampler_connectors if each.name != "ObsPreprocessorConnector")
    return replace(stored, observation_space=observations, model_space=observations, sampler_connectors=connectors)


@pytest.mark.parametrize("space", ["MultiDiscrete([2 2 2 2 2])", "MultiBinary(5)"])
def test_a_mask_may_be_discrete(space):
    policy = load_policy(with_mask(space), "here", assume={"model": "rllib:board", "mask": "action_mask"})
    error_against(policy, custom("action-mask").episode)


def test_a_mask_that_cannot_be_applied_is_not_passed_over():
    with pytest.raises(ChoiceNeeded, match="one number for each logit"):
        load_policy(with_mask("Box(0, 1, (4,))"), "here", assume={"model": "rllib:board"}).agent()


@pytest.mark.parametrize("answer", ["rleu", "relu,relu,relu,relu", "", "learned_swish"])
def test_a_wrong_activation_is_refused(answer):
    with pytest.raises(WrongAnswer):
        load_policy(TORCH, "here", assume={"model": "dense", "activation": answer})


def test_the_code_outranks_the_assumption(monkeypatch):
    calls = []
    monkeypatch.setattr("rlmodel_studio.rllib.custom_models.load.custom_policy", lambda *given: calls.append(given))
    answers = Answers(assume={"model": "dense", "activation": "relu,elu", "filter": "none"})
    RllibReader().load(TORCH, "here", answers, CODE, print)
    assert {"filter": "none"} in calls[0]


def run(capsys, *args, status=0):
    assert main(list(map(str, args))) == status
    printed = capsys.readouterr()
    return json.loads(printed.out) if "--json" in args else printed.out + printed.err


def test_an_export_says_unproven_until_and_after_a_recording_supports_it(tmp_path, capsys):
    found, out = custom("wrapper-tf"), tmp_path / "out"
    export = ("export", found.checkpoint, "--format", "numpy", "--out", out, "--force", "--assume", "model=rllib")
    assert "Unproven" in run(capsys, *export)
    assert run(capsys, *export, "--json")["policies"]["default_policy"]["unproven"] is True
    manifest = json.loads((out / "manifest.json").read_text())
    assert (manifest["unproven"], manifest["format_version"]) == (True, 2) and "unproven" in manifest["assumptions"][0]
    assert "recording supports the rebuild" in run(capsys, "verify", out, "--against", found.episode_file)
    report = run(capsys, "verify", out, "--against", found.episode_file, "--json")
    assert report["unproven"] and report["supported_by_recording"]
    np.savez_compressed(tmp_path / "copy.npz", **np.load(out / "episode.npz"))
    for own in ((), ("--against", out / "episode.npz"), ("--against", tmp_path / "copy.npz")):
        report = run(capsys, "verify", out, *own, "--json")
        assert report["unproven"] and not report["supported_by_recording"]


def test_a_recording_catches_a_look_alike(tmp_path, capsys):
    found, out = custom("look-alike"), tmp_path / "out"
    run(capsys, "export", found.checkpoint, "--format", "numpy", "--out", out, "--assume", "model=rllib")
    assert "not the one that trained" in run(capsys, "verify", out, "--against", found.episode_file, status=1)


def test_evaluate_compare_summary_and_inspect_say_unproven(capsys):
    assume = ("--assume", "model=dense", "--assume", "activation=relu")
    logged = json.loads(next(KERAS.checkpoint.glob("result.json")).read_text().splitlines()[0])["episode_reward_mean"]
    evaluate = ("evaluate", KERAS.checkpoint, "--env", "CartPole-v1", "--episodes", 1, *assume)
    assert f"mean return of {logged:.5g}" in run(capsys, *evaluate)
    found = run(capsys, *evaluate, "--json")
    assert (found["unproven"], found["training_return"]) == (True, logged)
    compare = ("compare", KERAS.checkpoint, KERAS.checkpoint, "--episode", KERAS.episode_file, *assume)
    assert "new policy is unproven" in run(capsys, *compare) and run(capsys, *compare, "--json")["unproven"]
    assert "unproven" in run(capsys, "summary", KERAS.checkpoint, *assume)
    for command in ("summary", "inspect"):
        assert run(capsys, command, KERAS.checkpoint, *assume, "--json")["policies"]["default_policy"]["unproven"]


def test_an_upgrade_says_unproven_and_gives_a_policy_without_a_value_a_critic():
    checkpoint = studio.open(custom("central-critic").checkpoint)
    policy = checkpoint.policy(assume={"model": "dense:view", "activation": "relu"})
    plan = upgrade.plan(checkpoint.saved, [policy], upgrade.Options())
    assert plan.report.data()["unproven"] and "Unproven" in plan.report.verdict
    assert plan.policies["default_policy"].numbers.fresh


def test_the_code_is_asked_for_before_the_spaces():
    with pytest.raises(CodeNeeded, match="If the code is lost, give the spaces") as raised:
        load_policy(NO_SPACES, "here")
    assert raised.value.rebuilds is None and "model=" not in raised.value.message_in("command line")
    assert offers(NO_SPACES, TORCH.observation_space, TORCH.action_space) == ["rllib", "dense"]
    with pytest.raises(SpacesNeeded):
        load_policy(NO_SPACES, "here", assume={"model": "rllib"})
    with pytest.raises(SpacesNeeded):
        RllibReader().load(NO_SPACES, "here", Answers(), CODE, print)


def without_config(found, folder):
    return shutil.copy(next(found.checkpoint.glob("**/checkpoint-[0-9]")), folder)


@pytest.mark.parametrize("found", [custom("look-alike"), custom("central-critic"), KERAS], ids=str)
def test_with_no_config_every_question_says_that_a_custom_model_cannot_be_ruled_out(found, tmp_path, capsys):
    text = run(capsys, "export", without_config(found, tmp_path), "--out", tmp_path / "out", status=2)
    assert "a custom model cannot be ruled out" in text


def test_with_no_config_the_report_and_the_manifest_say_so_too(tmp_path, capsys):
    file, out = without_config(custom("wrapper-tf"), tmp_path), tmp_path / "out"
    assume = ("--assume", "activation=tanh", "--assume", "actions=unsquash")
    assert "cannot be ruled out" in run(capsys, "export", file, "--format", "numpy", "--out", out, *assume)
    assert "a custom model cannot be ruled out" in (out / "manifest.json").read_text()


def test_a_rebuild_needs_no_config(tmp_path):
    found = custom("central-critic")
    checkpoint = studio.open(without_config(found, tmp_path))
    with pytest.raises(ConfigNeeded, match="dense:view"):
        checkpoint.policy()
    error_against(checkpoint.policy(assume={"model": "dense:view", "activation": "relu"}), found.episode)
