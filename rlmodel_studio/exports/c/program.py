"""The statements of a C function as they are being written, with the buffers that they use."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rlmodel_studio.exports.c.names import variable_name
from rlmodel_studio.exports.c.values import (
    Buffer,
    Expression,
    Formula,
    View,
    c_type,
    computed_as,
    literals,
    unbracketed,
    views_in,
    whole,
    with_fewest_axes,
)
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import DType, Shape


@dataclass(frozen=True)
class Statement:
    """One loop or call."""

    lines: tuple[str, ...]
    layer: str
    target: Buffer
    sources: tuple[Buffer, ...]
    # The sources of which it reads each element just before it writes the same element of the target.
    may_overwrite: tuple[Buffer, ...] = ()


@dataclass
class Program:
    """All that goes into policy.c."""

    roles: Mapping[str, str]  # of the layers, by name. They are shorter, so variables are called after them
    statements: list[Statement] = field(default_factory=list)
    functions: dict[str, str] = field(default_factory=dict)  # those made for this network's layers, by name
    _constants: dict[Hashable, Buffer] = field(default_factory=dict)
    _buffer_count: int = 0

    def scratch(self, shape: Shape, dtype: DType, layer: str) -> View:
        return whole(Buffer(self._name(self.roles.get(layer, layer)), dtype, math.prod(shape), "scratch"), shape)

    def constant(self, array: Array, name: str) -> View:
        """An array of finite numbers, which is stored once however often it is asked for."""
        key = array.dtype, array.tobytes()
        if key not in self._constants:
            self._constants[key] = Buffer(f"w->{self._name(name)}", array.dtype, array.size, "constant", array)
        return whole(self._constants[key], array.shape)

    def known(self, array: Array, name: str) -> Expression:
        """The expression for any array: a literal if all its numbers are the same."""
        array = np.asarray(array, computed_as(array.dtype))
        if not np.isfinite(array).all():  # C has no literal for these
            bits = self.known(array.view(f"u{array.itemsize}"), name)
            return Formula(f"{c_type(array.dtype)}_of({{}})", (bits,), array.shape, array.dtype)
        first = array.ravel()[:1] if array.size else np.zeros(1, array.dtype)
        if array.tobytes() == first.tobytes() * array.size:
            return Formula(literals(first)[0], (), array.shape, array.dtype)
        return self.constant(array, name)

    def stored(self, value: Expression, layer: str = "") -> View:
        """The value in memory: where it is already, or else in new scratch space."""
        return value if isinstance(value, View) else self.copied(value, value.layer or layer)

    def contiguous(self, value: Expression, layer: str) -> View:
        view = self.stored(value, layer)
        return view if view.is_contiguous else self.copied(view, layer)

    def copied(self, value: Expression, layer: str) -> View:
        target = self.scratch(value.shape, value.dtype, layer)
        self.assign(target, value, layer)
        return target

    def assign(self, target: View, value: Expression, layer: str) -> None:
        self.loop("{} = {};", target, [value], layer)

    def loop(self, template: str, target: View, operands: Sequence[Expression], layer: str) -> None:
        """Adds a statement that runs once for each element of the target, in as few nested loops as it can."""
        if 0 in target.shape:
            return
        body = with_fewest_axes(Formula(template, (target, *operands), target.shape, target.dtype))
        assert isinstance(body, Formula)
        counters = [_counter(depth) for depth in range(len(body.shape))]
        lines = [f"for (int {i} = 0; {i} < {size}; {i}++)" for i, size in zip(counters, body.shape, strict=True)]
        lines.append(template.format(*(unbracketed(part.text(counters)) for part in body.operands)))

        written, *read = views_in(body)
        sources = tuple(dict.fromkeys(view.buffer for view in read))
        out_of_step = {
            view.buffer for view in read if view.is_address or written != replace(view, buffer=target.buffer)
        }
        in_step = [source for source in sources if source not in out_of_step]
        may_overwrite = tuple(in_step) if math.prod(target.shape) == target.buffer.size else ()
        indented = tuple("    " * depth + line for depth, line in enumerate(lines))
        self.statements.append(Statement(indented, layer, target.buffer, sources, may_overwrite))

    def take_statements(self) -> list[Statement]:
        """The statements so far, which make one function. Those that follow start another."""
        statements, self.statements = self.statements, []
        return statements

    def _name(self, text: str) -> str:
        self._buffer_count += 1
        return variable_name(text, self._buffer_count)


def _counter(depth: int) -> str:
    return "ijkl"[depth] if depth < 4 else f"i{depth}"
