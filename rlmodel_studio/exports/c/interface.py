"""The three structs of policy.h, field by field."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote

from rlmodel_studio.exports.c.names import comment, field_names
from rlmodel_studio.exports.c.table import SEED
from rlmodel_studio.exports.c.values import Buffer, View, c_type, of_one_row, whole
from rlmodel_studio.network.graph import DType, Network, Port


@dataclass(frozen=True)
class Field:
    """An input, an output or a part of the memory."""

    port_name: str  # as the manifest has it
    name: str
    port: Port

    @property
    def size(self) -> int:
        return math.prod(self.port.shape[1:])

    def declaration(self) -> str:
        """Its line in the header, from which binding.py reads the struct's layout."""
        sizes = "".join(f"[{size}]" for size in self.port.shape[1:])
        about = f"{quote(self.port_name, safe='')} ({self.port.dtype.name}): {self.port.meaning}"
        return f"{c_type(self.port.dtype)} {self.name}{sizes}; {comment(about.removesuffix(': '))}"

    def view(self, struct: str, is_const: bool = False) -> View:
        """Its elements in the struct, which is given with its `->` or `.`."""
        rank, name = len(self.port.shape) - 1, struct + self.name
        if rank > 1:
            name = f"(({'const ' * is_const}{c_type(self.port.dtype)} *){name})"
        buffer = Buffer(name, self.port.dtype, self.size, "array" if rank else "scalar")
        return whole(buffer, of_one_row(self.port.shape))


@dataclass(frozen=True)
class Interface:
    """The fields of the inputs, the outputs and the state."""

    inputs: list[Field]
    outputs: list[Field]
    memory: list[Field]


def interface_of(network: Network) -> Interface:
    next_states = {network.state_output(name) for name in network.initial_state}
    inputs = {name: port for name, port in network.inputs.items() if name not in network.initial_state}
    outputs = {name: port for name, port in network.outputs.items() if name not in next_states}
    memory = {name: network.inputs[name] for name in network.initial_state}
    own_fields = [SEED, *{scratch_name(node.dtype) for node in network.nodes}, "scratch"]
    return Interface(_fields(inputs, []), _fields(outputs, []), _fields(memory, own_fields))


def scratch_name(dtype: DType) -> str:
    return "scratch" if dtype.name == "float32" else f"scratch_{dtype.name}"


def _fields(ports: Mapping[str, Port], taken: list[str]) -> list[Field]:
    """A field for each port but an empty one, since C has no array of no elements."""
    names = field_names(ports, taken)
    return [Field(name, names[name], port) for name, port in ports.items() if 0 not in port.shape]
