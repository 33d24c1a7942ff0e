"""The configs in a script."""

import ast
import re
import warnings

from rlmodel_studio.rllib.configs.nodes import Code, Config, ConfigTable, ConfigValue, Items, Scalar, deep_copy, walk
from rlmodel_studio.rllib.configs.recognise import experiments, looks_like_config
from rlmodel_studio.rllib.configs.script.calls import SPACES, ScriptReader
from rlmodel_studio.rllib.configs.script.values import Arguments, Class, Function, Instance
from rlmodel_studio.rllib.configs.source import ConfigText

_CONFIG_NAME = re.compile(r"config|cfg|conf\b", re.IGNORECASE)


def read_script(source: ConfigText) -> list[Config]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about the script's escapes, which are not our concern
            tree = ast.parse(source.text)
    except (SyntaxError, ValueError) as error:
        raise source.syntax_error(getattr(error, "lineno", None) or 1, getattr(error, "msg", str(error))) from error
    reader = ScriptReader(source)
    reader.run(tree.body)
    _visit_uncalled_functions(reader)
    configs = reader.configs + _never_run(reader)
    names_read = _names_read(tree) | {f"env.{name}" for name in reader.environments}
    for config in configs:
        for table in walk(config.table):
            if isinstance(table, ConfigTable) and isinstance(mapping := table.get("policy_mapping_fn"), Function):
                mapping.results = _constant_results(reader, mapping)
        config.spaces, config.names_read = _spaces(reader, config.table), names_read
    return configs


def _visit_uncalled_functions(reader: ScriptReader) -> None:
    """Follows the functions that the script never calls.

    Something outside the script may call them. Later ones go first, as they tend to call the earlier ones.
    """
    instances: dict[Class, ConfigValue] = {}
    while reader.unvisited:
        function, owner = reader.unvisited.popitem()[1]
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


def _names_read(tree: ast.AST) -> frozenset[str]:
    names = set[str]()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr="evaluate" | "add_policy" | "add_module"):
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


def _spaces(reader: ScriptReader, table: ConfigTable) -> tuple[str | None, str | None]:
    """Follows the constructor of an environment that the script defines."""
    entries = [e for e in table.entries if e.key == "env" or (e.way, e.key) == ("environment", "0")]
    env = entries[-1].node if entries and entries[-1].certain else None
    if isinstance(env, Scalar):
        env = reader.environments.get(str(env.value))
    if not isinstance(env, Class | Function):
        return None, None
    made = reader.apply(env, Arguments.of(deep_copy(table.get("env_config") or ConfigTable(open=table.open))))
    observation, action = (space_text(reader.attribute(made, f"{kind}_space")) for kind in ("observation", "action"))
    return observation, action


def space_text(node: ConfigValue | None) -> str | None:
    """A space that a script makes, or that Tune printed, as `spaces.text` reads it."""
    if isinstance(node, Code):
        return node.name if node.name.startswith(tuple(f"{kind}(" for kind in SPACES)) else None
    text = _text(node) if isinstance(node, ConfigTable) and node.maker in SPACES else "?"
    return None if "?" in text else text


def _text(node: ConfigValue, depth: int = 0) -> str:
    if isinstance(node, Scalar):
        return repr(node.value)
    if type(node) is Code and node.name.startswith("numpy."):
        return node.name
    if depth > 8 or not isinstance(node, Items | ConfigTable) or node.open:
        return "?"
    if isinstance(node, Items):
        return f"[{', '.join(_text(item, depth + 1) for item in node.items)}]"
    parts = []
    for entry in node.live():
        text = _text(entry.node, depth + 1)
        if node.maker == "Box" and entry.key in ("0", "1", "low", "high") and "?" in text:
            text = "[...]" if node.find("shape") or node.find("2") else "?"  # bounds do not shape a network
        parts.append(text if entry.key.isdigit() else f"{entry.key}={text}" if node.maker else f"{entry.key!r}: {text}")
    return f"{node.maker}({', '.join(parts)})" if node.maker else f"{{{', '.join(parts)}}}"
