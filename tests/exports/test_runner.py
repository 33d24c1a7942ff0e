"""The agent in every export, fed the environment's own structures, against RLlib's recorded actions."""

import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tree

import rlmodel_studio as studio
from rlmodel_studio.bundled import resource
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.spaces.structure import named_leaves, pick
from tests.cases import BUILT_IN, TOLERANCE, case, observations
from tests.conformance import LOADERS
from tests.exports.helpers import agent_of, export, strict_json
from tests.rllib.custom_models.helpers import own_case

LSTM = case("ray2.61-ppo-torch-lstm-prev-action")
NESTED = case("ray2.9-ppo-torch-module-dict")
STRUCTURES = [LSTM, NESTED, case("ray2.9-ppo-torch-tuple-action"), case("ray2.9-ppo-torch-lstm-previous-dict")]
LISTS = [own_case("ray2.61-ppo-torch-lists"), own_case("ray1.13-ppo-tf-list-filter")]


def assert_plays_as_rllib(agent, found, policy):
    episode = found.episode
    rewards = episode.get("prev_reward", np.zeros(100))
    for _ in range(2):
        agent.reset()
        for time, observation in enumerate(observations(found, policy.observation_space)):
            action = agent.act(observation, rewards[time] if time else 99.0)  # a reward of the episode before
            for leaf in named_leaves("action", policy.action_space):
                np.testing.assert_allclose(pick(action, leaf.path), episode[leaf.name][time], TOLERANCE, TOLERANCE)


@pytest.mark.parametrize("found", STRUCTURES + LISTS, ids=str)
def test_the_agent_takes_and_gives_the_environments_structures(tmp_path, found):
    policy = found.policy()
    assert_plays_as_rllib(agent_of(export(policy, tmp_path, "numpy")), found, policy)


@pytest.mark.thorough
@pytest.mark.parametrize("found", BUILT_IN, ids=str)
def test_the_agent_plays_the_whole_corpus(tmp_path, found):
    policy = found.policy()
    assert_plays_as_rllib(agent_of(export(policy, tmp_path, "onnx")), found, policy)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS)
def test_a_batch_resets_single_rows_in_every_format(tmp_path, form):
    """With every option that changes the ports, since each back end must take those too."""
    names = {"obs": "sensors", "action": "command"} | ({} if form == "c" else {"state_in_0": "h", "state_out_1": "c"})
    folder = export(LSTM.policy(), tmp_path, form, valid=True, float32=True, rename=names)
    agent, episode, times = agent_of(folder, batch_size=3), LSTM.episode, np.zeros(3, int)
    for tick in range(10):
        ended = {4: [False, True, False], 6: 2, 7: []}.get(tick, [])
        agent.reset(ended)
        times[ended] = 0
        actions = agent.act(episode["obs"][times], episode["prev_reward"][times])
        np.testing.assert_array_equal(actions, episode["action"][times])
        np.testing.assert_allclose(agent.outputs["value"], episode["value"][times], TOLERANCE, TOLERANCE)
        assert agent.valid.all() and "command" in agent.outputs
        times += 1


def test_a_batch_is_a_list_of_observations_or_a_structure_of_arrays(tmp_path):
    policy = NESTED.policy()
    agent, rows = (
        agent_of(export(policy, tmp_path, "numpy"), batch_size=4),
        observations(NESTED, policy.observation_space),
    )
    listed = agent.act(rows[:4])
    stacked = agent.act(tree.map_structure(lambda *parts: np.stack(parts), *rows[:4]))
    assert (
        [action["gear"] for action in listed] == stacked["gear"].tolist() == NESTED.episode["action_gear"][:4].tolist()
    )
    assert type(listed[0]["gear"]) is int


