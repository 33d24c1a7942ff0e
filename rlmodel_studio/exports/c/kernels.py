"""Writes the function for a dense or convolutional layer, and packs its weights in the order in which it reads them.

The outputs are taken in blocks. A block's sums stay in registers while its weights stream past once, so the inner loop
is a multiply-add that any compiler vectorises without reordering a sum.
"""

from dataclasses import dataclass
from textwrap import indent

import numpy as np

from rlmodel_studio.exports.c.values import c_type
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import DType, Shape

BLOCK = 64  # eight AVX registers or sixteen of NEON: enough sums to hide the latency of a multiply-add
_NARROW = 16  # fewer outputs than this do not fill the registers, so each is a dot product
_LANES = 32  # the partial sums of a dot product
_WEIGHT = {"float32": "{}", "float16": "finite_half({})", "int8": "(float){}"}


@dataclass(frozen=True)
class Kernel:
    """What decides the code of a product."""

    shape: Shape  # [inputs, outputs], or [height, width, inputs, outputs]
    dtype: DType
    has_start: bool  # a bias, or an earlier sum, to add to
    has_scale: bool  # for each output
    is_packed: bool = True  # weights that are only known as the step runs keep their order

    @property
    def name(self) -> str:
        marks = [self.dtype.name] * (self.dtype != np.float32) + ["scaled"] * self.has_scale
        marks += ["no_bias"] * (not self.has_start) + ["unpacked"] * (not self.is_packed)
        return "_".join(["x".join(map(str, self.shape)), *marks])

    @property
    def parameters(self) -> str:
        extras = ["const float *start"] * self.has_start + ["const float *scale"] * self.has_scale
        return ", ".join(["float *y", "const float *x", f"const {c_type(self.dtype)} *w", *extras])

    @property
    def blocks(self) -> list[tuple[int, int, int]]:
        """The first output, the end, and the width of the blocks between them: the full ones, and then the rest."""
        outputs = self.shape[-1]
        if not self.is_packed:
            return [(0, outputs, outputs)]
        full, rest = outputs - outputs % BLOCK, outputs % BLOCK
        takes_dots = len(self.shape) == 2 and rest < _NARROW and self.shape[0] >= _LANES
        runs = [(0, full, BLOCK), (full, outputs, 1 if takes_dots else rest)]
        return [(first, end, width) for first, end, width in runs if first < end]

    def packed(self, weights: Array) -> Array:
        """The weights block by block."""
        starts = [(start, width) for first, end, width in self.blocks for start in range(first, end, width)]
        return np.concatenate([weights[..., start : start + width].ravel() for start, width in starts])

    def weight(self, element: str) -> str:
        return _WEIGHT[self.dtype.name].format(element)

    def finished(self, total: str, output: str) -> str:
        """An output's value, given the sum of its products."""
        scaled = f"{total} * scale[{output}]" if self.has_scale else total
        return f"start[{output}] + {scaled}" if self.has_start else scaled


@dataclass(frozen=True)
class Window:
    """How a convolution moves over its image."""

    image: Shape  # height and width, as the next three
    result: Shape
    strides: Shape
    pads: Shape  # at the top and the left

    @property
    def name(self) -> str:
        sizes = {"on": self.image, "to": self.result, "by": self.strides, "pad": self.pads}
        return "_".join(f"{word}{down}x{across}" for word, (down, across) in sizes.items())


def dense_function(kernel: Kernel) -> tuple[str, str]:
    """The name and the definition."""
    loops = [(_dots if width == 1 else _dense_blocks)(kernel, first, end, width) for first, end, width in kernel.blocks]
    return _function(f"dense_{kernel.name}", kernel.parameters, loops)


def _dense_blocks(kernel: Kernel, first: int, end: int, width: int) -> str:
    return f"""\
for (int block = {first}; block < {end}; block += {width}) {{
    float sums[{width}];
    UNROLLED for (int j = 0; j < {width}; j++)
        sums[j] = 0.0f;
    for (int i = 0; i < {kernel.shape[0]}; i++, w += {width}) {{
        UNROLLED for (int j = 0; j < {width}; j++)
            sums[j] += x[i] * {kernel.weight("w[j]")};
    }}
    UNROLLED for (int j = 0; j < {width}; j++)
        y[block + j] = {kernel.finished("sums[j]", "block + j")};
}}"""


def _dots(kernel: Kernel, first: int, end: int, width: int) -> str:
    inputs = kernel.shape[0]
    in_lanes = inputs - inputs % _LANES
    rest = f"""
    for (int i = {in_lanes}; i < {inputs}; i++)
        sums[i - {in_lanes}] += x[i] * {kernel.weight("w[i]")};"""
    in_full_lanes = f"""
    for (int i = 0; i < {in_lanes}; i += {_LANES}) {{
        UNROLLED for (int j = 0; j < {_LANES}; j++)
            sums[j] += x[i + j] * {kernel.weight("w[i + j]")};
    }}"""
    return f"""\
for (int output = {first}; output < {end}; output++, w += {inputs}) {{
    float sums[{_LANES}] = {{0}};{in_full_lanes if in_lanes else ""}{rest if in_lanes < inputs else ""}
    y[output] = {kernel.finished(f"sum_float(sums, {_LANES}, 1)", "output")};
}}"""


def conv_function(kernel: Kernel, window: Window) -> tuple[str, str]:
    """The name and the definition. The padding is never stored or multiplied: the loops stop at the image's edge."""
    loops = [_conv_blocks(kernel, window, *run) for run in kernel.blocks]
    return _function(f"conv_{kernel.name}_{window.name}", kernel.parameters, loops)


def _conv_blocks(kernel: Kernel, window: Window, first: int, end: int, width: int) -> str:
    tall, wide, channels, outputs = kernel.shape
    (height, across), (rows, columns) = window.image, window.result
    return f"""\
for (int block = {first}; block < {end}; block += {width}, w += {tall * wide * channels * width})
    for (int pixel = 0; pixel < {rows * columns}; pixel++) {{
        const int top = pixel / {columns} * {window.strides[0]} - {window.pads[0]};
        const int left = pixel % {columns} * {window.strides[1]} - {window.pads[1]};
        const int from = left < 0 ? 0 : left, to = left + {wide} < {across} ? left + {wide} : {across};
        float sums[{width}];
        UNROLLED for (int j = 0; j < {width}; j++)
            sums[j] = 0.0f;
        for (int row = top < 0 ? 0 : top; row < top + {tall} && row < {height} && from < to; row++) {{
            const float *in = x + (row * {across} + from) * {channels};
            const {c_type(kernel.dtype)} *taps = w + ((row - top) * {wide} + from - left) * {channels * width};
            for (int i = 0; i < (to - from) * {channels}; i++, taps += {width}) {{
                UNROLLED for (int j = 0; j < {width}; j++)
                    sums[j] += in[i] * {kernel.weight("taps[j]")};
            }}
        }}
        UNROLLED for (int j = 0; j < {width}; j++)
            y[pixel * {outputs} + block + j] = {kernel.finished("sums[j]", "block + j")};
    }}"""


def _function(name: str, parameters: str, loops: list[str]) -> tuple[str, str]:
    body = indent("\n".join(loops), "    ")
    return name, f"APART static void {name}({parameters})\n{{\n{body}\n}}"
