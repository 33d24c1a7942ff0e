"""Builds, trains, saves and samples a random recipe on the old API stack."""

import copy
import shutil
import sys
import threading

import numpy as np
from old_stack import RENAMED, own_variables, read_variables, session_of
from old_stack_envs import RAY
from random_envs import make_env, make_space, noise_for, record
from ray.tune.registry import register_env

# One short iteration. Each release has some of these keys.
BRIEF = {
    "train_batch_size": 32,
    "rollout_fragment_length": 16,
    "sgd_minibatch_size": 16,
    "num_sgd_iter": 1,
    "timesteps_per_iteration": 32,
    "min_sample_timesteps_per_reporting": 32,
    "min_sample_timesteps_per_iteration": 32,
    "min_iter_time_s": 0,
    "min_time_s_per_reporting": 0,
    "min_time_s_per_iteration": 0,
    "learning_starts": 16,
    "num_steps_sampled_before_learning_starts": 16,
    "disable_env_checking": True,
    "log_sys_usage": False,
    "_enable_rl_module_api": False,
    "_enable_learner_api": False,
    "enable_rl_module_and_learner": False,
    "enable_env_runner_and_connector_v2": False,
}


def trainer_class(algorithm):
    if RAY >= (2, 0):
        from ray.tune.registry import get_trainable_cls

        return get_trainable_cls(algorithm)
    from ray.rllib.agents import registry

    return (getattr(registry, "get_trainer_class", None) or registry.get_agent_class)(algorithm)


def default_config(trainer):
    config = trainer.get_default_config() if hasattr(trainer, "get_default_config") else trainer._default_config
    return config if isinstance(config, dict) else config.to_dict()


def trainer_config(recipe, defaults):
    config = {"env": "random_task", "num_workers": 0, "framework": recipe["framework"], "explore": False, **BRIEF}
    if RAY >= (2, 38):
        config = {RENAMED.get(key, key): value for key, value in config.items()}
    config = {key: value for key, value in config.items() if key in defaults and defaults[key] != -1}
    config.update(copy.deepcopy(recipe["config"]))
    if RAY >= (2, 38) and recipe["algorithm"] in ("DQN", "SAC"):
        config["replay_buffer_config"] = {"type": "MultiAgentPrioritizedReplayBuffer", "capacity": 1000}
    if config.get("exploration_config", {}).get("type") in ("Curiosity", "RE3"):
        network = "feature_net_config" if config["exploration_config"]["type"] == "Curiosity" else "encoder_net_config"
        config["exploration_config"][network] = {"fcnet_hiddens": [5], "fcnet_activation": "relu"}
        config["exploration_config"]["sub_exploration"] = {"type": "StochasticSampling"}
    if len(recipe["agents"]) > 1:
        policies, mapping = {}, {name: agent["policy"] for name, agent in recipe["agents"].items()}
        for agent in recipe["agents"].values():
            spaces = make_space(agent["observation_space"]), make_space(agent["action_space"])
            policies.setdefault(agent["policy"], (None, *spaces, copy.deepcopy(recipe["overrides"][agent["policy"]])))
        config["multiagent"] = {"policies": policies, "policy_mapping_fn": lambda name, *_, **__: mapping[name]}
    return config


def own_exploration():
    from ray.rllib.utils.exploration.stochastic_sampling import StochasticSampling

    class Contrary(StochasticSampling):
        def get_exploration_action(self, *, action_distribution, **options):
            if hasattr(action_distribution.inputs, "neg_"):
                action_distribution.inputs.neg_()
            return super().get_exploration_action(action_distribution=action_distribution, **options)

    return Contrary


def own_policy(base, acts):
    class Forgetful(base):
        def postprocess_trajectory(self, *args, **kwargs):
            return super().postprocess_trajectory(*args, **kwargs)

    class Mirrored(base):
        def compute_actions_from_input_dict(self, input_dict, *args, **kwargs):
            if isinstance(input_dict["obs"], np.ndarray):
                input_dict["obs"] = input_dict["obs"][..., ::-1].copy()
            return super().compute_actions_from_input_dict(input_dict, *args, **kwargs)

    return Mirrored if acts else Forgetful


