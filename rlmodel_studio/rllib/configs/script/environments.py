"""The environments that a script makes from a library: gymnasium's, PettingZoo's, and their common wrappers."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from rlmodel_studio.rllib.configs.families import Texts, gym_spaces, is_atari_screen, pettingzoo_spaces
from rlmodel_studio.rllib.configs.nodes import UNKNOWN, Code, ConfigValue, Items, Scalar, plain
from rlmodel_studio.rllib.configs.outline import outline
from rlmodel_studio.rllib.configs.script.values import Arguments

_GAME = re.compile(r"(?:pettingzoo\.\w+|mpe2)\.(\w+_v\d+)\.(?:env|parallel_env|raw_env)")
_WRAPPING_LIBRARY = re.compile(r"(gym|gymnasium|supersuit|pettingzoo|ray\.rllib)\.")
_KEEPS_SPACES = re.compile(
    r"TimeLimit|RecordEpisodeStatistics|RecordVideo|Monitor|OrderEnforcing(Wrapper)?|(Normalize|Clip|Transform)Reward"
    r"|NormalizeObservation|ClipAction|RescaleAction|(MultiAgent)?EnvCompatibility|(Parallel)?PettingZooEnv"
    r"|aec_to_parallel|parallel_to_aec|(black_death|clip_reward|frame_skip|normalize_obs|sticky_actions)_v\d"
    r"|(NoopReset|MaxAndSkip|EpisodicLife|FireReset|ClipReward|Monitor)Env"
)


@dataclass(eq=False)
class Environment(ConfigValue):
    """An environment from a library."""

    spaces: Texts = (None, None)
    agents: dict[str, Texts] = field(default_factory=dict)
    is_atari: bool = False

    def attribute(self, name: str) -> ConfigValue:
        if name in ("observation_space", "action_space") and (text := self.spaces[name == "action_space"]):
            return Code(text)
        if name == "possible_agents" and self.agents:
            return Items([Scalar(agent) for agent in self.agents])
        return ConfigValue()

    def call(self, method: str, arguments: Arguments) -> ConfigValue:
        """PettingZoo gives an agent's space by a method."""
        spaces = self.agents.get(str(plain(arguments.get(0, "agent") or ConfigValue())))
        is_space = method in ("observation_space", "action_space")
        return Code(text) if spaces and is_space and (text := spaces[method == "action_space"]) else ConfigValue()


def keywords(arguments: Arguments) -> dict[str, Any]:
    found = {entry.key: plain(entry.node) for entry in arguments.named if entry.key != "id"}
    return found | ({"**": UNKNOWN} if arguments.open else {})


def gym_environment(name: str, arguments: dict[str, Any]) -> Environment:
    return Environment(gym_spaces(name, arguments), is_atari=is_atari_screen(name))


def environment_call(name: str, arguments: Arguments) -> ConfigValue | None:
    """A PettingZoo game, or a wrapper whose effect on the spaces is known."""
    if game := _GAME.fullmatch(name):
        return Environment(agents=pettingzoo_spaces(game[1], keywords(arguments)))
    inner, last = arguments.get(0, "env"), name.rpartition(".")[2]
    if inner is None or not _WRAPPING_LIBRARY.match(name):
        return None
    if _KEEPS_SPACES.fullmatch(last):
        return inner
    if not isinstance(inner, Environment):
        return None
    agents = {agent: (_wrapped(name, seen, arguments), acts) for agent, (seen, acts) in inner.agents.items()}
    spaces = _wrapped(name, inner.spaces[0], arguments), inner.spaces[1]
    return replace(inner, spaces=spaces, agents=agents) if spaces[0] or any(s for s, _ in agents.values()) else None


def _wrapped(name: str, text: str | None, arguments: Arguments) -> str | None:
    """The observation space behind a wrapper of images."""

    def given(index: int, *names: str, default: Any = UNKNOWN) -> Any:
        return plain(node) if (node := arguments.get(index, *names)) else default

    image, wrapper = outline(text), name.rpartition(".")[2]
    if image is None or image.shape is None or len(image.shape) not in (2, 3):
        return None
    height, width, channels = (*image.shape, 1)[:3]
    shape: tuple[Any, ...] = (UNKNOWN,)
    if wrapper == "wrap_atari_for_new_api_stack":
        shape = (*[given(1, "dim", default=64)] * 2, given(3, "framestack", default=None) or 1)
    elif wrapper == "WarpFrame":
        shape = (*[given(1, "dim")] * 2, 1)
    elif wrapper.startswith("resize_v"):
        shape = (given(2, "y_size"), given(1, "x_size"), *image.shape[2:])
    elif wrapper.startswith("color_reduction_v"):
        shape = (height, width)
    elif wrapper.startswith("dtype_v"):
        shape = image.shape
    elif wrapper.startswith("frame_stack_v") or (wrapper == "FrameStack" and "rllib" in name):
        count = given(1, "stack_size", "k", default=4)
        shape = (height, width, channels * count if isinstance(count, int) else UNKNOWN)
    return f"Box([...], [...], {shape}, float32)" if all(type(size) is int for size in shape) else None
