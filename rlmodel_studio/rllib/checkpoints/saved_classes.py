"""What a pickle holds of a class from one of an upgrade's own files, as plain data.

The upgrade stores such a class as its file's text. Ray stores it again as bytecode, with that text as `source`.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlmodel_studio.files.pickles import FUNCTION
from rlmodel_studio.files.records import Record, fields
from rlmodel_studio.rllib.checkpoints.plain import plain

METHOD = "<method>"
_FILE_NAME = 10  # its place among the arguments of a code object, from Python 3.8 on
_PYTHONS_OWN = (
    *("__module__", "__doc__", "__firstlineno__", "__static_attributes__", "__annotations__", "__slotnames__"),
    *("__abstractmethods__", "_abc_impl"),
)


@dataclass(eq=False)
class SavedClass:
    """A class that an upgrade wrote, as a checkpoint holds it."""

    text: str | None  # of the whole file
    # For this class and those that it uses, where they are bytecode: each attribute's value, or METHOD.
    members: dict[str, dict[str, object]] = field(default_factory=dict)
    uses_other_code: bool = False  # a function or class of some other file has taken the place of one of its own


def saved_class(stored: Any) -> SavedClass | None:
    """The saved form of a class that an upgrade wrote; None for any other class."""
    if not (isinstance(stored, Record) and stored.name.startswith(("upgraded_module.", "upgraded_connectors."))):
        return None
    text = stored.attributes.get("source")
    saved = SavedClass(text if isinstance(text, str) else None)
    module = stored.name.partition(".")[0]
    pending, seen = [(stored.short_name, stored)], set()
    while pending:
        name, item = pending.pop()
        if (name, id(item)) in seen or not _is_bytecode(item):
            continue
        seen.add((name, id(item)))
        if item.name == FUNCTION:
            details = fields(item.state[-1])
            saved.uses_other_code |= details.get("__qualname__") != name or not _is_from(item, f"{module}.py")
            pending += fields(details.get("__globals__")).items()
        elif item.name == f"{module}.{name}":
            attributes = {key: _unwrapped(value) for key, value in item.attributes.items()}
            own = {key: value for key, value in attributes.items() if key not in (*_PYTHONS_OWN, "source")}
            saved.members[name] = {key: _member(value) for key, value in own.items()}
            pending += [(f"{name}.{key}", value) for key, value in own.items()]
        else:
            saved.uses_other_code = True
    return saved


def _is_bytecode(item: Any) -> bool:
    """Whether it is a function or a class that cloudpickle stored by value."""
    return isinstance(item, Record) and isinstance(item.state, tuple) and len(item.state) == 2


def _is_from(function: Record, file_name: str) -> bool:
    code = function.args[0] if function.args else None
    arguments = (code.args or ()) if isinstance(code, Record) else ()
    path = arguments[_FILE_NAME] if len(arguments) > _FILE_NAME else None
    return isinstance(path, str) and path.replace("\\", "/").rpartition("/")[2] == file_name


def _unwrapped(value: Any) -> Any:
    is_class_method = isinstance(value, Record) and value.name == "builtins.classmethod"
    return value.args[0] if is_class_method and value.args else value


def _member(value: Any) -> object:
    if _is_bytecode(value) and value.name == FUNCTION:
        return METHOD
    if isinstance(value, dict) and all(isinstance(item, np.ndarray) for item in value.values()):
        return {str(key): item for key, item in value.items()}
    return plain(value)
