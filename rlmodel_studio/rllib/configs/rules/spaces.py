"""Spaces for which an algorithm's default network cannot be built."""

from collections.abc import Iterator

from rlmodel_studio.rllib.configs.environment import space_texts
from rlmodel_studio.rllib.configs.nodes import ConfigTable, ConfigValue, plain
from rlmodel_studio.rllib.configs.outline import Outline, outline
from rlmodel_studio.rllib.configs.rules.review import Review, is_default_module, module_specs
from rlmodel_studio.rllib.configs.rules.stacks import connector_fix
from rlmodel_studio.rllib.configs.settings import ReleaseConfig, Section, spec_part

_Q_LEARNING = ("DQN", "APEX", "SimpleQ", "R2D2")
_DETERMINISTIC = ("DDPG", "TD3", "APEX_DDPG")
_POLICY_GRADIENT = ("PPO", "APPO", "IMPALA", "A2C", "A3C", "PG", "DDPPO")
_OWN_CODE = ("custom_model", "custom_action_dist", "custom_preprocessor")
_MOST_POLICIES = 20
_RAISES = "RLlib raises when it builds the network"


def check_spaces(review: Review) -> None:
    if review.settings.parent or review.algorithm.name not in (*_Q_LEARNING, *_DETERMINISTIC, *_POLICY_GRADIENT, "SAC"):
        return
    for policy_id, settings in default_policies(review.settings):
        observations, actions = map(outline, space_texts(review.settings, policy_id))
        if observations:
            _observations(review, observations)
        if actions:
            _actions(review, actions)
            _options(review, settings, actions)
            _greedy_exploration(review, settings, actions)


def default_policies(top: ReleaseConfig) -> Iterator[tuple[str, ReleaseConfig]]:
    """The policies that surely have RLlib's own network, each with its settings."""
    if top.custom or top.open or top.stack is None or top.changed("env_runner_cls") or top.changed("observation_fn"):
        return
    given = top.changed("rl_module_spec") if top.stack == "new" else None
    modules = module_specs(given.entry.node) if given else {}
    for policy_id, spec in list((top.policies or {}).items())[:_MOST_POLICIES]:
        settings = top.overrides.get(f"multiagent.policies.{policy_id}", top)
        own_class, module = (
            spec_part(spec, 0, "policy_class"),
            (modules or {}).get(f"{policy_id}.", (modules or {}).get("*")),
        )
        if modules is None or (module and not _is_plain(module)) or (own_class and plain(own_class) is not None):
            continue
        if spec and (getattr(spec, "open", True) or _has_unknown_config(spec)):
            continue
        homes = [name for name in ("model", "policy_model_config", "q_model_config") if settings.find(name)]
        scopes = [scope for name in homes for scope in settings.sections(name, settings.model_defaults)]
        if all(scope.value(key) is None for scope in scopes for key in _OWN_CODE):
            yield policy_id, settings


def _is_plain(module: ConfigTable) -> bool:
    return is_default_module(module) and not (module.find("observation_space") or module.find("action_space"))


def _has_unknown_config(spec: ConfigValue) -> bool:
    own = spec_part(spec, 3, "config")
    return (
        own is not None
        and plain(own) is not None
        and (not isinstance(own, ConfigTable) or own.is_object or own.has_defaults)
    )


def _observations(review: Review, space: Outline) -> None:
    settings = review.settings
    if settings.flags != (True, True) or settings.changed("env_to_module_connector"):
        return
    if space.kind != "Box" or space.rank not in (None, 1, 3):
        message = f"The observation is {space}, and the default RLModule encodes only a vector or an image; {_RAISES}."
        fix, edits = connector_fix(review, "FlattenObservations")
        fix += " For an image, give the Box a last axis of channels instead." if space.rank == 2 else ""
        review.add("network", review.anchor("observation_space"), message, fix, edits)


def _actions(review: Review, space: Outline) -> None:
    name, is_new = review.algorithm.name, review.settings.stack == "new"
    is_grid = space.rank is not None and space.rank > 1 and not space.is_whole_numbers
    if name in _Q_LEARNING and space.kind != "Discrete":
        needs, fix = "a Discrete action space", "Use SAC or PPO, or divide the actions into a few choices."
    elif name in _DETERMINISTIC and space.kind != "Box":
        needs, fix = "a Box action space", "Use PPO, or DQN for Discrete actions."
    elif name == "SAC" and space.kind not in ("Box", "Discrete"):
        needs, fix = "a Box or a Discrete action space", "Use PPO, or flatten the actions in a wrapper."
    elif name == "SAC" and space.kind == "Discrete" and is_new and review.release.number <= (2, 48):
        needs, fix = "a Box action space on the new API stack", f"Use DQN or PPO, or {review.how_to_use_old_stack}."
    elif is_grid:
        needs, fix = "a Box action space of one axis", "Flatten the action space, and reshape the action in `step`."
    elif "MultiBinary" in space.leaves:
        needs, fix = "actions other than MultiBinary", "Use MultiDiscrete([2, 2, ...]), which holds the same actions."
    elif is_new and space.is_whole_numbers and name in _POLICY_GRADIENT:
        needs, fix = "a Box action space of floats", "Use MultiDiscrete for whole numbers."
    else:
        return
    review.add("network", review.anchor("action_space"), f"{name} needs {needs}, and this is {space}; {_RAISES}.", fix)


def _greedy_exploration(review: Review, settings: ReleaseConfig, actions: Outline) -> None:
    exploration = settings.section("exploration_config")
    given = exploration.find("type") if actions.kind == "Box" and settings.stack == "old" else None
    if given and exploration.value("type") == "EpsilonGreedy" and settings.value("framework") == "torch":
        message = f"EpsilonGreedy chooses among discrete actions, and the action space is {actions}."
        message += " Under an old torch RLlib fails on that, and under a new one the greedy action is an index."
        review.add("conflict", given, message, "Use GaussianNoise or StochasticSampling.", severity="warning")


def _options(review: Review, settings: ReleaseConfig, actions: Outline) -> None:
    """Settings that are for continuous actions alone."""
    if actions.kind not in ("Discrete", "MultiDiscrete"):
        return
    scopes: list[Section] = review.module_scopes() if settings.reads_model_config else []
    scopes = scopes or settings.sections("model", settings.model_defaults)
    for scope in scopes if review.algorithm.name in _POLICY_GRADIENT else ():
        if (given := scope.find("free_log_std")) and scope.value("free_log_std") is True:
            is_halved = settings.stack == "old" and (actions.size or 0) % 2 == 0
            effect = "half of the logits would not depend on the observation" if is_halved else _RAISES
            message = f"free_log_std is for continuous actions, and the action space is {actions}; {effect}."
            review.add("network", given, message, "Remove it.", review.edit.remove(given.entry))
    exploration = settings.section("exploration_config")
    if (given := exploration.find("type")) and exploration.value("type") == "OrnsteinUhlenbeckNoise":
        message = f"This noise is for continuous actions, and the action space is {actions}; RLlib raises."
        review.add("conflict", given, message, "Use EpsilonGreedy or StochasticSampling.")
