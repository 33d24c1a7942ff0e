"""The single trials of a search, as configs of their own."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from rlmodel_studio.rllib.configs.nodes import (
    Alternatives,
    Config,
    ConfigTable,
    ConfigValue,
    Items,
    is_known,
    plain,
    walk,
)

MOST_TRIALS = 24
Choices = dict[ConfigValue, ConfigValue]  # a value for each of some search spaces


def first_trial(config: Config) -> Config:
    return _with(config, {search: search.options[0] for search in _searches(config)})


def trials(config: Config) -> Iterator[tuple[Config, list[str]]]:
    """Configs that each fix some values of the search, with those values as `key=value`.

    All combinations if they are few, and else one value at a time. Searches over fractions decide nothing here.
    """
    names = {search: name for search, name in _searches(config).items() if not all(map(_is_fraction, search.options))}
    choices: Iterator[Choices]
    if math.prod(len(search.options) for search in names) <= MOST_TRIALS:
        choices = (dict(zip(names, values, strict=True)) for values in itertools.product(*(s.options for s in names)))
    else:
        words_first = sorted(names, key=lambda search: type(plain(search.options[0])) is int)
        choices = ({search: option} for search in words_first for option in search.options)
    for chosen in itertools.islice(choices if names else (), MOST_TRIALS):
        values = ((names[search], plain(chosen[search])) for search in names if search in chosen)
        yield _with(config, chosen), [f"{name}={value!r}" for name, value in values if is_known(value)]


def _is_fraction(node: ConfigValue) -> bool:
    return isinstance(plain(node), float)


def _searches(config: Config) -> dict[Alternatives, str]:
    """Each search space that is the value of a key, with that key."""
    entries = (entry for node in walk(config.table) if isinstance(node, ConfigTable) for entry in node.entries)
    return {
        entry.node: "env" if entry.way == "environment" and entry.key == "0" else entry.key
        for entry in entries
        if isinstance(entry.node, Alternatives) and entry.node.searched and entry.node.options
    }


def _with(config: Config, choices: Choices) -> Config:
    def chosen(node: ConfigValue) -> ConfigValue:
        node = choices.get(node, node)
        if isinstance(node, Items):
            return replace(node, items=[chosen(item) for item in node.items])
        return table(node) if isinstance(node, ConfigTable) else node

    def table(node: ConfigTable) -> ConfigTable:
        return replace(node, entries=[replace(entry, node=chosen(entry.node)) for entry in node.entries])

    return replace(config, table=table(config.table)) if choices else config
