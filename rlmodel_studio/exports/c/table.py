"""Each primitive in C. An entry takes the program, the node and its inputs' values, and gives the node's value."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rlmodel_studio.exports.c.convolutions import Window
from rlmodel_studio.exports.c.products import PendingSum, Product, Weights
from rlmodel_studio.exports.c.program import Program
from rlmodel_studio.exports.c.values import (
    Expression,
    Formula,
    View,
    broadcast,
    c_type,
    computed_as,
    of_one_row,
    operations_in,
    reshaped,
    sliced,
    with_axes,
)
from rlmodel_studio.network.graph import FLOAT, DType, Node, Shape

SEED = "seed"  # the field of the state that random numbers come from
_LONGEST_FORMULA = 8  # operations in one line
Primitive = Callable[..., Expression | PendingSum]


def _formula(program: Program, node: Node, template: str, *operands: Expression) -> Formula:
    """The node's value as a formula, without computing an operand more than once for each of its elements."""
    shape, spread = of_one_row(node.shape), []
    for operand in operands:
        is_repeated = math.prod(operand.shape) < math.prod(shape)
        if operations_in(operand) >= (1 if is_repeated else _LONGEST_FORMULA):
            operand = program.stored(operand)
        spread.append(broadcast(operand, shape))
    formula = Formula(template, tuple(spread), shape, computed_as(node.dtype), node.layer)
    if node.dtype == np.float16:
        return replace(formula, template="from_half(to_half({}))", operands=(formula,))
    return formula


def _converted(value: Expression, dtype: DType) -> Expression:
    if value.dtype == dtype:
        return value
    return Formula(f"({c_type(dtype)}){{}}", (value,), value.shape, dtype)


def _arithmetic(sign: str) -> Primitive:
    def primitive(program: Program, node: Node, a: Expression, b: Expression) -> Expression:
        if node.dtype.kind == "f":
            return _formula(program, node, f"({{}} {sign} {{}})", a, b)
        unsigned = "uint64_t" if node.dtype.itemsize == 8 else "uint32_t"  # it wraps, where a signed type may not
        return _formula(program, node, f"({c_type(node.dtype)})(({unsigned}){{}} {sign} ({unsigned}){{}})", a, b)

    return primitive


def _of_each_type(function: str) -> Primitive:
    def primitive(program: Program, node: Node, *operands: Expression) -> Expression:
        template = f"{function}_{c_type(operands[0].dtype)}({', '.join(['{}'] * len(operands))})"
        return _formula(program, node, template, *operands)

    return primitive


def _in_float32(function: str) -> Primitive:
    def primitive(program: Program, node: Node, x: Expression) -> Expression:
        if node.dtype == np.float64:
            return _formula(program, node, f"(double){function}({{}})", _converted(x, FLOAT))
        return _formula(program, node, f"{function}({{}})", x)

    return primitive


def _relu(program: Program, node: Node, x: Expression) -> Expression:
    return _formula(program, node, "relu({})" if x.dtype == FLOAT else "larger_double({}, 0.0)", x)


def _equal(program: Program, node: Node, a: Expression, b: Expression) -> Expression:
    if a == b and a.dtype.kind != "f":  # compilers warn of such a comparison
        return program.known(np.ones(of_one_row(node.shape), node.dtype), node.layer)
    return _formula(program, node, f"({c_type(computed_as(node.dtype))})({{}} == {{}})", a, b)


def _where(program: Program, node: Node, condition: Expression, a: Expression, b: Expression) -> Expression:
    return _formula(program, node, "({} != 0 ? {} : {})", condition, a, b)


def _cast(program: Program, node: Node, x: Expression) -> Expression:
    name = c_type(computed_as(node.dtype))
    if node.dtype.kind == "b":
        return _formula(program, node, "({} != 0)", x)
    if x.dtype.kind == "f" and node.dtype.kind != "f":
        narrowed = "" if node.dtype == np.int64 else f"({name})"
        return _formula(program, node, f"{narrowed}whole_{c_type(x.dtype)}({{}})", x)
    return _formula(program, node, f"({name}){{}}", x)


def _product(program: Program, node: Node, x: Expression, kernel: Weights | Expression) -> Expression | PendingSum:
    shape, window = of_one_row(node.shape), None
    if node.op == "conv2d":
        window = Window(x.shape[1:3], shape[1:3], node.settings["strides"], node.settings["pads"][::2])
    if not isinstance(kernel, Weights):
        kernel = program.contiguous(_converted(kernel, FLOAT), node.layer)
    product = Product(program.contiguous(_converted(x, FLOAT), node.layer), kernel, window)
    pending = PendingSum((product,), shape, node.layer)
    return pending if node.dtype == FLOAT else _cast(program, node, pending.written(program))


