"""Restores a checkpoint as a user would, and plays recorded episodes through its own EnvRunner and connectors.

It imports nothing of the studio, so that it can also run where the studio is absent.
"""

import contextlib
import copy
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModule
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune.registry import register_env
from ray.tune.trainable import trainable

MODULES = Path("learner_group", "learner", "rl_module")
_STAND_IN = "stand-in"
# Nothing here bears on a weight or an action. With these, RLlib neither starts Ray nor opens a data set.
_IN_ONE_PROCESS: dict[str, Any] = {
    **dict.fromkeys(("num_env_runners", "evaluation_num_env_runners", "num_aggregator_actors_per_learner"), 0),
    **dict.fromkeys(("num_learners", "num_gpus_per_learner", "num_gpus_per_env_runner", "num_gpus"), 0),
    **dict.fromkeys(("evaluation_interval", "evaluation_config", "offline_evaluation_interval", "output"), None),
    **dict.fromkeys(("evaluation_parallel_to_training", "use_env_runner_state_server", "log_sys_usage"), False),
    **dict.fromkeys(("create_local_env_runner", "_is_online", "disable_env_checking"), True),
    "env": _STAND_IN,
    "env_config": {},
    "input_": "sampler",
    "num_envs_per_env_runner": 1,
    "gym_env_vectorize_mode": "sync",
    "dataset_num_iters_per_learner": 1,
    "_validate_config": False,
}


@dataclass
class Script:
    """One episode for one module. A reward is the one that came with the observation beside it."""

    agent: Any
    observations: Sequence[Any]
    rewards: Sequence[float]


class _Player(gym.Env):  # type: ignore[misc]
    """Steps one module through its connectors."""

    script: Script

    def __init__(self, spaces: tuple[Any, Any]) -> None:
        self.observation_space, self.action_space = spaces
        self.actions: list[Any] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.time = 0
        return self.script.observations[0], {}

    def step(self, action: Any) -> Any:
        self.actions.append(action)
        self.time += 1
        is_over = self.time == len(self.script.observations)
        row = self.time - is_over
        return self.script.observations[row], float(self.script.rewards[row]), is_over, False, {}


class _Team(MultiAgentEnv):  # type: ignore[misc]
    """A multi-agent environment in which only the script's agent takes part."""

    def __init__(self, agents: Mapping[Any, tuple[Any, Any]]) -> None:
        super().__init__()
        self.possible_agents, self.player = list(agents), _Player((None, None))
        self.observation_spaces = {agent: spaces[0] for agent, spaces in agents.items()}
        self.action_spaces = {agent: spaces[1] for agent, spaces in agents.items()}
        self.agents = list(agents)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.agents = [self.player.script.agent]
        return {self.agents[0]: self.player.reset()[0]}, {}

    def step(self, actions: Any) -> Any:
        agent = self.agents[0]
        observation, reward, is_over, _, _ = self.player.step(actions[agent])
        return {agent: observation}, {agent: reward}, {agent: is_over, "__all__": is_over}, {"__all__": False}, {}


def in_one_process(state: Mapping[str, Any]) -> dict[str, Any]:
    """A config's state for this process alone, on the stand-in environment, which users' callbacks do not expect."""
    return {key: value for key, value in state.items() if not key.startswith("callbacks")} | _IN_ONE_PROCESS


def register_stand_in(agents: Mapping[Any, tuple[Any, Any]]) -> None:
    """Registers an environment that replays a script.

    `agents` has each one's two spaces; a single agent's id is None.
    """
    spaces = dict(agents)
    register_env(_STAND_IN, lambda _: _Player(spaces[None]) if None in spaces else _Team(spaces))


def replay(folder: Path, agents: Mapping[Any, tuple[Any, Any]], scripts: Mapping[str, Script]) -> dict[str, Any]:
    """What the restored checkpoint answers to each script.

    For each module, lists by step: the `action` that the environment got, and the module's other outputs.

    Actions come from `Algorithm.from_checkpoint`. The rest comes from `RLModule.from_checkpoint`, on the batches
    that the EnvRunner made.
    """
    register_stand_in(agents)
    playing: list[str] = []
    mapping = {} if None in agents else {"policy_mapping_fn": lambda *_, **__: playing[-1]}
    from_state = AlgorithmConfig.from_state
    # `from_checkpoint` takes another config only where the constructor names that argument, and SAC's does not.
    changed = staticmethod(lambda state: from_state(in_one_process(state) | mapping))
    with mock.patch.object(AlgorithmConfig, "from_state", changed):
        algorithm = Algorithm.from_checkpoint(str(folder))
    try:
        runner, results = algorithm.env_runner, {}
        for connector in runner._env_to_module.connectors:
            connector._update_stats = False  # a filter counts on even with exploration off
        env = runner.env.unwrapped.envs[0].unwrapped
        player = env if None in agents else env.player
        for name, player.script in scripts.items():
            playing.append(name)
            player.actions = []
            with _recorded(runner.module if None in agents else runner.module[name]) as batches:
                runner.sample(num_episodes=1, explore=False)
            steps = len(player.script.observations)
            outputs = _outputs(RLModule.from_checkpoint(str(folder / MODULES / name)), batches[:steps])
            results[name] = outputs | {"action": player.actions[:steps]}
        return results
    finally:
        algorithm.stop()


@contextlib.contextmanager
def without_cluster() -> Iterator[None]:
    """Lets an Algorithm with no remote part run with no Ray started, and leave no folder in ~/ray_results.

    Its one use of Ray is to put its config into the object store, for remote EnvRunners.
    """
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.object(trainable, "DEFAULT_STORAGE_PATH", scratch),
        mock.patch("ray.put", lambda value: value),
    ):
        yield


@contextlib.contextmanager
def _recorded(module: Any) -> Any:
    batches, forward = [], module._forward_inference

    def recording(batch: Any, **keywords: Any) -> Any:
        batches.append(copy.deepcopy(batch))  # the action-masking module takes its batch apart
        return forward(batch, **keywords)

    module._forward_inference = recording
    yield batches
    del module._forward_inference


def _outputs(module: Any, batches: list[dict[str, Any]]) -> dict[str, list[Any]]:
    outputs: dict[str, list[Any]] = {}
    state: dict[str, Any] = {}  # its own, for an EnvRunner's copy of a recurrent critic is never given weights
    for batch in batches:
        batch |= state
        with torch.no_grad():
            result = module.forward_inference(batch)
            found = {"action_dist_inputs": result.get(Columns.ACTION_DIST_INPUTS)}
            if hasattr(module, "compute_values"):
                found["value"] = module.compute_values(batch)
            if hasattr(module, "epsilon_schedule"):
                found = {"q_values": module.compute_q_values(batch)["qf_preds"]}
        state = {Columns.STATE_IN: result[Columns.STATE_OUT]} if Columns.STATE_OUT in result else {}
        for name, value in found.items():
            outputs.setdefault(name, []).append(np.ravel(value.numpy()))
    return outputs
