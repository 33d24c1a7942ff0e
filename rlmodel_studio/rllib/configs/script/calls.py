"""What calls do: Python's own, the script's functions, and those of RLlib and Tune that make or take a config."""

import ast
import re
from dataclasses import replace

from rlmodel_studio.rllib.configs.nodes import (
    Alternatives,
    Code,
    Config,
    ConfigTable,
    ConfigValue,
    Entry,
    Items,
    Scalar,
    deep_copy,
    options,
    walk,
)
from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.rllib.configs.recognise import experiments, looks_like_config
from rlmodel_studio.rllib.configs.script import values
from rlmodel_studio.rllib.configs.script.libraries import LibraryFlow
from rlmodel_studio.rllib.configs.script.spaces import SPACES
from rlmodel_studio.rllib.configs.script.values import Arguments, Class, Function, Made, Reading, either, elements
from rlmodel_studio.rllib.releases.tables import algorithm_named

_RECORDS = re.compile(r"PolicySpec|(SingleAgent|MultiAgent|Multi)?RLModuleSpec|DefaultModelConfig")
_ALGORITHM_MODULE = re.compile(r"(ray\.rllib\.(algorithms|agents)\.[\w.]*)?")
_TUNE_RUNS = re.compile(r"(ray\.)?tune\.(\w+\.)*(run|Tuner|Experiment)|Tuner")
_RANGES = re.compile(r"q?(log)?(uniform|randint)")
_EXCLUSIVE = ("randint", "lograndint")  # their upper bound is never drawn
_ONLY_LOOKS = re.compile(
    r"print|pp|pprint|pformat|pretty_print|repr|isinstance|hasattr|getattr|type|(safe_)?dumps?|format|write|"
    r"debug|info|warning|error|log|init|log_params|with_parameters"
)
_NOT_SETTERS = re.compile(r"_.*|(get|is|validate)(_.*)?|freeze|serialize|keys|values|items|pop")
_UNRELATED = ("PPO", "DQN", "SAC")  # in no release does the config class of one derive from another's
_UNMISTAKABLE_SETTERS = ("environment", "training", "env_runners", "rollouts", "multi_agent", "rl_module")


