"""The functions and layers of generated C, against NumPy in float64, also where the numbers are not finite."""

import numpy as np
import pytest

from rlmodel_studio.exports.c import backend
from rlmodel_studio.exports.c.binding import CompiledPolicy
from rlmodel_studio.exports.precision.kernels import kernel_paths, rounded_weights, with_small_kernels
from rlmodel_studio.exports.precision.rounding import rounded_kernel
from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import Filter, conv2d, dense
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.network.passes import optimise
from rlmodel_studio.network.tracing import Tracer, concat
from tests.exports.c.tools import SANITIZERS, STRICT, build_and_run
from tests.network.random_graphs import RandomGraph

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1e-39, 3.4e38, -3.4e38, 88.7, 88.8, -103.0, -200.0, 1.0, 4.0]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
# Fills the inputs with these bytes and with random ones, of which one float in 256 is NaN or infinite.
HOSTILE_MAIN = """
#include <stdlib.h>
#include <string.h>
#include "policy.h"
static policy_state state;
static policy_inputs in;
static policy_outputs out;
int main(void)
{
    static const uint32_t words[] = {0x7fc00000, 0xffffffff, 0x7f800000, 0xff800000, 0x7f7fffff, 0x80000000, 1};
    policy_reset(&state);
    for (unsigned turn = 0; turn < 300; turn++) {
        for (unsigned at = 0; at < sizeof in; at++) {
            const unsigned word = words[(turn < 7 ? turn : turn + at / 4) % 7];
            ((unsigned char *)&in)[at] = (unsigned char)(turn < 14 ? word >> at % 4 * 8 : (unsigned)rand());
        }
        policy_step(&state, &in, &out);
    }
    return 0;
}
"""


def compiled(tracer, outputs, folder, weights=None):
    network = tracer.finish({name: (tensor, "") for name, tensor in outputs.items()})
    backend.write(optimise(network), weights or {}, folder)
    return network, CompiledPolicy(folder, flags=["-std=c99", "-O2", *STRICT])


def survives_any_bytes(folder):
    (folder / "hostile.c").write_text(HOSTILE_MAIN)
    return build_and_run(folder, "hostile.c", *SANITIZERS) == ""


@np.errstate(all="ignore")
def test_each_function_is_as_near_as_float32_allows_for_every_kind_of_number(tmp_path):
    any_bits = np.random.default_rng(0).integers(2**32, size=50_000, dtype=np.uint32).view(np.float32)
    x = np.concatenate([np.float32(SPECIAL), np.linspace(-30, 30, 50_000, dtype=np.float32), any_bits])
    wide = x.astype(np.float64)
    due = {op: getattr(np, op)(wide) for op in ("tanh", "exp", "log", "sqrt", "floor", "sin")}
    due |= {"sigmoid": 1 / (1 + np.exp(-wide)), "relu": np.maximum(wide, 0)}
    tracer = Tracer()
    given = tracer.input("x", x.shape, np.float32, "")
    _, step = compiled(tracer, {op: given.apply(op) for op in due}, tmp_path)
    outputs = step({"x": x[np.newaxis]})
    for op, expected in due.items():
        least = 4e-7 if op in ("sin", "sigmoid") else 2e-45
        np.testing.assert_allclose(outputs[op][0], expected.astype(np.float32), rtol=5e-7, atol=least, err_msg=op)
    assert np.nanmax(np.abs(outputs["tanh"])) == 1


@np.errstate(all="ignore")
def test_float16_is_read_rounded_and_written_as_numpy_does(tmp_path):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    wide = halves.astype(np.float32)
    between = np.concatenate([wide, (wide + np.roll(wide, 1)) / 2, wide * np.float32(1.0003), np.float32(SPECIAL)])
    tracer = Tracer()
    half, x = tracer.input("half", halves.shape, np.float16, ""), tracer.input("x", between.shape, np.float32, "")
    outputs = {"read": half.cast(), "written": x.cast(np.float16), "rounded": (half * (half + 0.1)).cast()}
    got = compiled(tracer, outputs, tmp_path)[1]({"half": halves[np.newaxis], "x": between[np.newaxis]})
    np.testing.assert_array_equal(got["read"][0], wide)
    np.testing.assert_array_equal(got["written"][0], between.astype(np.float16))
    np.testing.assert_array_equal(got["rounded"][0], halves * (halves + np.float16(0.1)))


