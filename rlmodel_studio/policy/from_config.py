"""The networks that a config builds, with no trainer and no weights."""

import ast
from dataclasses import dataclass
from typing import Any

from rlmodel_studio.checkpoint.model import DEFAULT_POLICY, Connector, StoredPolicy
from rlmodel_studio.config.effective import effective_values, first_value
from rlmodel_studio.config.environment import space_texts
from rlmodel_studio.config.nodes import UNKNOWN, Choice, Table, is_known, walk
from rlmodel_studio.config.rules.review import is_default_module, module_specs
from rlmodel_studio.config.script.values import Function
from rlmodel_studio.config.settings import Settings
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.load import load_policy
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.refusals import NotRecognised, SpacesNeeded
from rlmodel_studio.spaces.known import known_environments
from rlmodel_studio.spaces.text import parse_space

_SEE_IT_LIVE = "The SummaryCallback prints the table of any model once RLlib has built it (docs/callbacks.md)."
# The top-level settings that shape a network.
_SHAPING = {
    *("hiddens", "dueling", "noisy", "num_atoms", "twin_q", "policy_model_config", "q_model_config", "policy_model"),
    *("Q_model", "actor_hiddens", "critic_hiddens", "use_state_preprocessor", "_disable_preprocessor_api"),
}
_FLATTEN, _KEEPS_SHAPE = "FlattenObservations", "MeanStdFilter"


@dataclass(frozen=True)
class Environment:
    """What the user says about the environment. It wins over what the config says."""

    name: str | None = None
    observation_space: str | None = None
    action_space: str | None = None


def policy_ids(settings: Settings) -> list[str]:
    return list(settings.policies or [DEFAULT_POLICY])


def assumptions(settings: Settings) -> list[str]:
    searched = any(isinstance(node, Choice) and node.searched for node in walk(settings.table))
    notes = {
        "No algorithm is named, so PPO is assumed.": settings.algorithm.name is None,
        f"The API stack cannot be told, so the {settings.likely_stack} one is assumed.": settings.stack is None,
        "Of each search space, the first value is taken.": searched,
        "Code that cannot be followed may change the config.": settings.open,
        "The policies cannot be told, so their own settings are left out.": settings.policies is None
        and not settings.open,
    }
    return [note for note, applies in notes.items() if applies]


def config_policy(top: Settings, policy_id: str, release: str, subject: str, environment: Environment) -> Policy:
    """A policy that has layers and no weights."""
    if policy_id not in policy_ids(top):
        raise StudioError(subject, f"it has no policy {policy_id!r}", f"Choose one of: {', '.join(policy_ids(top))}.")
    settings = top.overrides.get(f"multiagent.policies.{policy_id}", top)
    config = {value.name: value.first for value in effective_values(settings)}
    model_key = "model_config" if settings.reads_model_config else "model"
    model = config.get(model_key) or config.get("model_config_dict") or {}
    if settings.likely_stack == "new":
        model = model | _own_module_config(top, policy_id, subject)
    elif not is_known(custom := model.get("custom_model")) or custom:
        raise NotRecognised(subject, "its network is a custom model, whose code is not run here", _SEE_IT_LIVE)
    unknown = [f"{model_key}.{key}" for key, value in model.items() if not is_known(value)]
    unknown += [model_key] if settings.find(model_key) and settings.sections(model_key)[0].open else []
    unknown += [key for key in _SHAPING if settings.find(key) and not is_known(config.get(key))]
    if unknown := [key for key in unknown if key != "model.vf_share_layers" or settings.algorithm.name]:
        if unknown != ["model_config.vf_share_layers"] or settings.algorithm.name:
            cause = f"{', '.join(unknown)} cannot be known without running the script"
            raise NotRecognised(subject, cause, f"Write the value out. {_SEE_IT_LIVE}")
    model = {key: value for key, value in model.items() if is_known(value)}
    observation_space, action_space = _spaces(top, policy_id, subject, environment)
    framework = config.get("framework")
    stored = StoredPolicy(
        id=policy_id,
        release=release,
        algorithm=settings.algorithm.name or "PPO",
        stack=settings.likely_stack,
        framework="torch" if framework in ("torch", UNKNOWN) else "tf2" if framework in ("tf2", "tfe") else "tf",
        # A filter has no statistics before training, and changes no shape.
        config={k: v for k, v in config.items() if is_known(v)} | {"model": model, "observation_filter": "NoFilter"},
        model_config=model,
        observation_space=parse_space(observation_space),
        action_space=parse_space(action_space),
        observation_connectors=_connectors(settings, subject, environment),
    )
    return load_policy(stored, subject)


def _own_module_config(settings: Settings, policy_id: str, subject: str) -> dict[str, Any]:
    given = settings.changed("rl_module_spec")
    specs = module_specs(given.entry.node) if given else {}
    spec = (specs or {}).get(f"{policy_id}.") or (specs or {}).get("*") or Table()
    node = spec.get("model_config") or spec.get("model_config_dict") or Table()
    own = first_value(node) or {}
    if specs is None or not is_default_module(spec) or own is UNKNOWN:
        raise NotRecognised(subject, "its network is a custom RLModule, whose code is not run here", _SEE_IT_LIVE)
    return (settings.release.module or {} if getattr(node, "maker", "") == "DefaultModelConfig" else {}) | dict(own)


def _spaces(settings: Settings, policy_id: str, subject: str, environment: Environment) -> tuple[str, str]:
    found: Any = space_texts(settings, policy_id)
    if environment.name and not (found := known_environments().get(environment.name)):
        cause = f"the spaces of {environment.name!r} are not known"
        raise SpacesNeeded(subject, cause, "Give the observation space and the action space instead.")
    observations, actions = environment.observation_space or found[0], environment.action_space or found[1]
    if not (observations and actions):
        next_step = "Give a well-known environment (--env), or its spaces (--observation-space, --action-space)."
        raise SpacesNeeded(subject, "the spaces of its environment cannot be told from the config", next_step)
    return observations, actions


def _connectors(settings: Settings, subject: str, environment: Environment) -> tuple[Connector, ...] | None:
    if settings.likely_stack == "old" or settings.flags[1] is False:
        return None
    if not (given := settings.changed("env_to_module_connector")):
        return ()
    made = {"?"}
    if isinstance(function := given.entry.node, Function):
        calls = (node.func for node in ast.walk(function.definition) if isinstance(node, ast.Call))
        made = {getattr(called, "id", None) or getattr(called, "attr", "?") for called in calls}
    if made - {_FLATTEN, _KEEPS_SHAPE} and not environment.observation_space:
        cause = "its env_to_module_connector may change the observation in ways that are not followed here"
        raise SpacesNeeded(subject, cause, "Give the observation space that comes out of the connectors.")
    return (Connector(_FLATTEN),) if _FLATTEN in made else ()
