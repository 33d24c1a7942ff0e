"""Atari as RLlib plays it: behind its own wrappers, and scored by whole games."""

from __future__ import annotations

import importlib
import inspect
from typing import Any

from ....user_code.worker.messages import Refusal
from .apis import LONE_AGENT, Outcome, Single, layers_of
from .spaces import kinds_of

_REAL_ENDS = ("was_real_terminated", "was_real_done")  # what RLlib's EpisodicLifeEnv calls it, from and before Ray 2.3


def needs_wrappers(env: Any, settings: dict[str, Any] | None) -> bool:
    """Whether this is a game whose screens the old API stack would have preprocessed."""
    if settings is None or not hasattr(getattr(env, "unwrapped", None), "ale"):
        return False
    shape = tuple(env.observation_space.shape or ())
    return len(shape) == 3 and shape != settings["policy_shape"]


def with_wrappers(env: Any, settings: dict[str, Any]) -> Any:
    try:
        importlib.import_module("cv2")
    except ImportError:
        cause = "RLlib's Atari wrappers need OpenCV, which is not installed"
        next_step = ("Run `pip install opencv-python-headless`, or give ", "<python>", ", an interpreter that has it.")
        raise Refusal(cause, *next_step) from None
    try:
        wrap = importlib.import_module("ray.rllib.env.wrappers.atari_wrappers").wrap_deepmind
    except ModuleNotFoundError:  # before Ray 1.2
        wrap = importlib.import_module("ray.rllib.env.atari_wrappers").wrap_deepmind
    options = {"dim": settings["side"], "framestack": settings["stacks"]}
    if "noframeskip" in inspect.signature(wrap).parameters:  # earlier releases go by the id
        options["noframeskip"] = settings["skips"]
    return wrap(env, **options)


def lives_wrapper(env: Any) -> Any:
    """The wrapper that makes an episode of each life, if the environment has RLlib's."""
    found = (layer for layer in layers_of(env) if "EpisodicLifeEnv" in kinds_of(layer))
    return next((layer for layer in found if any(name in vars(layer) for name in _REAL_ENDS)), None)


def end_game(lives: Any) -> None:
    """Makes that wrapper's next reset a real one. It would go on with a game that was cut short, and drop the seed."""
    vars(lives).update({name: True for name in _REAL_ENDS if name in vars(lives)})


class WholeGames(Single):
    """A game with all its lives as one episode, with the game's own score. The policy starts anew at each life."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._lives = lives_wrapper(env)
        self._score, self._is_over = 0.0, False
        self._step_game = self._lives.env.step
        self._lives.env.step = self._scored_step  # the wrappers take steps of their own as they reset

    def reset(self, seed: int) -> Outcome:
        end_game(self._lives)
        self._score, self._is_over = 0.0, False
        return super().reset(seed)

    def step(self, actions: dict[Any, Any]) -> Outcome:
        lives = self.env.unwrapped.ale.lives()
        outcome = super().step(actions)
        has_lost_life = outcome.is_last and not self._is_over and self.env.unwrapped.ale.lives() < lives
        if has_lost_life:
            result = self.env.reset()
            observation = result[0] if isinstance(result, tuple) else result
            outcome = Outcome({} if self._is_over else {LONE_AGENT: observation}, {}, [LONE_AGENT], self._is_over)
        score, self._score = self._score, 0.0
        return outcome._replace(rewards={LONE_AGENT: score})

    def _scored_step(self, action: Any) -> Any:
        result = self._step_game(action)
        if not self._is_over:
            self._score += float(result[1])
            self._is_over = any(result[2:-1])
        return result
