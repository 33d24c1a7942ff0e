"""Times one step of the actor in generated C, beside RLlib, ONNX Runtime's C API, and only reading the weights.

Usage: python tests/benchmarks/c_speed.py [FOLDER]
RLlib first writes three untrained PPO checkpoints. Given a folder, they stay there for the next run.
All sides have one thread and take turns in one process. Each figure is the median of its rounds.
"""

import ctypes
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path

import export_speed
import numpy as np

import rlmodel_studio as studio
from rlmodel_studio.jobs.embedded import prepare_environment
from rlmodel_studio.policy.blueprint import TraceOptions

FLAGS = ("-O3", "-march=native", "-ffp-contract=fast")  # as docs/c.md gives them
ROUNDS, ROUND_SECONDS = 25, 0.03
LOOPS = b"""
#include <stdint.h>
#include <string.h>
#include "policy.h"

static policy_state state;
static policy_inputs in;
policy_outputs out;

void start(const void *obs) { policy_reset(&state); memcpy(in.obs, obs, sizeof in.obs); }
void steps(long times) { while (times--) policy_step(&state, &in, &out); }
const float *logits(void) { return out.action_dist_inputs; }

/* Nothing but loads: 8 registers of the widest kind, and one cheap operation on each. */
typedef uint32_t vector __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));
vector checksum;
void reads(long times, const vector *weights, size_t bytes)
{
    while (times--) {
        vector sums[8] = {{0}};
        for (size_t i = 0; i + 8 <= bytes / sizeof(vector); i += 8)
            for (int j = 0; j < 8; j++)
                sums[j] ^= weights[i + j];
        for (int j = 0; j < 8; j++)
            checksum ^= sums[j];
        __asm__ volatile("" ::: "memory");
    }
}

typedef void *(*ort_run)(void *, void *, void *, void *, size_t, void *, size_t, void *);
int runs(long times, ort_run run, void *session, void *names, void *values, size_t count,
         void *out_names, void *out_values, size_t out_count)
{
    while (times--)
        if (run(session, 0, names, values, count, out_names, out_count, out_values))
            return 1;
    return 0;
}
"""
# The places of functions in the struct OrtApi, which only ever grows. The wheel has the library without its header.
ORT_API = {
    "CreateEnv": 3,
    "CreateSession": 7,
    "Run": 9,
    "CreateSessionOptions": 10,
    "SetIntraOpNumThreads": 24,
    "CreateTensorWithDataAsOrtValue": 49,
    "CreateCpuMemoryInfo": 69,
}
ORT_TYPES = {"float32": 1, "int64": 7}


