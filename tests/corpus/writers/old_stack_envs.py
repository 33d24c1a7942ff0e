"""Synthetic environments of any spaces for the old-stack writers. They note what passes through them."""

import copy
import itertools
import types

import numpy as np
import ray
from ray.rllib.env.multi_agent_env import MultiAgentEnv

RAY = tuple(int(part) for part in ray.__version__.split(".")[:2])
gym = __import__("gymnasium" if RAY >= (2, 3) else "gym")
spaces = gym.spaces
EPISODE_LENGTH = 20
DEFAULT = "default_policy"
SEEDS = itertools.count(1)
# By policy id: `outputs` is the policy's latest answer, and `episodes` the first episode that began while
# recording, as (observation, action, reward, outputs) for each step.
TAPE = types.SimpleNamespace(recording=False, outlier=False, outputs={}, episodes={})


def box(low, high, shape=None, dtype=np.float32):
    if shape is None:
        return spaces.Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)
    return spaces.Box(low, high, shape, dtype)


def draw(space, rng):
    if isinstance(space, spaces.Tuple):
        return tuple(draw(part, rng) for part in space.spaces)
    if isinstance(space, spaces.Dict):
        mask = "action_mask"
        result = {key: draw(part, rng) for key, part in space.spaces.items()}
        if mask in result:
            result[mask] = result[mask].round()
            result[mask][rng.randint(len(result[mask]))] = 1
        return result
    if isinstance(space, spaces.Discrete):
        return int(rng.randint(space.n) + getattr(space, "start", 0))
    if isinstance(space, spaces.MultiBinary):
        return rng.randint(2, size=space.shape).astype(space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        return np.array([rng.randint(n) for n in space.nvec], space.dtype)
    if np.isinf(space.high).any():  # every feature gets its own mean and scale, so that a filter matters
        index = np.arange(int(np.prod(space.shape))).reshape(space.shape)
        return rng.normal(3.0 * index - 4.0, 0.05 * 3.0**index).astype(space.dtype)
    return rng.uniform(space.low, space.high).astype(space.dtype)


def leaves(name, value):
    if isinstance(value, dict):
        return [leaf for key in value for leaf in leaves(f"{name}_{key}", value[key])]
    if isinstance(value, (tuple, list)):
        return [leaf for i, part in enumerate(value) for leaf in leaves(f"{name}_{i}", part)]
    return [(name, np.array(value))]


class Player:
    """One agent's side of a synthetic episode: random observations, a reward that depends on the action."""

    def __init__(self, observation_space, policy_id):
        self.space, self.policy_id, self.log = observation_space, policy_id, []
        self.rng = np.random.RandomState(0 if TAPE.recording else next(SEEDS))
        self.obs = draw(self.space, self.rng)
        if TAPE.recording:
            TAPE.episodes.setdefault(policy_id, self.log)

    def step(self, action):
        total = sum(float(np.sum(leaf)) for _, leaf in leaves("a", action))
        reward = float(np.float32(np.sin(total) + self.rng.normal(0, 0.7)))
        self.log.append((self.obs, copy.deepcopy(action), reward, TAPE.outputs.get(self.policy_id)))
        self.obs = draw(self.space, self.rng)
        if TAPE.outlier and len(self.log) == 7:
            self.obs[0] += 0.8  # 16 standard deviations
        return self.obs, reward, len(self.log) >= EPISODE_LENGTH


class Synthetic(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        self.player = Player(self.observation_space, DEFAULT)
        return (self.player.obs, {}) if RAY >= (2, 3) else self.player.obs

    def step(self, action):
        obs, reward, done = self.player.step(action)
        return (obs, reward, done, False, {}) if RAY >= (2, 3) else (obs, reward, done, {})


class SyntheticTeam(MultiAgentEnv):
    """One agent per policy; agent `x` is played by policy `policy_x`."""

    def __init__(self, by_policy):
        super().__init__()
        self.by_agent = {pid[len("policy_") :]: pair for pid, pair in by_policy.items()}
        self._agent_ids = set(self.by_agent)

    def reset(self, *, seed=None, options=None):
        self.players = {agent: Player(pair[0], "policy_" + agent) for agent, pair in self.by_agent.items()}
        obs = {agent: player.obs for agent, player in self.players.items()}
        return (obs, {}) if RAY >= (2, 3) else obs

    def step(self, actions):
        results = {agent: self.players[agent].step(action) for agent, action in actions.items()}
        obs, rewards, dones = ({agent: r[i] for agent, r in results.items()} for i in range(3))
        dones["__all__"] = all(dones.values())
        return (obs, rewards, dones, {"__all__": False}, {}) if RAY >= (2, 3) else (obs, rewards, dones, {})
