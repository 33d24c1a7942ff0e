"""Each framework's operators, lowered, against the framework's own results for the same rows."""

import numpy as np
import pytest
import tensorflow as tf
import torch
from torch import nn
from torch.nn import functional

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.lowering.lower import lower
from rlmodel_studio.lowering.values import roles_of
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.network.tracing import Tracer
from rlmodel_studio.rllib.custom_models.worker import tf_trace
from rlmodel_studio.user_code.worker import torch_trace

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = np.random.default_rng(0).normal(size=(5, 4, 6, 6)).astype(np.float32)


def network_of(graph, tensors, parameters):
    roles, tracer = roles_of(parameters), Tracer()
    fragment = lower(graph, [{"shape": ROWS[:1].shape, "dtype": "float32"}], tensors, roles, with_actions=False)
    y = tracer.graft(fragment, {0: tracer.input("x", ROWS.shape[1:], np.float32, "")})["y"]
    return tracer.finish({"y": (y, "")}), {role: tensors[name] for name, role in roles.items()}


def from_torch(function):
    model = (function if isinstance(function, nn.Module) else nn.Module()).eval()
    for tensor in model.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape, generator=torch.manual_seed(tensor.numel())) * 0.5 + 0.1)
    with torch.no_grad():
        expected = np.stack([function(torch.tensor(row[np.newaxis])).numpy().ravel() for row in ROWS])
    graph = torch_trace.trace(model, lambda inputs: {"y": function(inputs[0])}, [ROWS[:1]])
    tensors = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    return *network_of(graph, tensors, list(dict(model.named_parameters()))), expected


def from_tf(function):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, (None, *ROWS.shape[1:]))
        y = function(x)
        expected = np.stack([session.run(y, {x: row[np.newaxis]}).ravel() for row in ROWS])
        graph = tf_trace.trace(session, {"y": y}, {x: ROWS[:1]}, {})
    return *network_of(graph | {"weights": {}, "layers": {}}, {}, []), expected


def run_as(form, network, weights, folder):
    network.require_runtime(form, form)
    backend = FORMATS[form].backend()
    backend.write(network, weights, folder)
    return backend.load(folder)({"x": ROWS})["y"]


class Call(nn.Module):
    def __init__(self, layer, call):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x):
        return self.call(self.layer, x)


def written_in_place(x):
    y = x * 2
    row = y[:, 1]
    y[:, :2, ::2] += 1
    row.mul_(3)
    y[y > 2] = -1.0
    y[:, [0, 3], 1] = x[:, 1:3, 2]
    return y + row.unsqueeze(1)


def through_packing(layer, x):
    packed = nn.utils.rnn.pack_padded_sequence(steps(x), torch.tensor([2]), batch_first=True, enforce_sorted=False)
    return nn.utils.rnn.pad_packed_sequence(layer(packed)[0], batch_first=True, total_length=3)[0]


def steps(x):
    return x.reshape(1, 24, 6)[:, :3]


