"""The spaces of the common families of environments, by name."""

import json
import re
from functools import cache
from typing import Any

from rlmodel_studio.bundled import resource
from rlmodel_studio.rllib.configs.nodes import UNKNOWN

Texts = tuple[str | None, str | None]  # of an observation space and an action space

ATARI_SCREEN = "Box(0, 255, (210, 160, 3), uint8)"
_ATARI = re.compile(r"(?:ale_py:)?(?:ALE/)?([A-Za-z0-9]+?)(-ram)?(?:NoFrameskip|Deterministic)?-v[045]")
_ALL_ATARI_ACTIONS = 18
# Arguments of an environment that leave its spaces as they are.
_HARMLESS = re.compile(
    r"render\w*|max_episode_steps|max_cycles|disable_env_checker|autoreset|apply_api_compatibility|frameskip"
    r"|repeat_action_probability|max_num_frames_per_episode|is_slippery|g|gravity|enable_wind|\w+_power|hardcore"
    r"|\w+_(weight|reward|penalty|ratio)|\w+_noise_scale|terminate_when_unhealthy|sutton_barto_reward|natural|sab"
)


@cache
def known_environments() -> dict[str, list[str]]:
    """The text of the observation and action space, by environment id."""
    groups = json.loads(resource("environments.json").read_text(encoding="utf-8"))
    return {name: spaces for names, spaces in groups.items() for name in names.split()}


@cache
def _families() -> dict[str, Any]:
    families: dict[str, Any] = json.loads(resource("environment_families.json").read_text(encoding="utf-8"))
    return families


def is_atari_screen(name: str) -> bool:
    game = _ATARI.fullmatch(name)
    return bool(game and game[1] in _families()["atari_actions"] and not game[2])


def gym_spaces(name: str, arguments: dict[str, Any]) -> Texts:
    """The spaces of `gym.make(name, **arguments)`."""
    arguments = {key: value for key, value in arguments.items() if not _HARMLESS.fullmatch(key)}
    if (game := _ATARI.fullmatch(name)) and game[1] in _families()["atari_actions"]:
        is_full, seen = arguments.get("full_action_space", False), arguments.get("obs_type", game[2] or "rgb")
        count = _ALL_ATARI_ACTIONS if is_full else _families()["atari_actions"][game[1]]
        screens = {"rgb": ATARI_SCREEN, "ram": "Box(0, 255, (128,), uint8)"}
        return screens.get(str(seen).lstrip("-")), None if is_full is UNKNOWN else f"Discrete({count})"
    if name.startswith("LunarLander-") and isinstance(arguments.get("continuous"), bool):
        name = name.replace("-", "Continuous-") if arguments.pop("continuous") else name
    observations, actions = known_environments().get(name, (None, None)) if not arguments else (None, None)
    return observations, actions


def pettingzoo_spaces(name: str, arguments: dict[str, Any]) -> dict[str, Texts]:
    """Each agent's spaces in a PettingZoo game such as `simple_spread_v3`. Empty if they are not known."""
    for variant in _families()["pettingzoo"].get(name, ()):
        given = {key: value for key, value in arguments.items() if not _HARMLESS.fullmatch(key)}
        if variant["defaults"] | given == variant["defaults"] | variant["arguments"]:
            return {agent: (seen, acts) for agents, seen, acts in variant["agents"] for agent in agents.split()}
    return {}
