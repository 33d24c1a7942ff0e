"""Writes resources/environment_families.json: the spaces of the Atari games and of PettingZoo's, as they make them.

pip install ale-py pettingzoo==1.24.3 pygame 'pymunk<7' rlcard chess scipy
python packaging/make_environment_families.py
"""

import importlib
import inspect
import json
import re
from pathlib import Path

import ale_py
import gymnasium
import numpy as np

OUT = Path(__file__).resolve().parent.parent / "resources" / "environment_families.json"
# Each game, with the earlier versions of it that differ only in rules or rewards.
GAMES = {
    "mpe": "simple_v3:2 simple_adversary_v3:2 simple_crypto_v3:2 simple_push_v3:2 simple_reference_v3:2 "
    "simple_speaker_listener_v4:3 simple_spread_v3:2 simple_tag_v3:2 simple_world_comm_v3:2",
    "sisl": "pursuit_v4:3 waterworld_v4",
    "butterfly": "pistonball_v6:5 cooperative_pong_v5 knights_archers_zombies_v10",
    "classic": "connect_four_v3 tictactoe_v3 rps_v2 leduc_holdem_v4 texas_holdem_v4 chess_v6 go_v5",
}


def text(space):
    """A Box with its widest bounds alone, since bounds do not shape a network."""
    if isinstance(space, gymnasium.spaces.Dict):
        return f"Dict({{{', '.join(f'{key!r}: {text(part)}' for key, part in space.items())}}})"
    if isinstance(space, gymnasium.spaces.Box):
        return f"Box({float(np.min(space.low)):g}, {float(np.max(space.high)):g}, {space.shape}, {space.dtype})"
    return str(space)


def variant(game, arguments):
    env, groups = game.env(**arguments), {}
    for agent in env.possible_agents:
        groups.setdefault((text(env.observation_space(agent)), text(env.action_space(agent))), []).append(agent)
    parameters = inspect.signature(type(env.unwrapped).__init__).parameters.values()
    defaults = {each.name: each.default for each in parameters if isinstance(each.default, int | float | str)}
    agents = [[" ".join(names), *spaces] for spaces, names in groups.items()]
    return {"defaults": defaults, "arguments": arguments, "agents": agents}


def pettingzoo_games():
    found = {}
    for family, names in GAMES.items():
        for name, _, older in (each.partition(":") for each in names.split()):
            game = importlib.import_module(f"pettingzoo.{family}.{name}")
            found[name] = [variant(game, {})]
            for switch in {"continuous_actions", "continuous"} & found[name][0]["defaults"].keys():
                found[name].append(variant(game, {switch: not found[name][0]["defaults"][switch]}))
            if older:
                found[re.sub(r"\d+$", older, name)] = found[name]
    return found


def atari_actions():
    gymnasium.register_envs(ale_py)
    games = sorted(name[4:-3] for name in gymnasium.registry if re.fullmatch(r"ALE/[A-Za-z0-9]+-v5", name))
    return {game: int(gymnasium.make(f"ALE/{game}-v5").action_space.n) for game in games}


if __name__ == "__main__":
    families = {"atari_actions": atari_actions(), "pettingzoo": pettingzoo_games()}
    games = ",\n".join(f"{json.dumps(name)}: {json.dumps(game)}" for name, game in families["pettingzoo"].items())
    atari = json.dumps(families["atari_actions"])
    OUT.write_text(f'{{\n"atari_actions": {atari},\n"pettingzoo": {{\n{games}\n}}\n}}\n', encoding="utf-8")
