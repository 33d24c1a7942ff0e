"""Restores upgraded checkpoints where the studio cannot be imported, plays episodes through them, and trains them."""

import logging
import pickle
import runpy
import sys
import traceback
from pathlib import Path
from unittest import mock

sys.modules["rlmodel_studio"] = None
logging.disable(logging.ERROR)

import gymnasium as gym  # noqa: E402
import numpy as np  # noqa: E402
from ray.rllib.algorithms.algorithm import Algorithm  # noqa: E402
from ray.rllib.env.multi_agent_env import MultiAgentEnv  # noqa: E402
from ray.tune.registry import register_env  # noqa: E402

# That one file imports only Ray.
REPLAY = runpy.run_path(str(Path(__file__).parents[3] / "rlmodel_studio/rllib/upgrade/replay.py"))
runpy.run_path(str(Path(__file__).with_name("quick_connectors.py")))
LENGTH = 9
BRIEF = {
    "_train_batch_size_per_learner": 12,
    "minibatch_size": None,
    "num_epochs": 1,
    "rollout_fragment_length": 12,
    "num_steps_sampled_before_learning_starts": 0,
    "min_time_s_per_iteration": 0,
    "training_intensity": None,
    "min_sample_timesteps_per_iteration": 12,
    "min_train_timesteps_per_iteration": 0,
    "env": "looping",
    "circular_buffer_num_batches": 1,
}


class Looping(gym.Env):
    def __init__(self, spaces, observations):
        (self.observation_space, self.action_space), self.observations = spaces, observations

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observations[0], {}

    def step(self, action):
        self.time += 1
        return self.observations[self.time], float(self.time % 3 - 1), self.time == LENGTH, False, {}


class Together(MultiAgentEnv):
    def __init__(self, agents, scripts):
        super().__init__()
        self.possible_agents = list(agents)
        self.observation_spaces, self.action_spaces = ({a: pair[i] for a, pair in agents.items()} for i in (0, 1))
        self.envs = {s.agent: Looping(agents[s.agent], s.observations) for s in scripts.values()}
        self.agents = list(self.envs)

    def reset(self, *, seed=None, options=None):
        return {agent: env.reset()[0] for agent, env in self.envs.items()}, {}

    def step(self, actions):
        steps = {agent: env.step(actions[agent]) for agent, env in self.envs.items()}
        observations, rewards, ends = ({agent: step[i] for agent, step in steps.items()} for i in range(3))
        return observations, rewards, ends | {"__all__": all(ends.values())}, {"__all__": False}, {}


def weights(algorithm):
    return {name: {k: np.array(v) for k, v in state.items()} for name, state in algorithm.get_weights().items()}


def restored(folder, creator):
    """With the config as it was saved, and so with the saved mapping."""
    saved = pickle.loads((folder / "class_and_ctor_args.pkl").read_bytes())
    state = saved["ctor_args_and_kwargs"][0][0]
    if isinstance(state["env"], str):
        register_env(state["env"], creator)
    remote = ("num_env_runners", "evaluation_num_env_runners", "use_env_runner_state_server")
    if not any(getattr(state["class"].from_state(state), key) for key in remote):
        Algorithm.from_checkpoint(str(folder)).stop()
    register_env("looping", creator)
    algorithm = saved["class"](config=REPLAY["in_one_process"](state) | BRIEF)
    algorithm.restore_from_path(str(folder))
    return algorithm


def trains(folder, later, agents, scripts):
    """Whether one update moved every module's weights, and left them finite. Ray saves the result as `later`."""
    first = next(iter(scripts.values()))
    algorithm = restored(
        folder, lambda _: Looping(agents[None], first.observations) if None in agents else Together(agents, scripts)
    )
    try:
        before = weights(algorithm)
        if type(algorithm).__name__ in ("PPO", "DQN", "SAC"):
            algorithm.train()
        else:  # the others train from a data set or a queue, which need a cluster: call their Learner directly
            update_once(algorithm)
        after = weights(algorithm)
        algorithm.save_to_path(str(later))
    finally:
        algorithm.stop()
    is_finite = all(np.isfinite(v).all() for state in after.values() for k, v in state.items() if "const" not in k)
    return is_finite and all(any((after[name][k] != v).any() for k, v in before[name].items()) for name in before)


def update_once(algorithm):
    from ray.rllib.core.learner.learner import Learner

    episodes = algorithm.env_runner.sample(num_timesteps=24, explore=True)
    for episode in episodes if type(algorithm).__name__ == "CQL" else ():
        for key in ("n_step", "weights"):  # a replay buffer adds these
            episode.extra_model_outputs[key] = type(episode.rewards)(np.ones(len(episode)))
            episode.extra_model_outputs[key].finalize()
    steps = {"num_env_steps_sampled_lifetime": 24, "num_env_steps_trained_lifetime": 24}
    Learner.update(algorithm.learner_group._learner, episodes=episodes, timesteps=steps)


def main(exchange):
    answers = {}
    with REPLAY["without_cluster"](), mock.patch("ray.get", lambda value, **_: value):
        for name, (folder, agents, scripts) in pickle.loads(exchange.read_bytes()).items():
            scripts = {policy: REPLAY["Script"](*script) for policy, script in scripts.items()}
            try:
                later = folder.parent / "trained" / name
                first = REPLAY["replay"](folder, agents, scripts)
                answers[name] = first, trains(folder, later, agents, scripts), REPLAY["replay"](later, agents, scripts)
            except Exception:
                answers[name] = traceback.format_exc()[-700:]
    exchange.write_bytes(pickle.dumps(answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