def onnx_runtime_side(library, export, inputs):
    """`Run` in a C loop, with inputs and outputs that are allocated once. Gives that, and the outputs."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    [file] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.*")
    get_base = ctypes.CDLL(str(file)).OrtGetApiBase
    get_base.restype = ctypes.POINTER(c_void_p)
    table = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), ctypes.c_uint32)(get_base()[0])(1)

    def call(name, *arguments):
        assert not ctypes.CFUNCTYPE(c_void_p)(table[ORT_API[name]])(*arguments), name

    def made(name, *arguments):
        result = c_void_p()
        call(name, *arguments, byref(result))
        return result

    def tensor(array):
        data, shape = c_void_p(array.ctypes.data), (c_int64 * array.ndim)(*array.shape)
        sizes = c_size_t(array.nbytes), shape, c_size_t(array.ndim)
        return made("CreateTensorWithDataAsOrtValue", memory, data, *sizes, ORT_TYPES[array.dtype.name])

    def ports(arrays):
        names, count = [name.encode() for name in arrays], len(arrays)
        return (c_char_p * count)(*names), (c_void_p * count)(*map(tensor, arrays.values())), c_size_t(count)

    model = export / "model.onnx"
    plain = onnxruntime.InferenceSession(model)
    names = [output.name for output in plain.get_outputs()]
    outputs = {name: np.zeros_like(value) for name, value in zip(names, plain.run(names, inputs), strict=True)}
    options, memory = made("CreateSessionOptions"), made("CreateCpuMemoryInfo", 1, 0)
    call("SetIntraOpNumThreads", options, 1)
    session = made("CreateSession", made("CreateEnv", 3, b""), bytes(model), options)
    arguments = c_void_p(table[ORT_API["Run"]]), session, *ports(inputs), *ports(outputs)

    def side(times):
        assert library.runs(times, *arguments) == 0

    return side, outputs


def reading_side(library, size):
    memory = np.ones(size + 64, np.uint8)
    return lambda times: library.reads(times, c_void_p(memory.ctypes.data + -memory.ctypes.data % 64), c_size_t(size))


def rllib_side(checkpoint):
    step = export_speed.rllib_step(checkpoint)
    return lambda times: [step() for _ in range(times)]


def seconds_each(side, times):
    start = time.thread_time()
    side(times)
    return (time.thread_time() - start) / times


def step_seconds(sides):
    counts = [max(3, int(ROUND_SECONDS / min(seconds_each(side, 5) for _ in range(2)))) for side in sides]
    rounds = [[seconds_each(*pair) for pair in zip(sides, counts, strict=True)] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def built(export, flags):
    files = {name: (export / name).read_bytes() for name in ("policy.c", "policy.h")} | {"loops.c": LOOPS}
    return runpy.run_path(str(export / "binding.py"))["build_library"](files, flags)


def print_other_builds(checkpoint, scratch):
    """The same step with portable flags, and with smaller kernels. The policy is untrained, so the gate is open."""
    builds = {"float32": built(studio.export(checkpoint, scratch / "float32", "c", actor_only=True).folder, FLAGS)}
    builds["-O2"] = built(scratch / "float32", ["-O2"])
    gate = {"min_agreement": 0, "max_return_loss": 1, "episodes": 2}
    for precision in ("int8", "float16"):
        studio.export(checkpoint, scratch / precision, "c", actor_only=True, precision=precision, **gate)
        builds[precision] = built(scratch / precision, FLAGS)
    fastest, *others = step_seconds([library.steps for library in builds.values()])
    for name, seconds in zip(list(builds)[1:], others, strict=True):
        print(f"default, {name}: {seconds / fastest:.1f} times as long")


def measure(checkpoint, scratch):
    policy = studio.open(checkpoint).policy()
    as_c, as_onnx = (studio.export(policy, scratch / form, form, actor_only=True).folder for form in ("c", "onnx"))
    library = built(as_c, FLAGS)
    inputs = {"obs": np.load(as_c / "episode.npz")["obs"][:1]}
    inputs |= np.load(as_c / "initial_state.npz") if (as_c / "initial_state.npz").exists() else {}
    onnx_runtime, outputs = onnx_runtime_side(library, as_onnx, inputs)

    library.start(c_void_p(inputs["obs"].ctypes.data))
    library.steps(1)
    onnx_runtime(1)
    library.logits.restype, [due] = ctypes.POINTER(ctypes.c_float), outputs["action_dist_inputs"]
    np.testing.assert_allclose(library.logits()[: len(due)], due, rtol=1e-4, atol=1e-5)

    nodes = policy.trace(TraceOptions(actor_only=True)).nodes
    size = sum(policy.weights[node.settings["role"]].nbytes for node in nodes if node.op == "weight")
    return step_seconds([library.steps, rllib_side(checkpoint), onnx_runtime, reading_side(library, size)])


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch).absolute()
        if not all((folder / name).exists() for name in export_speed.MODELS):
            subprocess.run([sys.executable, export_speed.__file__, "write", folder], check=True, capture_output=True)
        print("| model | C | RLlib | ONNX Runtime's C API | only reading the weights |\n" + "| --- " * 5 + "|")
        for name in export_speed.MODELS:
            ours, *others = measure(folder / name, Path(scratch, f"{name}-exports"))
            rllib, onnx_runtime, reading = (f"{seconds * 1e6:,.1f} µs" for seconds in others)
            rivals = f"{rllib} ({others[0] / ours:.1f}×) | {onnx_runtime} ({others[1] / ours:.1f}×)"
            print(f"| {name} | {ours * 1e6:,.1f} µs | {rivals} | {reading} (C takes {ours / others[2]:.2f}×) |")
        print_other_builds(folder / "default", Path(scratch))


if __name__ == "__main__":
    os.environ["RLLIB_TEST_NO_TF_IMPORT"] = "1"
    prepare_environment()
    main()
