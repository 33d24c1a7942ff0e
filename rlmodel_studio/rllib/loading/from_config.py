"""The networks that a config builds, with no trainer and no weights."""

import ast
from dataclasses import replace
from typing import Any

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import DEFAULT_POLICY
from rlmodel_studio.policy.refusals import CodeNeeded, NotRecognised, SpacesNeeded
from rlmodel_studio.remedies import RUN
from rlmodel_studio.rllib.checkpoints.model import Connector, RllibPolicy
from rlmodel_studio.rllib.configs.effective import effective_values, first_value
from rlmodel_studio.rllib.configs.environment import space_texts
from rlmodel_studio.rllib.configs.nodes import UNKNOWN, Alternatives, ConfigTable, ConfigValue, is_known, plain, walk
from rlmodel_studio.rllib.configs.nodes import GivenEnvironment as GivenEnvironment
from rlmodel_studio.rllib.configs.rules.review import is_default_module, module_specs
from rlmodel_studio.rllib.configs.rules.sections import EARLY_SAC
from rlmodel_studio.rllib.configs.script.values import Function
from rlmodel_studio.rllib.configs.settings import ReleaseConfig, spec_part
from rlmodel_studio.rllib.configs.trials import first_trial
from rlmodel_studio.rllib.loading.load import load_policy
from rlmodel_studio.spaces.text import parse_space

_SEE_IT_LIVE = ("The live network is drawn with ", RUN, ".")
_GIVE_CODE = ("A summary builds it from the file that defines it, given ", remedies.CODE, ". ", *_SEE_IT_LIVE)
_CUSTOM_MODEL = "its network is a custom model, whose code is not run here"
# The top-level settings that shape a network.
_SHAPING = {
    *("hiddens", "dueling", "noisy", "num_atoms", "twin_q", "policy_model_config", "q_model_config", "policy_model"),
    *("Q_model", "actor_hiddens", "critic_hiddens", "use_state_preprocessor", "_disable_preprocessor_api"),
}
_FLATTEN, _KEEPS_SHAPE = "FlattenObservations", "MeanStdFilter"


def policy_ids(settings: ReleaseConfig) -> list[str]:
    return list(settings.policies or [DEFAULT_POLICY])


def assumptions(settings: ReleaseConfig) -> list[str]:
    searched = any(isinstance(node, Alternatives) and node.searched for node in walk(settings.table))
    notes = {
        "No algorithm is named, so PPO is assumed.": not (settings.algorithm.name or settings.config.algorithm),
        f"The API stack cannot be told, so the {settings.likely_stack} one is assumed.": settings.stack is None,
        "The algorithm is not RLlib's own, and may build another network.": settings.custom,
        "Of each search space, the first value is taken.": searched,
        "Code that cannot be followed may change the config.": settings.open,
        "The policies cannot be told, so their own settings are left out.": settings.policies is None
        and not settings.open,
    }
    return [note for note, applies in notes.items() if applies]


def config_policy(
    top: ReleaseConfig, policy_id: str, release: str, subject: str, environment: GivenEnvironment
) -> Policy:
    """A policy that has layers and no weights."""
    return load_policy(config_stored(top, policy_id, release, subject, environment, refuses_custom=True), subject)


def config_stored(
    top: ReleaseConfig,
    policy_id: str,
    release: str,
    subject: str,
    environment: GivenEnvironment,
    refuses_custom: bool = False,
) -> RllibPolicy:
    """What a checkpoint of this config would hold, but for the weights."""
    if policy_id not in policy_ids(top):
        raise StudioError(subject, f"it has no policy {policy_id!r}", f"Choose one of: {', '.join(policy_ids(top))}.")
    if top.config.algorithm and top.algorithm.name is None:
        cause = f"Ray {release} has no {top.config.algorithm}"
        raise NotRecognised(subject, cause, "Choose the release that the config was written for.")
    config_as_run = replace(first_trial(top.config), algorithm=top.algorithm.name or "PPO", given=environment)
    top = ReleaseConfig(config_as_run, top.release)
    release = top.release.made_from if release == "0.8" else release  # which, like its table, stands for 0.8.6
    settings = top.overrides.get(f"multiagent.policies.{policy_id}", top)
    if refuses_custom:
        _refuse_own_code(top, settings, policy_id, subject)
    config = {value.name: value.first for value in effective_values(settings)}
    config |= _early_sac_models(config)
    model_key = "model_config" if settings.reads_model_config else "model"
    model = config.get(model_key) or config.get("model_config_dict") or {}
    classes = ("", "")
    if settings.likely_stack == "new":
        own, classes = _own_module_config(top, policy_id, subject, refuses_custom)
        model = model | own
    elif not is_known(custom := model.get("custom_model")) or custom:
        if refuses_custom:
            raise CodeNeeded(subject, _CUSTOM_MODEL, _GIVE_CODE)
        if not is_known(custom):
            table = given.entry.node if (given := settings.find(model_key)) else None
            model["custom_model"] = _class_name(
                table.get("custom_model") if isinstance(table, ConfigTable) else ConfigValue()
            )
    section = settings.sections(model_key)[0]
    unknown = [f"{model_key}.{key}" for key in section.given if not is_known(model.get(key))]
    unknown += [model_key] if settings.find(model_key) and section.open else []
    unknown += [key for key in _SHAPING if settings.find(key) and not is_known(config.get(key))]
    if unknown := [key for key in unknown if "initializer" not in key]:
        cause = f"{', '.join(unknown)} cannot be known without running the script"
        raise NotRecognised(subject, cause, _SEE_IT_LIVE)
    model = {key: value for key, value in model.items() if is_known(value)}
    model |= {
        key: True for key in ("_disable_preprocessor_api", "_disable_action_flattening") if config.get(key) is True
    }
    observation_space, action_space = _spaces(top, policy_id, subject, environment)
    framework = config.get("framework")
    return RllibPolicy(
        id=policy_id,
        release=release,
        algorithm=settings.algorithm.name,
        stack=settings.likely_stack,
        framework="torch" if framework in ("torch", UNKNOWN) else "tf2" if framework in ("tf2", "tfe") else "tf",
        # A filter has no statistics before training, and changes no shape.
        config={k: v for k, v in config.items() if is_known(v)} | {"model": model, "observation_filter": "NoFilter"},
        model_config=model,
        observation_space=parse_space(observation_space),
        action_space=parse_space(action_space),
        observation_connectors=_connectors(settings, subject, environment),
        class_name=classes[0],
        catalog_name=classes[1],
    )


