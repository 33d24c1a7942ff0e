"""Loads the tables that packaging/make_release_table.py generates from the real releases."""

import json
import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from rlmodel_studio.bundled import resource
from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.releases.renames import family

# What giving a name a value does, where it does not simply set a key.
RAISES, IGNORED = "!raises", "!ignored"
VARIES = "<depends on the algorithm>"
_LAST_PATCH_TABLE = 6
_MAIN_ALGORITHMS = ("PPO", "APPO", "IMPALA", "DQN", "SAC")
# Where several setters take a key, the others only forward it to these, with a warning.
_HOME_SETTERS = ("env_runners", "learners", "api_stack", "rl_module", "fault_tolerance")


@dataclass(frozen=True, eq=False)
class Algorithm:
    """One algorithm's config in one release. With no name, it accepts whatever any of the algorithms does."""

    name: str | None
    defaults: dict[str, Any]  # by the key under which the release stores each setting
    setters: dict[str, dict[str, str] | None]  # method -> argument -> key; None for a method that only raises
    positional: dict[str, list[str]]
    types: dict[str, list[str]]
    aliases: dict[str, dict[str, str]]  # for the ways "dict" and "attribute": name -> key
    retired: dict[str, str]  # keys that are kept only to be refused, dropped or forwarded
    module: dict[str, Any]  # where its default RLModule differs from DefaultModelConfig

    def key(self, name: str) -> str | None:
        """This release's key for the setting that has, or once had, `name`."""
        return next((key for key in (name, *family(name)) if key in self.defaults and key not in self.retired), None)

    def spelling(self, key: str, way: str) -> str:
        """What to write for `key` in a dict or as an attribute."""
        if key.strip("_") == key and key not in ("framework_str", "callbacks_class"):
            return key
        return next((name for name, target in self.aliases[way].items() if target == key), key)

    def setter(self, key: str) -> tuple[str, str] | None:
        """The method and the argument that set `key`."""
        found = [
            (argument.strip("_") != key.strip("_"), method not in _HOME_SETTERS, method, argument)
            for method, arguments in self.setters.items()
            for argument, target in (arguments or {}).items()
            if target == key
        ]
        return min(found)[2:] if found else None


class Release:
    """The keys, defaults and algorithms of one Ray release."""

    def __init__(self, table: dict[str, Any]) -> None:
        self.name: str = table["name"]
        self.number = _number(self.name)
        self.made_from: str = table["made_from"]  # the very release
        self.strict: bool = table["strict"]  # an unknown key raises; later it is stored and never read
        self.unread: list[str] = table["unread"]
        self.model: dict[str, Any] = table["model"]
        self.module: dict[str, Any] | None = table["model_config"]  # DefaultModelConfig, where there is one
        self.torch_activations: list[str] | None = table["torch_activations"]
        self.image_sizes: list[list[int]] = table["image_sizes"]  # those with default conv filters
        self.explorations: dict[str, list[str]] = table["explorations"]
        self.buffers: dict[str, list[str]] = table["buffers"]
        self.config_classes: dict[str, str] = table["config_classes"]
        self._common, self._own = table["common"], table["algorithms"]
        self._algorithms: dict[str, Algorithm] = {}

    @property
    def algorithm_names(self) -> list[str]:
        return list(self._own)

    def algorithm(self, name: str | None) -> Algorithm:
        if name is None or name not in self._own:
            return self._any_algorithm
        if name not in self._algorithms:
            self._algorithms[name] = _algorithm(name, _merged(self._common, self._own[name]))
        return self._algorithms[name]

    def algorithm_with(self, keys: set[str]) -> str:
        """The algorithm whose keys are most like those of a complete saved config."""
        ranked: list[str] = sorted(self._own, key=lambda name: name not in _MAIN_ALGORITHMS)
        return min(ranked, key=lambda name: len(keys ^ self.algorithm(name).defaults.keys()))

    def only_algorithm_with(self, keys: set[str]) -> str | None:
        """The one main algorithm that has all of these keys, as far as any algorithm has them."""
        known = {key for key in keys if self._any_algorithm.key(key)}
        fitting = [name for name in _MAIN_ALGORITHMS if name in self._own and all(map(self.algorithm(name).key, known))]
        return fitting[0] if len(fitting) == 1 else None

    def never_read_by(self, algorithm: str | None) -> list[str]:
        """The keys that an algorithm accepts, and that only the code of other algorithms reads."""
        unread: list[str] = _load("source_facts")["unread"].get(self.name, {}).get(algorithm, [])
        return unread

    @cached_property
    def _any_algorithm(self) -> Algorithm:
        table = self._common
        for name in sorted(self._own, key=lambda name: name in _MAIN_ALGORITHMS):
            table = _merged(table, self._own[name])
        main = [self.algorithm(name) for name in _MAIN_ALGORITHMS]
        defaults = {
            key: value if all(one.defaults.get(key, VARIES) == value for one in main) else VARIES
            for key, value in table["defaults"].items()
        }
        live = {key for own in self._own.values() for key in own["defaults"] if own["defaults"][key] != -1}
        retired = {key: result for key, result in table["retired"].items() if key not in live}
        return _algorithm(
            None, table | {"defaults": defaults, "retired": retired, "module": {"vf_share_layers": VARIES}}
        )