def _over_axis(program: Program, node: Node, function: str, x: Expression, axis: int) -> Formula:
    """A call of the function on each line of `x` along the axis, which stays with size 1."""
    view = program.stored(x, node.layer)
    lines = sliced(replace(view, is_address=True), axis, 0, 1)
    template = f"{function}_{c_type(x.dtype)}({{}}, {view.shape[axis]}, {view.strides[axis]})"
    return Formula(template, (lines,), lines.shape, x.dtype, node.layer)


def _reduction(function: str) -> Primitive:
    def primitive(program: Program, node: Node, x: Expression) -> Expression:
        axis = node.settings["axis"]
        template = f"({{}} / ({c_type(x.dtype)}){x.shape[axis]})" if node.op == "mean" else "{}"
        return _formula(program, node, template, _over_axis(program, node, function, x, axis))

    return primitive


def _argmax(program: Program, node: Node, x: Expression) -> Expression:
    indices = replace(_over_axis(program, node, "argmax", x, len(x.shape) - 1), dtype=node.dtype)
    return _reshape(program, node, indices)


def _softmax(program: Program, node: Node, x: Expression) -> Expression:
    x, last = program.stored(x, node.layer), len(x.shape) - 1
    centred = _formula(program, node, "({} - {})", x, program.stored(_over_axis(program, node, "largest", x, last)))
    powers = program.stored(_formula(program, node, f"({c_type(x.dtype)})exp_of({{}})", _converted(centred, FLOAT)))
    return _formula(program, node, "({} / {})", powers, _over_axis(program, node, "sum", powers, last))


def _concat(program: Program, node: Node, *parts: Expression) -> Expression:
    joined = program.scratch(of_one_row(node.shape), computed_as(node.dtype), node.layer)
    axis, start = node.settings["axis"], 0
    for part in parts:
        place = sliced(joined, axis, start, start + part.shape[axis])
        assert isinstance(place, View)
        program.assign(place, part, node.layer)
        start += part.shape[axis]
    return joined


def _take(program: Program, node: Node, x: Expression, indices: Expression) -> Expression:
    axis, shape, view = node.settings["axis"], of_one_row(node.shape), program.stored(x, node.layer)
    before, after = range(axis), range(axis + 1, len(view.shape))
    lines = with_axes(replace(view, is_address=True), shape, [*before, *[None] * len(indices.shape), *after])
    if before or after:
        indices = program.stored(indices, node.layer)
    chosen = with_axes(indices, shape, [*[None] * len(before), *range(len(indices.shape)), *[None] * len(after)])
    step = "" if view.strides[axis] == 1 else f" * {view.strides[axis]}"
    return Formula(f"{{}}[index_within({{}}, {view.shape[axis]}){step}]", (lines, chosen), shape, x.dtype, node.layer)


def _reshape(program: Program, node: Node, x: Expression) -> Expression:
    shape: Shape = of_one_row(node.shape)
    result = reshaped(x, shape) or reshaped(program.copied(x, node.layer), shape)
    assert result is not None
    return result


def _transpose(program: Program, node: Node, x: Expression) -> Expression:
    return with_axes(x, of_one_row(node.shape), node.settings["order"])


def _draw(program: Program, node: Node) -> Expression:
    """Stored at once, since the order of two calls in one expression is the compiler's choice."""
    return program.stored(Formula(f"draw_{node.op}(&state->{SEED})", (), of_one_row(node.shape), FLOAT, node.layer))


# A step has one row, so `tile` is not given its second input, nor a random primitive its only one.
TABLE: dict[str, Primitive] = {
    **{op: _arithmetic(sign) for op, sign in {"add": "+", "sub": "-", "mul": "*", "div": "/"}.items()},
    **{op: _in_float32(f"{op}_of") for op in ("tanh", "exp", "log", "sqrt", "sin")},
    "sigmoid": _in_float32("sigmoid"),
    "maximum": _of_each_type("larger"),
    "minimum": _of_each_type("smaller"),
    "floor": _of_each_type("floor"),
    "relu": _relu,
    "equal": _equal,
    "where": _where,
    "cast": _cast,
    "matmul": _product,
    "conv2d": _product,
    "softmax": _softmax,
    "argmax": _argmax,
    "mean": _reduction("sum"),
    "sum": _reduction("sum"),
    "max": _reduction("largest"),
    "concat": _concat,
    "slice": lambda program, node, x: sliced(x, *(node.settings[key] for key in ("axis", "start", "stop"))),
    "take": _take,
    "reshape": _reshape,
    "transpose": _transpose,
    "tile": _reshape,
    "uniform": _draw,
    "normal": _draw,
}
