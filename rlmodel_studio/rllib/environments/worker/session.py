"""One environment, and the answer to each kind of request for it."""

from __future__ import annotations

import inspect
import random
import sys
import types
from typing import Any

import numpy as np

from ....user_code.worker.absent import Absences, AbsentUsed
from ....user_code.worker.messages import Refusal
from . import atari, drawing
from .apis import LONE_AGENT, Outcome, api_of, layers_of
from .finding import Code
from .making import make, with_objects
from .ray_watch import RayWatch
from .spaces import described, kinds_of
from .wrapper_kinds import use_statistics, without


class Session:
    """Each public method answers the request of its name."""

    def __init__(self) -> None:
        self.absences = Absences()
        self._agents: dict[str, Any] = {}  # those of this episode, by their ids as text

    def load(self, request: dict[str, Any]) -> None:
        """Runs the user's code."""
        self._request, self._is_file = request, bool(request["path"])
        watch = RayWatch()
        watch.start()
        if self._is_file:
            self.absences.watch_imports()
            _seed_libraries(0)
        self._code = Code(request, watch.registered)
        self.absences.is_strict = True

    def make(self, render: bool) -> dict[str, Any]:
        request = self._request
        found = self._code.environment(request["chosen"], request["trained"])
        env, name, took_config = make(found, with_objects(request["config"], self._code.names), render)
        if request["held"]:
            env = without(env, request["held"])
        is_wrapped = atari.needs_wrappers(env, request["atari"])
        if is_wrapped:
            env = atari.with_wrappers(env, request["atari"])
        has_lives = atari.lives_wrapper(env) is not None
        self._api = atari.WholeGames(env) if has_lives else api_of(env)
        self._mapping = self._code.mapping(request["mapping"]) if self._api.has_agents else None
        return {
            "name": name,
            "took_config": took_config,
            "has_agents": self._api.has_agents,
            "spaces": None if self._api.has_agents else self._spaces(LONE_AGENT),
            "is_wrapped": is_wrapped,
            "has_lives": has_lives,
            "normalizes": any("NormalizeObservation" in kinds_of(layer) for layer in layers_of(env)),
            "has_statistics": use_statistics(env, request["statistics"]),
            "draws": render and drawing.ask_for_frames(env),
            "fps": drawing.frames_per_second(env),
            "step_limit": getattr(getattr(env, "spec", None), "max_episode_steps", None),
            "absent": self.absences.names,
        }

    def reset(self, seed: int) -> dict[str, Any]:
        self._seed, self._agents = seed, {}
        if self._is_file:
            _seed_libraries(seed)
        return self._turn(self._api.reset(seed))

    def step(self, actions: dict[str, Any]) -> dict[str, Any]:
        if self._is_file:
            actions = _with_numpy_integers(actions)
        return self._turn(self._api.step({self._agents[name]: action for name, action in actions.items()}))

    def seat(self, name: str) -> dict[str, Any]:
        """An agent's spaces."""
        return self._spaces(self._agents[name])

    def policy(self, name: str) -> str | None:
        """The id that the user's mapping gives for an agent in this episode."""
        if self._mapping is None:
            return None
        # A mapping for self-play lets the episode's id decide who begins.
        episode = types.SimpleNamespace(id_=str(self._seed), episode_id=self._seed)
        parameters = list(inspect.signature(self._mapping).parameters.values())
        count = sum(each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in parameters)
        required = sum(each.default is each.empty for each in parameters[:count])
        takes_episode = count > 1 and "episode" in parameters[1].name
        arguments = (self._agents[name], episode, None)[: max(required, 2 if takes_episode else 1)]
        return str(self._mapping(*arguments))

    def mask(self, _: None) -> Any:
        """What the outermost `action_masks()` gives, as sb3-contrib asks for it."""
        owner = next((each for each in layers_of(self._api.env) if "action_masks" in dir(each)), None)
        return None if owner is None else np.asarray(owner.action_masks())

    def frame(self, _: None) -> Any:
        """The frame, or the reason why there is none."""
        try:
            return drawing.frame_of(self._api.env)
        except (Exception, AbsentUsed) as error:
            return f"{error.args[0]} is not installed" if isinstance(error, AbsentUsed) else repr(error)[:300]

    def wrappers(self, records: bool) -> dict[str, Any]:
        """The chain of wrappers around the environment that was made."""
        from .wrapper_chain import listed, played

        return played(self._api) if records else listed(self._api.env)

    def record(self, request: dict[str, Any]) -> dict[str, Any]:
        """An episode under RLlib, which makes the environment and wraps a game by itself."""
        from .recording import record

        found = self._code.environment(self._request["chosen"], self._request["trained"])
        config = with_objects(self._request["config"], self._code.names)
        _seed_libraries(request["seed"])
        return record(lambda: make(found, config, False)[0], dict(request, statistics=self._request["statistics"]))

    def close(self, _: None) -> None:
        if hasattr(self._api.env, "close"):
            self._api.env.close()

    def _spaces(self, agent: Any) -> dict[str, Any]:
        observations, actions = self._api.spaces(agent)
        return {"observations": described(observations), "actions": described(actions)}

    def _turn(self, outcome: Outcome) -> dict[str, Any]:
        self._agents.update({str(agent): agent for agent in (*outcome.observations, *outcome.rewards)})
        return {
            "observations": {str(agent): each for agent, each in outcome.observations.items()},
            "rewards": {str(agent): _number(reward) for agent, reward in outcome.rewards.items()},
            "left": [str(agent) for agent in outcome.left],
            "is_last": bool(outcome.is_last),
        }


def _seed_libraries(seed: int) -> None:
    """Many environments draw from these global generators, and ignore the seed of `reset`."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].random.default_generator.manual_seed(seed)


def _with_numpy_integers(action: Any) -> Any:
    """RLlib gives a discrete action as a NumPy integer, and code may call its methods."""
    if isinstance(action, dict):
        return {key: _with_numpy_integers(part) for key, part in action.items()}
    if isinstance(action, tuple):
        return tuple(_with_numpy_integers(part) for part in action)
    return np.int64(action) if isinstance(action, int) else action


def _number(reward: Any) -> float:
    try:
        return float(reward.item() if hasattr(reward, "item") else reward)
    except (TypeError, ValueError):
        raise Refusal(f"it gave the reward {str(reward)[:80]}, which is not one number", "Correct `step`.") from None