ACTIVATIONS = (
    "ELU SELU CELU GELU SiLU Mish ReLU6 Softplus Softsign Hardtanh Hardswish Hardsigmoid LogSigmoid Tanhshrink"
)
TORCH = {
    **{name: getattr(nn, name)() for name in ACTIVATIONS.split()},
    "tanh GELU": nn.GELU("tanh"),
    "GLU": nn.GLU(),
    "softmaxes": lambda x: x.softmax(1) + x.log_softmax(2) + x.logsumexp((1, 3), keepdim=True),
    "conv": nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), groups=2),
    "same conv": nn.Conv2d(4, 3, 2, padding="same"),
    "reflected, dilated conv": nn.Conv2d(4, 3, 3, padding=2, dilation=2, padding_mode="reflect"),
    "conv3d": Call(nn.Conv3d(1, 2, (2, 3, 1), padding=1), lambda layer, x: layer(x[:, None])),
    "conv of each frame": Call(nn.Conv2d(1, 2, 3), lambda layer, x: layer(x.view(-1, 1, 6, 6))),
    "max pool": nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    "mean pool": nn.AvgPool2d(3, 2, 1, ceil_mode=True),
    "mean pool of the inside": nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    "adaptive pools": nn.Sequential(nn.AdaptiveMaxPool2d((4, 5)), nn.AdaptiveAvgPool2d((3, 1))),
    "norms": nn.Sequential(nn.BatchNorm2d(4), nn.InstanceNorm2d(4, affine=True), nn.RMSNorm(6), nn.LayerNorm((6, 6))),
    "pads": lambda x: functional.pad(functional.pad(x, (1, -2, 0, 1), value=3.0), (1, 1, 2, 0), "replicate"),
    "two-way LSTM": Call(nn.LSTM(6, 3, 2, bidirectional=True, batch_first=True), lambda layer, x: layer(steps(x))[0]),
    "RNN": Call(nn.RNN(6, 3, bias=False), lambda layer, x: layer(steps(x).transpose(0, 1))[1]),
    "cells": Call(
        nn.ModuleList([nn.LSTMCell(6, 4), nn.GRUCell(4, 3)]), lambda cells, x: cells[1](cells[0](x[:, 0, 0])[1])
    ),
    "attention": Call(nn.MultiheadAttention(6, 2), lambda layer, x: layer(*[steps(x).transpose(0, 1)] * 3)[1]),
    "causal attention": lambda x: functional.scaled_dot_product_attention(x, x.flip(2), x, is_causal=True),
    "spectral norm": nn.utils.spectral_norm(nn.Linear(6, 2)),
    "einsum": lambda x: torch.einsum("bcij,bdjk->bdci", x, x) + torch.einsum("...j,...j", x, x)[:, None],
    "tensordot": lambda x: torch.tensordot(x, x[0, :, :2], ([1, -1], [0, 2])),
    "statistics": lambda x: x.var(1) + x.std((1, 2), correction=0)[:, None] + x.amin(1) + x.prod(1) + x.norm(dim=1),
    "normalize": lambda x: functional.normalize(x, dim=2) + x.cumsum(3),
    "extremes": lambda x: x.max(2)[1] + x.argmin(3) + torch.max(x[..., 0], x[..., 1]) + x.min(),
    "rounding": lambda x: (x * 2).round() + x.ceil() + (3 * x).long() % 3 + x.sign() + (x * 9).int() // 2,
    "powers": lambda x: x**3 + x.abs() ** 1.7 + 2**x + (x * x + 1).rsqrt() + x.cos() + x.erf() + x.abs().log1p(),
    "logic": lambda x: torch.where((x > 0) & ~(x >= 1) | (x < -1), x, 7.0) + (x > 2).any(1, keepdim=True),
    "infinite mask": lambda x: x.masked_fill(x < -1, -torch.inf).softmax(-1) + torch.nan_to_num(x.log(), -3.0),
    "gather": lambda x: x.gather(2, x.argmax(2, keepdim=True).expand(-1, -1, 2, -1)),
    "scatter": lambda x: torch.zeros_like(x).scatter_(1, x.argmax(1, keepdim=True), 1.0),
    "index": lambda x: x[torch.arange(1), x[:, :, 0, 0].argmax(1)] + x[:, [2, 0], -1].sum(1) + x[0, 1].T,
    "embedding": Call(nn.Embedding(6, 3), lambda layer, x: layer(x.argmax(-1))),
    "moves": lambda x: torch.stack(x.roll(2, 3).unbind(1), 3).repeat(1, 2, 1, 1).repeat_interleave(2, 2).tril(),
    "transposed conv": nn.ConvTranspose2d(4, 6, (3, 2), 2, (1, 0), (1, 0), groups=2),
    "weight norm": nn.utils.parametrizations.weight_norm(nn.Linear(6, 2)),
    "bilinear": Call(nn.Bilinear(6, 6, 2), lambda layer, x: layer(x[:, 0], x[:, 1])),
    "upsampling": nn.Sequential(nn.Upsample(scale_factor=2), nn.Upsample((7, 15))),
    "order": lambda x: (
        x.sort(2)[0] + x.round().argsort(dim=1, stable=True, descending=True) + sum(x.topk(1, 3, largest=False))
    ),
    "likeness": lambda x: functional.cosine_similarity(x, x.flip(3), 2) + sum(torch.var_mean(x, 2)),
    "unfold": lambda x: x.take_along_dim(x.argmax(1, keepdim=True), 1).unfold(2, 3, 2).sinh(),
    "packed sequence": Call(nn.GRU(6, 3), through_packing),
    "in place": written_in_place,
}
KERNEL = np.random.default_rng(1).normal(size=(3, 2, 6, 2)).astype(np.float32)
TF = {
    "conv": lambda x: tf.nn.conv2d(x, KERNEL, 2, "SAME"),
    "depthwise conv": lambda x: tf.nn.depthwise_conv2d(x, KERNEL, [1, 1, 1, 1], "VALID"),
    "pools": lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME") + tf.nn.max_pool2d(x, 3, 2, "SAME"),
    "batch norm": lambda x: tf.compat.v1.nn.fused_batch_norm(
        x, *np.abs(KERNEL[:2, :, :, 0]).reshape(4, 6), 0.1, "NHWC", False
    )[0],
    "slices": lambda x: x[..., None, ::-2][:, -1, 1:4] + tf.split(x, [1, -1], 1)[0][:, 0, :3, None, :3],
    "activations": lambda x: tf.nn.gelu(x) + tf.nn.selu(x) + tf.nn.softplus(x) + tf.nn.log_softmax(x) + tf.nn.swish(x),
    "mask": lambda x: tf.maximum(tf.math.log(tf.cast(x > 0, tf.float32)), -9.0) + tf.where(x < 1, x, 0.5),
    "lookups": lambda x: tf.gather(KERNEL[0, 0], tf.argmax(x, 3)) + tf.one_hot(tf.argmin(x, 3), 6)[..., :2],
    "products": lambda x: tf.einsum("bcij,bckj->bcik", x, x) + tf.matmul(x, x, transpose_a=True) + tf.cumsum(x, 1),
    "pads": lambda x: tf.pad(tf.tile(x, (1, 2, 1, 1)), ((0, 0), (1, 0), (0, 2), (1, 1)), "REFLECT"),
    "top k": lambda x: tf.math.top_k(x, 2).values + tf.cast(tf.math.top_k(x, 2).indices, tf.float32),
    "branch": lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: x * 2, lambda: x - 1),
    "loop": lambda x: tf.scan(lambda total, row: tf.tanh(total + row), tf.transpose(x, (1, 0, 2, 3))),
}


