"""Changes to a network for runtimes that have fewer types of number."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rlmodel_studio.network.dtype_rules import INDEX
from rlmodel_studio.network.editing import Editor, with_meanings
from rlmodel_studio.network.graph import FLOAT, DType, Network, Node
from rlmodel_studio.network.tracing import Tensor


def without_doubles(network: Network) -> Network:
    """The network with float32 wherever it had float64, in its inputs and outputs too."""
    if not any(node.dtype == np.float64 for node in network.nodes):
        return network
    return _narrowed(network, lambda dtype: dtype == np.float64, {})


def in_floats(network: Network, port_dtypes: Mapping[str, DType]) -> Network:
    """The network with all its arithmetic in float32, which holds whole numbers exactly up to 2²⁴.

    Its inputs and outputs are float32 too, but for those in `port_dtypes`.
    """
    return _narrowed(network, lambda dtype: dtype != FLOAT, port_dtypes)


def _narrowed(network: Network, becomes_float: Callable[[DType], bool], port_dtypes: Mapping[str, DType]) -> Network:
    editor = Editor()

    def narrow(dtype: DType) -> DType:
        return FLOAT if becomes_float(dtype) else dtype

    def substitute(index: int, node: Node, sources: Sequence[Tensor]) -> Tensor | None:
        before = [network.nodes[source] for source in node.inputs]
        if node.op == "argmax":
            return editor.add(node, sources).cast(narrow(INDEX))
        if node.op == "take":
            indices = editor.add(before[1], ()) if before[1].op == "constant" else sources[1].cast(INDEX)
            return editor.add(replace(node, dtype=narrow(node.dtype)), [sources[0], indices])
        if node.op == "cast":
            return _cast(sources[0], before[0].dtype, node.dtype, narrow(node.dtype))
        if not becomes_float(node.dtype):
            return None
        if node.op == "constant":
            return editor.add(replace(node, dtype=FLOAT, settings={"value": _floats(node.settings["value"])}), ())
        result = editor.add(replace(node, dtype=FLOAT), sources)
        if node.op == "sub" and before[1].op == "constant":
            return _less_the_rest(result, before[1].settings["value"])
        return result

    dtypes = {name: narrow(port.dtype) for name, port in (network.inputs | network.outputs).items()} | dict(port_dtypes)
    inputs = {
        name: editor.input(name, port.shape[1:], dtypes[name], port.meaning).cast(narrow(port.dtype))
        for name, port in network.inputs.items()
    }
    outputs = {name: x.cast(dtypes[name]) for name, x in editor.copy(network, inputs, substitute).items()}
    initial_state = {name: value.astype(dtypes[name]) for name, value in network.initial_state.items()}
    return editor.finish(with_meanings(outputs, network), initial_state)


def _floats(value: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # environments write the largest double where they mean no bound
        return value.astype(FLOAT)


def _less_the_rest(difference: Tensor, constant: np.ndarray) -> Tensor:
    """Takes off what float32 lost of a subtracted constant. A filter's tiny deviation would magnify that."""
    coarse = _floats(constant)
    rest = np.where(np.isfinite(coarse), constant, 0) - np.where(np.isfinite(coarse), coarse, 0).astype(np.float64)
    return difference - rest if rest.any() else difference


def _cast(x: Tensor, source: DType, wanted: DType, held_in: DType) -> Tensor:
    """What a cast from `source` to `wanted` gives, as `held_in`."""
    if wanted == np.float16 and held_in != wanted:
        spread = x * (2.0**13 + 1)  # Veltkamp's split, which rounds to the 11 bits that float16 has
        return spread - (spread - x)
    if held_in == wanted or wanted.kind == "f":
        return x.cast(held_in)
    if wanted.kind == "b":
        return 1.0 - x.combine("equal", 0.0)
    if source.kind == "f":
        return x.apply("relu").apply("floor") - (x * -1.0).apply("relu").apply("floor")
    return x