@pytest.mark.slow
@np.errstate(all="ignore")
def test_whole_numbers_wrap_indices_stay_in_range_and_nan_spreads_as_in_numpy(tmp_path):
    tracer, random = Tracer(), np.random.default_rng(0)
    x, double = tracer.input("x", (4,), np.float32, ""), tracer.input("double", (4,), np.float64, "")
    index, table = tracer.input("index", (4,), np.int64, ""), tracer.constant(np.float32([[1, 2], [3, 4], [5, 6]]))
    outputs = {op: x.reduce(op) for op in ("argmax", "max", "sum")} | {"softmax": x.apply("softmax")}
    outputs |= {"clipped": x.clip(-1.0, np.inf), "flag": x.cast(bool), "chosen": x.apply("where", x, x * 0.0)}
    outputs |= {
        "floor": (double - np.array([0.5, 1e9, np.inf, 2])).apply("floor"),
        "taken": table.apply("take", index, axis=0),
    }
    inputs = {"x": np.float32([[1, np.nan, 5, np.nan], [-np.inf, 2, 2, 0], [np.inf, 0, 0, -1]])}
    inputs |= {"double": random.normal(size=(3, 4)) * 1e10, "index": random.integers(-3, 3, (3, 4))}
    for dtype in INTEGERS:
        whole, limits = tracer.input(f"of_{dtype}", (4,), dtype, ""), np.iinfo(dtype)
        inputs[f"of_{dtype}"] = random.integers(limits.min, limits.max, (3, 4), dtype)
        outputs[f"wrapped_{dtype}"] = (whole * whole - whole + limits.max).clip(limits.min, limits.max - 1)
        outputs[f"same_{dtype}"] = whole.combine("equal", whole, dtype=np.float32)
    undefined = {f"cast_{dtype}": concat([x.cast(dtype), double.cast(dtype)]) for dtype in INTEGERS}
    undefined["looked_up"] = table.apply("take", x.cast(np.int64), axis=0)
    got = compiled(tracer, outputs | undefined, tmp_path)[1](inputs)
    due = NumpyRun(tracer.finish({name: (tensor, "") for name, tensor in outputs.items()}), {})(inputs)
    for name in outputs:
        if due[name].dtype == np.float32:
            np.testing.assert_allclose(got[name], due[name], rtol=1e-6, err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], due[name], err_msg=name, strict=True)
    assert got["looked_up"][:, :, 0].tolist() == [[3, 1, 5, 1], [1, 5, 5, 1], [5, 1, 1, 5]]
    assert survives_any_bytes(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(4, 60))])
def test_a_random_network_gives_what_the_formulas_give_and_survives_any_bytes(tmp_path, seed):
    graph = RandomGraph(seed)
    backend.write(optimise(graph.network), graph.weights, tmp_path)
    outputs = CompiledPolicy(tmp_path, flags=["-std=c99", "-O2", *STRICT])(graph.inputs)
    for name, expected in graph.expected.items():
        np.testing.assert_allclose(outputs[name], expected, rtol=1e-4, atol=1e-4, err_msg=name)
    assert survives_any_bytes(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "float16", "int8"])
def test_layers_of_every_blocking_give_the_products(tmp_path, precision):
    """Full blocks and a rest, dot products, and convolutions by pixel and by tap, with strides and uneven padding."""
    tracer, random = Tracer(), np.random.default_rng(0)
    image = tracer.input("image", (6, 7, 40), np.float32, "").apply("relu")
    outputs = {}
    for number, (x, spec) in enumerate(
        [
            (image, Filter(70, (3, 6), (2, 1), "same")),
            (image, Filter(64, (3, 2), (1, 3), "valid")),
            (image.slice(0, 4), Filter(16, (4, 4), (2, 2), "same")),
        ]
    ):
        outputs[f"conv{number}"] = conv2d(x, Label(f"c{number}", f"c{number}"), spec, bias=number != 1)
    for units in (3, 67, 148):
        outputs[f"dense{units}"] = dense(image.slice(0, 2, axis=1), Label(f"d{units}", f"d{units}"), units, "tanh")
    network = tracer.finish({name: (tensor, "") for name, tensor in outputs.items()})
    shapes = {node.settings["role"]: node.shape for node in network.nodes if node.op == "weight"}
    weights = {role: (random.normal(size=shape) / 10).astype(np.float32) for role, shape in shapes.items()}
    stored = network, weights
    if precision != "float32":
        kernels = {path.role: weights[path.role] for path in kernel_paths(network).values()}
        small = {role: rounded_kernel(x, np.eye(x[..., 0].size), precision) for role, x in kernels.items()}
        weights = rounded_weights(network, weights, small)
        stored = with_small_kernels(network, weights, small)
    backend.write(*stored, tmp_path)
    size = sum(array.size for array in weights.values()) * np.dtype(precision).itemsize
    assert size < backend.footprint(tmp_path).flash < size + 8000

    inputs = {"image": random.normal(size=(3, 6, 7, 40)).astype(np.float32)}
    inputs["image"][1] = -1  # so that no input of a convolution is listed
    got = CompiledPolicy(tmp_path, flags=["-std=c99", "-O3", *STRICT])(inputs)
    for name, due in NumpyRun(network, weights)(inputs).items():
        np.testing.assert_allclose(got[name], due, rtol=1e-5, atol=1e-5, err_msg=name)
    assert precision != "float32" or survives_any_bytes(tmp_path)


def test_states_that_swap_and_a_kernel_that_is_drawn_at_each_step(tmp_path):
    tracer = Tracer()
    x = tracer.input("x", (2,), np.float32, "")
    one, other = tracer.state(np.float32([1, 2]), ""), tracer.state(np.float32([3, 4]), "")
    tracer.remember(one, other)
    tracer.remember(other, one + x)
    noisy = tracer.constant(np.zeros((2, 3), np.float32)).apply("uniform") + 1.0
    _, step = compiled(tracer, {"y": one, "noisy": x @ noisy}, tmp_path)
    outputs = step({"x": np.float32([[10, 0]]), "state_in_0": np.float32([[1, 2]]), "state_in_1": np.float32([[3, 4]])})
    assert [outputs[name].tolist() for name in ("y", "state_out_0", "state_out_1")] == [[[1, 2]], [[3, 4]], [[11, 2]]]
    assert ((outputs["noisy"] >= 10) & (outputs["noisy"] < 20)).all() and len(set(outputs["noisy"][0])) == 3