def with_own_code(kind, trainer, config, defaults):
    """The trainer's class. The config is changed in place."""
    if kind == "exploration":
        config["exploration_config"] = {"type": own_exploration()}
    elif kind == "callbacks":
        config["callbacks"] = type("Counter", (defaults["callbacks"],), {"on_episode_end": lambda *_, **__: None})
    elif kind == "collector":
        config["sample_collector"] = type("Collector", (defaults["sample_collector"],), {})
    elif kind:

        class OwnTrainer(trainer):
            @classmethod
            def get_default_policy_class(cls, config):
                base = trainer.get_default_policy_class(*([config] if RAY >= (2, 2) else [None, config]))
                return own_policy(base, kind == "policy that acts")

        return OwnTrainer
    return trainer


def edit_connectors(edit, policy):
    """What a user's `on_create_policy` may do."""
    from ray.rllib.connectors.action.clip import ClipActionsConnector
    from ray.rllib.connectors.action.lambdas import register_lambda_action_connector
    from ray.rllib.connectors.action.normalize import NormalizeActionsConnector
    from ray.rllib.connectors.agent.clip_reward import ClipRewardAgentConnector
    from ray.rllib.connectors.connector import ConnectorContext

    context, inward, outward = ConnectorContext.from_policy(policy), policy.agent_connectors, policy.action_connectors
    if edit == "clip reward":
        inward.prepend(ClipRewardAgentConnector(context, limit=0.3))
    elif edit == "add filter":
        from ray.rllib.connectors.agent.mean_std_filter import MeanStdObservationFilterAgentConnector

        inward.insert_before("StateBufferConnector", MeanStdObservationFilterAgentConnector(context, clip=1.5))
    elif edit == "own connector":
        halve = register_lambda_action_connector("Halve", lambda action, *rest: (action // 2, *rest))
        outward.connectors.insert(1, halve(context))
    else:
        clip, unsquash = ClipActionsConnector(context), NormalizeActionsConnector(context)
        scaling = {"clip first": [clip, unsquash], "clip only": [clip], "unsquash twice": [unsquash, unsquash]}
        outward.connectors[1:-1] = scaling.get(edit, [])


def add_noise(policy, rng):
    for variable, value in zip(own_variables(policy), read_variables(policy)):
        value = np.asarray(value + noise_for(value, rng))
        if hasattr(variable, "requires_grad"):
            if variable.requires_grad:
                variable.data.copy_(variable.new_tensor(value))
        elif session_of(policy):
            variable.load(value, session_of(policy))
        else:
            variable.assign(value)


def save(trainer, target):
    if RAY < (2, 1):
        trainer.save()
        shutil.copytree(trainer.logdir, target, ignore=shutil.ignore_patterns("events.out.*"))
    else:
        saved = trainer.save()
        shutil.copytree(saved if isinstance(saved, str) else saved.checkpoint.path, target)


def write(recipe, checkpoint, hold_filters):
    """Saves the checkpoint, and gives each agent's episode as RLlib's own sampler played it."""
    if RAY < (1, 0):  # it fails on torch's statistics
        sys.modules["ray.tune.logger"].TBXLogger.on_result = lambda self, result: None
    register_env("random_task", lambda _: make_env(recipe))
    kind = trainer_class(recipe["algorithm"])
    defaults = default_config(kind)
    config = trainer_config(recipe, defaults)
    trainer = with_own_code(recipe.get("own_code"), kind, config, defaults)(config=config)
    policies = [trainer.get_policy(name) for name in sorted({agent["policy"] for agent in recipe["agents"].values()})]
    for policy in policies:
        if "connector_edit" in recipe and getattr(policy, "agent_connectors", None):
            edit_connectors(recipe["connector_edit"], policy)
    trainer.train()
    for thread in threading.enumerate():  # APPO learns in the background
        if hasattr(thread, "stopped"):
            thread.stopped = True
            thread.join(5)
    for policy in policies:
        add_noise(policy, np.random.RandomState(recipe["seed"]))
    hold_filters()
    save(trainer, checkpoint)
    worker = trainer.workers.local_worker() if RAY < (2, 30) else trainer.env_runner
    return record(recipe, worker.sample)
