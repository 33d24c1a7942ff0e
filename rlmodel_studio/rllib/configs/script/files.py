"""The calls with which a script names a file, and loads YAML or JSON from it."""

import os
import re
from pathlib import PurePath

from rlmodel_studio.rllib.configs.nodes import ConfigValue, Items, Scalar
from rlmodel_studio.rllib.configs.script.values import Arguments, FilePath

LOADERS = re.compile(r"yaml\.(safe_|full_|unsafe_)?load|json\.loads?")
_KEEPS_THE_FILE = ("resolve", "absolute", "expanduser", "open", "read", "read_text", "read_bytes", "as_posix")


def file_call(name: str, arguments: Arguments) -> ConfigValue | None:
    """The result of a function of pathlib or os.path, or of `open`."""
    parts = [path_text(node) for node in arguments.nodes[: 1 if name in ("open", "io.open") else None]]
    known = [part for part in parts if part is not None]
    if not known or len(known) < len(parts):
        return None
    if name in ("open", "io.open", "pathlib.Path"):
        return FilePath(os.path.join(*known))
    if name == "os.path.join":
        return Scalar(os.path.join(*known))
    if name == "os.path.dirname":
        return Scalar(os.path.dirname(known[0]))
    is_same = name in ("os.path.abspath", "os.path.realpath", "os.path.normpath", "os.fspath")
    return Scalar(known[0]) if is_same or (name == "str" and isinstance(arguments.nodes[0], FilePath)) else None


def file_method(file: FilePath, name: str, arguments: Arguments) -> ConfigValue:
    first = path_text(arguments.get(0))
    if name in ("joinpath", "with_name") and first is not None and len(arguments.nodes) == 1:
        return FilePath(os.path.join(file.path if name == "joinpath" else os.path.dirname(file.path), first))
    return file if name in _KEEPS_THE_FILE else ConfigValue()


def file_attribute(file: FilePath, name: str) -> ConfigValue:
    if name == "parents":
        return Items([FilePath(str(parent)) for parent in PurePath(file.path).parents])
    return FilePath(str(PurePath(file.path).parent)) if name == "parent" else ConfigValue()


def path_text(node: ConfigValue | None) -> str | None:
    if isinstance(node, FilePath):
        return node.path
    return node.value if isinstance(node, Scalar) and isinstance(node.value, str) else None
