"""Builds a config's module with its real environment, and takes one short sample, all in this process."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable
from typing import Any

from . import searches

_STEPS = 4
# Sampling happens here, with one environment and no GPU. Each release has some of these names.
_IN_THIS_PROCESS = {
    **dict.fromkeys(("num_env_runners", "num_rollout_workers", "num_gpus", "num_gpus_per_env_runner"), 0),
    **dict.fromkeys(("num_gpus_per_worker", "num_learners", "num_gpus_per_learner"), 0),
    **dict.fromkeys(("num_envs_per_env_runner", "num_envs_per_worker"), 1),
    **dict.fromkeys(("remote_worker_envs", "sample_async"), False),
    "rollout_fragment_length": _STEPS,
    "batch_mode": "truncate_episodes",
    "output": None,
}


def build_and_sample(start: Any, answer: dict[str, Any], begin_sample: Callable[[], None]) -> None:
    """Adds to the answer each policy's spaces and layers; or, if that raises, the environment's spaces."""
    config = searches.first_trial(start.config)
    default = start.trainable.get_default_config() if hasattr(start.trainable, "get_default_config") else {}
    if not hasattr(default, "update_from_dict"):
        answer["is_whole_trainer"] = True
        sampler = _trainers_worker(start.trainable, config if isinstance(config, dict) else config.to_dict())
    else:
        config = default.update_from_dict(config) if isinstance(config, dict) else config.copy(copy_frozen=False)
        config.validate()
        vars(config).update({key: value for key, value in _IN_THIS_PROCESS.items() if key in vars(config)})
        make_env = start.trainable._get_env_id_and_creator(config.env, config)[1]
        try:
            sampler = _sampler(start.trainable, config, make_env)
        except Exception:
            with contextlib.suppress(Exception):
                answer["spaces"] = _env_spaces(make_env, config)
            raise
    is_runner = not hasattr(sampler, "policy_map")
    acting, whole = _modules(sampler, config) if is_runner else _models(sampler)
    shapes = {name: _watch_shapes(network) for name, network in acting.items()}
    answer["policies"] = {name: dict(spaces, layers=[]) for name, (spaces, _) in whole.items()}
    if getattr(sampler, "env", None) is not None and getattr(config, "input_", "sampler") == "sampler":
        begin_sample()
        sampler.sample(**({"num_timesteps": _STEPS} if is_runner else {}))
        answer["is_sampled"] = True
    for name, (_, network) in whole.items():
        answer["policies"][name]["layers"] = _layers(network, shapes.get(name, {}))


def _trainers_worker(trainer: Any, config: dict[str, Any]) -> Any:
    """Before Ray 2.2, only a whole trainer knows how to make its worker."""
    alone = {"num_workers": 0, "num_gpus": 0, "num_gpus_per_worker": 0, "evaluation_interval": None}
    alone.update({key: 0 for key in ("evaluation_num_workers",) if key in config})
    alone.update({key: False for key in ("evaluation_parallel_to_training", "remote_worker_envs") if key in config})
    logger = importlib.import_module("ray.tune.logger").NoopLogger
    made = trainer(config=dict(config, **alone), logger_creator=lambda settings: logger(settings, ""))
    return made.workers.local_worker()


def _sampler(algorithm: Any, config: Any, make_env: Any) -> Any:
    if getattr(config, "enable_env_runner_and_connector_v2", False):
        is_multi = config.is_multi_agent() if callable(config.is_multi_agent) else config.is_multi_agent
        kind = "Multi" if is_multi else "Single"
        module = importlib.import_module(f"ray.rllib.env.{kind.lower()}_agent_env_runner")
        return (config.env_runner_cls or getattr(module, f"{kind}AgentEnvRunner"))(config=config)
    worker = importlib.import_module("ray.rllib.evaluation.rollout_worker").RolloutWorker
    return worker(env_creator=make_env, default_policy_class=algorithm.get_default_policy_class(config), config=config)


def _env_spaces(make_env: Any, config: Any) -> list[str] | None:
    env = make_env(importlib.import_module("ray.rllib.env.env_context").EnvContext(config.env_config, worker_index=0))
    is_one_agent = "MultiAgentEnv" not in searches.kinds_of(env)
    return [str(env.observation_space), str(env.action_space)] if is_one_agent else None


def _spaces(owner: Any) -> dict[str, Any]:
    seen = owner.observation_space
    return {"spaces": [str(getattr(seen, "original_space", seen)), str(owner.action_space)]}


def _modules(runner: Any, config: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The RLModules that act, and the whole ones: a runner's leave out what only training needs."""
    acting = {name: runner.module[name] for name in runner.module.keys()} if hasattr(runner.module, "keys") else None  # noqa: SIM118
    acting = acting or {"default_policy": runner.module}
    if not hasattr(config, "get_multi_rl_module_spec"):
        return acting, {name: (_spaces(module), module) for name, module in acting.items()}
    whole = config.get_multi_rl_module_spec(spaces=runner.get_spaces(), inference_only=False).build()
    return acting, {name: (_spaces(whole[name]), whole[name]) for name in acting if name in whole}


def _models(worker: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    policies = {name: worker.policy_map[name] for name in list(worker.policy_map.keys())}
    acting = {name: getattr(policy, "model", None) for name, policy in policies.items()}
    return acting, {name: (_spaces(policy), acting[name]) for name, policy in policies.items()}


def _watch_shapes(network: Any) -> dict[str, list[int]]:
    """The output shape of each torch layer, filled in as it runs."""
    shapes: dict[str, list[int]] = {}

    def noting(name: str) -> Callable[..., None]:
        def note(layer: Any, inputs: Any, output: Any) -> None:
            first = output[0] if isinstance(output, tuple) else output
            if hasattr(first, "shape"):
                shapes[name] = [int(size) for size in first.shape[1:]]

        return note

    for name, layer in network.named_modules() if hasattr(network, "named_modules") else ():
        layer.register_forward_hook(noting(name))
    return shapes


def _layers(network: Any, shapes: dict[str, list[int]]) -> list[dict[str, Any]]:
    """Each layer that has weights of its own."""
    found: dict[str, dict[str, Any]] = {}
    if hasattr(network, "named_modules"):
        kinds = {name: type(layer).__name__ for name, layer in network.named_modules()}
        weights = [(name.rpartition("."), tensor.shape) for name, tensor in network.named_parameters()]
    else:
        kinds, variables = {}, getattr(network, "variables", list)
        listed = variables() if callable(variables) else variables
        weights = [(each.name.split(":")[0].rpartition("/"), each.shape) for each in listed]
    for (owner, _, role), shape in weights:
        layer = {"name": owner or role, "type": kinds.get(owner, "Layer") if owner else "Parameter", "weights": {}}
        layer = found.setdefault(owner or role, dict(layer, shape=shapes.get(owner) if owner else None))
        layer["weights"][role] = [int(size) for size in shape]
    return list(found.values())