def _algorithm(name: str | None, table: dict[str, Any]) -> Algorithm:
    aliases = {way: table[way] for way in ("dict", "attribute")}
    parts = {part: table.get(part, {}) for part in ("defaults", "setters", "positional", "types", "retired", "module")}
    return Algorithm(name, aliases=aliases, **parts)


def _merged(base: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in more.items()
    }


def _number(version: str) -> tuple[int, int]:
    found = re.fullmatch(r"(?:ray\W*|v)?(\d{1,3})\.(\d{1,3})(?:\.\w+)*", version.strip(), re.IGNORECASE)
    if not found:
        raise StudioError(repr(version[:40]), "this is not a Ray release", "Give one such as 2.9 or 1.13.0.")
    return int(found[1]), int(found[2])


@cache
def _load(name: str) -> dict[str, Any]:
    table: dict[str, Any] = json.loads(resource("releases", f"{name}.json").read_text(encoding="utf-8"))
    return table


@cache
def _release(name: str) -> Release:
    return Release(_load(name))


def release_names() -> list[str]:
    """The releases that have a table, oldest first."""
    return list(_load("index")["releases"])


def full_version(version: str) -> tuple[int, int, int]:
    """A release's three numbers. Patch releases differ in their keys only in 0.8, where 0.8 itself stands for 0.8.6."""
    number, patch = _number(version), re.search(r"\d\.\d+\.(\d{1,3})", version)
    return *number, min(int(patch[1]) if patch else _LAST_PATCH_TABLE, _LAST_PATCH_TABLE) if number == (0, 8) else 0


def has_table(version: str) -> bool:
    return full_version(version) in map(full_version, release_names())


def _names_near(version: str) -> list[str]:
    wanted = full_version(version)
    before = [name for name in release_names() if full_version(name) <= wanted][-1:]
    after = [name for name in release_names() if full_version(name) >= wanted][:1]
    return sorted({*before, *after}, key=lambda name: (_distance(full_version(name), wanted), full_version(name)))


def releases_near(version: str) -> list[Release]:
    """The release's own table, or else the one before and the one after it, the nearer first."""
    return [_release(name) for name in _names_near(version)]


def _distance(one: tuple[int, int, int], other: tuple[int, int, int]) -> int:
    return abs((one[0] - other[0]) * 1000 + (one[1] - other[1]) * 10 + one[2] - other[2])


def releases_with_module(module: str, among: list[str]) -> list[str]:
    """Those of these releases that have a module such as `ray.rllib.agents.ppo`; all, if that is not recorded."""
    span = _load("source_facts")["modules"].get(module.removeprefix("ray.rllib."))
    if span is None:
        return among
    first, last = map(full_version, span)
    return [name for name in among if first <= full_version(_names_near(name)[0]) <= last]


def installed_release() -> str | None:
    from importlib import metadata  # slow to import, and not needed when a release is chosen

    try:
        return metadata.version("ray")
    except metadata.PackageNotFoundError:
        return None


def key_history() -> dict[str, list[str]]:
    """Every key of any release, with the first and the last table that has it."""
    history: dict[str, list[str]] = _load("index")["keys"]
    return history


def algorithm_history() -> dict[str, list[str]]:
    history: dict[str, list[str]] = _load("index")["algorithms"]
    return history


def algorithm_named(text: str) -> str | None:
    """The registered name behind a spelling such as `ppo`, `ImpalaTrainer` or `ApexDQNConfig`."""

    def bare(name: str) -> str:
        return re.sub(r"[-_]|(config|trainer|agent)$", "", name.lower()).replace("apexdqn", "apex")

    return next((name for name in algorithm_history() if bare(name) == bare(text)), None)
