"""Ray 0.7.6 and earlier: one vector without names. The corpus tests hold each release's order to its own answers."""

import json
from dataclasses import replace

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio import StudioError
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.policy.refusals import ChoiceNeeded, NotRecognised, SpacesNeeded
from rlmodel_studio.rllib.loading.load import load_policy
from rlmodel_studio.spaces.text import parse_space
from tests.cases import TOLERANCE, case, copy_of

FOUND = case("ray0.6.6-ppo-tf-dense")
SPACES = {key: FOUND.about_policy[key] for key in ("observation_space", "action_space")}
KL_PLACE = (4 + 1) * 6 + (6 + 1) * 6 + (6 + 1) * 2 + 2  # after the actor's three layers and log_std


def loaded(change=lambda vector: None, **fields):
    stored = FOUND.stored()
    [(name, vector)] = stored.tensors.items()
    change(vector := vector.copy())
    return load_policy(
        replace(stored, **{"tensors": {name: vector}, **fields}), "here", *map(parse_space, SPACES.values())
    )


def assert_acts_right(policy):
    actions = [policy.agent().act(observation) for observation in FOUND.episode["obs"]]
    np.testing.assert_allclose(actions, FOUND.episode["action"], TOLERANCE, TOLERANCE)


def test_params_json_alone_rebuilds_the_layers_but_does_not_say_whether_actions_were_clipped(tmp_path):
    folder = copy_of(FOUND.folder.name, tmp_path)
    for name in ("result.json", "params.pkl"):
        (folder / name).unlink()
    assert "clip_actions" not in json.loads((folder / "params.json").read_text())
    with pytest.raises(ChoiceNeeded, match="actions=clip"):
        studio.open(folder).policy(**SPACES).agent()
    assert_acts_right(studio.open(folder).policy(assume={"actions": "clip"}, **SPACES))
    (folder / "params.json").unlink()
    with pytest.raises(NotRecognised, match=r"params\.json"):
        studio.open(folder).policy(**SPACES)


@pytest.mark.parametrize(
    "name",
    [
        "ray0.6.6-dqn-tf-dueling",
        "ray0.7.2-dqn-tf-plain",
        "ray0.7.4-a2c-tf-dense",
        "ray0.7.4-dqn-tf-atoms",
        "ray0.7.4-dqn-tf-defaults",
        "ray0.7.4-pg-tf-dense",
    ],
)
def test_a_renamed_trial_without_results_acts_as_its_own_algorithm_did(name, tmp_path):
    found, folder = case(name), copy_of(name, tmp_path).rename(tmp_path / "run 4")
    (folder / "result.json").unlink()
    checkpoint = studio.open(folder)
    assert checkpoint.algorithm is None
    policy = checkpoint.policy(**{key: found.about_policy[key] for key in SPACES})
    outputs = NumpyRun(policy.network, policy.weights)({"obs": found.episode["obs"]})
    for output in ("action", "action_dist_inputs"):
        np.testing.assert_allclose(outputs[output], found.episode[output], TOLERANCE, TOLERANCE)
    assert policy.provenance.algorithm is None
    with pytest.raises(SpacesNeeded, match="Nothing names its algorithm"):
        checkpoint.policy(observation_space="Box(9,)", action_space="Discrete(3)")


@pytest.mark.parametrize("name", ["checkpoint-1.extra_data", "checkpoint-1.tune_metadata", "params.json"])
def test_any_file_of_a_2018_trial_opens_it(name):
    checkpoint = studio.open(case("ray0.5.3-ppo-tf-dense").checkpoint / name)
    assert (checkpoint.iteration, list(checkpoint.policies)) == (1, ["default"])


def test_spaces_that_leave_a_value_over_are_refused():
    with pytest.raises(SpacesNeeded, match="one vector has 107 values"):
        studio.open(case("ray0.6.6-ppo-tf-shared").checkpoint).policy(
            observation_space="Box(5,)", action_space="Discrete(4)"
        )


def test_two_orders_of_one_length_are_told_apart_by_the_kl_coefficient():
    assert_acts_right(loaded(lambda vector: vector.put(KL_PLACE, 0.2 * 1.5**300 * 0.5**180)))


@pytest.mark.parametrize("coefficient", [0.2, 0.0])
def test_a_last_value_of_zero_is_a_bias_that_never_moved(coefficient):
    policy = loaded(lambda vector: vector.put([KL_PLACE, -1], [coefficient, 0.0]))
    assert_acts_right(policy)
    [last_bias] = FOUND.stored().tensors["flat/all_variables"][-1:]
    outputs = NumpyRun(policy.network, policy.weights)({"obs": FOUND.episode["obs"]})
    np.testing.assert_allclose(outputs["value"], FOUND.episode["value"] - last_bias, TOLERANCE, TOLERANCE)


@pytest.mark.parametrize(("places", "value"), [(KL_PLACE, 0.123), ([KL_PLACE, -1], 0.1)])
def test_where_the_critics_place_cannot_be_told_the_actor_still_acts(places, value):
    policy = loaded(lambda vector: vector.put(places, value))
    assert_acts_right(policy)
    assert "value" not in policy.network.outputs
    assert "no value output" in policy.assumptions[-1]


def test_another_network_is_not_cut_out_of_a_vector():
    stored = replace(case("ray0.6.6-ppo-tf-shared").stored(), model_config={"use_lstm": True, "fcnet_hiddens": [6, 6]})
    with pytest.raises(NotRecognised, match="only a fully connected"):
        load_policy(stored, "here", parse_space("Box(5,)"), parse_space("Discrete(3)"))


def test_a_diverged_vector_is_not_exported(tmp_path):
    with pytest.raises(StudioError, match="actor/0/kernel holds NaN"):
        studio.export(loaded(lambda vector: vector.put(0, np.nan)), tmp_path / "out", "numpy")
