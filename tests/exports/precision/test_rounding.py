"""Rounding a kernel, and putting it into a network."""

from dataclasses import replace

import numpy as np
import pytest

from rlmodel_studio.exports.precision.calibration import calibrate, drawn_recording
from rlmodel_studio.exports.precision.kernels import kernel_paths, rounded_weights, with_small_kernels
from rlmodel_studio.exports.precision.rounding import rounded_kernel
from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.network.tracing import Tracer
from tests.cases import case


def to_nearest(kernel, precision):
    """The plain way, which looks at no inputs."""
    if precision == "float16":
        return kernel.astype(np.float16).astype(np.float32)
    scale = np.abs(kernel.reshape(-1, kernel.shape[-1])).max(0) / 127
    return np.rint(kernel / scale) * scale


@pytest.mark.parametrize("precision", ["int8", "float16"])
def test_calibration_beats_the_nearest_number_on_inputs_that_it_has_not_seen(precision):
    random = np.random.default_rng(0)
    kernel = random.normal(size=(300, 20)).astype(np.float32)
    seen, unseen = np.split(np.tanh(random.normal(size=(2000, 6)) @ random.normal(size=(6, 300)) / 3), 2)
    small = rounded_kernel(kernel, seen, precision)
    ours, plain = (np.std(unseen @ (weights - kernel)) for weights in (small.values(), to_nearest(kernel, precision)))
    assert small.numbers.dtype == precision and ours < plain / 2


@pytest.mark.parametrize("precision", ["int8", "float16"])
def test_with_inputs_that_tell_nothing_each_weight_goes_to_the_nearest_number(precision):
    kernel = np.random.default_rng(0).normal(size=(3, 3, 20, 4)).astype(np.float32)
    for inputs in (np.zeros((5, 180)), np.zeros((0, 180)), np.eye(180)):
        np.testing.assert_allclose(
            rounded_kernel(kernel, inputs, precision).values(), to_nearest(kernel, precision), 1e-6
        )


@pytest.mark.parametrize("precision", ["int8", "float16"])
def test_zeros_and_extreme_weights_stay_finite(precision):
    kernel = np.float32([[0, 1e-44, 1e30], [0, 0, -1e30]])
    values = rounded_kernel(kernel, np.ones((4, 2)), precision).values()
    assert np.isfinite(values).all() and not values[:, :2].any()


def test_a_transposed_tensor_that_two_products_share_keeps_one_value():
    tracer, random = Tracer(), np.random.default_rng(0)
    x = tracer.input("x", (6,), np.float32, "")
    with tracer.layer(Label("tied", "tied"), "Dense"):
        tensor = tracer.weight("weight", 2, 3, 6)
        y = (x @ tensor.transpose(2, 0, 1).reshape(6, 6)) @ tensor.reshape(6, 6)
    network, weights = tracer.finish({"y": (y, "")}), {"tied/weight": random.normal(size=(2, 3, 6)).astype("f4")}
    [path] = kernel_paths(network).values()
    small = {path.role: rounded_kernel(path.as_kernel(weights[path.role]), np.eye(6), "int8")}
    rounded = rounded_weights(network, weights, small)
    np.testing.assert_allclose(rounded[path.role], weights[path.role], atol=0.02)
    changed, stored = with_small_kernels(network, rounded, small)
    inputs = {"x": random.normal(size=(4, 6)).astype("f4")}
    np.testing.assert_allclose(NumpyRun(changed, stored)(inputs)["y"], NumpyRun(network, rounded)(inputs)["y"], 1e-5)
    assert [node.dtype.name for node in changed.nodes if node.op == "weight"] == ["float32", "int8", "float32"]


def test_a_layer_whose_inputs_differ_widely_in_size_stays_in_float32():
    policy, sizes = case("ray2.61-ppo-torch-cartpole-trained").policy(), np.float32([1e4, 1, 1, 1])
    recording, role = drawn_recording(policy, 300, seed=0), "actor/0/kernel"
    assert calibrate(policy, "int8", [recording]).kept_layers == ()
    policy = replace(policy, weights={**policy.weights, role: policy.weights[role] / sizes[:, np.newaxis]})
    rounding = calibrate(policy, "int8", [recording | {"obs": recording["obs"] * sizes}])
    assert role not in rounding.kernels and "actor/1/kernel" in rounding.kernels
    assert "encoder.actor_encoder.net.mlp.0" in rounding.kept_layers
