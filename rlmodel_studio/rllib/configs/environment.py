"""The spaces that a config's environment has, as text, where they can be known."""

from typing import Any

from rlmodel_studio.rllib.configs.families import ATARI_SCREEN, Texts, gym_spaces, is_atari_screen
from rlmodel_studio.rllib.configs.nodes import UNKNOWN, plain
from rlmodel_studio.rllib.configs.script.spaces import space_text
from rlmodel_studio.rllib.configs.settings import ReleaseConfig, spec_part


def space_texts(settings: ReleaseConfig, policy_id: str) -> Texts:
    """The texts of a policy's two spaces.

    From the user, the policy's spec, the config itself, the environment's code, or a known environment's name.
    """
    told, spec = settings.config.given, (settings.policies or {}).get(policy_id)
    of_environment = named_spaces(settings, told.name) if told.name else _environment_spaces(settings, policy_id)
    texts = list(of_environment)
    for index, key in enumerate(("observation_space", "action_space")) if not told.name else ():
        given = settings.find(key)
        for node in (spec_part(spec, index + 1, key), given.entry.node if given else None):
            if node and getattr(node, "value", True) is not None:
                texts[index] = space_text(node)
                break
    return told.observation_space or texts[0], told.action_space or texts[1]


def _environment_spaces(settings: ReleaseConfig, policy_id: str) -> Texts:
    facts, env = settings.config.environment, settings.value("env")
    if facts.agents:  # which agents a policy plays is told by its id alone
        played = [spaces for agent, spaces in facts.agents.items() if agent == policy_id] or facts.agents.values()
        observations, actions = ({spaces[index] for spaces in played} for index in (0, 1))
        return observations.pop() if len(observations) == 1 else None, actions.pop() if len(actions) == 1 else None
    if facts.is_registered:
        return _as_rllib_wraps(settings, facts.spaces) if facts.is_atari else facts.spaces
    if not isinstance(env, str) or f"env.{env}" in settings.config.names_read:
        return None, None
    given = settings.find("env_config")
    arguments = plain(given.entry.node) if given else {}
    return named_spaces(settings, env, arguments if isinstance(arguments, dict) else {"**": UNKNOWN})


def named_spaces(settings: ReleaseConfig, env: str, arguments: dict[str, Any] | None = None) -> Texts:
    spaces = gym_spaces(env, arguments or {})
    return _as_rllib_wraps(settings, spaces) if is_atari_screen(env) else spaces


def _as_rllib_wraps(settings: ReleaseConfig, spaces: Texts) -> Texts:
    """The spaces of an Atari game. The old stack itself turns its screen into a stack of grey squares."""
    model = settings.sections("model", settings.model_defaults)[0]
    side, is_stacked = model.value("dim"), model.value("framestack")
    is_wrapped = settings.flags[1] is False and settings.value("preprocessor_pref") == "deepmind"
    is_plain = model.value("custom_preprocessor") is None and isinstance(side, int) and is_stacked is not UNKNOWN
    if spaces[0] != ATARI_SCREEN or settings.flags[1] is True:
        return None if is_wrapped else spaces[0], spaces[1]
    return (
        f"Box(0, 255, ({side}, {side}, {4 if is_stacked else 1}), uint8)" if is_wrapped and is_plain else None,
        spaces[1],
    )
