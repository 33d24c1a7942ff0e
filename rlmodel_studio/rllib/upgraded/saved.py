"""Finds the text behind a saved class, and makes sure that the class was still what that text says."""

import ast
from collections.abc import Collection

import numpy as np

from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.checkpoints.saved_classes import METHOD, SavedClass
from rlmodel_studio.rllib.upgraded.file_format import Definitions, read_definitions
from rlmodel_studio.rllib.upgraded.members import initial_state
from rlmodel_studio.rllib.upgraded.module_parts import MODULE_FILE
from rlmodel_studio.rllib.upgraded.syntax import NotOurs, literal_value, match, statements


def has_module_file(stored: RllibPolicy) -> bool:
    return stored.class_name.startswith(f"{MODULE_FILE}.")


def saved_definitions(saved: SavedClass | None, imports: Collection[str]) -> Definitions:
    """The definitions of the file that this class came from."""
    if saved is None or saved.text is None:
        raise NotOurs("is not in the checkpoint as text")
    definitions = read_definitions(saved.text, imports)
    is_unchanged = not saved.uses_other_code and all(
        _has_members(definitions.get(name), members) for name, members in saved.members.items()
    )
    if not is_unchanged:
        raise NotOurs("defines classes that other code changed before they were saved")
    return definitions


def _has_members(definition: ast.stmt | None, members: dict[str, object]) -> bool:
    """Whether a class that was pickled as bytecode has just the methods and values of its definition."""
    if not isinstance(definition, ast.ClassDef):
        return False
    written: dict[str, object] = {}
    for statement in statements(definition):
        if isinstance(statement, ast.FunctionDef):
            written[statement.name] = METHOD
        elif parts := match("initial_state = ANY_value", statement):
            written["initial_state"] = initial_state(parts["value"])
        elif parts := match("modules = ANY_value", statement):
            written["modules"] = literal_value(parts["value"])
    return _is_equal(written, members)


def _is_equal(written: object, saved: object) -> bool:
    if isinstance(written, dict):
        if not isinstance(saved, dict) or written.keys() != saved.keys():
            return False
        return all(_is_equal(value, saved[key]) for key, value in written.items())
    if isinstance(written, np.ndarray):
        return isinstance(saved, np.ndarray) and np.array_equal(written, saved)
    return type(written) is type(saved) and written == saved
