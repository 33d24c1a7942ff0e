"""Builds, trains, saves and samples a random recipe on the new API stack."""

import functools

import new_common as nc
import numpy as np
import tree
from old_stack_envs import RAY
from random_envs import make_env, make_space, noise_for, record
from ray.rllib.connectors import env_to_module, module_to_env
from ray.rllib.connectors.common.add_observations_from_episodes_to_batch import AddObservationsFromEpisodesToBatch
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
from ray.rllib.connectors.env_to_module.mean_std_filter import MeanStdFilter
from ray.rllib.connectors.learner.frame_stacking import FrameStackingLearner
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.tune.registry import get_trainable_cls, register_env


def own_connectors():
    class Mirror(ConnectorV2):
        def __call__(self, *, episodes, **given):
            for episode in self.single_agent_episode_iterator(episodes):
                observation = episode.get_observations(-1)
                if isinstance(observation, np.ndarray) and observation.ndim:
                    episode.set_observations(new_data=observation[::-1].copy(), at_indices=-1)
            return given.get("batch", given.get("data"))

    class Halve(ConnectorV2):
        def __call__(self, **given):
            batch = given.get("batch", given.get("data"))
            self.foreach_batch_item_change_in_place(
                batch, "actions", lambda action, *_: tree.map_structure(lambda part: part // 2, action)
            )
            return batch

    return {"own": Mirror, "own action": Halve}


def connector_function(connectors, is_team, given_as):
    """The function that a user would write, which is all that Ray 2.38 and earlier save of a pipeline."""
    classes = {
        "flatten": env_to_module.FlattenObservations,
        "history": getattr(env_to_module, "PrevActionsPrevRewards" + ("Connector" if RAY < (2, 34) else "")),
        "filter": MeanStdFilter,
        "frames": FrameStackingEnvToModule,
        "learner frames": FrameStackingLearner,
        "batch": AddObservationsFromEpisodesToBatch,
        "scale": module_to_env.NormalizeAndClipActions,
        **own_connectors(),
    }
    used, calls = {}, []
    for name, options in connectors:
        if is_team and name in ("flatten", "history", "filter", "frames", "learner frames"):
            options = {**options, "multi_agent": True}
        variable = getattr(classes[name], "func", classes[name]).__name__
        used[variable] = classes[name]
        calls.append(f"{variable}({', '.join(f'{key}={value!r}' for key, value in options.items())})")
    body, names = f"[{', '.join(calls)}]", ", ".join(used)
    if given_as == "closure":
        return eval(f"lambda {names}: lambda *_, **__: {body}", {})(**used)
    if given_as == "partial":
        return functools.partial(eval(f"lambda *_, {names}, **__: {body}", {}), **used)
    return eval(f"lambda *_, **__: {body}", used)


def own_runner(base, acts):
    class Logging(base):
        def get_metrics(self):
            return super().get_metrics()

    class Negating(base):
        def sample(self, **options):
            weights = next(iter(self.module.parameters()))
            weights.data.neg_()
            try:
                return super().sample(**options)
            finally:
                weights.data.neg_()

    return Negating if acts else Logging


def own_container(policies):
    from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule, MultiRLModuleSpec
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec

    class Scaled(MultiRLModule):
        def _forward_inference(self, batch, **options):
            scaled = {name: {**part, "obs": part["obs"] * -2} for name, part in batch.items()}
            return super()._forward_inference(scaled, **options)

    return MultiRLModuleSpec(multi_rl_module_class=Scaled, rl_module_specs={name: RLModuleSpec() for name in policies})


def algorithm_config(recipe):
    is_team = len(recipe["agents"]) > 1
    if recipe["algorithm"] == "PPO":
        config = nc.small_ppo("random_task", train_batch_size=64, train_batch_size_per_learner=64)
    else:
        config = get_trainable_cls(recipe["algorithm"]).get_default_config()
        config = nc.small(config, "random_task", train_batch_size_per_learner=20, train_batch_size=20)
        config.training(num_steps_sampled_before_learning_starts=40)
        buffer = "MultiAgentPrioritizedEpisodeReplayBuffer" if is_team else "PrioritizedEpisodeReplayBuffer"
        config.training(replay_buffer_config={"type": buffer, "capacity": 1000, "alpha": 0.6, "beta": 0.4})
    config.update_from_dict({**recipe["config"], "log_sys_usage": False})
    if RAY >= (2, 38):
        config.rl_module(model_config=recipe["model"])
    else:
        config.rl_module(model_config_dict={**recipe["model"], "uses_new_env_runners": True})
    for side in ("env_to_module", "module_to_env"):
        if recipe[side]:
            function = connector_function(recipe[side], is_team, recipe["connectors_given_as"])
            config.env_runners(**{side + "_connector": function})
    frames = [["learner frames", options] for name, options in recipe["env_to_module"] if name == "frames"]
    if frames:
        config.training(learner_connector=connector_function(frames, is_team, "function"))
    runner = MultiAgentEnvRunner if is_team else SingleAgentEnvRunner
    if is_team:
        mapping, policies = {name: agent["policy"] for name, agent in recipe["agents"].items()}, {}
        for agent in recipe["agents"].values():
            policies.setdefault(agent["policy"], (None, None, make_space(agent["action_space"]), {}))
        is_plain = recipe["agents"]["big"]["action_space"] == recipe["agents"]["small"]["action_space"]
        config.multi_agent(
            policies=set(policies) if is_plain else policies, policy_mapping_fn=lambda name, *_, **__: mapping[name]
        )
    if RAY < (2, 30):
        config.env_runners(env_runner_cls=runner)
    own_code = recipe.get("own_code", "")
    if own_code.startswith("runner"):
        config.env_runners(env_runner_cls=own_runner(runner, own_code == "runner that acts"))
    elif own_code == "container" and is_team:
        config.rl_module(rl_module_spec=own_container(policies))
    elif own_code == "callbacks":
        config.callbacks(type("Counter", (config.callbacks_class,), {"on_episode_end": lambda *_, **__: None}))
    return config


def write(recipe, checkpoint, hold_filters):
    """Saves the checkpoint, and gives each agent's episode as RLlib's own EnvRunner played it."""
    register_env("random_task", lambda _: make_env(recipe))
    algorithm, rng = nc.build(algorithm_config(recipe)), np.random.RandomState(recipe["seed"])
    algorithm.train()
    for module in nc.learner_modules(algorithm).values():
        for weight in module.parameters():
            weight.data.add_(weight.new_tensor(noise_for(weight.detach().numpy(), rng)))
    nc.sync(algorithm)
    hold_filters()
    algorithm.save(checkpoint)
    return record(recipe, lambda: nc.local_runner(algorithm).sample(num_timesteps=8, explore=False))
