import numpy as np
import pytest

from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.tensor_names import layers_from_names
from rlmodel_studio.rllib.checkpoints.policy_state import FLAT_VECTOR
from rlmodel_studio.spaces.structure import named_leaves, pick
from tests.cases import ALL, BUILT_IN, TOLERANCE, UNRECOVERABLE, case, cases_in, observations


@pytest.mark.parametrize("case", BUILT_IN, ids=str)
def test_the_agent_acts_as_rllib_did_in_two_episodes(case):
    policy, episode = case.policy(), case.episode
    assert policy.parameters == case.about_policy["parameters"]
    agent = policy.agent()
    for _ in range(2):
        agent.reset()
        for time, observation in enumerate(observations(case, policy.observation_space)):
            action = agent.act(observation, episode["prev_reward"][time] if "prev_reward" in episode else None)
            for leaf in named_leaves("action", policy.action_space):
                np.testing.assert_allclose(pick(action, leaf.path), episode[leaf.name][time], TOLERANCE, TOLERANCE)


@pytest.mark.slow
@pytest.mark.parametrize("case", BUILT_IN, ids=str)
def test_binding_accounts_for_every_tensor_and_works_in_both_directions(case):
    policy, tensors = case.policy(), case.stored().tensors
    assert [binding.stored for binding in policy.bindings] == list(tensors)
    for binding in policy.bindings:
        if binding.use == "live" and binding.stored != FLAT_VECTOR:
            np.testing.assert_array_equal(binding.to_stored(policy.weights[binding.role]), tensors[binding.stored])


@pytest.mark.parametrize("case", [found for found in ALL if found.facts["needs_code"]], ids=str)
def test_without_its_code_a_custom_model_has_a_layer_table_and_no_policy(case):
    assert (
        sum(layer.parameters for layer in layers_from_names(case.stored().tensors)) == case.about_policy["parameters"]
    )
    with pytest.raises(StudioError, match="custom mod"):
        case.policy()


@pytest.mark.parametrize("case", cases_in(UNRECOVERABLE), ids=str)
def test_what_ray_cannot_recover_is_refused_with_the_reason(case):
    with pytest.raises(StudioError, match=r"never saved|statistics are not in the checkpoint"):
        case.policy().agent()


def test_the_default_cartpole_ppo_of_ray_0_8_6_has_the_table_that_keras_prints():
    found = case("ray0.8-ppo-tf-cartpole-defaults")
    policy, printed = found.policy(), found.about_policy["summary"].splitlines()
    weighted = [layer for layer in policy.layers if layer.parameters]
    for layer in weighted:
        [row] = [line.split() for line in printed if line.startswith(f"{layer.name} ")]
        source = layer.inputs[0].replace("obs", "observations")
        assert row[1:] == [
            f"({layer.type})",
            "(None,",
            f"{layer.output_shape[0]})",
            str(layer.parameters),
            f"{source}[0][0]",
        ]
    assert len(weighted) == 6
    assert policy.summary().endswith("Total parameters: 134,915")


def test_layers_that_feed_nothing_are_marked():
    policy = case("ray1.13-ppo-tf-multiagent-lstm", "policy_agent").policy()
    assert [layer.name for layer in policy.layers if layer.unused] == ["fc_value_1", "fc_value_2", "value_out"]


def test_target_networks_are_told_from_their_originals():
    uses = {b.stored.partition("/")[2]: b.use for b in case("ray1.13-dqn-tf-dueling").policy().bindings}
    assert [uses[f"{name}/kernel"] for name in ("hidden_0", "hidden_0_1", "dense_2", "dense_3")] == [
        "live",
        "target",
    ] * 2
