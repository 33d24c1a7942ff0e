"""A user's own connector, which appends the squares of an observation."""

import gymnasium as gym
import numpy as np
from ray.rllib.connectors.env_to_module.observation_preprocessor import SingleAgentObservationPreprocessor


class WithSquares(SingleAgentObservationPreprocessor):
    def recompute_output_observation_space(self, input_observation_space, input_action_space):
        return gym.spaces.Box(-np.inf, np.inf, (2 * input_observation_space.shape[0],), np.float32)

    def preprocess(self, observation, episode):
        return np.concatenate([observation, observation**2])
