"""Seeded random networks that use every primitive with a formula, each value beside what the formulas make of it."""

import math
import random
from dataclasses import dataclass

import numpy as np

from rlmodel_studio.network.graph import BATCH, FLOAT
from rlmodel_studio.network.tracing import Tensor, Tracer
from tests.network.formulas import FORMULAS, with_item

ROWS = 3
INTEGER = np.dtype(np.int64)
# These two keep float32's rounding far below the tolerance, and away from any place where a result jumps.
LARGEST = 20
MARGIN = 0.01


@dataclass(frozen=True, eq=False)
class Known:
    tensor: Tensor
    expected: np.ndarray
    is_exact: bool  # every runtime has exactly these numbers, so they may be compared and may tie


class Unsuitable(Exception):
    """These operands will not do, and others are to be drawn."""


def require(condition):
    if not condition:
        raise Unsuitable


class RandomGraph:
    def __init__(self, seed):
        self.chance, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.tracer, self.weights, self.inputs, self.values = Tracer(), {}, {}, []
        self.add_input("vector", self.floats(ROWS, 6))
        self.add_input("matrix", self.floats(ROWS, 3, 4))
        self.add_input("image", self.floats(ROWS, 5, 4, 2))
        self.add_input("scalar", self.floats(ROWS))
        self.add_input("counts", self.numbers.integers(0, 3, (ROWS, 4)))
        self.add_input("pixels", self.numbers.integers(0, 4, (ROWS, 2, 3)).astype(np.uint8))
        steps = [*FORMULAS, *FORMULAS, "lookup", "two_reshapes", "choice", "two_subtractions"]
        self.chance.shuffle(steps)
        for step in [*steps, "repeat", "repeat", "add", "concat"]:
            self.grow(step)

        used = {source for value in self.values for source in value.tensor.node.inputs}
        ends = [value for value in self.values if value.tensor.index not in used or self.chance.random() < 0.1]
        self.expected = {f"y{number}": value.expected for number, value in enumerate(ends)}
        self.network = self.tracer.finish({f"y{number}": (value.tensor, "") for number, value in enumerate(ends)})
        self.inputs = {name: self.inputs[name] for name in self.network.inputs}

    def grow(self, step):
        for _ in range(1000):
            count = len(self.values)
            try:
                return getattr(self, f"draw_{step}", self.draw_unary)(step)
            except Unsuitable:
                del self.values[count:]
        raise AssertionError(f"no operands for {step}")

    def floats(self, *shape):
        return self.numbers.normal(size=shape).astype(FLOAT)

    def add_input(self, name, array):
        self.inputs[name] = array
        tensor = self.tracer.input(name, array.shape[1:], array.dtype, "")
        self.values.append(Known(tensor, array.astype(float), is_exact=True))

    def constant(self, array):
        return Known(self.tracer.constant(array), array.astype(float), is_exact=True)

    def weight(self, *shape):
        role = f"weight/{len(self.weights)}"
        array = self.weights[role] = self.floats(*shape)
        return Known(self.tracer.add("weight", (), shape, FLOAT, {"role": role}), array.astype(float), is_exact=True)

    def pick(self, dtypes=(FLOAT,), least_rank=1):
        value = self.chance.choice(self.values)
        require(value.tensor.dtype in dtypes and value.expected.ndim >= least_rank)
        return value

    def pick_with_axis(self, dtypes=(FLOAT,)):
        value = self.pick(dtypes, least_rank=2)
        return value, self.chance.randrange(1, value.expected.ndim)

    def partner(self, x):
        """A second operand that broadcasts with `x`: an earlier value, a weight or a constant."""
        shape = x.tensor.shape
        if self.chance.random() < 0.5:
            alike = [other for other in self.values if other.tensor.dtype == x.tensor.dtype]
            alike = [other for other in alike if len(other.tensor.shape) == len(shape)]
            alike = [o for o in alike if all(a == b or 1 in (a, b) for a, b in zip(o.tensor.shape, shape, strict=True))]
            return self.chance.choice(alike)
        sizes = [self.chance.choice([size, size, 1]) for size in shape[self.chance.randint(1, len(shape)) :]]
        if x.tensor.dtype == INTEGER:
            return self.constant(np.asarray(self.numbers.integers(0, 3, sizes)))
        return self.weight(*sizes) if self.chance.random() < 0.5 else self.constant(self.floats(*sizes))

    def apply(self, op, *operands, **settings):
        expected = FORMULAS[op](*(operand.expected for operand in operands), **settings)
        require(np.abs(expected).max() < LARGEST and expected.size < 400)
        tensor = operands[0].tensor.apply(op, *(operand.tensor for operand in operands[1:]), **settings)
        only_selects = op in ("maximum", "minimum", "where", "relu", "cast", "max", "concat", "slice", "take")
        only_selects |= op in ("reshape", "transpose", "tile")
        is_whole = tensor.dtype == INTEGER or op in ("floor", "equal")
        result = Known(tensor, expected, is_whole or (only_selects and all(x.is_exact for x in operands)))
        if tensor.shape[:1] == (BATCH,):
            self.values.append(result)
        return result

    def draw_unary(self, op):
        x = self.pick()
        if op in ("log", "sqrt"):
            x = self.apply("sigmoid", x)
            require(x.expected.min() > MARGIN)
        if op == "floor":
            require(x.is_exact or np.abs(x.expected - x.expected.round()).min() > MARGIN)
        require(op != "softmax" or x.expected.ndim > 1)
        self.apply(op, x)

    def draw_binary(self, op):
        x = self.pick((FLOAT,) if op == "div" else (FLOAT, INTEGER))
        operands = self.chance.sample([x, self.partner(x)], 2)
        require(op != "div" or np.abs(operands[1].expected).min() > 0.2)
        self.apply(op, *operands)

    draw_add = draw_sub = draw_mul = draw_div = draw_maximum = draw_minimum = draw_binary

    def draw_equal(self, op):
        x = self.pick((FLOAT, INTEGER))
        other = self.partner(x)
        require(x.is_exact and other.is_exact)
        require(np.ptp(self.apply(op, x, other, dtype=FLOAT).expected) == 1)

    def draw_where(self, op):
        x = self.pick()
        require(x.is_exact or np.abs(x.expected).min() > MARGIN)
        condition = self.apply("minimum", x, self.constant(np.array(0, FLOAT)))
        require(condition.expected.any() and not condition.expected.all())
        self.apply(op, condition, *self.chance.sample([x, self.partner(x)], 2))

    def draw_cast(self, op):
        x = self.pick((FLOAT, INTEGER, np.uint8))
        require(x.is_exact or np.abs(x.expected - x.expected.round()).min() > MARGIN)
        self.apply(op, x, dtype=INTEGER if x.tensor.dtype == FLOAT else FLOAT)

    def draw_matmul(self, op):
        x, units = self.pick(least_rank=2), self.chance.randint(1, 4)
        if self.chance.random() < 0.5:  # as a torch model stores it
            self.apply(op, x, self.apply("transpose", self.weight(units, x.tensor.width), order=(1, 0)))
        else:
            self.apply(op, x, self.weight(x.tensor.width, units))

    def draw_conv2d(self, op):
        x = self.pick(least_rank=4)
        window = [self.chance.randint(1, min(size, 3)) for size in x.tensor.shape[1:3]]
        strides = tuple(self.chance.randint(1, 2) for _ in range(2))
        pads = tuple(self.chance.randint(0, 2) for _ in range(4))
        self.apply(op, x, self.weight(*window, x.tensor.width, 2), strides=strides, pads=pads)

    def draw_argmax(self, op, keeps_axis=None):
        x = self.pick(least_rank=2)
        require(x.tensor.width > 1)
        ordered = np.sort(x.expected)
        require(x.is_exact or (ordered[..., -1] - ordered[..., -2]).min() > MARGIN)
        return self.apply("argmax", x, dtype=INTEGER, keeps_axis=keeps_axis or self.chance.random() < 0.5)

    def draw_reduction(self, op):
        x, axis = self.pick_with_axis()
        require(x.tensor.shape[axis] > 1)
        self.apply(op, x, axis=axis)

    draw_mean = draw_sum = draw_max = draw_reduction

    def draw_concat(self, op):
        x, axis = self.pick_with_axis((FLOAT, INTEGER, np.uint8))
        outline = with_item(x.tensor.shape, axis, 0)
        alike = [o for o in self.values if o.tensor.dtype == x.tensor.dtype and o.expected.ndim == x.expected.ndim]
        alike = [other for other in alike if with_item(other.tensor.shape, axis, 0) == outline]
        self.apply(op, x, *self.chance.choices(alike, k=self.chance.randint(1, 2)), axis=axis)

    def draw_slice(self, op):
        x, axis = self.pick_with_axis((FLOAT, INTEGER, np.uint8))
        start, stop = sorted(self.chance.sample(range(x.tensor.shape[axis] + 1), 2))
        self.apply(op, x, axis=axis, start=start, stop=stop)

    def draw_take(self, op):
        x, axis = self.pick_with_axis((FLOAT, INTEGER))
        indices = self.numbers.integers(0, x.tensor.shape[axis], self.chance.randint(1, 4))
        self.apply(op, x, self.constant(indices), axis=axis)

    def draw_lookup(self, _):
        indices = self.pick((INTEGER,))
        require(indices.expected.min() >= 0 and indices.expected.ndim < 4)
        self.apply("take", self.weight(int(indices.expected.max()) + 1, 2), indices, axis=0)

    def draw_reshape(self, _, x=None):
        x = x or self.pick((FLOAT, INTEGER, np.uint8))
        left, sizes = math.prod(x.tensor.shape[1:]), []
        for _ in range(self.chance.randint(0, 2)):
            sizes.append(self.chance.choice([size for size in range(1, left + 1) if left % size == 0]))
            left //= sizes[-1]
        return self.apply("reshape", x, shape=(BATCH, *sizes, left))

    def draw_transpose(self, op):
        x = self.pick((FLOAT, INTEGER), least_rank=3)
        self.apply(op, x, order=(0, *self.chance.sample(range(1, x.expected.ndim), x.expected.ndim - 1)))

    def draw_tile(self, op):
        self.apply(op, self.weight(self.chance.randint(1, 4)), self.pick((FLOAT, INTEGER)))

    # The patterns that passes look for.

    def draw_two_reshapes(self, step):
        x = self.pick()
        between = self.draw_reshape(step, x)
        self.apply("reshape", between, shape=x.tensor.shape)
        self.draw_reshape(step, between)

    def draw_choice(self, step):
        index = self.draw_argmax(step, keeps_axis=True)
        self.apply("reshape", index, shape=index.tensor.shape[:-1])

    def draw_two_subtractions(self, _):
        difference = self.apply("sub", self.pick(), self.constant(self.floats()))
        self.apply("sub", difference, self.constant(self.floats()))

    def draw_repeat(self, _):
        value = self.pick((FLOAT, INTEGER))
        node = value.tensor.node
        require(node.op != "input")
        inputs = [Tensor(self.tracer, source) for source in node.inputs]
        again = self.tracer.add(node.op, inputs, node.shape, node.dtype, node.settings)
        self.values.append(Known(again, value.expected, value.is_exact))
