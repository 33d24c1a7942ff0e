"""One way to reset and step each kind of environment: gym's two APIs, RLlib's MultiAgentEnv and PettingZoo's two."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from ....user_code.worker.messages import Refusal
from .spaces import kinds_of

LONE_AGENT = ""
_NOT_AGENTS = ("__all__", "__common__")
_MOST_WRAPPERS = 100


class Outcome(NamedTuple):
    """What a reset or a step gave, by agent."""

    observations: dict[Any, Any]  # of those who act next
    rewards: dict[Any, Any]
    left: list[Any]  # those whose own episode has ended
    is_last: bool


class Single:
    """An environment with one agent."""

    has_agents = False

    def __init__(self, env: Any) -> None:
        self.env = env

    def reset(self, seed: int) -> Outcome:
        return Outcome({LONE_AGENT: _reset(self.env, seed)}, {}, [], False)

    def step(self, actions: dict[Any, Any]) -> Outcome:
        observation, reward, *ends, _ = _checked_step(self.env.step(actions[LONE_AGENT]))
        is_last = any(ends)
        return Outcome({} if is_last else {LONE_AGENT: observation}, {LONE_AGENT: reward}, [], is_last)

    def spaces(self, agent: Any) -> tuple[Any, Any]:
        """The agent's observation space and action space. Each is None where the environment does not say."""
        return getattr(self.env, "observation_space", None), getattr(self.env, "action_space", None)


class MultiAgent(Single):
    """RLlib's MultiAgentEnv. Whoever gets an observation, and has not ended with it, acts."""

    has_agents = True

    def reset(self, seed: int) -> Outcome:
        return Outcome(_by_agent(_reset(self.env, seed, is_by_agent=True)), {}, [], False)

    def step(self, actions: dict[Any, Any]) -> Outcome:
        observations, rewards, *ends, _ = _checked_step(self.env.step(actions))
        left = [agent for each in ends for agent, has_ended in _by_agent(each).items() if has_ended]
        acting = {agent: each for agent, each in _by_agent(observations).items() if agent not in left}
        is_last = self._is_over(ends)
        return Outcome({} if is_last else acting, _by_agent(rewards), left, is_last)

    def spaces(self, agent: Any) -> tuple[Any, Any]:
        return self._space("observation", agent), self._space("action", agent)

    def _is_over(self, ends: list[Any]) -> bool:
        return any(each.get("__all__") for each in ends)

    def _space(self, kind: str, agent: Any) -> Any:
        """Only one that is given by agent: a lone space is often that of just one of them."""
        inner = getattr(self.env, "unwrapped", self.env)
        whole = getattr(inner, f"{kind}_space", None)
        for by_agent in (getattr(inner, f"{kind}_spaces", None), getattr(whole, "spaces", None)):
            if isinstance(by_agent, Mapping) and agent in by_agent:
                return by_agent[agent]
        return None


class Parallel(MultiAgent):
    """PettingZoo's ParallelEnv, which is over when no agent is left."""

    def spaces(self, agent: Any) -> tuple[Any, Any]:
        if not callable(getattr(self.env, "action_space", None)):  # before PettingZoo 1.12
            return super().spaces(agent)
        return self.env.observation_space(agent), self.env.action_space(agent)

    def _is_over(self, ends: list[Any]) -> bool:
        return not self.env.agents


class InTurns(Parallel):
    """PettingZoo's AECEnv. An agent hears of its rewards when its turn comes, and leaves by an empty step."""

    def reset(self, seed: int) -> Outcome:
        _reset(self.env, seed)
        return self._next_turn()

    def step(self, actions: dict[Any, Any]) -> Outcome:
        self.env.step(actions[self.env.agent_selection])
        return self._next_turn()

    def _next_turn(self) -> Outcome:
        rewards: dict[Any, Any] = {}
        left: list[Any] = []
        while self.env.agents:
            agent = self.env.agent_selection
            observation, rewards[agent], *ends, _ = self.env.last()
            if not any(ends):
                return Outcome({agent: observation}, rewards, left, False)
            left.append(agent)
            self.env.step(None)
        return Outcome({}, rewards, left, True)


def api_of(env: Any) -> Single:
    if not (hasattr(env, "reset") and hasattr(env, "step")):
        cause = f"it gave a {type(env).__name__}, which has no `reset` and `step`"
        raise Refusal(cause, "Name an environment's class, or a function that returns an environment.")
    for layer in layers_of(env):
        for kind, api in (("MultiAgentEnv", MultiAgent), ("ParallelEnv", Parallel), ("AECEnv", InTurns)):
            if kind in kinds_of(layer):
                return api(env)
        if "Wrapper" not in kinds_of(layer):  # it may play a whole game inside, and show one agent's side
            break
    return Single(env)


def layers_of(env: Any) -> list[Any]:
    """The environment and those that it wraps, from the outside in."""
    layers = [env]
    while len(layers) < _MOST_WRAPPERS:
        members = getattr(layers[-1], "__dict__", {})
        inner = next((members[name] for name in ("env", "par_env", "aec_env") if name in members), None)
        if not hasattr(inner, "step"):
            break
        layers.append(inner)
    return layers


def _reset(env: Any, seed: int, is_by_agent: bool = False) -> Any:
    """The first observation. gym's old API takes the seed by a method of its own, and gives no info."""
    if not takes_seed(env):
        if callable(getattr(env, "seed", None)):
            env.seed(seed)
        result = env.reset()
    else:
        result = env.reset(seed=seed)
    has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)
    if has_info and not is_by_agent and _may_be_observation(result, env):
        has_info = False
    return result[0] if has_info else result


def takes_seed(env: Any) -> bool:
    for layer in layers_of(env):
        parameters = inspect.signature(layer.reset).parameters
        if "seed" in parameters:
            return True
        if not any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
            return False
    return not callable(getattr(env, "seed", None))


def _may_be_observation(pair: tuple[Any, Any], env: Any) -> bool:
    """Whether a pair that ends in a dict is the observation of a Tuple space, and not one with its info."""
    parts = getattr(getattr(env, "observation_space", None), "spaces", None)
    if not isinstance(parts, (tuple, list)) or len(parts) != 2 or "Dict" not in kinds_of(parts[1]):
        return False
    return set(pair[1]) == set(parts[1].spaces)


def _checked_step(result: Any) -> Any:
    if not isinstance(result, (tuple, list)) or len(result) not in (4, 5):
        next_step = "Return observation, reward, terminated, truncated and info."
        raise Refusal("its `step` gave neither four nor five results", next_step)
    return result


def _by_agent(values: Any) -> dict[Any, Any]:
    if not isinstance(values, Mapping):
        cause = f"it has several agents, but gave a {type(values).__name__} in place of a dict by agent"
        raise Refusal(cause, "Correct its `reset` or `step`.")
    return {agent: value for agent, value in values.items() if agent not in _NOT_AGENTS}
