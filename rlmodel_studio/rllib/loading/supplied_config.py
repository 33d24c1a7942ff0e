"""A config that the user supplies for a checkpoint that lacks its own: the run's whole config, or just some keys."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.data import is_pickle, read_data, reading
from rlmodel_studio.files.records import fields
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.policy.answers import SuppliedConfig
from rlmodel_studio.rllib.checkpoints.identify import algorithm_from_config, is_merged
from rlmodel_studio.rllib.checkpoints.model import UNSET, RllibCheckpoint, RllibPolicy
from rlmodel_studio.rllib.checkpoints.plain import Opaque, merged, plain_config
from rlmodel_studio.rllib.checkpoints.policy_state import spec_fields
from rlmodel_studio.rllib.checkpoints.printed_spaces import printed_space
from rlmodel_studio.rllib.checkpoints.read import with_known_spaces
from rlmodel_studio.rllib.checkpoints.tune_files import first_result
from rlmodel_studio.rllib.configs import nodes
from rlmodel_studio.rllib.configs.document import read_configs
from rlmodel_studio.rllib.configs.source import read_source

# A script that leaves one of these to be worked out when it runs does not tell the whole config.
_ACTING_KEYS = (
    *("model", "policy_model", "policy_model_config", "actor_hiddens", "actor_hidden_activation", "hiddens"),
    *("dueling", "noisy", "num_atoms", "v_min", "v_max", "normalize_actions", "clip_actions", "exploration_config"),
    *(
        "observation_filter",
        "observation_fn",
        "preprocessor_pref",
        "_disable_preprocessor_api",
        "_use_beta_distribution",
    ),
)


def _policy_spec(supplied: SuppliedConfig, policy_id: str) -> dict[str, Any]:
    """One policy's entry in a multi-agent config."""
    multiagent = fields(supplied.values.get("multiagent"))
    policies = supplied.values.get("policies") or multiagent.get("policies") or multiagent.get("policy_graphs")
    entry = fields(policies).get(policy_id)
    is_positional = isinstance(entry, dict) and "0" in entry  # the arguments of a PolicySpec in a script
    return spec_fields(list(entry.values()) if is_positional and entry else entry)


def read_supplied_config(path: str | os.PathLike[str]) -> SuppliedConfig:
    """The config in a file of the user's.

    From params.json, params.pkl, result.json, a YAML file or a script. Nothing in it runs.

    A file that names an environment is a whole config; any other gives only the keys that it has.
    """
    file = LocalSource(path)
    if is_pickle(file.read(0, 2)):
        with reading(file):
            values = plain_config(read_data(file))
    elif "config" in (result := first_result(file)) and "training_iteration" in result:
        values = plain_config(result["config"])
    else:
        return _from_text(file.path)
    return SuppliedConfig(file.name, values, algorithm_from_config(values), "env" in values)


def _from_text(path: Path) -> SuppliedConfig:
    configs = read_configs(read_source(path))
    if len(configs) != 1:
        cause = f"it holds {len(configs)} configs" if configs else "no RLlib config was found in it"
        raise StudioError(path, cause, "Give a file with the one config that this checkpoint was trained with.")
    config, values = configs[0], dict[str, Any]()
    for entry in config.table.entries:
        key = "env" if (entry.way, entry.key) == ("environment", "0") else entry.key
        value = nodes.plain(entry.node) if entry.certain else nodes.UNKNOWN
        for name in reversed(key.split(".")):  # `model.fcnet_activation`, as our own messages write it
            value = {name: value}
        values = merged(values, value)
    if config.experiment and (env := config.experiment.get("env")):
        values.setdefault("env", nodes.plain(env))
    is_whole = "env" in values and not config.table.open and _acting_keys_are_known(values)
    values = _known_part(values)
    return SuppliedConfig(path.name, values, config.algorithm or algorithm_from_config(values), is_whole)


def _acting_keys_are_known(values: dict[str, Any]) -> bool:
    """Policies' overrides count too."""
    inner = [item for value in values.values() for item in (value if isinstance(value, list) else [value])]
    return all(nodes.is_known(values.get(key)) for key in _ACTING_KEYS) and all(
        _acting_keys_are_known(item) for item in inner if isinstance(item, dict)
    )


def _known_part(values: dict[str, Any]) -> dict[str, Any]:
    known = {key: _known_part(value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in known.items() if nodes.is_known(value)}


def with_supplied_config(checkpoint: RllibCheckpoint, supplied: SuppliedConfig) -> RllibCheckpoint:
    """The checkpoint with the keys that it lacks. What was saved outranks what is supplied."""
    config = merged(supplied.values, checkpoint.config)
    policies = {name: _completed(stored, supplied) for name, stored in checkpoint.policies.items()}
    return replace(
        checkpoint,
        config=config,
        algorithm=checkpoint.algorithm or supplied.algorithm,
        policies={name: with_known_spaces(stored, config.get("env")) for name, stored in policies.items()},
    )


def _completed(stored: RllibPolicy, supplied: SuppliedConfig) -> RllibPolicy:
    spec = _policy_spec(supplied, stored.id)
    overrides = fields(spec.get("config"))
    given = merged(supplied.values, overrides)
    notes = [f"Settings that the checkpoint lacks are taken from {supplied.name}."]
    if differing := [key for key in _differing(given, stored.config) if key.partition(".")[0] in _ACTING_KEYS]:
        notes.append(f"The checkpoint saved its own {', '.join(differing)}, so those of {supplied.name} are not used.")
    config = merged(given, stored.config)
    stored = replace(stored, config=config, assumptions=(*stored.assumptions, *notes))
    if stored.observation_connectors is not None:
        # A module has its own model config, and a config does not show what the connectors did.
        scaling = {"normalize_actions": True, "clip_actions": False} if supplied.is_whole else {}
        return replace(stored, config=scaling | config)
    differs = {key: UNSET for key in overrides if not stored.has_config} | stored.overridden
    return replace(
        stored,
        has_config=stored.has_config or supplied.is_whole,
        overridden={key: supplied.values.get(key, UNSET) if was is UNSET else was for key, was in differs.items()},
        model_config=fields(config.get("model")) if stored.stack == "old" else stored.model_config,
        # PG is the one algorithm that adds no key of its own.
        algorithm=stored.algorithm or supplied.algorithm or ("PG" if is_merged(supplied.values) else None),
        observation_space=stored.observation_space or printed_space(spec.get("observation_space"), False),
        action_space=stored.action_space or _action_space(spec.get("action_space")),
    )


def _action_space(text: Any) -> Any:
    """The action space that a text shows. Text that our own reader made from a pickled space has every bound."""
    return printed_space(text, bounds_matter=not isinstance(text, Opaque))


def _differing(given: dict[str, Any], saved: dict[str, Any], prefix: str = "") -> list[str]:
    keys = []
    for key in sorted(given.keys() & saved.keys()):
        if isinstance(given[key], dict) and isinstance(saved[key], dict):
            keys += _differing(given[key], saved[key], f"{prefix}{key}.")
        elif given[key] != saved[key] and not isinstance(saved[key], Opaque):
            keys.append(prefix + key)
    return keys