@pytest.mark.parametrize(
    ("trace", "function"),
    [pytest.param(from_torch, f, id=f"torch {name}") for name, f in TORCH.items()]
    + [pytest.param(from_tf, f, id=f"tf {name}") for name, f in TF.items()],
)
def test_an_operator_gives_its_frameworks_result(trace, function, tmp_path):
    network, weights, expected = trace(function)
    np.testing.assert_allclose(NumpyRun(network, weights)({"x": ROWS})["y"], expected, 1e-4, 1e-5)
    for form in ("onnx", "numpy"):
        np.testing.assert_allclose(run_as(form, network, weights, tmp_path), expected, 1e-4, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["savedmodel", "litert", "torch"])
def test_every_format_has_the_primitives_of_custom_models(form, tmp_path):
    parts = [TORCH[name] for name in ("gather", "in place", "extremes", "powers")]
    model = Call(
        nn.Embedding(6, 3),
        lambda table, x: torch.cat([y.flatten(1) for y in (table(x.argmax(2)), *(part(x) for part in parts))], 1),
    )
    network, weights, expected = from_torch(model)
    assert {"where", "max", "sin", "take"} <= {node.op for node in network.nodes}
    np.testing.assert_allclose(run_as(form, network, weights, tmp_path), expected, 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("trace", "function", "name", "form"),
    [
        (from_torch, lambda x: torch.fft.rfft(x.cummax(2)[0]).abs() + 1, "aten::cummax", "torch"),
        (from_tf, lambda x: tf.abs(tf.signal.rfft(tf.math.cumprod(x, 3, exclusive=True))) + 1, "Cumprod", "savedmodel"),
    ],
    ids=["torch", "tf"],
)
def test_an_operator_that_we_lack_is_named_with_the_format_that_still_works(trace, function, name, form, tmp_path):
    network, weights, expected = trace(function)
    with pytest.raises(StudioError, match=f"{name}.*format='{form}' still works"):
        run_as("onnx", network, weights, tmp_path)
    np.testing.assert_allclose(run_as(form, network, weights, tmp_path), expected, 1e-4, 1e-5)


def test_noise_is_named_and_no_format_is_offered():
    with pytest.raises(StudioError, match=r"aten::randn_like.*No format"):
        NumpyRun(*from_torch(lambda x: x + torch.randn_like(x))[:2])


def test_python_that_reads_a_value_is_noticed_and_a_mere_check_is_not():
    def step(inputs):
        (x,) = inputs
        assert not x.isnan().any()
        if x.shape[1] == 4 and torch.ones(1).item():
            x = x + 1
        if x.max() > 100:
            x = x / 100
        return {"y": x}

    reads = torch_trace.trace(nn.Module(), step, [ROWS[:1]])["reads"]
    assert reads == [f"line {step.__code__.co_firstlineno + 5} of test_operators.py"]
