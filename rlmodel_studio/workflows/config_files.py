"""Opens and saves the text of a config. Unlike `config_editing`, it is quick to import."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.rllib.configs.kinds import LANGUAGES, Language
from rlmodel_studio.rllib.configs.source import ConfigText as ConfigText
from rlmodel_studio.rllib.configs.source import read_source, write_source
from rlmodel_studio.rllib.releases.tables import algorithm_history, release_names
from rlmodel_studio.spaces.text import parse_space

SUFFIXES = tuple(LANGUAGES)


class TypedEnvironment(NamedTuple):
    """What the user has typed about the environment, which wins over the config. Any part may be empty."""

    name: str = ""
    observation_space: str = ""
    action_space: str = ""

    def answers(self) -> Answers:
        observations = parse_space(self.observation_space) if self.observation_space else None
        actions = parse_space(self.action_space) if self.action_space else None
        return Answers(observations, actions, env=self.name or None)


def language_of(path: Path) -> Language | None:
    return LANGUAGES.get(path.suffix.lower())


def known_releases() -> list[str]:
    """The Ray releases that a config can be checked for, newest first."""
    return list(reversed(release_names()))


def known_algorithms() -> list[str]:
    return sorted(algorithm_history())


def open_config(path: Path) -> ConfigText:
    return read_source(path.absolute())


def on_disk(config: ConfigText) -> ConfigText | None:
    """The config as its file is now, if it has one that can be read."""
    try:
        return read_source(config.path) if config.path else None
    except StudioError:
        return None


def save_config(config: ConfigText, path: Path) -> ConfigText:
    """Writes the text in one step, and returns it as the text of that file."""
    write_source(config, path)
    return replace(config, path=path)
