"""Writes the function for a convolution. Padding is never stored or multiplied: the loops stop at the image's edge."""

import math
from dataclasses import dataclass
from textwrap import indent

from rlmodel_studio.exports.c.kernels import BLOCK, ZERO, Kernel, function_text, over_sums
from rlmodel_studio.exports.c.values import c_type
from rlmodel_studio.network.graph import Shape

_NEAR_WEIGHTS = 6144  # as many floats as stay in the first cache of 32 KiB, beside the rest
_CACHE_LINE = 64  # bytes
_MOST_PREFETCHES = 8  # for one pixel; more would only wait for each other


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


def is_large(kernel: Kernel) -> bool:
    """Whether the weights of one block would have to be fetched again for each pixel."""
    return kernel.is_packed and kernel.shape[-1] >= BLOCK and math.prod(kernel.shape[:-1]) * BLOCK > 2 * _NEAR_WEIGHTS


def conv_function(kernel: Kernel, window: Window) -> tuple[str, str]:
    """The name and the definition. That of a large kernel also takes what `list_nonzero` makes of the image."""
    name = f"conv_{kernel.name}_{window.name}"
    if not is_large(kernel):
        return function_text(name, kernel.parameters, [_by_pixel(kernel, window, *run) for run in kernel.blocks])
    pixels, outputs = math.prod(window.result), kernel.shape[-1]
    start = f"""\
const int32_t *places = firsts + {math.prod(window.image)};
for (int pixel = 0; pixel < {pixels}; pixel++)
    for (int j = 0; j < {outputs}; j++)
        y[pixel * {outputs} + j] = {"start[j]" if kernel.has_start else "0.0f"};"""
    loops = [_by_tap(kernel, window, *run) for run in kernel.blocks]
    return function_text(name, f"{kernel.parameters}, const int32_t *firsts", [start, *loops])


def _by_pixel(kernel: Kernel, window: Window, first: int, end: int, width: int) -> str:
    """One pixel after another. A narrow block takes several inputs at a time, to keep as many sums as a wide one."""
    tall, wide, channels, outputs = kernel.shape
    (height, across), (rows, columns) = window.image, window.result
    together = max(count for count in (1, 2, 3, 4) if count == 1 or (channels % count == 0 and count * width <= BLOCK))
    places = [f"j + {way * width}" if way else "j" for way in range(together)]
    inputs = [f"i + {way}" if way else "i" for way in range(together)]
    products = "\n".join(
        f"{over_sums(width)}\n    sums[{place}] += in[{i}] * {kernel.weight(f'taps[{place}]')};"
        for place, i in zip(places, inputs, strict=True)
    )
    total = " + ".join(f"sums[{place}]" for place in places)
    return f"""\
for (int block = {first}; block < {end}; block += {width}, w += {tall * wide * channels * width})
    for (int pixel = 0; pixel < {rows * columns}; pixel++) {{
        const int top = pixel / {columns} * {window.strides[0]} - {window.pads[0]};
        const int left = pixel % {columns} * {window.strides[1]} - {window.pads[1]};
        const int from = left < 0 ? 0 : left, to = left + {wide} < {across} ? left + {wide} : {across};
        float sums[{together * width}];
        {over_sums(together * width)}
            sums[j] = {ZERO};
        for (int row = top < 0 ? 0 : top; row < top + {tall} && row < {height} && from < to; row++) {{
            const float *in = x + (row * {across} + from) * {channels};
            const {c_type(kernel.dtype)} *taps = w + ((row - top) * {wide} + from - left) * {channels * width};
            for (int i = 0; i < (to - from) * {channels}; i += {together}, taps += {together * width}) {{
{indent(products, " " * 16)}
            }}
        }}
        {over_sums(width)}
            y[pixel * {outputs} + block + j] = {kernel.finished(f"({total})" if together > 1 else total, "block + j")};
    }}"""


def _by_tap(kernel: Kernel, window: Window, first: int, end: int, width: int) -> str:
    """A few taps at a time over all pixels, so that their weights are fetched once. Inputs of 0 are skipped.

    Skipping hides from the processor which weights come next, so each pixel asks for some of the next taps' weights.
    The innermost loop over the list has no count. Given one, GCC's -O3 fuses two turns, and takes 15 times as long.
    """
    tall, wide, channels, outputs = kernel.shape
    (height, across), (rows, columns) = window.image, window.result
    together = min(wide, max(1, _NEAR_WEIGHTS // (channels * width)))
    in_block, in_line = tall * wide * channels * width, _CACHE_LINE // kernel.dtype.itemsize
    # With padding, a tap may reach only two thirds of the pixels.
    prefetches = min(_MOST_PREFETCHES, math.ceil(1.5 * together * channels * width / in_line / (rows * columns)))
    return f"""\
for (int block = {first}; block < {end}; block += {width}, w += {in_block})
    for (int down = 0; down < {tall}; down++)
        for (int tap = 0; tap < {wide}; tap += {together}) {{
            const int next_tap = tap + {together} < {wide} ? tap + {together} : {wide};
            int ahead = (down * {wide} + next_tap) * {channels * width};
            for (int line = 0; line < {rows}; line++) {{
                const int row = line * {window.strides[0]} - {window.pads[0]} + down;
                for (int column = 0; column < {columns} && row >= 0 && row < {height}; column++) {{
                    const int left = column * {window.strides[1]} - {window.pads[1]};
                    const int right = left + next_tap;
                    const int from = left + tap < 0 ? 0 : left + tap, to = right < {across} ? right : {across};
                    for (int k = 0; k < {prefetches} && ahead < {in_block}; k++, ahead += {in_line})
                        PREFETCH(w + ahead);
                    if (from >= to)
                        continue;
                    const int shift = (down * {wide} - row * {across} - left) * {channels};
                    const int stop = (row * {across} + to) * {channels};
                    const int32_t *place = places + firsts[row * {across} + from];
                    if (*place >= stop)
                        continue;
                    float sums[{width}], *result = y + (line * {columns} + column) * {outputs} + block;
                    {over_sums(width)}
                        sums[j] = {ZERO};
                    for (; *place < stop; place++) {{
                        const {c_type(kernel.dtype)} *taps = w + (*place + shift) * {width};
                        {over_sums(width)}
                            sums[j] += x[*place] * {kernel.weight("taps[j]")};
                    }}
                    {over_sums(width)}
                        result[j] += sums[j]{" * scale[block + j]" if kernel.has_scale else ""};
                }}
            }}
        }}"""
