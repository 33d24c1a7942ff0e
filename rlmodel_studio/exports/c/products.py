"""Matrix products and convolutions. Each waits to see what is added to it, so that a bias costs no pass of its own."""

from dataclasses import dataclass, replace

import numpy as np

from rlmodel_studio.exports.c.convolutions import Window, conv_function, is_large
from rlmodel_studio.exports.c.kernels import Kernel, dense_function
from rlmodel_studio.exports.c.program import Program
from rlmodel_studio.exports.c.values import View
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import FLOAT, Shape


@dataclass(frozen=True)
class Weights:
    """A kernel as it is stored: float32, float16, or int8 with a scale for each output."""

    numbers: Array
    scale: Array | None = None
    name: str = "kernel"


@dataclass(frozen=True)
class Product:
    """A contiguous input times a kernel."""

    x: View
    kernel: Weights | View
    window: Window | None = None  # of a convolution


@dataclass(frozen=True)
class PendingSum:
    """Dense products or one convolution, and a bias, of which no statement is written yet."""

    products: tuple[Product, ...]
    shape: Shape
    layer: str
    bias: Array | None = None

    def plus(self, other: object) -> "PendingSum | None":
        """The sum with another value, if that is a bias or more dense products."""
        if isinstance(other, np.ndarray):
            is_bias = other.shape[-1:] == self.shape[-1:] and other.size == self.shape[-1]
            if not is_bias or other.ndim > len(self.shape):
                return None
            bias = other.ravel() if self.bias is None else self.bias + other.ravel()
            return replace(self, bias=bias) if np.isfinite(bias).all() else None
        if not isinstance(other, PendingSum) or other.shape != self.shape:
            return None
        if any(product.window for product in self.products + other.products):
            return None
        joined = replace(self, products=self.products + other.products)
        return joined if other.bias is None else joined.plus(other.bias)

    def written(self, program: Program) -> View:
        y = program.scratch(self.shape, FLOAT, self.layer)
        start = (
            None
            if self.bias is None
            else program.constant(self.bias, f"{program.roles.get(self.layer, self.layer)} bias")
        )
        for product in self.products:
            _call(program, product, y, start, self.layer)
            start = y
        return y


def _call(program: Program, product: Product, y: View, start: View | None, layer: str) -> None:
    """Adds the call of the product's function: once for each row of a matrix, and once for each image."""
    if isinstance(product.kernel, View):
        weights, scale = product.kernel, None
        kernel = Kernel(weights.shape, FLOAT, start is not None, has_scale=False, is_packed=False)
    else:
        stored = product.kernel
        kernel = Kernel(stored.numbers.shape, stored.numbers.dtype, start is not None, stored.scale is not None)
        weights = program.constant(kernel.packed(stored.numbers), stored.name)
        scale = None if stored.scale is None else program.constant(stored.scale, f"{stored.name} scale")
    name, definition = conv_function(kernel, product.window) if product.window else dense_function(kernel)
    program.functions[name] = definition

    calls = y.shape[:1] if product.window else y.shape[:-1]

    def pointer(view: View, moves: bool) -> View:
        strides = view.strides[: len(calls)] if moves else (0,) * len(calls)
        return View(view.buffer, calls, strides, view.offset, is_address=True)

    operands = [pointer(product.x, moves=True), pointer(weights, moves=False)]
    operands += [pointer(view, moves=view is y) for view in (start, scale) if view]
    if product.window and is_large(kernel):
        images, height, width, channels = product.x.shape
        listed = program.scratch((images, height * width * (channels + 1) + 1), np.dtype(np.int32), "nonzero")
        listing = f"list_nonzero({{}}, {{}}, {height * width}, {channels});"
        program.loop(listing, pointer(listed, moves=True), operands[:1], layer)
        operands.append(pointer(listed, moves=True))
    program.loop(f"{name}({', '.join(['{}'] * (len(operands) + 1))});", pointer(y, moves=True), operands, layer)
