"""Walks a TensorFlow graph. Functions are inlined, and loops unrolled, since their lengths are known."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rlmodel_studio.lowering import arrays
from rlmodel_studio.lowering.arrays import X
from rlmodel_studio.lowering.functions import where
from rlmodel_studio.lowering.tf_ops import OPERATORS
from rlmodel_studio.lowering.values import LOWERING_ERRORS, NotLowered, Recorder, Value

_MOST_ROUNDS = 10_000
_NO_FORMAT_RUNS = re.compile(r"Random|Multinomial|PyFunc|While|If$|Call$|Case$")


@dataclass(frozen=True)
class _Lacking:
    """The result of an operator that we lack. It matters only if an output needs it: loops carry much for gradients."""

    operator: str


def lower_tf(graph: Mapping[str, Any], recorder: Recorder, inputs: Sequence[X], weights: Mapping[str, X]) -> X:
    """Records a TensorFlow graph's operators, and gives its outputs by name."""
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
    for output in outputs.values():
        if isinstance(output, _Lacking):
            raise NotLowered(output.operator)
    return outputs


def _layer_of(name: str, layers: Mapping[str, str]) -> str:
    """The Keras layer whose scope this is. A layer that is called again gets a number after its name."""
    for scope in reversed(name.split("/")[:-1]):
        for candidate in (scope, re.sub(r"_\d+$", "", scope)):
            if candidate in layers:
                return candidate
    return ""


def _foreign(node: Mapping[str, Any], values: Mapping[str, X], types: Mapping[str, Any], recorder: Recorder) -> X:
    """Records an operator that we lack as it is, and gives its results; None if even that cannot be done."""
    arguments = [values.get(name) for name in node["inputs"]]
    if any(isinstance(x, _Lacking) for x in arguments) or "While" in node["op"] or "Call" in node["op"]:
        return None
    formats = () if _NO_FORMAT_RUNS.search(node["op"]) else ("savedmodel",)
    return recorder.foreign(
        node["op"], arguments, [types[name] for name in node["outputs"]], formats, node["attributes"]
    )


def _run(node: Mapping[str, Any], values: Mapping[str, X], functions: Mapping[str, Any]) -> list[X]:
    """The results of one operator, with a _Lacking for each that cannot be lowered."""
    op = node["op"].removeprefix("Stateless").removeprefix("Stateful")
    options = node["attributes"]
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
            results = result if isinstance(result, list) else [result]
    except LOWERING_ERRORS:
        results = []
    missing = len(node["outputs"]) - len(results)
    return results + [lacking or _Lacking(node["op"])] * missing


def _either(condition: Value, x: X, y: X) -> X:
    for branch in (x, y):
        if isinstance(branch, _Lacking):
            return branch
    return where(condition, x, y)


def _unrolled(goes_on: Any, body: Any, state: list[X]) -> list[X]:
    """The state after a loop, whose rounds are recorded one by one."""
    for _ in range(_MOST_ROUNDS):
        if isinstance(again := goes_on(state), _Lacking):
            break
        if not arrays.known(again):
            return state
        state = body(state)
    raise NotLowered
