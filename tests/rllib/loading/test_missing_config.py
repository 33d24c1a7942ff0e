"""Without its config, a setting is unknown: it is read from the weights, or asked, or supplied."""

import json
import shutil
import warnings

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio import StudioError
from rlmodel_studio.cli.main import main
from rlmodel_studio.policy.refusals import ChoiceNeeded, ConfigNeeded, SpacesNeeded
from tests.cases import BUILT_IN, CORPUS, TOLERANCE, Case, case, copy_of, observations

CONTROL = case("ray1.13-ppo-tf-box-filter-free-log-std")
SINGLE_FILES = [found for found in BUILT_IN if (found.checkpoint / "params.pkl").exists()]


def alone(found, folder):
    """A copy of the checkpoint's own file, with no config and no release beside it."""
    file = max((path for path in found.checkpoint.rglob("checkpoint-*") if "metadata" not in path.name), key=str)
    return shutil.copy(file, folder / "checkpoint-1")


def assert_acts_right(found, policy):
    agent, episode = policy.agent(), found.episode
    rewards = episode.get("prev_reward", [None] * 12)
    actions = [agent.act(*step) for step in zip(observations(found, policy.observation_space), rewards, strict=True)]
    if "action" in episode:
        np.testing.assert_allclose(actions, episode["action"], TOLERANCE, TOLERANCE)


def spaces_for(found):
    stored = found.stored()
    keys = ("observation_space", "action_space")
    return {key: getattr(stored, key) or found.about_policy[key] for key in keys if stored.model_space is None}


@pytest.mark.slow
@pytest.mark.parametrize("found", SINGLE_FILES, ids=str)
def test_a_lone_file_with_the_runs_own_config_and_release_acts_right(found, tmp_path):
    checkpoint = studio.open(alone(found, tmp_path), config=found.checkpoint / "result.json")
    with warnings.catch_warnings(action="ignore"):
        assume = {"release": found.facts["ray"], **found.about_policy.get("assume", {})}
        assert_acts_right(found, checkpoint.policy(found.policy_id, **spaces_for(found), assume=assume))


