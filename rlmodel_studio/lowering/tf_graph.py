"""Walks a TensorFlow graph. Functions are inlined, and loops unrolled, since their lengths are known."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rlmodel_studio.lowering import arrays as a
from rlmodel_studio.lowering.arrays import X
from rlmodel_studio.lowering.functions import where
from rlmodel_studio.lowering.tf_ops import OPERATORS
from rlmodel_studio.lowering.values import CANNOT, NotLowered, Recorder, Value

_MOST_ROUNDS = 10_000
_STAYS_BEHIND = re.compile(r"Random|Multinomial|PyFunc|While|If$|Call$|Case$")


@dataclass(frozen=True)
class _Lacking:
    """The result of an operator that we lack. It matters only if an output needs it: loops carry much for gradients."""

    operator: str


def lower_tf(graph: Mapping[str, Any], recorder: Recorder, inputs: Sequence[X], weights: Mapping[str, X]) -> X:
    """The outputs by name."""
    values = dict(zip(graph["inputs"], inputs, strict=True)) | graph["fixed"]
    values |= {tensor: weights[name] for name, tensor in graph["weights"].items()}
    pending = [node for node in graph["nodes"] if node["outputs"][0] not in values]
    for layer, members in groupby(pending, lambda node: _layer_of(node["name"], graph["layers"])):
        last = None
        for node in members:
            start = len(recorder.nodes)
            results = _run(node, values, graph["functions"])
            if isinstance(results[0], _Lacking) and all(name in graph["types"] for name in node["outputs"]):
                results = _foreign(node, values, graph["types"], recorder) or results
            values.update(zip(node["outputs"], results, strict=False))
            if not layer:
                recorder.end_layer(node["name"].partition("/")[2] or node["name"], node["op"], results[0], False)
            elif len(recorder.nodes) > start and isinstance(results[0], Value):
                last = results[0]
        if layer:
            recorder.end_layer(layer, graph["layers"][layer], last, is_named=True)
    outputs = {name: values.get(tensor) for name, tensor in graph["outputs"].items()}
    for lacking in (x for x in outputs.values() if isinstance(x, _Lacking)):
        raise NotLowered(lacking.operator)
    return outputs


def _layer_of(name: str, layers: Mapping[str, str]) -> str:
    """The Keras layer whose scope this is. A layer that is called again gets a number after its name."""
    scopes = [found for scope in name.split("/")[-2::-1] for found in (scope, re.sub(r"_\d+$", "", scope))]
    return next((scope for scope in scopes if scope in layers), "")


def _foreign(node: Mapping[str, Any], values: Mapping[str, X], types: Mapping[str, Any], recorder: Recorder) -> X:
    arguments = [values.get(name) for name in node["inputs"]]
    if any(isinstance(x, _Lacking) for x in arguments) or "While" in node["op"] or "Call" in node["op"]:
        return None
    formats = () if _STAYS_BEHIND.search(node["op"]) else ("savedmodel",)
    return recorder.foreign(
        node["op"], arguments, [types[name] for name in node["outputs"]], formats, node["attributes"]
    )


def _run(node: Mapping[str, Any], values: Mapping[str, X], functions: Mapping[str, Any]) -> list[X]:
    op, options = node["op"].removeprefix("Stateless").removeprefix("Stateful"), node["attributes"]
    arguments = [values[name] for name in node["inputs"]]
    lacking = next((x for x in arguments if isinstance(x, _Lacking)), None)

    def call(key: str, inputs: Sequence[X]) -> list[X]:
        function = functions[options[key]]
        inner = dict(zip(function["inputs"], inputs, strict=True))
        for member in function["nodes"]:
            if member["outputs"][0] not in inner:
                inner.update(zip(member["outputs"], _run(member, inner, functions), strict=True))
        return [inner[name] for name in function["outputs"]]

    try:
        if op == "PartitionedCall":
            results = call("f", arguments)
        elif op == "While":
            results = _unrolled(lambda state: call("cond", state)[0], lambda state: call("body", state), arguments)
        elif op == "If" and isinstance(arguments[0], Value):
            both = zip(call("then_branch", arguments[1:]), call("else_branch", arguments[1:]), strict=True)
            results = [_either(arguments[0], *pair) for pair in both]
        elif op == "If" and lacking is not arguments[0]:
            results = call("then_branch" if arguments[0] else "else_branch", arguments[1:])
        elif lacking or any(isinstance(x, Value) and x.dtype.kind == "c" for x in arguments):
            raise NotLowered
        else:
            result = OPERATORS[op](options, *arguments)
            results, lacking = result if isinstance(result, list) else [result], None
    except CANNOT:
        results = []
    return results + [lacking or _Lacking(node["op"])] * (len(node["outputs"]) - len(results))


def _either(condition: Value, x: X, y: X) -> X:
    return next((z for z in (x, y) if isinstance(z, _Lacking)), None) or where(condition, x, y)


def _unrolled(goes_on: Any, body: Any, state: list[X]) -> list[X]:
    for _ in range(_MOST_ROUNDS):
        if isinstance(again := goes_on(state), _Lacking):
            break
        if not a.known(again):
            return state
        state = body(state)
    raise NotLowered
