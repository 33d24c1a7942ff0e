"""Builds a policy whose weights are one vector and whose algorithm is not named: the vector's length must tell it."""

from collections.abc import Callable
from dataclasses import replace

from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.refusals import Misfit, Unsupported
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.checkpoints.policy_state import FLAT_VECTOR

# One for each layout of the vector. A2C has that of A3C, and APEX that of DQN.
_LAYOUTS = ("PPO", "A3C", "PG", "DQN")
# RLlib refused a key that the algorithm lacks, so one of these in the user's config rules out the others.
_KEYS_OF_DQN = {"hiddens", "dueling", "double_q", "num_atoms", "noisy"}


def of_any_algorithm(stored: RllibPolicy, build: Callable[[RllibPolicy], Policy]) -> Policy:
    if stored.algorithm or FLAT_VECTOR not in stored.tensors:
        return build(stored)
    algorithms = ("DQN",) if stored.config.keys() & _KEYS_OF_DQN else _LAYOUTS
    errors = []
    for algorithm in algorithms:
        try:
            return build(replace(stored, algorithm=algorithm)).with_provenance(algorithm=None)
        except Unsupported as error:
            errors.append(error)
    if isinstance(errors[0], Misfit):
        raise Misfit(f"{errors[0]} for {algorithms[0]}. Nothing names its algorithm (tried: {', '.join(algorithms)})")
    raise errors[0]
