"""The configs that a search would try, and the networks that RLlib builds for them. Ray is not started."""

import itertools
from collections.abc import Collection
from typing import Any, NamedTuple

import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module.apis import TargetNetworkAPI
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.evaluation.rollout_worker import RolloutWorker
from ray.rllib.utils.framework import try_import_tf
from ray.tune.search.sample import Categorical, Domain
from ray.tune.search.variant_generator import generate_variants

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.checkpoints.identify import algorithm_from_names
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.checkpoints.policy_state import named_tensors
from rlmodel_studio.spaces.model import Space
from rlmodel_studio.spaces.text import parse_space

MAX_VARIANTS = 64
SHAPING = {
    *("_model_config", "model", "_rl_module_spec", "policies", "env", "observation_space", "action_space"),
    *("hiddens", "dueling", "noisy", "num_atoms", "twin_q", "policy_model_config", "q_model_config"),
    *("framework_str", "_env_to_module_connector"),
}


def variants(config: Any, keys: Collection[str]) -> list[Any]:
    """A plain config for each combination of the values listed under `keys`; other searches give one value."""
    searched = {key: _spread(value, key in keys) for key, value in vars(config).items() if _is_searched(value)}
    # A function given to `sample_from` may read any setting.
    plain = {key: value for key, value in vars(config).items() if isinstance(value, bool | int | float | str)}
    found = list(itertools.islice(generate_variants({"config": plain | searched}), MAX_VARIANTS + 1))
    if len(found) > MAX_VARIANTS:
        cause = f"its search has more than the limit of {MAX_VARIANTS} different networks or resource requests"
        raise StudioError("The config", cause, "Search over fewer of them at a time.")
    configs = [config.copy(copy_frozen=False) for _ in found]
    for copy, (_, spec) in zip(configs, found, strict=True):
        vars(copy).update({key: spec["config"][key] for key in searched})
    return configs


def _is_searched(value: Any) -> bool:
    if isinstance(value, dict):
        return "grid_search" in value or any(map(_is_searched, value.values()))
    return any(map(_is_searched, value)) if isinstance(value, list | tuple) else isinstance(value, Domain)


def _spread(value: Any, every: bool) -> Any:
    if isinstance(value, Categorical) or (isinstance(value, dict) and "grid_search" in value):
        options = list(value["grid_search"] if isinstance(value, dict) else value.categories)
        return {"grid_search": options if every else options[:1]}
    if isinstance(value, dict):
        return {key: _spread(item, every) for key, item in value.items()}
    return [_spread(item, every) for item in value] if isinstance(value, list | tuple) else value


class Built(NamedTuple):
    """What a plain config builds."""

    policies: dict[str, RllibPolicy]  # as a checkpoint would hold each, with RLlib's own random weights
    is_filtered: bool  # whether a MeanStdFilter lies before them
    filter_size: int | None  # its number of values, if it is one plain filter of one array


def built_policies(config: Any) -> Built:
    config = config.copy(copy_frozen=False)
    config.callbacks(None, on_environment_created=None)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=1, num_gpus_per_env_runner=0)
    config.resources(num_gpus=0).debugging(seed=None)
    config.validate()
    is_new = config.enable_rl_module_and_learner
    settings = {key: value for key, value in config.to_dict().items() if _is_data(value)}
    common: dict[str, Any] = {
        "release": ray.__version__,
        "algorithm": algorithm_from_names([f"{kind.__module__}.{kind.__name__}" for kind in type(config).__mro__]),
        "stack": "new" if is_new else "old",
        "framework": config.framework_str,
        "config": settings | {"observation_filter": "NoFilter"},
    }
    policies = {}
    networks, filters = _modules(config) if is_new else _policies(config)
    for name, built in networks.items():
        seen = built.observation_space
        policies[name] = RllibPolicy(
            id=name,
            model_config=dict(built.model_config if is_new else built.config["model"]),
            observation_space=_space(getattr(seen, "original_space", seen)),
            action_space=_space(built.action_space),
            model_space=_space(seen),
            tensors=named_tensors(built.get_state() if is_new else built.get_weights()),
            class_name=f"{type(built).__module__}.{type(built).__name__}",
            observation_connectors=() if is_new else None,
            **common,
        )
    is_plain = len(filters) == 1 and filters[0] is not None and filters[0].demean and filters[0].destd
    is_one_array = is_plain and hasattr(filters[0].running_stats, "mean_array")
    return Built(policies, bool(filters), filters[0].running_stats.mean_array.size if is_one_array else None)


def _modules(config: Any) -> tuple[dict[str, Any], list[Any]]:
    """The modules, and the filters before them. One that several agents have is None."""
    given, filters = (config.observation_space, config.action_space), []
    if config.is_offline and None not in given:
        connector = config.build_learner_connector(*given)
        spaces = {INPUT_ENV_SPACES: given, DEFAULT_MODULE_ID: (connector.observation_space, connector.action_space)}
    else:
        kind = config.env_runner_cls or (MultiAgentEnvRunner if config.is_multi_agent else SingleAgentEnvRunner)
        runner = kind(config=config)
        spaces = runner.get_spaces()
        for each in runner._env_to_module.connectors:
            if isinstance(each, MeanStdFilter):
                each.get_state()  # which makes its filters
                filters.append(each._filters.get(None))
        runner.stop()
    modules = dict(config.get_multi_rl_module_spec(spaces=spaces, inference_only=False).build().items())
    for module in modules.values():
        if isinstance(module, TargetNetworkAPI):  # as the Learner does
            module.make_target_networks()
    return modules, filters


def _policies(config: Any) -> tuple[dict[str, Any], list[Any]]:
    if config.framework_str != "torch" and hasattr(try_import_tf(error=True)[1].keras, "ops"):
        next_step = "Install tf-keras and set TF_USE_LEGACY_KERAS=1 before Python starts, or use torch."
        raise StudioError("The config", "RLlib's TensorFlow policies do not work with Keras 3", next_step)
    worker = RolloutWorker(
        env_creator=Algorithm._get_env_id_and_creator(config.env, config)[1],
        default_policy_class=config.algo_class.get_default_policy_class(config),
        config=config,
    )
    if worker.env is not None:
        worker.async_env.stop()
    return dict(worker.policy_map.items()), [each for each in worker.filters.values() if hasattr(each, "running_stats")]


def _is_data(value: Any) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else None
    return isinstance(value, bool | int | float | str | None) if parts is None else all(map(_is_data, parts))


def _space(space: Any) -> Space | None:
    try:
        return parse_space(str(space))
    except StudioError:  # the policy then goes by the names of its tensors
        return None
