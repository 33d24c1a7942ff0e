"""What a config comes to in one release: which entry reaches which key, and each key's effective value."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from rlmodel_studio.rllib.configs.nodes import (
    UNKNOWN,
    Config,
    ConfigTable,
    ConfigValue,
    Entry,
    Items,
    Scalar,
    is_known,
    options,
    plain,
)
from rlmodel_studio.rllib.releases.renames import family
from rlmodel_studio.rllib.releases.tables import IGNORED, RAISES, VARIES, Algorithm, Release

Stack = Literal["old", "new"]
NO_KEY, NO_SETTER = "!unknown", "!no setter"
MULTI_AGENT_KEYS = (
    *("policies", "policy_mapping_fn", "policies_to_train", "policy_map_capacity"),
    *("policy_states_are_swappable", "observation_fn", "count_steps_by"),
)
MODULE_FLAG, RUNNER_FLAG = "enable_rl_module_and_learner", "enable_env_runner_and_connector_v2"
# RLlib and Tune add these to a config while it runs, so they are in saved ones.
_BOOKKEEPING = {"class", "algo_class", "_is_frozen", "worker_index", "vector_index", "trial_index", "custom_vector_env"}
# Giving one of these a dict adds to it. Any other setting is replaced.
_MERGED = ("model", "policy_model_config", "q_model_config", "replay_buffer_config", "exploration_config")


@dataclass(frozen=True, eq=False)
class Given:
    """A setting that a config gives, with the entry that gives it."""

    entry: Entry
    name: str  # as written
    path: str  # with the names around it
    key: str  # the key that it sets, or why it sets none


@dataclass(eq=False)
class Section:
    """The keys of one level: the top of a config, or a dict inside it such as `model`."""

    defaults: dict[str, Any]
    given: dict[str, Given] = field(default_factory=dict)
    open: bool = False  # keys that are not given may have been set all the same
    maker: str = ""

    def find(self, name: str) -> Given | None:
        return self.given.get(name)

    def default(self, name: str) -> Any:
        value = self.defaults.get(name)
        return UNKNOWN if value == VARIES else value

    def values(self, name: str) -> list[Any]:
        """Each value that the key takes in some trial; none if that cannot be known."""
        given = self.find(name)
        if given is None:
            found = [UNKNOWN if self.open else self.default(name)]
        elif given.entry.certain and getattr(given.entry.node, "searched", True):
            found = [plain(option) for option in options(given.entry.node)]
        else:
            found = []
        return [value for value in found if is_known(value)]

    def value(self, name: str) -> Any:
        values = self.values(name)
        return values[0] if len(values) == 1 and is_known(plain_of(self.find(name))) else UNKNOWN

    def changed(self, name: str) -> Given | None:
        """The entry, if it gives anything but the default."""
        given = self.find(name)
        return given if given and plain(given.entry.node) != self.default(name) else None

    @property
    def is_dump(self) -> bool:
        """Whether it lists every key, as a saved config does, so that a key's presence shows no intent."""
        return len(self.given) > max(10, 0.6 * len(self.defaults))


def plain_of(given: Given | None) -> Any:
    return plain(given.entry.node) if given else None


