"""Trains twelve Tune trials of PPO, DQN and SAC with Ray 1.13 or 2.61: six sound, and six broken on purpose.

Usage: write.sh ENV diagnosed_trials.py OUTPUT_FOLDER [PATTERN_OF_CASE_NAMES...]
Each case is an experiment of one trial. `pack_trials.py` makes the archives in tests/rllib/experiments/samples.
"""

import fnmatch
import importlib.metadata
import os
import sys
import tempfile

import numpy as np

IS_OLD = importlib.metadata.version("ray").startswith("1.")
os.environ["RLLIB_TEST_NO_TF_IMPORT"] = "1"
if IS_OLD:
    import gym
else:
    import gymnasium as gym


class Reach(gym.Env):
    """A point that is steered to the origin in 20 steps. SAC learns it in a thousand updates."""

    observation_space = gym.spaces.Box(-3.0, 3.0, (2,), np.float32)
    action_space = gym.spaces.Box(-1.0, 1.0, (2,), np.float32)

    def reset(self, seed=None, options=None):
        self.place, self.age = np.random.uniform(-1, 1, 2).astype(np.float32), 0
        return self.place if IS_OLD else (self.place, {})

    def step(self, action):
        self.place, self.age = np.clip(self.place + 0.2 * action, -3, 3).astype(np.float32), self.age + 1
        ending = [self.age == 20] if IS_OLD else [False, self.age == 20]
        return (self.place, -float(np.linalg.norm(self.place)), *ending, {})


class Faulty(gym.Wrapper):
    """An environment with a fault that begins after some steps."""

    def __init__(self, config):
        super().__init__(Reach() if config["task"] == "reach" else gym.make("CartPole-v1"))
        self.fault, self.steps_left = config.get("fault"), config.get("after", 0)

    def step(self, action):
        self.steps_left -= 1
        fault = self.fault if self.steps_left < 0 else None
        if fault == "crash":
            raise ConnectionError("the simulator closed the connection")
        observation, reward, *rest = self.env.step(-action if fault == "reversed motors" else action)
        if fault == "blind":
            observation = np.random.uniform(-0.2, 0.2, observation.shape).astype(np.float32)
        return (observation, {"nan reward": np.nan, "huge reward": reward * 1000}.get(fault, reward), *rest)


def fault(name, after=0, task="pole"):
    return {"env_config": {"task": task, "fault": name, "after": after}}


ITERATIONS = 30
OLD_BASE = {"env": "faulty", "framework": "torch", "num_workers": 0, "disable_env_checking": True}
OLD_TIMING = {"min_time_s_per_reporting": 0, "metrics_num_episodes_for_smoothing": 25}
OLD_MODEL = {"fcnet_hiddens": [32, 32]}
OLD = {
    "PPO": {
        **fault(None),
        "model": OLD_MODEL,
        "lr": 1e-3,
        "train_batch_size": 600,
        "sgd_minibatch_size": 100,
        "num_sgd_iter": 5,
    },
    "DQN": {
        **fault(None),
        **OLD_TIMING,
        "model": {**OLD_MODEL, "fcnet_activation": "relu"},
        "hiddens": [32],
        "lr": 2e-3,
        "n_step": 3,
        "train_batch_size": 64,
        "rollout_fragment_length": 8,
        "timesteps_per_iteration": 400,
        "target_network_update_freq": 200,
        "replay_buffer_config": {"learning_starts": 500},
        "exploration_config": {"epsilon_timesteps": 4000},
    },
    "SAC": {
        **fault(None, task="reach"),
        **OLD_TIMING,
        "Q_model": OLD_MODEL,
        "policy_model": OLD_MODEL,
        "gamma": 0.9,
        "tau": 0.05,
        "train_batch_size": 64,
        "rollout_fragment_length": 4,
        "timesteps_per_iteration": 120,
        "learning_starts": 200,
        "optimization": dict.fromkeys(("actor_learning_rate", "critic_learning_rate", "entropy_learning_rate"), 3e-3),
    },
}
OLD_CASES = {
    "sound-ppo-1": ("PPO", {"seed": 1}),
    "sound-ppo-2": ("PPO", {"seed": 2, "vf_clip_param": 1e4, "entropy_coeff": 0.01, "lambda": 0.95}),
    "sound-dqn-1": ("DQN", {"seed": 1}),
    "sound-dqn-2": ("DQN", {"seed": 2, "lr": 1e-3}),
    "sound-sac-1": ("SAC", {"seed": 1}),
    "sound-sac-2": ("SAC", {"seed": 2, "n_step": 2}),
    "broken-ppo-huge-reward": ("PPO", fault("huge reward")),
    "broken-ppo-no-trust-region": ("PPO", {"clip_param": 100.0, "kl_coeff": 0.0, "lr": 0.02, "num_sgd_iter": 15}),
    "broken-dqn-gamma-above-one": ("DQN", {"gamma": 1.5}),
    "broken-dqn-blind": ("DQN", fault("blind")),
    "broken-sac-nan-reward": ("SAC", fault("nan reward", 2400, "reach")),
    "broken-sac-huge-lr": ("SAC", {"optimization": dict.fromkeys(OLD["SAC"]["optimization"], 1.0)}),
}

