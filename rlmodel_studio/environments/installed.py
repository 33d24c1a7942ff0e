"""An environment that gymnasium has under an id. It runs in the caller's own process."""

import os
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.environments.game import LONE_AGENT, About, Game, Spaces, Turn, without_frames
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.spaces.from_gym import as_space

# Frames are drawn in memory, so pygame needs neither a screen nor a sound card.
HEADLESS = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}


@dataclass(frozen=True)
class Installed:
    """A gymnasium environment's id, with the arguments to make it."""

    id: str
    options: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @contextmanager
    def open(self, render: bool = False) -> Iterator[Game]:
        options = {key: value for key, value in self.options.items() if key != "render_mode"}
        env = _make(self.id, options, render)
        try:
            fps, limit = env.metadata.get("render_fps"), env.spec.max_episode_steps
            yield InstalledGame(env, About(env.spec.id, options, self.notes, fps=fps, step_limit=limit))
        finally:
            env.close()


def _make(env_id: str, options: dict[str, Any], render: bool) -> Any:
    """A retired version gives way to the current one."""
    import gymnasium

    def make(**rendering: str) -> Any:
        try:
            return gymnasium.make(env_id, disable_env_checker=True, **options, **rendering)
        except gymnasium.error.DeprecatedEnv:
            return gymnasium.make(env_id.rpartition("-v")[0], disable_env_checker=True, **options, **rendering)

    try:
        with warnings.catch_warnings(action="ignore"):
            env = make()
            if render and "rgb_array" in env.metadata.get("render_modes", ()):
                env.close()
                os.environ.update(HEADLESS)
                env = make(render_mode="rgb_array")
    except Exception as error:  # An environment's constructor may raise anything.
        advice = (
            *("Give the file that defines it, or `my_module:MyEnv-v0` if a module registers it, with ", remedies.ENV),
            *(". If another interpreter has it, give ", remedies.PYTHON, "."),
        )
        raise StudioError(env_id, f"gymnasium cannot make this environment ({error})", advice) from error
    return env


class InstalledGame:
    """A gymnasium environment behind the `Game` protocol."""

    def __init__(self, env: Any, about: About) -> None:
        self.env, self.about = env, about
        self._draws = env.render_mode == "rgb_array"

    def reset(self, seed: int) -> Turn:
        try:
            return Turn({LONE_AGENT: self.env.reset(seed=seed)[0]})
        except (Exception, SystemExit) as error:
            raise self._failure("resetting", error) from error

    def step(self, actions: dict[str, Any]) -> Turn:
        try:
            observation, reward, terminated, truncated, _ = self.env.step(actions[LONE_AGENT])
            return Turn({LONE_AGENT: observation}, {LONE_AGENT: float(reward)}, [], bool(terminated or truncated))
        except (Exception, SystemExit) as error:
            raise self._failure("taking a step", error) from error

    def spaces(self, agent: str) -> Spaces:
        return as_space(self.env.observation_space), as_space(self.env.action_space)

    def policy_of(self, agent: str) -> None:
        return None

    def action_mask(self) -> Array | None:
        try:
            ask = self.env.get_wrapper_attr("action_masks")
        except AttributeError:
            return None
        try:
            return np.asarray(ask())
        except Exception as error:
            raise self._failure("asking for the action mask", error) from error

    def frame(self) -> Array | None:
        try:
            return self.env.render() if self._draws else None
        except Exception as error:
            self._draws, self.about = False, without_frames(self.about, self._failure("drawing", error).cause)
            return None

    def _failure(self, stage: str, error: BaseException) -> StudioError:
        frames = traceback.format_tb(error.__traceback__)[1:]
        lines = "".join([*frames, *traceback.format_exception_only(error)]).rstrip()
        message = str(error).strip().partition("\n")[0][:300]
        cause = f"{type(error).__name__} while {stage}: {message}".rstrip(": ")
        return StudioError(self.about.name, cause, f"Correct the environment, or its config.\n\n{lines}")
