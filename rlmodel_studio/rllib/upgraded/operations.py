"""The torch operations that a module file uses, each as primitives. Any other use of them is refused."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import BATCH
from rlmodel_studio.network.tracing import FLOAT, ShapeError, Tensor, Tracer, concat
from rlmodel_studio.rllib.upgraded.syntax import integer, match, number, unexpected

# How each activation is written, with `{}` for its input.
ACTIVATION_CALLS = {
    **{name: f"F.{name}({{}})" for name in ("relu", "elu", "selu", "gelu", "relu6", "softplus", "mish")},
    "tanh": "torch.tanh({})",
    "sigmoid": "torch.sigmoid({})",
    "swish": "F.silu({})",
    "leaky_relu": "F.leaky_relu({}, 0.2)",
    "leakyrelu": "F.leaky_relu({}, 0.01)",
}
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
_LARGEST_EXACT_INTEGER = 2**24  # in float32


@dataclass(frozen=True)
class Operand:
    """A torch tensor or a Python number. Ours is always float32, so arithmetic is taken only where torch's is too."""

    tensor: Tensor
    is_float: bool = True


def constant(tracer: Tracer, values: Array) -> Operand:
    is_float = values.dtype.kind == "f"
    if not is_float and np.abs(values.astype(np.float64)).max() > _LARGEST_EXACT_INTEGER:
        raise ShapeError("its module file has an integer that float32 cannot hold")
    with np.errstate(over="ignore"):
        return Operand(tracer.constant(values.astype(FLOAT)), is_float)


class Operations:
    """The torch operations that an upgrade writes, as primitives. `evaluate` gives the value of an operand."""

    def __init__(self, evaluate: Callable[[ast.expr], Operand]) -> None:
        self._evaluate = evaluate

    def floats(self, node: ast.expr) -> Tensor:
        value = self._evaluate(node)
        if not value.is_float:
            raise unexpected(node)
        return value.tensor

    def apply(self, node: ast.expr) -> Operand:
        result = self._on_floats(node)
        return Operand(result) if result else self._on_any_type(node)

    def _on_floats(self, node: ast.expr) -> Tensor | None:
        if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            return self.floats(node.left).combine(_ARITHMETIC[type(node.op)], self.floats(node.right))
        if parts := match("ANY_x @ ANY_matrix", node):
            x, matrix = self.floats(parts["x"]), self.floats(parts["matrix"])
            if not x.shape or len(matrix.shape) != 2 or matrix.shape[0] == BATCH:
                raise unexpected(node)
            return x @ matrix
        for op in ("relu", "exp", "log", "sqrt", "floor"):
            if parts := match(f"torch.{op}(ANY_x)", node):
                return self.floats(parts["x"]).apply(op)
        for keyword, op in (("min", "maximum"), ("max", "minimum")):
            if parts := match(f"ANY_x.clamp({keyword}=ANY_bound)", node):
                return self.floats(parts["x"]).combine(op, self.floats(parts["bound"]))
        for op in ("mean", "sum"):
            if parts := match(f"ANY_x.{op}(ANY_axis, keepdim=True)", node):
                x = self.floats(parts["x"])
                return x.reduce(op, _axis(x, integer(parts["axis"], least=-1), node))
        if parts := match("ANY_x.softmax(-1)", node):
            x = self.floats(parts["x"])
            _axis(x, -1, node)
            return x.apply("softmax")
        if parts := match("torch.where(ANY_test != 0, ANY_chosen, ANY_otherwise)", node):
            test, chosen, otherwise = (self.floats(parts[name]) for name in ("test", "chosen", "otherwise"))
            if chosen.shape != test.shape or otherwise.shape not in ((), test.shape):
                raise unexpected(node)
            return test.apply("where", chosen, otherwise)
        if (parts := match("torch.cat(ANY_parts, ANY_axis)", node)) and isinstance(parts["parts"], ast.List):
            joined = [self.floats(part) for part in parts["parts"].elts]
            if len({len(part.shape) for part in joined}) != 1:
                raise unexpected(node)
            return concat(joined, _axis(joined[0], integer(parts["axis"], least=-1), node))
        if parts := match("ANY_vector.expand(len(ANY_rows), -1)", node):
            vector, rows = self.floats(parts["vector"]), self._evaluate(parts["rows"]).tensor
            if len(vector.shape) != 1 or vector.shape == (BATCH,) or rows.shape[:1] != (BATCH,):
                raise unexpected(node)
            return vector.tile(rows)
        return None

    def _on_any_type(self, node: ast.expr) -> Operand:
        if parts := match("(ANY_x == ANY_y).float()", node):
            return Operand(self._evaluate(parts["x"]).tensor.combine("equal", self._evaluate(parts["y"]).tensor))
        if parts := match("ANY_x.float()", node):
            return Operand(self._evaluate(parts["x"]).tensor)
        if parts := match("ANY_x.to(torch.int64)", node):
            return Operand(self._evaluate(parts["x"]).tensor.cast(np.int64).cast(), is_float=False)
        if isinstance(node, ast.Subscript):
            value = self._evaluate(node.value)
            return Operand(_sliced(value.tensor, node), value.is_float)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not node.keywords:
            rearrange = {"reshape": _reshaped, "permute": _permuted}.get(node.func.attr)
            if rearrange:
                value = self._evaluate(node.func.value)
                return Operand(rearrange(value.tensor, node), value.is_float)
        raise unexpected(node)


def is_number(node: ast.expr) -> bool:
    if parts := match("-ANY_x", node):
        return is_number(parts["x"])
    return isinstance(node, ast.Constant) or match("float(ANY_text)", node) is not None


def scalar(tracer: Tracer, node: ast.expr) -> Operand:
    """A Python number, which torch takes as a float32 beside a float32 tensor."""
    return Operand(constant(tracer, np.array(number(node))).tensor)


def _axis(x: Tensor, axis: int, node: ast.expr) -> int:
    """An axis of `x` other than the batch's."""
    if not -len(x.shape) <= axis < len(x.shape) or x.shape[axis] == BATCH:
        raise unexpected(node)
    return axis


def _sliced(x: Tensor, node: ast.Subscript) -> Tensor:
    ranges = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    for axis, span in enumerate(ranges):
        if not isinstance(span, ast.Slice) or span.step or axis >= len(x.shape):
            raise unexpected(node)
        if span.lower or span.upper:
            start = integer(span.lower, least=0) if span.lower else 0
            stop = integer(span.upper) if span.upper else x.shape[axis]
            x = x.slice(start, stop, _axis(x, axis, node))
    return x


def _reshaped(x: Tensor, node: ast.Call) -> Tensor:
    sizes = [integer(size, least=BATCH) for size in node.args]
    own = sizes[1:] if x.shape[:1] == (BATCH,) else sizes
    if math.prod(sizes) != math.prod(x.shape) or any(size < 1 for size in own):
        raise unexpected(node)
    return x.reshape(*own)


def _permuted(x: Tensor, node: ast.Call) -> Tensor:
    order = [integer(axis, least=0) for axis in node.args]
    if sorted(order) != list(range(len(x.shape))):
        raise unexpected(node)
    return x.transpose(*order)