class ReleaseConfig(Section):
    """A config as one release reads it."""

    def __init__(
        self,
        config: Config,
        release: Release,
        table: ConfigTable | None = None,
        parent: "ReleaseConfig | None" = None,
        at: str = "",
    ) -> None:
        """Reads a config, or with a parent the overrides of one policy or of evaluation."""
        self.config, self.release, self.parent, self.at = config, release, parent, at
        self.table = table or config.table
        self.custom = config.table.custom or self.table.custom  # the user's own class may read any key
        keys, told = {entry.key for entry in self.table.entries}, None
        if self.is_saved:
            told = release.algorithm_with(keys)
        elif not (parent or config.algorithm or self.custom or self.table.is_object or config.is_chosen_elsewhere):
            told = release.only_algorithm_with(keys)
        self.is_told_by_keys = told is not None and not self.is_saved
        self.algorithm: Algorithm = parent.algorithm if parent else release.algorithm(config.algorithm or told)
        defaults = self.algorithm.defaults
        super().__init__(
            defaults | defaults.get("multiagent", {}), open=self.table.open or bool(parent and parent.open)
        )
        self.strays: list[Given] = []
        self.all_given: dict[str, list[Given]] = {}
        live = set(self.table.live())
        for entry in self.table.entries:
            if entry in live or entry.way != "dict" or self.table.is_object or self.table.has_defaults:
                self._take(entry)
        self.given = {key: givens[-1] for key, givens in self.all_given.items()}

    def _take(self, entry: Entry) -> None:
        name = entry.key
        if entry.by_setter and name.isdigit():
            ordered = self.algorithm.positional.get(entry.way, [])
            if int(name) >= len(ordered):
                return
            name = ordered[int(name)]
        if name in _BOOKKEEPING or name.startswith("__") or name.endswith("prior_exploration_config"):
            return
        if name in self.algorithm.retired and plain(entry.node) == -1:
            return
        if not entry.place and self.table.span and plain(entry.node) == {}:  # the script only looked at a default
            return
        if name == "multiagent" and (entry.way == "dict" or (entry.way == "item" and self.release.strict)):
            self._take_multi_agent(entry)
            return
        path = f"{self.at}{'multiagent.' if entry.way == 'multi_agent' else ''}{name}"
        self._keep(Given(entry, name, path, self._target(entry, name)))

    def _keep(self, given: Given) -> None:
        if not given.key.startswith("!"):
            self.all_given.setdefault(given.key, []).append(given)
        elif plain(given.entry.node) != -1:  # RLlib's own mark for a retired key that is not set
            self.strays.append(given)

    def _take_multi_agent(self, outer: Entry) -> None:
        self._keep(Given(outer, outer.key, self.at + outer.key, outer.key))
        self.open |= not isinstance(outer.node, ConfigTable) or outer.node.open
        known = list(self.algorithm.defaults.get("multiagent", MULTI_AGENT_KEYS))
        if self.release.number < (1, 0):
            known.append("policy_graphs")
        for entry in outer.node.live() if isinstance(outer.node, ConfigTable) else ():
            if entry.key in known or not (entry.key in ("replay_mode", "policy_map_cache") and self._is_saved(outer)):
                entry = entry if outer.certain else replace(entry, certain=False)
                key = entry.key.replace("policy_graphs", "policies") if entry.key in known else NO_KEY
                self._keep(Given(entry, entry.key, f"{self.at}multiagent.{entry.key}", key))

    @staticmethod
    def _is_saved(multiagent: Entry) -> bool:
        return isinstance(multiagent.node, ConfigTable) and len(multiagent.node.entries) >= len(MULTI_AGENT_KEYS)

    def _target(self, entry: Entry, name: str) -> str:
        algorithm = self.algorithm
        if entry.by_setter:
            arguments = algorithm.setters.get(entry.way)
            key = NO_SETTER if arguments is None else arguments.get(name, NO_KEY)
        else:
            way = "attribute" if entry.way == "item" and not self.release.strict else entry.way
            key = algorithm.aliases.get(way, {}).get(name, name if name in algorithm.defaults else NO_KEY)
            if key in (NO_KEY, RAISES) and self.table.maker == "overrides":  # takes a setter's names too
                key = algorithm.key(name) or key
            if self.is_saved and key in (NO_KEY, RAISES):  # `to_dict` renames a few keys on the way out
                key = next((k for k in family(name) if k in algorithm.defaults and k not in algorithm.retired), key)
        if key == "multiagent":
            return name
        retired = algorithm.retired.get(key, key)
        if retired == key and key in algorithm.retired:  # still forwarded, so it stands for its successor
            return algorithm.key(name) or key
        return retired if retired in (RAISES, IGNORED) or not isinstance(self.defaults.get(retired), dict) else key

    @cached_property
    def is_saved(self) -> bool:
        """Whether RLlib wrote this dict from a complete config."""
        listed = sum(entry.way == "dict" for entry in self.table.entries)
        return listed > 0.6 * len(self.release.algorithm("PPO").defaults)

    def key(self, name: str) -> str:
        return self.algorithm.key(name) or name

    def find(self, name: str) -> Given | None:
        return self.given.get(self.key(name)) or (self.parent.find(name) if self.parent else None)

    def default(self, name: str) -> Any:
        return super().default(self.key(name))

    def changed(self, name: str) -> Given | None:
        given = super().changed(name)
        if given and self.default(name) is UNKNOWN:
            defaults = (self.release.algorithm(other).defaults for other in self.release.algorithm_names)
            return None if plain(given.entry.node) in (own.get(given.key, VARIES) for own in defaults) else given
        return given

    def _givens(self, name: str) -> list[Given]:
        givens = (self.parent._givens(name) if self.parent else []) + self.all_given.get(self.key(name), [])
        if not any(self.key(name) == self.key(merged) for merged in _MERGED):
            last = max((index for index, given in enumerate(givens) if given.entry.certain), default=0)
            return givens[last:]
        return givens

    def sections(self, name: str, defaults: dict[str, Any] | None = None) -> list[Section]:
        """A setting that holds a dict. There are several where a search space gives several."""
        if defaults is None:
            default = self.defaults.get(self.key(name))
            defaults = default if isinstance(default, dict) else {}
        givens = self._givens(name)
        scopes = [Section(defaults, open=self.open and not any(given.entry.certain for given in givens))]
        for given in givens:
            variants = options(given.entry.node)[:20]
            scopes = [_extended(scope, given, variant) for scope in scopes[:20] for variant in variants] or scopes
        return scopes

    def section(self, name: str, defaults: dict[str, Any] | None = None) -> Section:
        scopes = self.sections(name, defaults)
        return scopes[0] if len(scopes) == 1 else Section(scopes[0].defaults, open=True)

    @property
    def model_defaults(self) -> dict[str, Any]:
        own = self.defaults.get("model")
        return own if isinstance(own, dict) else self.release.model | {"vf_share_layers": VARIES}

    @property
    def module_defaults(self) -> dict[str, Any]:
        return (self.release.module or self.release.model) | self.algorithm.module

    @property
    def has_model_config(self) -> bool:
        """Whether this release's new stack has its own model settings. At first it read `model`."""
        return self.algorithm.key("model_config") is not None

    def _flag(self, name: str, other: str) -> Any:
        if self.algorithm.key(name) is None:
            return False
        given = self.find(other)
        # In a dict, one of the two flags sets both.
        return self.value(other if not self.find(name) and given and given.entry.way == "dict" else name)

    @cached_property
    def flags(self) -> tuple[Any, Any]:
        """Whether RLModules and Learners are on, and whether EnvRunners and ConnectorV2 are."""
        module, runner = self._flag(MODULE_FLAG, RUNNER_FLAG), self._flag(RUNNER_FLAG, MODULE_FLAG)
        return module, UNKNOWN if self.algorithm.key(RUNNER_FLAG) is None and self.changed("env_runner_cls") else runner

    @property
    def stack(self) -> Stack | None:
        return None if self.flags[0] is UNKNOWN else "new" if self.flags[0] else "old"

    @property
    def likely_stack(self) -> Stack:
        ppo = self.release.algorithm("PPO")
        return self.stack or ("new" if ppo.defaults.get(ppo.key(MODULE_FLAG) or "") else "old")

    @property
    def reads_model_config(self) -> bool:
        return self.likely_stack == "new" and self.has_model_config

    @cached_property
    def policies(self) -> dict[str, ConfigValue | None] | None:
        """Each policy's spec, if it has one; None where the ids cannot be known."""
        given = self.find("policies")
        node = given.entry.node if given else ConfigTable()
        if (given and not given.entry.certain) or (self.open and not given) or getattr(node, "open", False):
            return None
        if isinstance(node, ConfigTable) and not node.maker:
            return {entry.key: entry.node for entry in node.entries} or {"default_policy": None}
        if isinstance(node, Items) and all(isinstance(item, Scalar) for item in node.items):
            return {str(plain(item)): None for item in node.items}
        return None

    @cached_property
    def overrides(self) -> dict[str, "ReleaseConfig"]:
        """The configs inside this one, by their path."""
        found = {"evaluation_config": given.entry.node} if (given := self.given.get("evaluation_config")) else {}
        policies, modules = (self.given.get(key) for key in ("policies", "algorithm_config_overrides_per_module"))
        if policies and isinstance(policies.entry.node, ConfigTable):
            for entry in policies.entry.node.live():
                own, policy_class = spec_part(entry.node, 3, "config"), spec_part(entry.node, 0, "policy_class")
                if isinstance(own, ConfigTable):
                    is_custom = bool(policy_class and plain(policy_class) is not None)
                    found[f"multiagent.policies.{entry.key}"] = replace(own, custom=is_custom)
        if modules and isinstance(modules.entry.node, ConfigTable):
            found |= {f"{modules.name}.{entry.key}": entry.node for entry in modules.entry.node.live()}
        return {
            path: ReleaseConfig(self.config, self.release, table, self, f"{path}.")
            for path, table in found.items()
            if isinstance(table, ConfigTable) and not (self.parent or table.is_object or table.has_defaults)
        }


def spec_part(spec: ConfigValue | None, index: int, name: str) -> ConfigValue | None:
    """A field of a PolicySpec, or of the tuple that stands for one."""
    if isinstance(spec, Items):
        return spec.items[index] if len(spec.items) == 4 else None
    return (spec.get(name) or spec.get(str(index))) if isinstance(spec, ConfigTable) else None


def section_of(table: ConfigTable, path: str, defaults: dict[str, Any]) -> Section:
    return _extended(Section(defaults), Given(Entry(path, table), path, path, path), table)


def _extended(scope: Section, outer: Given, node: ConfigValue) -> Section:
    if not isinstance(node, ConfigTable):
        return Section(scope.defaults, scope.given, scope.open or plain(node) is not None, scope.maker)
    given = dict(scope.given)
    for entry in node.live():
        entry = entry if outer.entry.certain else replace(entry, certain=False)
        given[entry.key] = Given(entry, entry.key, f"{outer.path}.{entry.key}", entry.key)
    return Section(scope.defaults, given, scope.open or node.open, node.maker)
