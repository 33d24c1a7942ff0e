"""Walks a torch trace. Operators may write into their first argument, and through a view into its source."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from rlmodel_studio.lowering import arrays
from rlmodel_studio.lowering.arrays import X
from rlmodel_studio.lowering.torch_ops import ON_BOOLEANS, OPERATORS, VIEWS, written
from rlmodel_studio.lowering.values import LOWERING_ERRORS, NotLowered, Recorder, Value

_RANDOM = re.compile(r"rand|normal|uniform|bernoulli|multinomial|dropout|exponential|dirichlet|gamma$|rrelu")


@dataclass(eq=False)
class _Slot:
    """A tensor's present content. A view has the tensor that it was taken from, and the way to take it again."""

    content: X
    parent: "_Slot | None" = None
    view: Callable[[X], X] = lambda x: x
    taken_from: X = None  # the parent's content when this one was last taken

    def read(self) -> X:
        if self.parent and (whole := self.parent.read()) is not self.taken_from:
            self.content, self.taken_from = self.view(whole), whole
        return self.content

    def write(self, content: X) -> None:
        self.content = content
        if self.parent:
            whole = self.parent.read()
            shape = arrays.shape_of(whole)
            places = self.view(np.arange(math.prod(shape)).reshape(shape))
            is_all = np.array_equal(places.ravel(), np.arange(math.prod(shape)))
            self.parent.write(arrays.reshape(content, shape) if is_all else written(whole, places, content))
            self.taken_from = self.parent.content


def lower_torch(graph: Mapping[str, Any], recorder: Recorder, inputs: Sequence[X], weights: Mapping[str, X]) -> X:
    """Records a torch trace's operators, and gives its outputs by name."""
    slots: dict[int, Any] = {key: _Slot(x) for key, x in zip(graph["inputs"], inputs, strict=True)}
    slots |= {key: _Slot(weights[name]) for name, key in graph["weights"].items()}
    nodes = [node for node in graph["nodes"] if node["op"] != "prim::Constant"]
    for node in graph["nodes"]:
        if node["op"] == "prim::Constant":
            slots[node["outputs"][0]] = _Slot(node["value"])
    # A module is one layer if no module inside it was called. In any other, each operator is a layer.
    scopes = {node["scope"] for node in nodes}
    whole = {scope for scope in scopes - {""} if not any(other.startswith(scope + ".") for other in scopes)}
    only_moves: dict[str, bool] = {}  # by its first call: a second one on the same input records nothing either
    for scope, members in groupby(nodes, lambda node: node["scope"]):
        start, last = len(recorder.nodes), None
        for node in members:
            results = _run(node, [slots[key] for key in node["inputs"]], recorder)
            slots |= zip(node["outputs"], results, strict=False)
            output = results[0] if results and isinstance(results[0], _Slot) else _Slot(None)
            if scope not in whole:
                kind = node["op"].rpartition("::")[2].strip("_")
                recorder.end_layer(
                    f"{scope}.{kind}".lstrip("."), kind.title().replace("_", ""), output.content, is_named=False
                )
            elif isinstance(output.content, Value) and output.content.is_batched:
                last = output
        if scope in whole:
            if last and only_moves.setdefault(scope, len(recorder.nodes) == start):
                last.content = recorder.with_own_node(last.content)
            recorder.end_layer(scope, graph["layers"].get(scope, "Module"), last and last.content, is_named=True)
    return {name: slots[key].read() for name, key in graph["outputs"].items()}


def _read(slot: Any) -> X:
    return [_read(item) for item in slot] if isinstance(slot, list) else slot.read()


def _run(node: Mapping[str, Any], slots: list[Any], recorder: Recorder) -> list[Any]:
    """The slots of one operator's results. An operator that we lack is recorded as foreign."""
    space, _, name = node["op"].rpartition("::")
    if name in ("ListConstruct", "TupleConstruct"):
        return [slots]
    if name in ("ListUnpack", "TupleUnpack"):
        return list(slots[0])
    is_in_place = bool(re.fullmatch(r".*[^_]_|__i\w+__", name))
    name = name if name.endswith("__") else name.removesuffix("_")
    arguments, types = _read(slots), node["types"]
    try:
        result = _lowered(name if space else "", arguments)
        if isinstance(result, list) and types == [None]:  # a list of tensors
            return [[_result(x, name, slots, arguments, i) for i, x in enumerate(result)]]
        results = result if isinstance(result, list) else [result]
        results = [_as_traced(x, kind) for x, kind in zip(results, types, strict=False)]
    except LOWERING_ERRORS:
        if None in types:
            raise NotLowered(node["op"]) from None
        is_portable = space == "aten" and bool(node["schema"]) and not _RANDOM.search(name)
        formats = ("torch",) if is_portable else ()
        options = {"schema": node.get("schema")}
        results = recorder.foreign(f"{space}::{name}".lstrip(":"), arguments, types, formats, options)
        name = ""
    if is_in_place and name not in VIEWS:
        slots[0].write(results[0])
        return [slots[0]]
    return [_result(x, name, slots, arguments, None) for x in results]


def _lowered(name: str, arguments: list[X]) -> X:
    values = [x for argument in arguments for x in (argument if isinstance(argument, list) else [argument])]
    if any(isinstance(x, Value) and x.dtype.kind == "c" for x in values):
        raise NotLowered
    if name in ON_BOOLEANS and all(arrays.dtype_of(x) == arrays.BOOL for x in arguments):
        return ON_BOOLEANS[name](*arguments)
    return OPERATORS[name](*arguments)


def _as_traced(x: X, kind: tuple[list[int], str] | None) -> X:
    """A result in the dtype that it had in the trace. Its shape is held to the trace, so a misread argument shows."""
    if kind is None:
        return x
    if arrays.shape_of(x) != tuple(kind[0]):
        raise NotLowered
    return arrays.convert(x, kind[1])


def _result(x: X, name: str, slots: list[Any], arguments: list[X], position: int | None) -> _Slot:
    """The slot of a result, tied to the first argument where torch lets the two share memory."""
    if name not in VIEWS:
        is_kept = name in ("to", "contiguous", "type_as", "dropout") and arrays.dtype_of(x) == arrays.dtype_of(
            arguments[0]
        )
        return _Slot(x, slots[0], taken_from=arguments[0]) if is_kept else _Slot(x)
    return _Slot(x, slots[0], partial(_view, name, arguments[1:], position), arguments[0])


def _view(name: str, arguments: list[X], position: int | None, whole: X) -> X:
    result = VIEWS[name](whole, *arguments)
    return result if position is None else result[position]
