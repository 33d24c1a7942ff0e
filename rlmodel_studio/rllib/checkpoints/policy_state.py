"""The state of an old-stack Policy, which looks much the same in every layout that holds one."""

from typing import Any

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.records import Record, fields
from rlmodel_studio.policy.stored import NO_WEIGHTS, Framework
from rlmodel_studio.policy.stored_spaces import original_space, stored_space
from rlmodel_studio.rllib.checkpoints.connectors import REWARD_CLIPPER, SAMPLER_FILTERS
from rlmodel_studio.rllib.checkpoints.env_config import exact_env_config
from rlmodel_studio.rllib.checkpoints.filters import filter_state
from rlmodel_studio.rllib.checkpoints.identify import algorithm_from_config, algorithm_from_names
from rlmodel_studio.rllib.checkpoints.model import UNSET, Connector, RllibPolicy
from rlmodel_studio.rllib.checkpoints.plain import class_names, merged, plain, plain_config
from rlmodel_studio.rllib.checkpoints.saved_code import saved_code

FLAT_VECTOR = "flat/all_variables"  # our name for the one tensor that Ray 0.7.6 and earlier save
_SPEC_FIELDS = ("policy_class", "observation_space", "action_space", "config")
_WHOLE_CONFIG_KEYS = {"env", "gamma", "model", "batch_mode"}  # a few overrides do not have them all
_SAMPLER_KEYS = ("normalize_actions", "clip_actions", "preprocessor_pref", "_disable_preprocessor_api")


def spec_fields(spec: Any) -> dict[str, Any]:
    """A PolicySpec's four parts, from a tuple, a named tuple, an object or a dict."""
    parts = spec.args if isinstance(spec, Record) and not spec.attributes else spec
    return dict(zip(_SPEC_FIELDS, parts, strict=False)) if isinstance(parts, tuple | list) else fields(spec)


def named_tensors(weights: Any) -> dict[str, Array]:
    """The arrays of a dict or, named by position, of a list."""
    if isinstance(weights, np.ndarray):
        return {FLAT_VECTOR: weights.ravel()}
    if list(fields(weights)) == ["_state"]:  # MADDPG saves a TensorFlow graph's variables as a list
        weights = {f"state/{position}": value for position, value in enumerate(weights["_state"])}
    entries = enumerate(weights) if isinstance(weights, list | tuple) else fields(weights).items()
    return {str(name): np.asarray(value) for name, value in entries if isinstance(value, np.ndarray | np.number)}


def has_names(tensors: dict[str, Array]) -> bool:
    return "0" not in tensors


def read_policy(
    policy_id: str,
    state: Any,
    *,
    spec: Any,
    config: dict[str, Any],
    release: str | None,
    algorithm: str | None,
    worker_filter: Any = None,
) -> RllibPolicy:
    """One old-stack policy, from its saved state.

    `config` is the algorithm's, which the spec's own config overrides.
    """
    spec = spec_fields(spec)
    own_config = plain_config(spec.get("config"))
    algorithm_config, config = config, merged(config, own_config)
    tensors = named_tensors(_weights(state, config))
    names = class_names(spec.get("policy_class"))
    connectors = _connectors(fields(state).get("connector_configs"))
    model_config = config.get("model")
    classes = {"policy": saved_code(spec.get("policy_class")), "filter": saved_code(worker_filter)}
    # A sampler with connectors uses no filter but theirs.
    filters = [c.filters[None] for c in connectors if c.filters] if connectors else [filter_state(worker_filter)]
    return RllibPolicy(
        id=policy_id,
        release=release,
        algorithm=algorithm or algorithm_from_config(config) or algorithm_from_names(names),
        stack="new" if uses_modules(config) else "old",
        framework=_framework(tensors, config),
        config=config,
        exact_env_config=exact_env_config(spec.get("config")),
        has_config=bool(algorithm_config) or own_config.keys() >= _WHOLE_CONFIG_KEYS,
        overridden={
            key: algorithm_config.get(key, UNSET)
            for key in _SAMPLER_KEYS
            if key in own_config and (algorithm_config or not own_config.keys() >= _WHOLE_CONFIG_KEYS)
        },
        obscured=() if algorithm_config else _overridden_by_any(own_config),
        model_config=model_config if isinstance(model_config, dict) else {},
        observation_space=original_space(spec.get("observation_space")),
        action_space=stored_space(spec.get("action_space")),
        model_space=stored_space(spec.get("observation_space")),
        tensors=tensors,
        class_name=names[0] if names else "",
        classes={role: code for role, code in classes.items() if code},
        filter=next(iter(filters), None),
        sampler_connectors=connectors,
        missing=None if tensors else NO_WEIGHTS,
    )


def _overridden_by_any(config: dict[str, Any]) -> tuple[str, ...]:
    """A policy's own config lists every policy's overrides, and does not say which policy it is."""
    policies = fields(config.get("policies")) or fields(fields(config.get("multiagent")).get("policies"))
    overrides = [fields(spec_fields(spec).get("config")) for spec in policies.values()]
    return tuple(key for key in _SAMPLER_KEYS if any(own.get(key, UNSET) == config.get(key) for own in overrides))


def _weights(state: Any, config: dict[str, Any]) -> Any:
    """The weights in a policy's state.

    Up to Ray 0.8.2, DQN and DDPG save a list: the weights, then the numbers of their exploration.
    From Ray 0.8.6 to 1.4, an eager policy keeps its list under `_state`, a key that MADDPG uses too.
    """
    if isinstance(state, list) and len(state) > 1 and all(isinstance(x, int | float | np.number) for x in state[1:]):
        return state[0]
    parts = fields(state)
    may_be_eager = not config or config.get("framework") in ("tf2", "tfe") or config.get("eager")
    if "_state" in parts and may_be_eager:
        return parts["_state"]
    return parts.get("weights", state)


def uses_modules(config: dict[str, Any]) -> bool:
    keys = ("_enable_rl_module_api", "_enable_new_api_stack", "enable_rl_module_and_learner")
    return any(config.get(key) is True for key in keys)


def _framework(tensors: dict[str, Array], config: dict[str, Any]) -> Framework:
    if not tensors:
        return "torch" if config.get("framework") == "torch" else "tf2" if config.get("framework") == "tf2" else "tf"
    if not has_names(tensors):
        return "tf" if "good_policy" in config else "tf2"  # MADDPG lists the variables of a graph
    return "tf" if any("/" in name for name in tensors) else "torch"


def _connectors(configs: Any) -> tuple[Connector, ...]:
    pipelines = (fields(configs).get(side) for side in ("agent", "action"))
    return tuple(_connector(str(name), params) for pipeline in pipelines if pipeline for name, params in pipeline[1])


def _connector(name: str, params: Any) -> Connector:
    if name in SAMPLER_FILTERS and (state := filter_state(params)):
        return Connector(name, filters={None: state})
    return Connector(name, plain(fields(params)) if name == REWARD_CLIPPER else {})
