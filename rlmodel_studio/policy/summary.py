"""The layer table, in Keras's manner."""

from collections.abc import Sequence
from typing import Any

from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.provenance import MODEL, Choice

_HEADER = ("Layer (type)", "Output shape", "Parameters", "Connected to")


def shape_text(layer: Layer) -> str:
    return "?" if layer.output_shape is None else str((None, *layer.output_shape))


def unsettled(choices: Sequence[Choice]) -> list[str]:
    """A sentence for each thing that the files do not say, with the answer that the layers are shown with."""
    return [
        f"Assumed {choice.key}={choice.taken}: {choice.cause}."
        if choice.taken
        else f"Not known: {choice.question}. The table assumes {choice.key}={choice.in_use}."
        for choice in choices
    ]


def activation_text(layer: Layer, choices: Sequence[Choice]) -> str | None:
    """The layer's activation, with a question mark if it is only assumed."""
    if layer.activation in (None, layer.type.lower()):
        return None
    open_keys = [key for choice in choices if choice.taken is None for key in (choice.key, *choice.config_keys)]
    is_convolution = layer.type == "Conv2D"
    is_assumed = any(
        key.endswith("activation") and key.endswith("conv_activation") == is_convolution for key in open_keys
    )
    return f"{layer.activation}?" if is_assumed else layer.activation


def summary_text(title: str, layers: Sequence[Layer], choices: Sequence[Choice] = (), with_cost: bool = False) -> str:
    rows = [_HEADER]
    for layer in layers:
        activation = activation_text(layer, choices)
        kind = ", ".join(filter(None, (layer.type, activation, "unused" if layer.unused else None)))
        rows.append((f"{layer.name} ({kind})", shape_text(layer), f"{layer.parameters:,}", ", ".join(layer.inputs)))
    if with_cost:
        costs = ["Multiply-adds", *(f"{layer.multiply_adds:,}" for layer in layers)]
        width = max(map(len, costs))
        rows = [(a, b, f"{c}  {cost:>{width}}", d) for (a, b, c, d), cost in zip(rows, costs, strict=True)]
    widths = [max(len(row[column]) for row in rows) for column in range(len(_HEADER))]
    lines = [f"{a:<{widths[0]}}  {b:<{widths[1]}}  {c:>{widths[2]}}  {d}".rstrip() for a, b, c, d in rows]
    rule = "=" * (sum(widths) + 6)
    total = sum(layer.parameters for layer in layers)
    unused = sum(layer.parameters for layer in layers if layer.unused)
    footer = f"Total parameters: {total:,}" + (f" ({unused:,} in layers that feed no output)" if unused else "")
    return "\n".join([title, rule, lines[0], "-" * len(rule), *lines[1:], rule, footer, *unsettled(choices)])


def summary_data(layers: Sequence[Layer], choices: Sequence[Choice] = ()) -> dict[str, Any]:
    """One policy's entry in `summary --json`."""
    rows = [
        {
            "name": layer.name,
            "type": layer.type,
            "output_shape": None if layer.output_shape is None else [None, *layer.output_shape],
            "parameters": layer.parameters,
            "multiply_adds": layer.multiply_adds,
            "inputs": list(layer.inputs),
            "unused": layer.unused,
        }
        for layer in layers
    ]
    return {
        "parameters": sum(layer.parameters for layer in layers),
        "layers": rows,
        "assumed": unsettled(choices),
        "unproven": any(choice.key == MODEL for choice in choices),
    }