class ScriptReader(LibraryFlow):
    """Follows a script, with the calls of Ray's that make and run configs."""

    def __init__(self, project: Project, reading: Reading) -> None:
        super().__init__(project, reading)
        self.configs: list[Config] = []
        self.used: dict[ConfigTable, int] = {}  # how many entries a table had when it was last copied, run or merged
        self.environments: dict[str, ConfigValue] = {}  # by name; "?" for one that cannot be told
        self.custom_models: set[str] = set()

    def imported(self, name: str) -> ConfigValue:
        module, _, last = name.rpartition(".")
        if name.startswith("ray.rllib.") and last.endswith(("DEFAULT_CONFIG", "COMMON_CONFIG")):
            parts = [last.removesuffix("_DEFAULT_CONFIG"), *reversed(module.split("."))]
            algorithm = next(filter(None, map(algorithm_named, parts)), None)
            return self.new_table(ConfigTable(has_defaults=True, algorithm=algorithm))
        if name in values.CONSTANTS:
            return Scalar(values.CONSTANTS[name])
        return Code(name, may_be_data=not re.fullmatch(r"[A-Z][A-Za-z0-9]*[a-z][A-Za-z0-9]*", last))

    def spread(self, table: ConfigTable, more: ConfigValue) -> None:
        super().spread(table, more)
        self._use(more)

    def _use(self, node: ConfigValue) -> None:
        self.used.update({table: len(table.entries) for table in options(node) if isinstance(table, ConfigTable)})

    def call(self, node: ast.Call) -> ConfigValue:
        if not isinstance(node.func, ast.Attribute):
            return self.apply(self.value(node.func), self._arguments(node))
        owner, name = self.value(node.func.value), node.func.attr
        arguments = self._arguments(node)
        if found := self.library_method(owner, name, arguments):
            return found
        if name == "get_default_config":
            return self._new_config(owner)
        if name == "overrides":
            return self.new_table(ConfigTable(arguments.named, arguments.open, maker=name))
        if name in _UNMISTAKABLE_SETTERS and arguments.named and type(owner) in (ConfigValue, Code, Made):
            owner = self.new_table(ConfigTable(open=True, is_object=True, custom=True))
        if isinstance(owner, ConfigTable | Alternatives):
            return either([self._method(table, name, arguments) for table in self.tables_of(owner)] or [ConfigValue()])
        if isinstance(owner, Items):
            return self._list_method(owner, name, arguments)
        if isinstance(owner, Scalar) and isinstance(owner.value, str) and name in ("lower", "upper", "startswith"):
            return values.computed(getattr(owner.value, name), *arguments.nodes)
        if isinstance(owner, Scalar) and isinstance(owner.value, str) and name == "format":
            simple = re.fullmatch(r"([^{}]|\{\d?\})*", owner.value)
            return values.computed(owner.value.format, *arguments.nodes) if simple else ConfigValue()
        if name == "from_dict" and self._is_config_class(owner):
            return self._method(self._new_config(owner), "update_from_dict", arguments)
        callee = self.attribute(owner, name)
        return self.apply(Code(f"?.{name}") if type(callee) is ConfigValue else callee, arguments)

    def _arguments(self, node: ast.Call) -> Arguments:
        arguments, places = Arguments(), self.places.arguments(node)
        for index, argument in enumerate(node.args):
            arguments.open |= isinstance(argument, ast.Starred)
            if not arguments.open:
                arguments.positional.append(Entry(str(index), self.value(argument), places[index]))
        for keyword, place in zip(node.keywords, places[len(node.args) :], strict=True):
            value = self.value(keyword.value)
            if keyword.arg:
                arguments.named.append(Entry(keyword.arg, value, place))
            elif isinstance(value, ConfigTable):
                arguments.named += value.live()
                arguments.open |= value.open
                self._use(value)
            else:
                arguments.open = True
        return arguments

    def apply(self, callee: ConfigValue, arguments: Arguments) -> ConfigValue:
        if isinstance(callee, Function):
            return self.invoke(callee, arguments)
        if self._is_config_class(callee):
            table = self._new_config(callee)
            table.custom |= bool(arguments.positional or arguments.named)
            return table
        if self._algorithm(callee) != (None, True) and isinstance(callee, Code):
            self._run(callee, arguments.get(0, "config") or ConfigTable(), arguments.get(1, "env"))
            return ConfigValue()
        if isinstance(callee, Class):
            return self.instance(callee, arguments)
        if isinstance(callee, Code):
            if result := self.library_call(callee.name, arguments) or self._library(callee.name, arguments):
                return result
            if callee.name.rpartition(".")[2][:1].isupper() and callee.name.startswith(("ray.rllib.", "gym")):
                values.lose_track(*arguments.nodes, *(entry.node for entry in arguments.named))
                return Made(callee.name)
        if not (isinstance(callee, Code) and _ONLY_LOOKS.fullmatch(callee.name.rpartition(".")[2])):
            values.lose_track(*arguments.nodes, *(entry.node for entry in arguments.named))
        return ConfigValue()

    def _library(self, name: str, arguments: Arguments) -> ConfigValue | None:
        module, _, last = name.rpartition(".")
        first = arguments.get(0) or ConfigValue()
        if name in values.BUILTINS and not arguments.named and not arguments.open:
            return values.computed(values.BUILTINS[name], *arguments.nodes)
        if name in ("type", "isinstance") and isinstance(first, ConfigTable) and first.is_object:
            return self._class_test(first, arguments.get(1))
        if name in ("list", "tuple", "set", "frozenset", "sorted"):
            items = elements(first) if arguments.positional else []
            return ConfigValue() if items is None else Items(items)
        if name == "dict" and isinstance(first, Alternatives) and not first.searched:
            more = ConfigTable(arguments.named, arguments.open)
            return either([self._joined(one, more) for one in options(first)])
        if name in ("dict", "collections.OrderedDict"):
            return self._method(self.new_table(ConfigTable()), "update", arguments)
        if name in ("copy.deepcopy", "copy.copy"):
            return either([self._copy(option, deep=last == "deepcopy") for option in options(first)])
        if _RECORDS.fullmatch(last) or (last in SPACES and ("spaces" in module or not module)):
            return self.new_table(ConfigTable(arguments.positional + arguments.named, arguments.open, maker=last))
        if _TUNE_RUNS.fullmatch(name):
            return self._tune(last, arguments)
        if name.startswith(("ray.", "tune.")) or not module:
            return self._ray(last, arguments)
        return None

    def _class_test(self, config: ConfigTable, kind: ConfigValue | None) -> ConfigValue:
        """What `type(config)` gives, or with a class `isinstance(config, kind)`."""
        if config.custom or config.algorithm not in _UNRELATED:
            return ConfigValue()
        if kind is None:
            return Code(f"ray.rllib.algorithms.{config.algorithm}Config")
        algorithm, custom = self._algorithm(kind)
        return Scalar(algorithm == config.algorithm) if algorithm in _UNRELATED and not custom else ConfigValue()

    def _ray(self, name: str, arguments: Arguments) -> ConfigValue | None:
        first, second = arguments.get(0) or ConfigValue(), arguments.get(1) or ConfigValue()
        if name in ("grid_search", "choice"):
            items = elements(arguments.get(0, "values", "categories") or ConfigValue())
            return Alternatives(items) if items else ConfigValue()
        if _RANGES.fullmatch(name):
            low, high = arguments.get(0, "lower") or ConfigValue(), arguments.get(1, "upper") or ConfigValue()
            return Alternatives([low, values.binary(ast.Sub(), high, Scalar(1)) if name in _EXCLUSIVE else high])
        if name in ("get_trainable_cls", "get_trainer_class", "get_algorithm_class", "get_agent_class"):
            known = isinstance(first, Scalar) and algorithm_named(str(first.value))
            return Code(f"ray.rllib.algorithms.{known or 'Algorithm'}")
        if name in ("with_resources", "with_parameters", "function"):
            return first
        if name == "register_env":
            self.environments[_name(arguments.get(0, "name"))] = arguments.get(1, "env_creator") or ConfigValue()
            return ConfigValue()
        if name == "register_custom_model":
            self.custom_models.add(_name(arguments.get(0, "model_name")))
            return ConfigValue()
        if name == "run_experiments" and isinstance(first, ConfigTable):
            self.configs += experiments(deep_copy(first))
            return ConfigValue()
        if name == "merge_dicts" and isinstance(first, ConfigTable) and isinstance(second, ConfigTable):
            return self._merged(self._copy(first, deep=True), second)
        if name == "with_common_config":  # the defaults of a new algorithm, not a config for one
            self._use(first)
            return self.new_table(ConfigTable(open=True, has_defaults=True, custom=True))
        return None

    def _joined(self, *parts: ConfigValue) -> ConfigTable:
        table = self.new_table(ConfigTable())
        for part in parts:
            self.spread(table, part)
        return table

    def _merged(self, base: ConfigValue, more: ConfigTable) -> ConfigValue:
        if isinstance(base, ConfigTable):
            for entry in more.live():
                inner = base.get(entry.key)
                deep = isinstance(inner, ConfigTable) and isinstance(entry.node, ConfigTable)
                node = self._merged(inner, entry.node) if deep else entry.node  # type: ignore[arg-type]
                self.add(base, [replace(entry, node=node)])
            base.open |= more.open
        self._use(more)
        return base

    def _copy(self, node: ConfigValue, deep: bool) -> ConfigValue:
        self._use(node)
        if not isinstance(node, ConfigTable):
            return deep_copy(node)
        return self.new_table(deep_copy(node) if deep else replace(node, entries=list(node.entries)))

    def _algorithm(self, node: ConfigValue) -> tuple[str | None, bool]:
        """The built-in algorithm behind a name or a class, and whether it is, or may be, the user's own."""
        if isinstance(node, Class):
            return next(filter(None, (self._algorithm(base)[0] for base in node.bases)), None), True
        if isinstance(node, Scalar):
            return (algorithm := algorithm_named(str(node.value))), algorithm is None
        if not isinstance(node, Code):
            return None, False
        module, dot, last = node.name.rpartition(".")
        if _ALGORITHM_MODULE.fullmatch(module + dot) and last[:1].isupper():
            algorithm = algorithm_named(last)
            return algorithm, algorithm is None and last not in ("Algorithm", "AlgorithmConfig", "TrainerConfig")
        return None, True

    def _is_config_class(self, node: ConfigValue) -> bool:
        if isinstance(node, Class):
            return any(map(self._is_config_class, node.bases))
        return isinstance(node, Code) and node.name.endswith("Config") and not self._algorithm(node)[1]

    def _new_config(self, of: ConfigValue) -> ConfigTable:
        algorithm, custom = self._algorithm(of)
        return self.new_table(
            ConfigTable(open=custom, is_object=True, algorithm=algorithm, custom=custom, span=of.span)
        )

    def _tune(self, function: str, arguments: Arguments) -> ConfigValue:
        position = 1 if function == "Experiment" else 0  # An Experiment's name comes first.
        trainable = arguments.get(position, "run_or_experiment", "trainable", "run") or ConfigValue()
        space = arguments.get(None, "config", "param_space")
        if isinstance(trainable, Function) and space:
            self.invoke(trainable, Arguments.of(either([self._copy(one, deep=True) for one in options(space)])))
        elif space:
            self._run(trainable, space)
        return ConfigValue()

    def _run(self, trainable: ConfigValue, config: ConfigValue, env: ConfigValue | None = None) -> None:
        algorithm, custom = self._algorithm(trainable)
        for table in options(config):
            if isinstance(table, ConfigTable) and (algorithm or table.is_object or looks_like_config(table)):
                self._use(table)
                copy = deep_copy(table)
                copy.custom |= custom
                copy.entries += [Entry("env", env)] if env else []
                span = trainable.span or table.span
                self.configs.append(Config(copy, table.algorithm or algorithm, span=span, is_chosen_elsewhere=True))

    def _list_method(self, owner: Items, name: str, arguments: Arguments) -> ConfigValue:
        if isinstance(owner, values.Array):
            return owner if name in ("astype", "copy") else ConfigValue()
        if name == "copy":
            return Items(list(owner.items), owner.open)
        if name in ("append", "add", "extend", "update"):
            more = arguments.nodes if name in ("append", "add") else elements(arguments.get(0) or ConfigValue())
            owner.items = owner.items + (more or [])[: values.MAX_ITEMS]
            owner.open |= more is None or not self.is_certain()
        elif name not in ("index", "count"):
            owner.items, owner.open = [], True
        return ConfigValue()

    def _method(self, table: ConfigTable, name: str, arguments: Arguments) -> ConfigValue:
        first = arguments.get(0, "config_dict")
        if name == "copy":
            return self._copy(table, deep=table.is_object)
        if name in ("update", "update_from_dict", "from_dict"):
            for more in ([first] if first else []) + [ConfigTable(arguments.named, arguments.open)]:
                self.spread(table, deep_copy(more) if table.is_object else more)
                self._use(more)
            return table
        if name in ("get", "pop", "setdefault") and first:
            return self._lookup(table, name, first, arguments)
        if table.is_object:
            return self._config_method(table, name, arguments)
        if name in ("keys", "values", "items") and (keys := elements(table)) is not None:
            pairs = [[key, self.item(table, key)] for key in keys]
            return Items([Items(pair) if name == "items" else pair[name == "values"] for pair in pairs])
        return ConfigValue()

    def _lookup(self, table: ConfigTable, name: str, key: ConfigValue, arguments: Arguments) -> ConfigValue:
        absent = isinstance(key, Scalar) and not table.find(str(key.value))
        if absent and values.truth(table) is not None:
            default = arguments.get(1) or Scalar(None)
            if name == "setdefault" and isinstance(key, Scalar):
                self.add(table, [Entry(str(key.value), default)])
            return default
        found = self.item(table, key)
        if name == "pop":
            self.discard(table, key)
        return found

    def _config_method(self, table: ConfigTable, name: str, arguments: Arguments) -> ConfigValue:
        if name in ("build", "build_algo"):
            self._run(ConfigValue(), table, arguments.get(0, "env"))
        elif name == "to_dict":
            copy = self._copy(table, deep=True)
            if isinstance(copy, ConfigTable):
                copy.is_object, copy.has_defaults = False, True
            return copy
        elif not _NOT_SETTERS.fullmatch(name) and not name.startswith("build_"):
            given = arguments.positional + arguments.named
            self.add(table, [replace(entry, way=name, node=self._given(entry.node)) for entry in given])
            table.open |= arguments.open
            return table
        return ConfigValue()

    def _given(self, node: ConfigValue) -> ConfigValue:
        """A setter's argument. A config in it, such as a policy's, is not run by itself, and may be the same one."""
        self._use(node)
        return deep_copy(node) if any(isinstance(part, ConfigTable) and part.is_object for part in walk(node)) else node


def _name(node: ConfigValue | None) -> str:
    return str(node.value) if isinstance(node, Scalar) else "?"