NEW_CASES = {
    "sound-ppo-1": ("PPO", {"seed": 1}),
    "sound-ppo-2": ("PPO", {"seed": 2, "vf_clip_param": 1e4, "entropy_coeff": 0.01, "lambda_": 0.95}),
    "sound-dqn-1": ("DQN", {"seed": 1}),
    "sound-dqn-2": ("DQN", {"seed": 2, "gamma": 0.95, "target_network_update_freq": 400}),
    "sound-sac-1": ("SAC", {"seed": 1}),
    "sound-sac-2": ("SAC", {"seed": 2, "n_step": 2}),
    "broken-ppo-huge-lr": ("PPO", {"lr": 0.3}),
    "broken-ppo-lr-jumps": ("PPO", {"lr": [[0, 1e-3], [11000, 1e-3], [11001, 0.5]]}),
    "broken-ppo-no-value-loss": ("PPO", {"vf_loss_coeff": 0.0}),
    "broken-dqn-tiny-lr": ("DQN", {"lr": 1e-9}),
    "broken-dqn-crash": ("DQN", fault("crash", 5000)),
    # Not one of the twelve: only its last checkpoint is kept, for its dead units.
    "dead-units": ("PPO", {"lr": 0.3, "_model_config": {"fcnet_hiddens": [64, 64], "fcnet_activation": "tanh"}}),
    "broken-sac-reversed-motors": ("SAC", fault("reversed motors", 2800, "reach")),
}


def new_config(algorithm, changes):
    from ray.tune.registry import get_trainable_cls

    config = get_trainable_cls(algorithm).get_default_config().environment("faulty", **fault(None))
    config.env_runners(num_env_runners=0).reporting(min_time_s_per_iteration=0, metrics_num_episodes_for_smoothing=25)
    config.rl_module(model_config={"fcnet_hiddens": [32, 32], "fcnet_activation": "relu", "head_fcnet_hiddens": []})
    if algorithm == "PPO":
        config.training(lr=1e-3, train_batch_size_per_learner=600, minibatch_size=100, num_epochs=5)
    elif algorithm == "DQN":
        config.training(lr=2e-3, n_step=3, train_batch_size_per_learner=48, target_network_update_freq=200)
        config.training(epsilon=[[0, 1.0], [4000, 0.02]], num_steps_sampled_before_learning_starts=500)
        config.training(replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 20000})
        config.rl_module(model_config={"fcnet_hiddens": [32], "head_fcnet_hiddens": [32]})
        config.env_runners(rollout_fragment_length=10).reporting(min_sample_timesteps_per_iteration=400)
    else:
        config.environment(**fault(None, task="reach"))
        config.training(actor_lr=3e-3, critic_lr=3e-3, alpha_lr=3e-3, gamma=0.9, tau=0.05)
        config.training(train_batch_size_per_learner=48, num_steps_sampled_before_learning_starts=200)
        config.training(replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": 20000})
        config.env_runners(rollout_fragment_length=4).reporting(min_sample_timesteps_per_iteration=120)
    return config.update_from_dict({"seed": 3, **changes})


def train(output, patterns):
    from ray import tune

    tune.register_env("faulty", Faulty)
    for name, (algorithm, changes) in (OLD_CASES if IS_OLD else NEW_CASES).items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            continue
        if IS_OLD:
            own = {"config": {**OLD_BASE, **OLD[algorithm], "seed": 3, **changes}, "local_dir": output}
        else:
            own = {"config": new_config(algorithm, changes).to_dict(), "storage_path": output}
        stop = {"training_iteration": ITERATIONS}
        tune.run(algorithm, name=name, stop=stop, checkpoint_freq=5, verbose=0, raise_on_failed_trial=False, **own)


def main(output, *patterns):
    if IS_OLD:
        import ray
        from old_stack import loopback_only

        loopback_only()
        with tempfile.TemporaryDirectory() as scratch:
            private = {"include_dashboard": False, "_node_ip_address": "127.0.0.1", "_temp_dir": scratch}
            ray.init(num_cpus=1, object_store_memory=100 * 2**20, **private)
            try:
                train(output, patterns or ["*"])
            finally:
                ray.shutdown()
    else:
        from rlmodel_studio.jobs.embedded import private_ray

        with private_ray(num_cpus=1):
            train(output, patterns or ["*"])


if __name__ == "__main__":
    main(*sys.argv[1:])
