"""The configs in a script."""

import ast
import re
import sys
from dataclasses import dataclass, field
from functools import lru_cache

from rlmodel_studio.rllib.configs.nodes import Config, ConfigTable, ConfigValue, Scalar, deep_copy, walk
from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.rllib.configs.recognise import experiments, looks_like_config
from rlmodel_studio.rllib.configs.script.calls import ScriptReader
from rlmodel_studio.rllib.configs.script.env_spaces import environment_facts
from rlmodel_studio.rllib.configs.script.values import Arguments, Class, Function, Instance, Reading

MAX_CONFIGS = 100
_CONFIG_NAME = re.compile(r"config|cfg|conf\b", re.IGNORECASE)
# Importing one of these registers no model, and no environment under a name like gymnasium's own.
_REGISTER_NOTHING = {"ray", "gym", "gymnasium", "numpy", "torch", "tensorflow", "pandas", "matplotlib", "yaml", "tqdm"}


@dataclass(frozen=True)
class Contents:
    """What one reading of a file finds."""

    configs: list[Config]
    defaults: frozenset[str] = frozenset()  # the arguments and environment variables whose defaults were taken
    conditions: dict[str, int] = field(default_factory=dict)  # that could not be decided, with their offsets


def read_script(project: Project, reading: Reading) -> Contents:
    reader = ScriptReader(project, reading)
    reader.run(project.tree.body)
    is_run = bool(reader.configs)
    conditions = dict(reader.conditions)
    _visit_uncalled_functions(reader)
    conditions = conditions if is_run else dict(reader.conditions)
    configs = (reader.configs + _never_run(reader))[:MAX_CONFIGS]
    names_read = frozenset[str]().union(*map(_names_read, project.trees), _registered(reader)) if configs else None
    for config in configs:
        for table in walk(config.table):
            if isinstance(table, ConfigTable) and isinstance(mapping := table.get("policy_mapping_fn"), Function):
                mapping.results = _constant_results(reader, mapping)
        earlier = set(reader.conditions)
        config.environment, config.names_read = environment_facts(reader, config), names_read or frozenset()
        if not all(config.environment.spaces) or reading.other_arms is not None:
            conditions |= {text: at for text, at in reader.conditions.items() if text not in earlier}
    return Contents(configs, frozenset(reader.defaults_taken), conditions)


def _registered(reader: ScriptReader) -> set[str]:
    """The names of the environments and models that the script registers. "?" stands for any other."""
    names = {"script"} | {f"env.{name}" for name in (*reader.environments, *reader.gym_environments)}
    names |= {f"model.{name}" for name in reader.custom_models}
    if reader.outside_imports - _REGISTER_NOTHING - sys.stdlib_module_names or not reader.configs:
        names |= {"env.?", "model.?"}
    return names


def _visit_uncalled_functions(reader: ScriptReader) -> None:
    """Follows the functions that the script never calls.

    Something outside the script may call them. Later ones go first, as they tend to call the earlier ones.
    """
    instances: dict[Class, ConfigValue] = {}
    while reader.unvisited:
        function, owner = reader.unvisited.popitem()[1]
        if not reader.project.text.is_own(reader.places.span(function.definition).start):
            continue
        if owner and owner not in instances:
            instances[owner] = Instance(owner)
            if isinstance(start := reader.attribute(instances[owner], "__init__"), Function):
                reader.invoke(start, Arguments(open=True))
        arguments = Arguments.of(instances[owner]) if owner else Arguments()
        arguments.open = True
        reader.invoke(function, arguments)


def _never_run(reader: ScriptReader) -> list[Config]:
    """Config objects that the script leaves to others, or else the dicts that look like configs."""
    waiting = [table for table in reader.tables if len(table.entries) > reader.used.get(table, 0)]
    waiting = [table for table in waiting if _is_the_scripts(reader, table)]
    found = []
    for table in waiting:
        if table.is_object or table.has_defaults:
            copy = deep_copy(table)
            copy.open |= table in reader.used
            found.append(Config(copy, table.algorithm, span=table.span))
    if found or reader.configs:
        return found
    inner: set[ConfigValue] = set()
    for table in waiting:  # a dict is made before the dicts that are written inside it
        if table not in inner and not table.maker:
            configs = experiments(table) or ([Config(table)] if looks_like_config(table) else [])
            inner.update(walk(table) if configs else ())
            found = [config for config in found if config.table not in inner] + configs
    return found


def _is_the_scripts(reader: ScriptReader, table: ConfigTable) -> bool:
    """Whether the script makes, changes or names a table, and does not merely import a module that has it."""
    spans = [table.span, *(entry.place.whole for entry in table.entries if entry.place)]
    is_written_here = any(span and reader.project.text.is_own(span.start) for span in spans)
    return is_written_here or not reader.project.text.others or table in reader.frame.names.values()


def _constant_results(reader: ScriptReader, function: Function) -> list[Scalar]:
    definition = function.definition
    returned = [node.value for node in ast.walk(definition) if isinstance(node, ast.Return)]
    waiting, results = [definition.body] if isinstance(definition, ast.Lambda) else returned, []
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.IfExp):
            waiting += [node.body, node.orelse]
        elif isinstance(node, ast.Constant):
            results.append(Scalar(node.value, span=reader.places.span(node)))
    return results


@lru_cache(maxsize=64)
def _names_read(tree: ast.AST) -> frozenset[str]:
    names = set[str]()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr="evaluate" | "train" | "add_policy" | "add_module"):
                names.add(node.attr.replace("module", "policy"))
            case (
                ast.Subscript(value=owner, slice=ast.Constant(value=str(name)), ctx=ast.Load())
                | ast.Call(func=ast.Attribute(value=owner, attr="get"), args=[ast.Constant(value=str(name)), *_])
                | ast.Attribute(value=owner, attr=name, ctx=ast.Load())
            ):
                if isinstance(owner, ast.Subscript):
                    owner = owner.slice if isinstance(owner.slice, ast.Constant) else owner.value
                label = getattr(owner, "id", None) or getattr(owner, "attr", None) or getattr(owner, "value", "")
                if label == "model" or _CONFIG_NAME.search(str(label)):
                    names.add(name)
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                names.add(f"self.{name}")
    return frozenset(names)
