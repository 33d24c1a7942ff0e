"""What the files do not settle is asked or refused, and never guessed."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio import StudioError
from rlmodel_studio.policy.refusals import ChoiceNeeded, NotRecognised, SpacesNeeded
from rlmodel_studio.rllib.checkpoints.model import Connector
from rlmodel_studio.rllib.loading.load import load_policy
from rlmodel_studio.spaces.text import parse_space
from tests.cases import BUILT_IN, TOLERANCE, case, copy_of, observations

OLD, NEW = "ray2.9-ppo-torch-cartpole-trained", "ray2.61-ppo-torch-continuous-meanstd"


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ({"fcnet_activation": "RReLU"}, "fcnet_activation"),
        ({"custom_action_dist": "beta"}, "custom_action_dist"),
        ({"fcnet_hiddens": [64]}, "_hidden_layers"),
        ({"fcnet_hiddens": "wide"}, "fcnet_hiddens"),
    ],
)
def test_an_option_that_is_not_implemented_or_does_not_fit_is_named(option, named):
    stored = case(OLD).stored()
    with pytest.raises(NotRecognised, match=named):
        load_policy(replace(stored, model_config=stored.model_config | option), "here")


@pytest.mark.parametrize("name", [OLD, NEW, "ray1.13-dqn-tf-dueling", "ray2.9-ppo-tf2-lstm"])
def test_one_tensor_more_or_fewer_is_not_recognised(name):
    stored = case(name).stored()
    first = next(key for key, tensor in stored.tensors.items() if tensor.ndim == 2)
    fewer = {key: tensor for key, tensor in stored.tensors.items() if key != first}
    for tensors in (fewer, stored.tensors | {"default_policy/extra/kernel": np.ones((2, 2), np.float32)}):
        with pytest.raises(NotRecognised, match="tensor"):
            load_policy(replace(stored, tensors=tensors), "here")


def test_an_algorithm_that_is_not_implemented_is_named():
    with pytest.raises(NotRecognised, match="QMIX"):
        load_policy(replace(case(OLD).stored(), algorithm="QMIX"), "here")


def test_a_dqn_whose_softmax_ran_over_the_batch_is_refused():
    with pytest.raises(NotRecognised, match="softmax over the batch"):
        load_policy(replace(case("ray2.3-dqn-torch-rainbow").stored(), release="1.4.1"), "here")


def test_a_lost_filter_stops_the_run_but_not_the_table(tmp_path):
    shutil.rmtree(copy_of(NEW, tmp_path) / "env_runner/env_to_module_connector/MeanStdFilter")
    policy = studio.open(tmp_path).policy()
    assert policy.parameters == case(NEW).about_policy["parameters"]
    with pytest.raises(ChoiceNeeded, match=r"MeanStdFilter.*argument assume: filter=none"):
        studio.export(policy, tmp_path / "out", "numpy")
    assert not (tmp_path / "out").exists()
    chosen = studio.open(tmp_path).policy(assume={"filter": "none"})
    assert "filter=none" in studio.export(chosen, tmp_path / "out", "numpy").assumptions[0]


def test_a_lost_env_runner_folder_does_not_lose_the_filter_in_silence(tmp_path):
    shutil.rmtree(copy_of(NEW, tmp_path) / "env_runner")
    with pytest.raises(ChoiceNeeded):
        studio.open(tmp_path).policy().agent()


@pytest.mark.parametrize("side", ["observation_connectors", "action_connectors"])
def test_an_unknown_connector_stops_the_run_by_name(side):
    stored = replace(case(NEW).stored(), **{side: (Connector("mine.MeanStdFilter"),)})
    with pytest.raises(ChoiceNeeded, match=r"mine\.MeanStdFilter"):
        load_policy(stored, "here").agent()


def test_a_module_alone_asks_how_box_actions_were_scaled(tmp_path):
    found = case("ray2.61-sac-torch-pendulum")
    folder = shutil.copytree(found.checkpoint / "learner_group/learner/rl_module/default_policy", tmp_path / "module")
    with pytest.raises(ChoiceNeeded, match="actions=unsquash"):
        studio.open(folder).policy().agent()
    policy = studio.open(folder).policy(assume={"actions": "unsquash"})
    actions = [policy.agent().act(observation) for observation in observations(found, policy.observation_space)]
    np.testing.assert_allclose(actions, found.episode["action"], TOLERANCE, TOLERANCE)
    with pytest.raises(StudioError, match="unsquash, clip, raw"):
        studio.open(folder).policy(assume={"actions": "scale"})


def test_missing_spaces_are_asked_for_with_every_reading_and_none_preselected():
    checkpoint = studio.open(case("ray0.8-ppo-tf-lstm").checkpoint)
    with pytest.raises(SpacesNeeded) as needed:
        checkpoint.policy()
    error = pickle.loads(pickle.dumps(needed.value))
    assert (error.observation_space, error.action_space) == ("", "")
    assert error.action_readings == ("Discrete(3)",)
    assert [reading.partition("(")[0] for reading in error.observation_readings[:2]] == ["Box", "Discrete"]
    with pytest.raises(SpacesNeeded, match="do not fit the weights"):
        checkpoint.policy(observation_space="Box(6,)", action_space="Discrete(3)")


def test_a_box_action_without_its_bounds_is_asked_for():
    with pytest.raises(SpacesNeeded, match="bounds"):
        studio.open(case("ray0.8-ppo-tf-pendulum-filter").checkpoint).policy(action_space="Box(1,)")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda obs: (obs[0][:2], *obs[1:]), r"obs_0: it has shape \(2,\), but the policy takes shape \(3,\)"),
        (lambda obs: (obs[0][None], *obs[1:]), r"obs_0: it has shape \(1, 3\)"),
        (lambda obs: (obs[0], 4, obs[2]), r"obs_1: it holds values that are not in Discrete\(4\)"),
        (lambda obs: (obs[0], 1.5, obs[2]), "obs_1: it holds values"),
        (lambda obs: (obs[0] * np.nan, *obs[1:]), "obs_0: it holds NaN"),
        (lambda obs: (obs, {}), "a tuple of 2, but the policy takes a tuple of 3"),
        (lambda obs: ("text", *obs[1:]), "obs_0: it is not an array of numbers"),
    ],
)
def test_an_observation_that_does_not_fit_is_refused(change, message):
    found = case("ray1.13-ppo-torch-tuple-flat")
    policy = found.policy()
    with pytest.raises(StudioError, match=message):
        policy.agent().act(change(observations(found, policy.observation_space)[0]))


def test_a_policy_that_reads_the_reward_needs_it():
    agent = case("ray2.61-ppo-torch-lstm-prev-action").policy().agent()
    agent.act(np.zeros(5))
    with pytest.raises(StudioError, match="reads the reward"):
        agent.act(np.zeros(5))


def test_a_printed_space_of_128_values_may_be_bytes_in_any_release_that_could_have_written_it():
    [found] = [each for each in BUILT_IN if each.about_policy["observation_space"] == "Box(128,)"]
    spaces = {key: parse_space(found.about_policy[key]) for key in ("observation_space", "action_space")}
    stored = replace(found.stored(), release=None, era=((1, 2), (1, 4)), **spaces)
    with pytest.raises(ChoiceNeeded, match="floats or bytes"):
        load_policy(stored, "here").agent()
    as_bytes = parse_space("Box(0, 255, (128,), uint8)")
    agent = load_policy(stored, "here", as_bytes, assume={"release": "1.2"}).agent()
    assert [agent.act(observation) for observation in found.episode["obs"]] == found.episode["action"].tolist()
