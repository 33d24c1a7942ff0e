"""Environments for a random recipe. They give random observations, and note what arrives at `step`."""

import copy
import types
from collections import OrderedDict

import numpy as np
from old_stack_envs import RAY, gym, leaves, spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv

STEPS = 16
# `episodes` holds each agent's rows of the first episode that began while `recording`.
TAPE = types.SimpleNamespace(recording=False, episodes={})


def make_space(recipe):
    kind = recipe["kind"]
    if kind == "box":
        low, high = (np.full(recipe["shape"], recipe[key], recipe["dtype"]) for key in ("low", "high"))
        return spaces.Box(low, high, dtype=np.dtype(recipe["dtype"]))
    if kind == "discrete":
        return spaces.Discrete(recipe["n"], **({"start": recipe["start"]} if recipe["start"] else {}))
    if kind == "multi_discrete":
        return spaces.MultiDiscrete(recipe["nvec"])
    if kind == "multi_binary":
        return spaces.MultiBinary(recipe["n"])
    parts = [make_space(part) for part in recipe["parts"]]
    return spaces.Tuple(parts) if kind == "tuple" else spaces.Dict(OrderedDict(zip(recipe["keys"], parts)))


def draw(space, rng, dict_type):
    if isinstance(space, spaces.Tuple):
        return tuple(draw(part, rng, dict_type) for part in space.spaces)
    if isinstance(space, spaces.Dict):
        items = [(key, draw(part, rng, dict_type)) for key, part in space.spaces.items()]
        return dict(items) if dict_type == "plain" else OrderedDict(items[::-1] if dict_type == "reversed" else items)
    if isinstance(space, spaces.Discrete):
        return int(rng.randint(space.n) + getattr(space, "start", 0))
    if isinstance(space, spaces.MultiBinary):
        return rng.randint(2, size=space.shape).astype(space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        return np.array([rng.randint(n) for n in space.nvec], space.dtype)
    if np.isinf(space.high).any():
        index = np.arange(int(np.prod(space.shape))).reshape(space.shape)
        return rng.normal(1.0 - index / 2, 0.3 + index / 2).astype(space.dtype)
    return np.asarray(rng.uniform(space.low, space.high)).astype(space.dtype)


def as_arrays(space, action):
    """Some releases give a MultiDiscrete action as a list."""
    if isinstance(space, spaces.Tuple):
        return tuple(map(as_arrays, space.spaces, action))
    if isinstance(space, spaces.Dict):
        return {key: as_arrays(space[key], part) for key, part in action.items()}
    return np.array(action)


class Agent:
    def __init__(self, name, recipe):
        about = recipe["agents"][name]
        self.name, self.dict_type = name, recipe["dict_type"]
        self.observation_space = make_space(about["observation_space"])
        self.action_space = make_space(about["action_space"])
        self.rng = np.random.RandomState(len(name))

    def observe(self):
        self.observation = draw(self.observation_space, self.rng, self.dict_type)
        return copy.deepcopy(self.observation)

    def reset(self):
        self.rows, self.reward = [], 0.0
        if TAPE.recording and not TAPE.episodes.get(self.name):
            TAPE.episodes[self.name] = self.rows
        return self.observe()

    def step(self, action):
        row = dict(leaves("obs", self.observation) + leaves("action", as_arrays(self.action_space, action)))
        self.rows.append({**row, "prev_reward": np.float32(self.reward)})
        self.reward = float(np.float32(self.rng.normal()))
        return self.observe(), self.reward, len(self.rows) >= STEPS


class OneAgentEnv(gym.Env):
    def __init__(self, recipe):
        self.agent = Agent("agent", recipe)
        self.observation_space, self.action_space = self.agent.observation_space, self.agent.action_space

    def reset(self, *, seed=None, options=None):
        return (self.agent.reset(), {}) if RAY >= (2, 3) else self.agent.reset()

    def step(self, action):
        observation, reward, done = self.agent.step(action)
        return (observation, reward, done, False, {}) if RAY >= (2, 3) else (observation, reward, done, {})


class TeamEnv(MultiAgentEnv):
    def __init__(self, recipe):
        self.team = {name: Agent(name, recipe) for name in recipe["agents"]}
        if recipe["stack"] == "new":
            self.observation_space = spaces.Dict({name: agent.observation_space for name, agent in self.team.items()})
            self.action_space = spaces.Dict({name: agent.action_space for name, agent in self.team.items()})
            self._obs_space_in_preferred_format = self._action_space_in_preferred_format = True
        if RAY >= (2, 38):
            self.agents, self.possible_agents = list(self.team), list(self.team)
            self.observation_spaces = {name: agent.observation_space for name, agent in self.team.items()}
            self.action_spaces = {name: agent.action_space for name, agent in self.team.items()}
        else:
            self._agent_ids = set(self.team)
        super().__init__()

    def reset(self, *, seed=None, options=None):
        observations = {name: agent.reset() for name, agent in self.team.items()}
        return (observations, {}) if RAY >= (2, 3) else observations

    def step(self, actions):
        results = {name: self.team[name].step(action) for name, action in actions.items()}
        observations, rewards, dones = ({name: result[i] for name, result in results.items()} for i in range(3))
        dones["__all__"] = all(dones.values())
        if RAY >= (2, 3):
            return observations, rewards, dones, {"__all__": False}, {}
        return observations, rewards, dones, {}


def make_env(recipe):
    return OneAgentEnv(recipe) if len(recipe["agents"]) == 1 else TeamEnv(recipe)


def record(recipe, sample):
    """Calls `sample` until every agent has played a whole new episode, and gives the arrays of each."""
    TAPE.recording = True
    while any(len(TAPE.episodes.get(name, ())) < STEPS for name in recipe["agents"]):
        sample()
    return {
        name: {key: np.stack([row[key] for row in rows]) for key in rows[0]} for name, rows in TAPE.episodes.items()
    }


def noise_for(value, rng):
    """Large enough that no bias is zero, that actions vary, and that some leave their bounds."""
    inputs = max(np.size(value) // min(np.shape(value)), 1) if np.ndim(value) > 1 and np.size(value) else 9
    return np.asarray(rng.normal(0, 1.2 / np.sqrt(inputs), np.shape(value)), np.asarray(value).dtype)