def test_a_fed_action_is_the_agents_own_unless_the_caller_overrode_it(tmp_path):
    policy, episode = LSTM.policy(), LSTM.episode
    agent = agent_of(export(policy, tmp_path, "numpy", feed_prev_action=True))
    assert_plays_as_rllib(agent, LSTM, policy)
    agent.reset()
    other = (agent.act(episode["obs"][0]) + 1) % 3
    agent.act(episode["obs"][1], episode["prev_reward"][1], previous_action=other)
    assert not np.allclose(agent.outputs["action_dist_inputs"][0], episode["action_dist_inputs"][1], 0, TOLERANCE)


@pytest.mark.parametrize(
    ("observation", "said"),
    [
        ({"a": 0}, "dict with the keys"),
        ({"a": 3, "b": np.zeros(5)}, "obs_a holds values that are not in"),
        ({"a": 0.5, "b": np.zeros(5)}, "obs_a holds values that are not in"),
        ({"a": 0, "b": np.zeros((1, 5))}, r"obs_b is float64 of shape \(1, 5\)"),
        ({"a": 0, "b": np.full(5, np.nan)}, "obs_b holds NaN"),
    ],
)
def test_an_observation_that_does_not_fit_is_refused(tmp_path, observation, said):
    with pytest.raises(ValueError, match=said):
        agent_of(export(NESTED.policy(), tmp_path, "numpy")).act(observation)


def test_a_reward_that_the_policy_reads_cannot_be_forgotten(tmp_path):
    agent = agent_of(export(LSTM.policy(), tmp_path, "numpy"))
    agent.act(LSTM.episode["obs"][0])
    with pytest.raises(ValueError, match="reads the reward"):
        agent.act(LSTM.episode["obs"][1])


def test_two_agents_in_one_process_each_play_their_own_policy(tmp_path):
    team = [case("ray2.34-ppo-torch-multi-agent", name) for name in ("pilot", "scout")]
    studio.export(team[0].checkpoint, tmp_path, "numpy")
    agents = [agent_of(tmp_path / found.policy_id) for found in team]
    for agent, found in zip(agents, team, strict=True):
        assert_plays_as_rllib(agent, found, found.policy())


def test_the_manuals_batch_loop_runs_and_its_incident_is_replayed(tmp_path):
    page = (Path(__file__).parents[2] / "docs/deployment.md").read_text(encoding="utf-8")
    loop, replay, _ = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    folder = export(LSTM.policy(), tmp_path / "noisy", "numpy", noise_input=True)
    studio.export(resource("samples", "cartpole"), tmp_path / "policy", "numpy")
    program = loop.replace("    ended =", "    assert not terminated.any()\n    ended =")
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    for seed in range(10):
        exec(replay, {"agent": agent_of(folder, seed=seed), "observation": LSTM.episode["obs"][0], "reward": 0})


@pytest.mark.slow
def test_the_example_balances_the_pole_in_gymnasium(tmp_path):
    studio.export(resource("samples", "cartpole"), tmp_path, "onnx")
    assert "python example.py CartPole-v1" in (tmp_path / "example.py").read_text()
    printed = subprocess.check_output([sys.executable, tmp_path / "example.py", "CartPole-v1"], text=True)
    assert float(printed.removeprefix("return")) > 50  # a random policy lasts about 22 steps
    envs = gymnasium.make_vec("CartPole-v1", 2, "sync")
    assert envs.action_space.contains(agent_of(tmp_path, batch_size=2).act(envs.reset(seed=0)[0]))


def test_the_json_files_alone_replay_the_episode(tmp_path):
    folder = export(LSTM.policy(), tmp_path, "onnx")
    vectors, state = strict_json(folder / "test_vectors.json"), strict_json(folder / "initial_state.json")
    step = LOADERS["onnx"](folder)
    assert len(vectors["steps"]) == 12
    for entry in vectors["steps"]:
        outputs = step({name: np.float32(value) for name, value in (state | entry["inputs"]).items()})
        state = {name: outputs[output] for name, output in vectors["feed_back"].items()}
        assert entry["outputs"].keys() == {"action", "action_dist_inputs", "value"}
        for name, expected in entry["outputs"].items():
            np.testing.assert_allclose(outputs[name], expected, vectors["tolerance"], vectors["tolerance"])