def write(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_a_file_with_some_keys_settles_those_and_no_others(tmp_path):
    file, activation = alone(CONTROL, tmp_path), CONTROL.stored().model_config["fcnet_activation"]
    with pytest.raises(ChoiceNeeded, match=r"model\.fcnet_activation.*argument config"):
        studio.open(file).policy().agent()
    some = write(tmp_path, "some.yaml", f"model.fcnet_activation: {activation}")
    with pytest.raises(ChoiceNeeded, match="normalize_actions, clip_actions"):
        studio.open(file, config=some).policy().agent()
    both = write(
        tmp_path, "both.json", json.dumps({"model": {"fcnet_activation": activation}, "normalize_actions": True})
    )
    assert_acts_right(CONTROL, studio.open(file, config=both).policy(assume={"release": "1.13"}))


def test_a_script_is_a_whole_config_unless_it_computes_a_setting_that_acts(tmp_path):
    file, model = alone(CONTROL, tmp_path), CONTROL.stored().model_config
    given = {key: model[key] for key in ("fcnet_hiddens", "fcnet_activation", "free_log_std")}
    script = f"from ray.rllib.agents.ppo import PPOTrainer\nPPOTrainer({{'env': 'mine', 'model': {given}, %s}})"
    whole = write(tmp_path, "whole.py", script % "'lr': rate()")
    assert_acts_right(CONTROL, studio.open(file, config=whole).policy(assume={"release": "1.13"}))
    computed = write(tmp_path, "computed.py", script % "'normalize_actions': scales()")
    with pytest.raises(ChoiceNeeded, match="actions="):
        studio.open(file, config=computed).policy().agent()


def test_what_was_saved_outranks_what_is_supplied_and_a_note_says_so(tmp_path):
    other = write(tmp_path, "other.yaml", "env: mine\nmodel: {fcnet_activation: selu}")
    policy = studio.open(CONTROL.checkpoint, config=other).policy()
    assert_acts_right(CONTROL, policy)
    assert any("saved its own model.fcnet_activation" in note for note in policy.assumptions)


def test_convolutions_are_not_taken_for_the_default_ones(tmp_path):
    with pytest.raises((ChoiceNeeded, ConfigNeeded), match="argument config"):
        studio.open(alone(case("ray1.13-ppo-tf-vision"), tmp_path)).policy().agent()


@pytest.mark.parametrize(
    ("name", "assume"),
    [
        ("ray1.13-sac-torch-pendulum", {"actions": "unsquash"}),
        ("ray1.13-td3-tf-pendulum", {"actions": "unsquash"}),
        ("ray1.13-dqn-tf-dueling", {}),
    ],
)
def test_the_weights_alone_give_the_layers_of_other_algorithms(name, assume, tmp_path):
    found = case(name)
    activation = found.stored().model_config["fcnet_activation"] if "dqn" in name else "relu"
    policy = studio.open(alone(found, tmp_path)).policy(assume={"activation": activation, **assume})
    assert_acts_right(found, policy)
    assert policy.parameters == found.about_policy["parameters"]


def test_an_unknown_release_is_asked_for_only_where_the_possible_ones_differ(tmp_path):
    found = Case(CORPUS.parent / "faults" / "action-ray1.13-ppo-torch-uint8-box-action")
    file, assume = alone(found, tmp_path), {"activation": "tanh", "actions": "unsquash"}
    with pytest.raises(ChoiceNeeded, match=r"release=1\.13.*release=1\.12"):
        studio.open(file).policy(assume=assume).agent()
    policy = studio.open(file).policy(assume=assume | {"release": "1.13.0"})
    report = studio.export(policy, tmp_path / "out", "numpy")
    assert studio.verify(report.folder, found.episode_file).largest_error < TOLERANCE


def test_an_answer_that_nothing_asked_for_gets_a_warning(tmp_path, capsys):
    with pytest.warns(UserWarning, match="activation=relu was assumed for nothing"):
        studio.open(CONTROL.checkpoint).policy(assume={"activation": "relu"})
    arguments = ["--format", "numpy", "--out", str(tmp_path / "out"), "--assume", "actions=clip"]
    assert main(["export", str(CONTROL.checkpoint), *arguments]) == 0
    assert capsys.readouterr().err.count("actions=clip was assumed for nothing") == 1


def test_spaces_come_from_a_named_environment(tmp_path):
    found = case("ray0.8-ppo-tf-pendulum-filter")
    file = alone(found, tmp_path)
    with pytest.raises(SpacesNeeded, match="argument env"):
        studio.open(file).policy()
    config = write(tmp_path, "some.json", json.dumps({"model": found.stored().model_config, "clip_actions": True}))
    checkpoint = studio.open(file, config=config, env="gymnasium.envs:Pendulum-v1")
    assert_acts_right(found, checkpoint.policy(assume={"actions": "clip", "release": "0.8.6"}))


@pytest.mark.parametrize(
    ("printed", "is_enough"),
    [("Box([-2.  0.], [3.  0.5], (2,), float32)", True), ("Box(-2.0, 3.0, (2,), float32)", False), ("Box(2,)", False)],
)
def test_printed_spaces_are_taken_unless_gym_may_have_shortened_their_bounds(printed, is_enough, tmp_path):
    folder = shutil.copytree(CORPUS.parent / "faults/checkpoint-spaces-in-params-pkl/checkpoint", tmp_path / "trial")
    for name in ("params.pkl", "result.json"):
        (folder / name).unlink()
    (folder / "params.json").write_text((folder / "params.json").read_text().replace("Box(2,)", printed))
    assert str(studio.open(folder).policy("policy_right").action_space) == "Discrete(3)"
    if is_enough:
        assert studio.open(folder).policy("policy_left").action_space.high.tolist() == [3, 0.5]
    else:
        with pytest.raises(SpacesNeeded, match="bounds"):
            studio.open(folder).policy("policy_left")


@pytest.mark.parametrize("order", ["position", "position,nothing", "goal,goal"])
def test_an_order_of_keys_that_does_not_fit_is_refused(order):
    checkpoint = studio.open(CORPUS.parent / "faults/action-ray2.61-ppo-torch-env-returns-ordered-dict/checkpoint")
    with pytest.raises(StudioError, match=r"sorted, space, KEY,KEY"):
        checkpoint.policy(assume={"dict-order": order})


def test_a_module_that_was_left_out_of_a_copy_is_named(tmp_path):
    shutil.rmtree(copy_of("ray2.34-ppo-torch-multi-agent", tmp_path) / "learner_group/learner/rl_module/scout")
    with pytest.raises(StudioError, match="there is no learner_group/learner/rl_module/scout"):
        studio.open(tmp_path).policy("scout")
    assert_acts_right(case("ray2.34-ppo-torch-multi-agent", "pilot"), studio.open(tmp_path).policy("pilot"))


@pytest.mark.parametrize(
    ("name", "assume"), [("ray0.8.0-td3-tf-dense", {"activation": "tanh"}), ("ray0.8.4-ddpg-tf-linear", {})]
)
def test_the_weights_alone_give_an_early_ddpg(name, assume, tmp_path):
    found = case(name)
    checkpoint = studio.open(alone(found, tmp_path))
    with pytest.raises(SpacesNeeded, match="does not name the environment") as refusal:
        checkpoint.policy()
    assert refusal.value.action_readings == ("Box(low, high, (2,))",)
    assert refusal.value.observation_readings[0].startswith("Box(low, high, (4,))")
    policy = checkpoint.policy(**spaces_for(found), assume={"actions": "raw", **assume})
    assert_acts_right(found, policy)
    assert policy.parameters == found.about_policy["parameters"]


def with_changed_config(found, folder, **changes):
    first_row = json.loads((found.checkpoint / "result.json").read_text().splitlines()[0])
    config = write(folder, "whole.json", json.dumps(first_row["config"] | changes))
    return studio.open(alone(found, folder), config=config)


@pytest.mark.parametrize("name", ["ray0.8.0-ddpg-tf-linear", "ray0.8-ddpg-tf-box", "ray0.8-ddpg-torch-box"])
def test_ddpg_needs_the_bounds_even_where_nothing_clips(name, tmp_path):
    found = case(name)
    spaces = spaces_for(found) | {"action_space": f"Box({found.episode['action'].shape[1]},)"}
    checkpoint = with_changed_config(found, tmp_path, clip_actions=False)
    with pytest.raises(SpacesNeeded, match="bounds of the action space"):
        checkpoint.policy(**spaces, assume={"release": found.facts["ray"]})


def test_a_release_that_no_python_can_build_is_not_sent_to_one(tmp_path):
    found = case("ray0.8.0-td3-tf-dense")
    checkpoint = with_changed_config(found, tmp_path, actor_hiddens=[6, 6, 2, 2])
    with pytest.raises(StudioError, match="cannot be rebuilt") as refusal:
        checkpoint.policy(**spaces_for(found), assume={"release": "0.8.0"})
    assert not refusal.value.remedies


def test_a_policy_that_another_save_left_behind_opens_by_itself(tmp_path):
    stale = case("ray2.9-ppo-torch-cartpole-trained")
    folder = copy_of("ray2.3-ppo-torch-connectors-filter", tmp_path)
    shutil.copytree(stale.checkpoint / "policies" / "default_policy", folder / "policies" / "stale")
    whole = studio.open(folder)
    assert list(whole.policies) == ["default_policy"]
    assert any("policies/stale was left by another save" in note for note in whole.notes)
    assert_acts_right(stale, studio.open(folder / "policies" / "stale").policy())
