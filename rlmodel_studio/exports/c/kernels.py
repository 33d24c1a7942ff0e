"""Writes the function for a dense layer, and packs its weights in the order in which it reads them.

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
ZERO = "-0.0f"  # GCC would call memset for the other zero, which takes the sums out of the registers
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


def over_sums(count: int) -> str:
    """The head of a loop over sums. The count lets GCC unroll it whole, but only once it is vectorised."""
    return f"UNROLL({-(-count // 4)}) for (int j = 0; j < {count}; j++)"


def dense_function(kernel: Kernel) -> tuple[str, str]:
    """The name and the definition."""
    loops = [(_dots if width == 1 else _dense_blocks)(kernel, first, end, width) for first, end, width in kernel.blocks]
    return function_text(f"dense_{kernel.name}", kernel.parameters, loops)


def _dense_blocks(kernel: Kernel, first: int, end: int, width: int) -> str:
    return f"""\
for (int block = {first}; block < {end}; block += {width}) {{
    float sums[{width}];
    {over_sums(width)}
        sums[j] = {ZERO};
    for (int i = 0; i < {kernel.shape[0]}; i++, w += {width}) {{
        {over_sums(width)}
            sums[j] += x[i] * {kernel.weight("w[j]")};
    }}
    {over_sums(width)}
        y[block + j] = {kernel.finished("sums[j]", "block + j")};
}}"""


def _dots(kernel: Kernel, first: int, end: int, width: int) -> str:
    inputs = kernel.shape[0]
    in_lanes = inputs - inputs % _LANES
    rest = f"""
    for (int i = {in_lanes}; i < {inputs}; i++)
        sums[i % {_LANES}] += x[i] * {kernel.weight("w[i]")};"""
    in_full_lanes = f"""
    for (int i = 0; i < {in_lanes}; i += {_LANES}) {{
        {over_sums(_LANES)}
            sums[j] += x[i + j] * {kernel.weight("w[i + j]")};
    }}"""
    return f"""\
for (int output = {first}; output < {end}; output++, w += {inputs}) {{
    float sums[{_LANES}];
    {over_sums(_LANES)}
        sums[j] = {ZERO};{in_full_lanes if in_lanes else ""}{rest if in_lanes < inputs else ""}
    y[output] = {kernel.finished(f"sum_float(sums, {_LANES}, 1)", "output")};
}}"""


def function_text(name: str, parameters: str, loops: list[str]) -> tuple[str, str]:
    body = indent("\n".join(loops), "    ")
    return name, f"APART static void {name}({parameters})\n{{\n{body}\n}}"
