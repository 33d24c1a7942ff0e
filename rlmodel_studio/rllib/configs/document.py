"""Finds the configs in a file or in a live object."""

import re
from dataclasses import replace
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.configs.data_files import read_json, read_yaml
from rlmodel_studio.rllib.configs.live import live_node
from rlmodel_studio.rllib.configs.nodes import (
    MAX_DEPTH,
    MAX_VALUES,
    Config,
    ConfigTable,
    ConfigValue,
    Scalar,
    children,
    is_too_large,
    plain,
    walk,
)
from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.rllib.configs.recognise import ALGORITHM_KEYS, experiments, looks_like_config
from rlmodel_studio.rllib.configs.rules.review import closest
from rlmodel_studio.rllib.configs.script.read import MAX_CONFIGS, Contents, read_script
from rlmodel_studio.rllib.configs.script.values import Reading
from rlmodel_studio.rllib.configs.source import ConfigText
from rlmodel_studio.rllib.releases.tables import algorithm_named, key_history

_TRIAL_FOLDER = re.compile(r"([A-Za-z0-9]+(?:_DDPG)?)_")


class NoConfig(StudioError):
    """A YAML or JSON file holds something other than an RLlib config."""


def read_configs(source: ConfigText) -> list[Config]:
    """The configs in a file, with only what holds however a script is run."""
    return read_contents(Project(source), Reading()).configs


def read_contents(project: Project, reading: Reading) -> Contents:
    """A script may hold no config; any other file without one is refused."""
    source = project.main
    if max(map(source.text.count, ",\n")) > MAX_VALUES:  # Parsing that much would take seconds.
        raise _too_large(source.name)
    try:
        if source.language == "python":
            contents = read_script(project, reading)
            _check_size(source.name, *(config.table for config in contents.configs))
            return contents
        documents = read_yaml(source) if source.language == "yaml" else read_json(source)
        _check_size(source.name, *documents)
    except (RecursionError, MemoryError) as error:
        raise _too_large(source.name) from error
    configs = [config for document in documents for config in _configs_in(document)]
    if not configs:
        raise NoConfig(source.name, "it holds no RLlib config", "Give a file with settings such as `env` and `lr`.")
    folder = source.path and _TRIAL_FOLDER.match(source.path.absolute().parent.name)
    if folder and source.path and source.path.name == "params.json":
        configs[0].algorithm = configs[0].algorithm or algorithm_named(folder[1])
    return Contents(configs[:MAX_CONFIGS])


def live_config(value: Any, algorithm: str | None = None) -> Config:
    try:
        table = live_node(value)
    except RecursionError as error:
        raise _too_large("the config") from error
    if not isinstance(table, ConfigTable):
        raise StudioError(type(value).__name__, "this is not a config", "Give a path, a dict or an AlgorithmConfig.")
    _check_size("the config", table)
    found = [] if table.is_object or looks_like_config(table) else experiments(table)
    return found[0] if found else Config(table, table.algorithm or algorithm_named(algorithm or ""))


def _configs_in(document: ConfigValue) -> list[Config]:
    if not isinstance(document, ConfigTable):
        inner = children(document)
        return [config for item in inner if isinstance(item, ConfigTable) for config in experiments(item)]
    if found := experiments(document):
        return found
    if not looks_like_config(document):
        inside = (node for node in walk(document) if isinstance(node, ConfigTable) and looks_like_config(node))
        if (table := next(inside, None)) and not any(entry.key in key_history() for entry in document.entries):
            return [_config(table)]
        names = [entry.key.partition(".")[0] for entry in document.entries]
        if 2 * sum(bool(name in key_history() or closest(name, key_history())) for name in names[:50]) < len(
            names[:50]
        ):
            return []
    return [_config(document)] if document.entries else []


def _config(table: ConfigTable) -> Config:
    """The config that a table holds.

    People often note the algorithm among the settings, and take it out before RLlib sees them.
    """
    for entry in table.entries:
        is_name = entry.key in ALGORITHM_KEYS and isinstance(entry.node, Scalar)
        if is_name and (algorithm := algorithm_named(str(plain(entry.node)))):
            rest = replace(table, entries=[other for other in table.entries if other is not entry])
            return Config(rest, algorithm, span=entry.node.span)
    return Config(table)


def _check_size(subject: str, *nodes: ConfigValue) -> None:
    if is_too_large(*nodes):
        raise _too_large(subject)


def _too_large(subject: str) -> StudioError:
    cause = f"it is nested more than {MAX_DEPTH} deep, or stands for more than {MAX_VALUES:,} values"
    return StudioError(subject, cause, "Keep bulk data out of the config.")
