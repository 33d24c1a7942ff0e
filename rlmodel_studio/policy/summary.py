"""The layer table, in Keras's manner."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.refusals import Choice
from rlmodel_studio.rllib.loading.binding import side_uses
from rlmodel_studio.rllib.loading.naming import short_torch_name

_HEADER = ("Layer (type)", "Output shape", "Parameters", "Connected to")


def layers_from_names(tensors: Mapping[str, Array]) -> tuple[Layer, ...]:
    """Tensors grouped by the layer in their names, for a network that cannot be rebuilt. Weights go by stored name."""
    groups: dict[str, dict[str, tuple[int, ...]]] = {}
    not_its_own = side_uses(tensors)
    for name, tensor in tensors.items():
        if name not in not_its_own:
            short = short_torch_name(name.partition("/")[2] or name)
            groups.setdefault(re.sub(r"[./][^./]*$", "", short), {})[name] = tensor.shape
    return tuple(Layer(name, _likely_type(weights), None, weights=weights) for name, weights in groups.items())


def _likely_type(weights: dict[str, tuple[int, ...]]) -> str:
    if any(re.search("recurrent_kernel|weight_hh", name) for name in weights):
        return "Recurrent"
    return {2: "Dense", 4: "Conv2D"}.get(max(map(len, weights.values())), "Tensors")


def shape_text(layer: Layer) -> str:
    return "?" if layer.output_shape is None else str((None, *layer.output_shape))


def unsettled(choices: Sequence[Choice]) -> list[str]:
    """A sentence for each thing that the files do not say, with the answer that the layers are shown with."""
    return [
        f"Assumed {choice.key}={choice.taken}: {choice.cause}."
        if choice.taken
        else f"Not known: {choice.cause}. The table assumes {choice.key}={next(iter(choice.options))}."
        for choice in choices
    ]


def activation_text(layer: Layer, choices: Sequence[Choice]) -> str | None:
    """The layer's activation, with a question mark if it is only assumed."""
    if layer.activation in (None, layer.type.lower()):
        return None
    open_keys = [key for choice in choices if choice.taken is None for key in choice.config_keys]
    is_convolution = layer.type == "Conv2D"
    is_assumed = any(
        key.endswith("activation") and key.endswith("conv_activation") == is_convolution for key in open_keys
    )
    return f"{layer.activation}?" if is_assumed else layer.activation


def summary_text(title: str, layers: Sequence[Layer], choices: Sequence[Choice] = ()) -> str:
    rows = [_HEADER]
    for layer in layers:
        activation = activation_text(layer, choices)
        kind = ", ".join(filter(None, (layer.type, activation, "unused" if layer.unused else None)))
        rows.append((f"{layer.name} ({kind})", shape_text(layer), f"{layer.parameters:,}", ", ".join(layer.inputs)))
    widths = [max(len(row[column]) for row in rows) for column in range(len(_HEADER))]
    lines = [f"{a:<{widths[0]}}  {b:<{widths[1]}}  {c:>{widths[2]}}  {d}".rstrip() for a, b, c, d in rows]
    rule = "=" * (sum(widths) + 6)
    total, unused = (sum(layer.parameters for layer in layers if layer.unused or every) for every in (True, False))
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
            "inputs": list(layer.inputs),
            "unused": layer.unused,
        }
        for layer in layers
    ]
    return {"parameters": sum(layer.parameters for layer in layers), "layers": rows, "assumed": unsettled(choices)}
