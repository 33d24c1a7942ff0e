"""The spaces that a config's environment has, as text, where they can be known."""

import re

from rlmodel_studio.rllib.configs.script.read import space_text
from rlmodel_studio.rllib.configs.settings import ReleaseConfig, spec_part

_ATARI = re.compile(r"(?:ale_py:)?ALE/([A-Za-z]+)-v5|([A-Za-z]+)(?:NoFrameskip|Deterministic)-v[04]")
_ATARI_ACTIONS = {
    "Pong": 6,
    "Breakout": 4,
    "BeamRider": 9,
    "Qbert": 6,
    "SpaceInvaders": 6,
    "MsPacman": 9,
    "Seaquest": 18,
}


def space_texts(settings: ReleaseConfig, policy_id: str) -> tuple[str | None, str | None]:
    """The texts of a policy's two spaces.

    From the policy's spec, the config itself, an environment class in the script, or a known environment's name.
    """
    spec = (settings.policies or {}).get(policy_id)
    texts: list[str | None] = []
    for index, key in enumerate(("observation_space", "action_space")):
        given = settings.find(key)
        for node in (spec_part(spec, index + 1, key), given.entry.node if given else None):
            if node and getattr(node, "value", True) is not None:
                texts.append(space_text(node))
                break
        else:
            texts.append(settings.config.spaces[index] or _known(settings, index))
    return texts[0], texts[1]


def _known(settings: ReleaseConfig, index: int) -> str | None:
    env = settings.value("env")
    is_known = isinstance(env, str) and f"env.{env}" not in settings.config.names_read
    return named_spaces(settings, env)[index] if is_known else None


def named_spaces(settings: ReleaseConfig, env: str) -> tuple[str | None, str | None]:
    from rlmodel_studio.spaces.known import known_environments  # loads NumPy, which most checks do without

    if not (atari := _ATARI.fullmatch(env)):
        observations, actions = known_environments().get(env) or (None, None)
        return observations, actions
    model, count = settings.section("model", settings.model_defaults), _ATARI_ACTIONS.get(atari[1] or atari[2])
    side, is_stacked = model.value("dim"), model.value("framestack")
    # Only the old stack wraps Atari games itself, into a stack of grey squares.
    is_wrapped = settings.flags[1] is False and settings.value("preprocessor_pref") == "deepmind"
    is_plain = is_stacked is True and model.value("custom_preprocessor") is None and isinstance(side, int)
    frames = f"Box(0, 255, ({side}, {side}, 4), uint8)" if is_wrapped and is_plain else None
    return frames, f"Discrete({count})" if count and not settings.changed("env_config") else None
