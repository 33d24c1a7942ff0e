"""Trains upgraded checkpoints on a real Ray, exactly as they were saved, where the studio cannot be imported."""

import pickle
import runpy
import sys
from pathlib import Path
from unittest import mock

from rlmodel_studio.jobs.embedded import prepare_environment, private_ray

prepare_environment()

import gymnasium as gym  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402
from ray import tune  # noqa: E402
from ray.rllib.algorithms.algorithm import Algorithm  # noqa: E402
from ray.rllib.core.rl_module.rl_module import RLModule  # noqa: E402
from ray.rllib.env.multi_agent_env import MultiAgentEnv  # noqa: E402
from ray.rllib.utils.actor_manager import FaultTolerantActorManager, RemoteCallResults  # noqa: E402
from ray.rllib.utils.filter import RunningStat  # noqa: E402
from ray.tune.trainable import trainable  # noqa: E402

MODULES = "learner_group/learner/rl_module"
STEPS = "env_runners", "num_env_steps_sampled_lifetime"


def cartpole_return(module, episodes=5):
    env, total = gym.make("CartPole-v1"), 0.0
    for seed in range(episodes):
        observation, is_over = env.reset(seed=seed)[0], False
        while not is_over:
            logits = module.forward_inference({"obs": torch.tensor(observation)[None]})["action_dist_inputs"]
            observation, reward, *ends, _ = env.step(int(logits.argmax()))
            total, is_over = total + reward, any(ends)
    return total / episodes


def cartpole(folder):
    first = cartpole_return(RLModule.from_checkpoint(f"{folder}/{MODULES}/default_policy"))
    algorithm = Algorithm.from_checkpoint(str(folder))
    result = [algorithm.train() for _ in range(3)][-1]
    optimizer = algorithm.learner_group.get_state()["learner"]["optimizer"]["default_policy_default_optimizer"]
    answer = {"upgraded": first, "trained": cartpole_return(algorithm.get_module())}
    algorithm.stop()
    return answer | {
        "iteration": result["training_iteration"],
        "steps": result[STEPS[0]][STEPS[1]],
        "adam_steps": float(optimizer["state"]["state"][0]["step"]),
    }


class Team(MultiAgentEnv):
    def __init__(self, config=None):
        super().__init__()
        box = gym.spaces.Box
        self.agents = self.possible_agents = ["scout_0", "scout_1", "pilot_0"]
        steering = box(np.float32([-2, 0]), np.float32([3, 0.5]))
        self.observation_spaces = {a: box(-2, 2, (7 if "pilot" in a else 5,)) for a in self.agents}
        self.action_spaces = {a: steering if "pilot" in a else gym.spaces.Discrete(3) for a in self.agents}

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return {agent: space.sample() for agent, space in self.observation_spaces.items()}, {}

    def step(self, actions):
        time = self.time + 1
        observations, self.time = self.reset()[0], time
        rewards = {agent: float(np.sum(action)) for agent, action in actions.items()}
        return observations, rewards, {"__all__": time == 10}, {"__all__": False}, {}


def team(folder):
    tune.register_env("team", Team)
    algorithm = Algorithm.from_checkpoint(str(folder))
    before = pickle.dumps(algorithm.get_weights())
    result, after = algorithm.train(), algorithm.get_weights()
    algorithm.stop()
    moved = {
        name: any((after[name][k] != v).any() for k, v in old.items()) for name, old in pickle.loads(before).items()
    }
    return {"moved": moved, "iteration": result["training_iteration"]}


def appo(folder):
    """Its Learner works beside the sampler, so an iteration may end before any update."""
    algorithm = Algorithm.from_checkpoint(str(folder))
    before = pickle.dumps(algorithm.get_weights())
    has_moved = any(algorithm.train() and pickle.dumps(algorithm.get_weights()) != before for _ in range(100))
    algorithm.stop()
    return has_moved


def remote_runners(folder):
    """What each remote EnvRunner holds after a restore during which none has answered an earlier call yet."""
    with mock.patch.object(FaultTolerantActorManager, "fetch_ready_async_reqs", return_value=RemoteCallResults()):
        algorithm = Algorithm.from_checkpoint(str(folder))
    groups = (algorithm.env_runner_group, algorithm.eval_env_runner_group)
    states = [
        state
        for group in groups
        if group is not None
        for state in group.foreach_env_runner("get_state", local_env_runner=False)
    ]
    algorithm.stop()
    filters = [state["env_to_module_connector"]["MeanStdFilter"][None]["running_stats"][0] for state in states]
    return [
        {"logits": state["rl_module"]["pi.net.mlp.0.weight"], "steps": state[STEPS[1]], "count": stats["num_pushes"]}
        for state, stats in zip(states, filters, strict=True)
    ]


unguarded = no_local_runner = remote_runners


def offline_steps(folder):
    algorithm = Algorithm.from_checkpoint(str(folder))
    steps = algorithm.metrics.peek(STEPS[1], default=0)
    algorithm.stop()
    return steps


def under_tune(folder):
    """config.py's own call, for one iteration. Then its last checkpoint is read without the upgrade's files."""
    sys.path.insert(0, str(folder))
    config = runpy.run_path(str(folder / "config.py"))["config"]
    stop = {"training_iteration": 2}
    trial = tune.run(
        config.algo_class,
        config=config,
        restore=str(folder),
        stop=stop,
        checkpoint_at_end=True,
        storage_path=str(folder.parent / "tune"),
        verbose=0,
    ).trials[0]
    sys.path.remove(str(folder))
    sys.modules.update(dict.fromkeys(name for name in sys.modules if name.startswith(("upgraded_", "user_code"))))
    last = Path(trial.checkpoint.path)
    stats = pickle.loads((last / "env_runner/env_to_module_connector/MeanStdFilter/state.pkl").read_bytes())

    running = RunningStat.from_state(stats[None]["running_stats"][0])
    module = RLModule.from_checkpoint(f"{last}/{MODULES}/default_policy")
    obs = np.random.default_rng(0).normal(size=(8, *module.observation_space.shape)).astype(np.float32)
    logits = module.forward_inference({"obs": torch.tensor(obs)})["action_dist_inputs"].detach().numpy()
    return {
        "checkpoint": last,
        "outputs": (obs, logits),
        "iterations": (trial.last_result["training_iteration"], trial.last_result["iterations_since_restore"]),
        "steps": trial.last_result[STEPS[0]][STEPS[1]],
        "module": type(module).__name__,
        "filter": (running.n, running.mean, running.std),
    }


if __name__ == "__main__":
    exchange = Path(sys.argv[1])
    trainable.DEFAULT_STORAGE_PATH = str(exchange.parent / "results")
    with private_ray(num_cpus=2):
        sys.modules.update(dict.fromkeys(name for name in sys.modules if name.startswith("rlmodel_studio")))
        answers = {name: globals()[name](exchange.parent / name) for name in pickle.loads(exchange.read_bytes())}
        exchange.write_bytes(pickle.dumps(answers))