def _refuse_own_code(top: ReleaseConfig, settings: ReleaseConfig, policy_id: str, subject: str) -> None:
    """Raises where the user's own class decides the network, so that RLlib's default is not drawn in its place."""
    custom_model = settings.sections("model", settings.model_defaults)[0].changed("custom_model")
    if custom_model and settings.likely_stack == "new":
        raise CodeNeeded(subject, _CUSTOM_MODEL, _GIVE_CODE)
    own_class = spec_part((top.policies or {}).get(policy_id), 0, "policy_class")
    if own_class and plain(own_class) is not None:
        module, _, name = getattr(own_class, "name", "").rpartition(".")
        if not (module.startswith("ray.rllib.") and name.upper().startswith(str(top.algorithm.name).upper())):
            raise NotRecognised(subject, f"the policy {policy_id} has a class of its own", _SEE_IT_LIVE)


def _early_sac_models(config: dict[str, Any]) -> dict[str, Any]:
    """SAC's two model dicts under today's names, if they are of a release before 0.8.5."""
    homes = (home for home in ("Q_model", "policy_model") if isinstance(config.get(home), dict))
    return {
        home: {EARLY_SAC.get(key, key): value for key, value in config[home].items()}
        for home in homes
        if "fcnet_hiddens" not in config[home]
    }


def _class_name(node: ConfigValue | None) -> str:
    """A name that cannot be told stands for the only class of its kind in the user's file."""
    return "" if node is None or getattr(node, "value", True) is None else getattr(node, "name", "?")


def _own_module_config(
    settings: ReleaseConfig, policy_id: str, subject: str, refuses_custom: bool
) -> tuple[dict[str, Any], tuple[str, str]]:
    """The model config of a module's spec, and the names of its class and catalog if they are the user's."""
    given = settings.changed("rl_module_spec")
    specs = module_specs(given.entry.node) if given else {}
    spec = (specs or {}).get(f"{policy_id}.") or (specs or {}).get("*") or ConfigTable()
    node = spec.get("model_config") or spec.get("model_config_dict") or ConfigTable()
    own = first_value(node) or {}
    if specs is None or spec.open or not is_known(own):
        raise NotRecognised(subject, "its module specs cannot be known without running the script", _SEE_IT_LIVE)
    if refuses_custom and not is_default_module(spec):
        raise CodeNeeded(subject, "its network is a custom RLModule, whose code is not run here", _GIVE_CODE)
    defaults = settings.release.module or {} if getattr(node, "maker", "") == "DefaultModelConfig" else {}
    classes = _class_name(spec.get("module_class") or spec.get("0")), _class_name(spec.get("catalog_class"))
    return defaults | dict(own), classes


def _spaces(settings: ReleaseConfig, policy_id: str, subject: str, environment: GivenEnvironment) -> tuple[str, str]:
    observations, actions = space_texts(settings, policy_id)
    if environment.name and not (observations or actions):
        cause = f"the spaces of {environment.name!r} are not known"
        raise SpacesNeeded(subject, cause, "Give the observation space and the action space instead.")
    if not (observations and actions):
        next_step = (
            "Name a well-known environment with ",
            remedies.ENV,
            ", or give ",
            remedies.SPACES,
            ". ",
            *_SEE_IT_LIVE,
        )
        raise SpacesNeeded(subject, "the spaces of its environment cannot be told from the config", next_step)
    return observations, actions.replace("[...], [...]", "-1, 1")  # the bounds of actions shape no layer


def _connectors(settings: ReleaseConfig, subject: str, environment: GivenEnvironment) -> tuple[Connector, ...] | None:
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
