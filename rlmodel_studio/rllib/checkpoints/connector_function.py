"""Tells which connectors a user's pickled function makes, without running it. Up to Ray 2.38 it is the only record.

The function's byte code is read as data, for the order in which it loads its names. Those releases ran on Python 3.8
to 3.12, whose instructions are two bytes each.
"""

from dataclasses import dataclass
from typing import Any

from rlmodel_studio.files.pickles import FUNCTION
from rlmodel_studio.files.records import PastLimit, Record, fields
from rlmodel_studio.rllib.checkpoints.connectors import RAYS_CONNECTORS, RAYS_PACKAGE, connector_name
from rlmodel_studio.rllib.checkpoints.model import Connector
from rlmodel_studio.rllib.checkpoints.saved_code import closure_values, function_slots

_LOAD_ATTR, _LOAD_GLOBAL, _LOAD_FAST, _EXTENDED_ARG, _LOAD_METHOD = 106, 116, 124, 144, 160
_LOAD_FAST_CHECK = 127  # of Python 3.12
_MOST_NAMES_LOADED = 10_000
# Attributes, built-ins and modules that such a function uses on the side.
_HARMLESS_NAMES = {
    *("append", "extend", "insert", "list", "tuple", "len", "isinstance", "int", "float", "bool", "None", "get"),
    *("observation_space", "action_space", "single_observation_space", "single_action_space", "unwrapped", "envs"),
    *("ray", "rllib", "connectors", "common", "env_to_module", "module_to_env"),
}


@dataclass(frozen=True)
class _Code:
    """The parts of a pickled code object."""

    instructions: bytes
    constants: tuple[Any, ...]
    names: tuple[str, ...]
    variables: tuple[str, ...]  # arguments first
    arguments: int
    free: tuple[str, ...]
    cells: tuple[str, ...]
    has_one_table: bool  # from Python 3.11, variables, cells and free names are numbered together

    @classmethod
    def of(cls, record: Record) -> "_Code":
        parts = record.args or ()
        return cls(
            instructions=bytes(parts[6]),
            constants=parts[7],
            names=parts[8],
            variables=parts[9],
            arguments=parts[0],
            free=parts[-2],
            cells=parts[-1],
            has_one_table=len(parts) > 16,
        )

    def loaded_names(self) -> list[str]:
        """Each name, as often as it is loaded, in the order of the code."""
        opcodes = self.instructions[::2]
        has_flagged_attributes = bytes([_LOAD_ATTR]) + bytes(9) in opcodes  # Python 3.12 leaves nine cache entries
        if self.has_one_table:
            enclosed = (*self.variables, *(name for name in self.cells if name not in self.variables), *self.free)
        else:
            enclosed = (*self.cells, *self.free)
        # By opcode: the table that its argument indexes, and how many low bits of the argument are flags.
        tables = {
            _LOAD_GLOBAL: (self.names, int(self.has_one_table)),
            _LOAD_ATTR: (self.names, int(has_flagged_attributes)),
            _LOAD_METHOD: (self.names, 0),
            _LOAD_FAST: (self.variables, 0),
            _LOAD_FAST_CHECK: (self.variables, 0),
            137 if self.has_one_table else 136: (enclosed, 0),  # LOAD_DEREF
        }
        loaded, high_bits = [], 0
        for opcode, low_bits in zip(opcodes, self.instructions[1::2], strict=False):
            argument = high_bits | low_bits
            high_bits = (argument & 0xFFFF) << 8 if opcode == _EXTENDED_ARG else 0
            if opcode in tables:
                table, flag_bits = tables[opcode]
                loaded.append(table[argument >> flag_bits])
        return loaded


class _Search:
    """A search for connector classes in a pickled function and all that it refers to."""

    def __init__(self) -> None:
        self.connectors: list[str] = []
        self.numbers: set[int] = set()
        self._visits = 0

    def value(self, item: Any, given: dict[Any, Any]) -> None:
        """Looks for connectors in one stored value.

        `given` holds the keyword arguments that a `partial` around the item supplies.
        """
        self._visits += 1
        if self._visits > _MOST_NAMES_LOADED:
            raise PastLimit("its connector function is too long to follow, or calls itself")
        if type(item) is int:
            self.numbers.add(item)
        elif isinstance(item, dict | list | tuple):
            for part in item.values() if isinstance(item, dict) else item:
                self.value(part, {})
        elif not isinstance(item, Record):
            return
        elif item.name == "functools.partial" and isinstance(item.state, tuple):
            function, arguments, keywords = item.state[:3]
            self.value(function, fields(keywords))
            self.value([arguments, None if function.name == FUNCTION else keywords], {})
        elif item.name == FUNCTION and item.args:
            self._function(item, given)
        elif not (item.short_name == "subimport" and item.args and str(item.args[0]).startswith("ray")):
            self.connectors.append(connector_name(item))

    def _function(self, function: Record, given: dict[Any, Any]) -> None:
        code, slots = _Code.of((function.args or ())[0]), function_slots(function)
        defaults = slots.get("__defaults__") or ()
        scope = fields(slots.get("__globals__")) | dict(zip(code.free, closure_values(function), strict=True))
        scope |= dict(zip(code.variables[code.arguments - len(defaults) :], defaults, strict=False))
        self._code(code, scope | fields(slots.get("__kwdefaults__")) | given)

    def _code(self, code: _Code, scope: dict[Any, Any]) -> None:
        for name in code.loaded_names():
            if name in scope:
                self.value(scope[name], {})
            elif name in RAYS_CONNECTORS:  # an attribute of one of Ray's modules, or imported inside the function
                self.value(Record(RAYS_PACKAGE + name), {})
        for name in code.names:
            if not (name in scope or name in RAYS_CONNECTORS or name in _HARMLESS_NAMES or name.startswith("ray.")):
                self.connectors.append(f"{name} (a name in the connector function)")
        for constant in code.constants:
            if isinstance(constant, Record) and constant.name.endswith("CodeType"):  # a lambda or a comprehension
                self._code(_Code.of(constant), scope)
            else:
                self.value(constant, {})


def connectors_in_function(function: Any) -> tuple[Connector, ...]:
    """The connectors that a pickled function makes, in the order of its code. Each has its numbers as `candidates`."""
    search = _Search()
    search.value(function, {})
    return tuple(Connector(name, {"candidates": sorted(search.numbers)}) for name in search.connectors)
