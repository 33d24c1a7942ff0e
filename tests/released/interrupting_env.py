"""Registers Interrupting-v0, in which the user presses Ctrl+C."""

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv


class Interrupting(CartPoleEnv):
    def step(self, action):
        raise KeyboardInterrupt


gymnasium.register("Interrupting-v0", Interrupting)
