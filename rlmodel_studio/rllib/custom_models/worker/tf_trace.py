"""A TensorFlow graph as plain data."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph

from ....user_code.worker.messages import Refusal


def trace(session: Any, outputs: dict[str, Any], given: dict[Any, Any], fixed: dict[Any, Any]) -> dict[str, Any]:
    """The model's graph as plain data.

    `given` has an example for each input, and `fixed` the value of each other placeholder.
    """
    graph, ops = session.graph, needed(list(outputs.values()))
    library = {function.signature.name: function for function in graph.as_graph_def().library.function}
    functions: dict[str, Any] = {}

    def listed(op: Any) -> dict[str, Any]:
        for attribute in op.node_def.attr.values():
            name = attribute.func.name
            if name in library and name not in functions:
                with graph.as_default():
                    body = function_def_to_graph(library[name])
                functions[name] = {
                    "inputs": [tensor.name for tensor in body.inputs],
                    "outputs": [tensor.name for tensor in body.outputs],
                    "nodes": [listed(inner) for inner in needed(body.outputs)],
                }
        return {
            "op": op.type,
            "name": op.name,
            "inputs": [tensor.name for tensor in op.inputs],
            "outputs": [tensor.name for tensor in op.outputs],
            "attributes": {key: _attribute(op, key) for key in op.node_def.attr if not key.startswith("_")},
        }

    numeric = [
        tensor for op in ops for tensor in op.outputs if tensor.dtype.name not in ("resource", "variant", "string")
    ]
    types = {}
    with contextlib.suppress(tf.errors.OpError, ValueError):  # only an operator that we lack needs its type
        values = session.run(numeric, {**fixed, **given})
        types = {t.name: (list(np.shape(value)), t.dtype.base_dtype.name) for t, value in zip(numeric, values)}
    return {
        "inputs": [placeholder.name for placeholder in given],
        "fixed": {placeholder.name: value for placeholder, value in fixed.items()},
        "nodes": [listed(op) for op in ops],
        "functions": functions,
        "outputs": {name: tensor.name for name, tensor in outputs.items()},
        "types": types,
        "reads": [],
    }


def needed(tensors: list[Any]) -> list[Any]:
    """The operators behind these tensors, each after its inputs, and otherwise in the order of their making."""
    ordered, seen, pending = [], set(), [tensor.op for tensor in tensors]
    while pending:
        op = pending.pop()
        if op.name not in seen:
            seen.add(op.name)
            pending.extend(tensor.op for tensor in op.inputs)
    placed: set[str] = set()
    for root in (op for op in tensors[0].graph.get_operations() if op.name in seen) if tensors else ():
        pending = [root]
        while pending:  # a gradient gives an older loop new inputs
            waiting = [tensor.op for tensor in pending[-1].inputs if tensor.op.name not in placed]
            if any(op in pending for op in waiting):
                raise Refusal("the model has a TensorFlow 1 loop", "Build it when the model is built, not on import.")
            pending.extend(waiting[:1])
            if not waiting:
                op = pending.pop()
                ordered += [] if op.name in placed else [op]
                placed.add(op.name)
    return ordered


def _attribute(op: Any, key: str) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return [plain(item) for item in value]
        if hasattr(value, "tensor_shape"):
            array = tf.make_ndarray(value)
            return None if array.dtype.kind == "O" else array
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return value if isinstance(value, (bool, int, float)) else getattr(value, "name", None)

    return plain(op.get_attr(key))
