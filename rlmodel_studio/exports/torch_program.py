"""A torch.export program with a dynamic batch."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlmodel_studio.exports.formats import PLAIN, Step, WriteOptions
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import FOREIGN, Network, Node, foreign_arguments, stored_value

EXAMPLE = """\
import torch

module = torch.export.load(HERE / "model.pt2").module()


def step(inputs):
    with torch.no_grad():
        outputs = module(**{name: torch.tensor(value) for name, value in inputs.items()})
    return {name: value.numpy() for name, value in outputs.items()}
"""


def _dtype(node: Node) -> Any:
    return getattr(torch, node.dtype.name)


def _conv2d(node: Node, x: Any, kernel: Any) -> Any:
    top, bottom, left, right = node.settings["pads"]
    padded = torch.nn.functional.pad(x.permute(0, 3, 1, 2), (left, right, top, bottom))
    return torch.conv2d(padded, kernel.permute(3, 2, 0, 1), stride=node.settings["strides"]).permute(0, 2, 3, 1)


def _same_name(op: str) -> Callable[..., Any]:
    return lambda n, *inputs: getattr(torch, op)(*inputs)


def _restored(x: Any, shape: tuple[int, ...], dtype: str) -> Any:
    """A foreign operator's input, in the shape and dtype that it had in the user's model."""
    if dtype.startswith("complex"):
        return torch.complex(*x.reshape(*shape, 2).unbind(-1))
    return x.reshape(shape).to(getattr(torch, dtype))


def _foreign(node: Node, *inputs: Any) -> Any:
    """Runs a custom model's own operator on each row of the batch."""
    operator = getattr(torch.ops.aten, node.settings["name"].removeprefix("aten::"))

    def one_row(*given: Any) -> Any:
        arguments = foreign_arguments(node, given, _restored)
        arguments = [torch.tensor(value) if isinstance(value, np.ndarray) else value for value in arguments]
        # A trace lists keyword-only arguments with the others.
        schema = torch._C.parse_schema(node.settings["options"]["schema"])
        named = {slot.name: value for slot, value in zip(schema.arguments, arguments, strict=True) if slot.kwarg_only}
        result = operator(*arguments[: len(arguments) - len(named)], **named)
        return (result[node.settings["output"]] if isinstance(result, tuple | list) else result).reshape(-1)

    def every_row(*given: Any) -> Any:
        axes = tuple(0 if batched else None for batched in node.settings["batched"])
        result = torch.vmap(one_row, axes)(*given) if 0 in axes else one_row(*given)
        return (torch.view_as_real(result) if result.is_complex() else result).float().reshape(node.shape)

    return inputs[0].tracer.create_proxy("call_function", every_row, inputs, {})


TABLE: dict[str, Callable[..., Any]] = {
    **{op: _same_name(op) for op in ("add", "sub", "mul", "div", "maximum", "minimum", "matmul")},
    **{op: _same_name(op) for op in ("tanh", "sigmoid", "relu", "exp", "log", "sqrt", "floor", "sin")},
    "uniform": _same_name("rand_like"),
    "normal": _same_name("randn_like"),
    "equal": lambda n, a, b: torch.eq(a, b).to(_dtype(n)),
    "where": lambda n, condition, a, b: torch.where(condition != 0, a, b),
    "max": lambda n, x: x.amax(n.settings["axis"], keepdim=True),
    "take": lambda n, x, indices: x[(slice(None),) * n.settings["axis"] + (indices,)],
    "cast": lambda n, x: x.to(_dtype(n)),
    "conv2d": _conv2d,
    "softmax": lambda n, x: x.softmax(-1),
    "argmax": lambda n, x: x.argmax(-1, keepdim=n.settings["keeps_axis"]),
    "mean": lambda n, x: x.mean(n.settings["axis"], keepdim=True),
    "sum": lambda n, x: x.sum(n.settings["axis"], keepdim=True),
    "concat": lambda n, *parts: torch.cat(parts, n.settings["axis"]),
    "slice": lambda n, x: x.narrow(n.settings["axis"], n.settings["start"], n.shape[n.settings["axis"]]),
    "reshape": lambda n, x: x.reshape(n.shape),
    "transpose": lambda n, x: x.permute(n.settings["order"]),
    "tile": lambda n, vector, rows: vector.expand(rows.size(0), -1),
}


def write(network: Network, weights: Mapping[str, Array], folder: Path, options: WriteOptions = PLAIN) -> None:
    # An fx graph gives `forward` one named argument per input, which a Python method written here could not.
    graph, holder = torch.fx.Graph(), torch.nn.Module()
    tracer = torch.fx.proxy.GraphAppendingTracer(graph)
    inputs = {name: torch.fx.Proxy(graph.placeholder(name), tracer) for name in network.inputs}
    stored = {}
    for index, node in network.stored_nodes.items():
        role, value = node.settings.get("role"), stored_value(node, weights)
        name = role.replace("/", "_") if role else f"constant_{index}"
        if role:
            holder.register_parameter(name, torch.nn.Parameter(torch.tensor(value), requires_grad=False))
        else:
            holder.register_buffer(name, torch.tensor(value))
        stored[index] = torch.fx.Proxy(graph.create_node("get_attr", name), tracer)
    values = network.evaluate({**TABLE, FOREIGN: _foreign}, inputs, stored)
    graph.output({name: values[port.node].node for name, port in network.outputs.items()})

    # torch.export would take a batch of one for a constant.
    example = {name: torch.tensor(np.zeros((2, *port.shape[1:]), port.dtype)) for name, port in network.inputs.items()}
    batch = torch.export.Dim("batch")
    program = torch.export.export(
        torch.fx.GraphModule(holder, graph), (), example, dynamic_shapes={name: {0: batch} for name in example}
    )
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names folders of this machine
    file = io.BytesIO()  # on a full disk, torch's own writer aborts the process
    torch.export.save(program, file)
    (folder / "model.pt2").write_bytes(file.getbuffer())


def load(folder: Path) -> Step:
    return step_of(torch.export.load(folder / "model.pt2").module())


def step_of(module: Any) -> Step:
    def step(inputs: Mapping[str, Array]) -> dict[str, Array]:
        with torch.no_grad():
            outputs = module(**{name: torch.tensor(value) for name, value in inputs.items()})
        return {name: value.detach().numpy() for name, value in outputs.items()}

    return step
