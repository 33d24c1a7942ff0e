"""An environment that runs in a process of its own: the user's file or module, or an id in their Python."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from rlmodel_studio.environments.choice import EnvChoice, config_text
from rlmodel_studio.environments.game import LONE_AGENT, About, Game, Spaces, Turn, without_frames
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.policy.stored_spaces import stored_space
from rlmodel_studio.rllib.checkpoints.plain import Opaque
from rlmodel_studio.rllib.environments.process import EnvProcess

_UNSAVED = "$unsaved"  # as the worker has it
_PRINTED_OBJECT = re.compile(r"<class '(.+)'>|<function (\w+) at 0x\w+>|<.+ at 0x\w+>")  # in params.json


@dataclass(frozen=True, kw_only=True)
class Hosted:
    """What the worker needs to find and make an environment."""

    choice: EnvChoice
    config: dict[str, Any]
    notes: tuple[str, ...] = ()
    framework: str = "torch"  # of the policy; the code may import it through RLlib
    trained: str | None = None  # the name of the checkpoint's own environment
    mapping: str | None = None  # the name of its policy_mapping_fn
    horizon: int | None = None  # the length at which RLlib's sampler ended an episode
    atari: dict[str, Any] | None = None  # how RLlib would wrap it, if it is a game
    emulator: str | None = None  # the package that registers a game's id
    folder: str | None = None  # where a module is looked for, after `search_path`
    search_path: tuple[str, ...] = ()
    statistics: list[dict[str, Any]] | None = None  # of each NormalizeObservation, if a callback saved them
    held: tuple[str, ...] = ()  # the wrappers to take off, because the export that plays holds them

    @property
    def subject(self) -> str:
        choice = self.choice
        return choice.code.path or ":".join(filter(None, (choice.module, choice.name)))

    @contextmanager
    def open(self, render: bool = False) -> Iterator[Game]:
        with self.loaded() as process:
            made = process.ask("make", render)
            try:
                yield _Game(process, self._about(made), made, self.horizon)
            finally:
                process.close_environment()

    @contextmanager
    def loaded(self) -> Iterator[EnvProcess]:
        """The worker, once it has run the user's code."""
        code = self.choice.code
        request = {
            "path": code.path,
            "source": code.source,
            "module": self.choice.module,
            "chosen": self.choice.name,
            "trained": self.trained,
            "config": _marked(self.config),
            "mapping": self.mapping,
            "atari": self.atari,
            "emulator": self.emulator,
            "statistics": self.statistics,
            "held": list(self.held),
            "folder": self.folder,
            "search_path": list(self.search_path),
        }
        with EnvProcess.started(code, self.framework, self.subject) as process:
            process.ask("load", request)
            yield process

    def _about(self, made: dict[str, Any]) -> About:
        notes = list(self.notes)
        if self.config and not made["took_config"]:
            notes = [f"{made['name']} takes no arguments, so it did not get the env_config {config_text(self.config)}."]
        if made["is_wrapped"]:
            notes.append("It ran behind RLlib's Atari wrappers, which resize with OpenCV.")
        if made["has_lives"]:
            notes.append("An episode is a whole game, with all its lives and its unclipped score.")
        if made["has_statistics"]:
            notes.append("Its NormalizeObservation had the statistics that were saved with the checkpoint.")
        elif made["normalizes"]:
            notes.append(
                "The statistics of its NormalizeObservation are in no checkpoint, and start anew here. "
                "The policy sees other numbers than in training, and each episode depends on those before."
            )
        if self.horizon:
            notes.append(f"An episode ends after at most {self.horizon:,} steps, which is the checkpoint's horizon.")
        if made["absent"]:
            notes.append(f"The code imports what is not installed, and did not use it: {', '.join(made['absent'])}.")
        name = f"{self.choice.code.name}:{made['name']}" if self.choice.code.path else made["name"]
        config = self.config if made["took_config"] else {}
        return About(name, config, tuple(notes), made["has_agents"], made["fps"], self.horizon or made["step_limit"])


def _marked(value: Any) -> Any:
    """The config, with a mark in place of each value that is only a description of an object."""
    if isinstance(value, str) and (printed := _PRINTED_OBJECT.fullmatch(value)):
        return {_UNSAVED: printed[1] or printed[2] or value}
    if isinstance(value, Opaque):
        return {_UNSAVED: str(value)}
    if isinstance(value, dict):
        return {key: _marked(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_marked(item) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return value


class _Game:
    """The worker behind the `Game` protocol."""

    def __init__(self, process: EnvProcess, about: About, made: dict[str, Any], horizon: int | None) -> None:
        self._process, self.about, self._horizon = process, about, horizon
        self._draws: bool = made["draws"]
        self._spaces = {} if about.has_agents else {LONE_AGENT: _read_spaces(made["spaces"])}
        self._steps = 0

    def reset(self, seed: int) -> Turn:
        self._steps = 0
        return Turn(**self._process.ask("reset", seed))

    def step(self, actions: dict[str, Any]) -> Turn:
        turn = Turn(**self._process.ask("step", actions))
        self._steps += 1
        return replace(turn, is_last=True) if self._steps == self._horizon else turn

    def spaces(self, agent: str) -> Spaces:
        if agent not in self._spaces:
            self._spaces[agent] = _read_spaces(self._process.ask("seat", agent))
        return self._spaces[agent]

    def policy_of(self, agent: str) -> str | None:
        name: str | None = self._process.ask("policy", agent)
        return name

    def action_mask(self) -> Array | None:
        mask: Array | None = self._process.ask("mask")
        return mask

    def frame(self) -> Array | None:
        frame: Array | str | None = self._process.ask("frame") if self._draws else None
        if isinstance(frame, str):
            self._draws, self.about = False, without_frames(self.about, frame)
            return None
        return frame


def _read_spaces(described: dict[str, Any]) -> Spaces:
    return stored_space(described["observations"]), stored_space(described["actions"])
