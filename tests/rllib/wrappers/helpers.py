"""A small world to wrap, and a real policy that is made to take any space, so that no case needs a checkpoint."""

from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import rlmodel_studio as studio
from rlmodel_studio.policy.encoding import Encode
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.policy.stored_spaces import stored_space
from rlmodel_studio.rllib.environments.chain import Chain
from rlmodel_studio.rllib.environments.worker.apis import Single
from rlmodel_studio.rllib.environments.worker.spaces import described
from rlmodel_studio.rllib.environments.worker.wrapper_chain import played
from rlmodel_studio.rllib.wrappers.fold import folded

FAULTS = Path(__file__).parents[2] / "faults"
OVEN, PONG = FAULTS / "env-fold-stack-rescale", FAULTS / "env-atari-frames"
OVEN_ENV = f"{OVEN / 'oven.py'}:make_env"
UNIT = spaces.Box(0, 1, (2,))  # the oven policy's actions
VECTOR, IMAGE = spaces.Box(-4, 6, (3,)), spaces.Box(0, 255, (10, 14, 3), np.uint8)
NESTED = spaces.Dict(
    [("z", VECTOR), ("gear", spaces.Discrete(3, start=1)), ("a", spaces.Tuple([spaces.MultiDiscrete([2, 3]), UNIT]))]
)


class World(gym.Env):
    """Gives random observations, and keeps each of them and each action."""

    def __init__(self, observations=VECTOR, actions=UNIT):
        self.observation_space, self.action_space = observations, actions
        self.goal = np.float32(1)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.given, self.taken = [self.observation_space.sample()], []
        return self.given[-1], {}

    def step(self, action):
        self.taken.append(action)
        self.given.append(self.observation_space.sample())
        return self.given[-1], 1.0, False, False, {}


@dataclass(frozen=True)
class Mix:
    """Turns any observation into the oven policy's nine numbers, each of which depends on all of it."""

    def apply(self, seen, past):
        x = Encode(from_start=True).apply(seen, past).values[()]
        scale = 100 if any(each.dtype == np.uint8 for each in seen.values.values()) else 1
        matrix = np.random.default_rng(0).normal(size=(x.width, 9)) / np.sqrt(x.width) / scale
        return Observed.of(x @ x.tracer.constant(matrix.astype(np.float32)))


def policy_for(env):
    oven = studio.open(OVEN / "checkpoint").policy()
    return oven.with_step_before(Mix(), stored_space(described(env.observation_space)))


def fold(env):
    found = played(Single(env))
    return folded(policy_for(env), Chain(found["base"], found["links"], found.get("seen")))


def behind_real_wrappers(env, steps=9):
    """What the world gave and got while the policy, as it was, played behind the wrappers."""
    agent, (observation, _) = policy_for(env).agent(), env.reset(seed=77)
    for _ in range(steps):
        observation = env.step(agent.act(observation))[0]
    return env.unwrapped.given[:-1], env.unwrapped.taken
