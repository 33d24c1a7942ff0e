"""Changes to a network that make an incident visible, and let it be replayed."""

from collections.abc import Sequence

import numpy as np

from rlmodel_studio.network.editing import Editor, with_meanings
from rlmodel_studio.network.graph import FLOAT, RANDOM, Network, Node, ShapeError, is_batched
from rlmodel_studio.network.tracing import Tensor, concat

VALID, NOISE = "valid", "noise_"
NOISE_MEANINGS = {"uniform": "random draws from [0, 1)", "normal": "random draws from the standard normal distribution"}
_LARGEST = float(np.finfo(FLOAT).max)


def with_noise_inputs(network: Network) -> Network:
    """The network with an input `noise_<i>` in place of each draw. Raises ShapeError for a draw that rows share."""
    editor, count = Editor(), 0
    inputs = editor.inputs_of(network)

    def substitute(index: int, node: Node, sources: Sequence[Tensor]) -> Tensor | None:
        nonlocal count
        if node.op not in RANDOM:
            return None
        if not is_batched(node.shape):
            raise ShapeError(f"layer {node.layer} draws one set of random numbers for the whole batch")
        count += 1
        return editor.input(f"{NOISE}{count - 1}", node.shape[1:], FLOAT, NOISE_MEANINGS[node.op])

    outputs = editor.copy(network, inputs, substitute)
    return editor.finish(with_meanings(outputs, network), network.initial_state)


def noise_kinds(network: Network) -> dict[str, str]:
    """The primitive, `uniform` or `normal`, that each noise input stands for."""
    kinds = {meaning: kind for kind, meaning in NOISE_MEANINGS.items()}
    return {name: kinds[port.meaning] for name, port in network.inputs.items() if port.meaning in kinds}


def with_valid_output(network: Network) -> Network:
    """The network with an output `valid`, false for a row that was given NaN or infinity or whose logits overflowed.

    Such an input is read as 0. So an action mask still holds, and the memory does not keep the NaN for ever.
    """
    editor = Editor()
    inputs = editor.inputs_of(network)
    given = {name: x for name, x in inputs.items() if x.dtype.kind == "f" and name not in network.initial_state}

    def finite_or_zero(x: Tensor) -> Tensor:
        return _is_finite(x).apply("where", x, editor.constant(0))

    def substitute(index: int, node: Node, sources: Sequence[Tensor]) -> Tensor | None:
        # LiteRT cannot choose between doubles, so those are replaced where they become float32.
        is_narrowed = node.op == "cast" and node.dtype == FLOAT and sources[0].dtype.kind == "f"
        return finite_or_zero(editor.add(node, sources)) if is_narrowed else None

    cleaned = {name: finite_or_zero(x) for name, x in given.items() if x.dtype == FLOAT}
    outputs = editor.copy(network, inputs | cleaned, substitute)
    logits = outputs["action_dist_inputs"].cast()  # minus infinity is how a mask rules an action out
    checks = [_is_finite(x.cast()) for x in given.values()]
    checks.append(logits.combine("minimum", _LARGEST).combine("equal", logits))
    faults = concat([(1.0 - each.flatten()).reduce("sum") for each in checks]).reduce("sum")
    valid = faults.combine("equal", 0.0).reshape().cast(np.bool_)
    meaning = "false if an input held NaN or infinity, which was read as 0, or the network overflowed"
    return editor.finish(with_meanings(outputs, network) | {VALID: (valid, meaning)}, network.initial_state)


def _is_finite(x: Tensor) -> Tensor:
    """1 where a number is finite. An optimiser may fold `x - x` to 0, but NaN equals nothing in any runtime."""
    return x.clip(-_LARGEST, _LARGEST).combine("equal", x)
