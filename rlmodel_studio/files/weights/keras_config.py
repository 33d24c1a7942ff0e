"""What a Keras model's JSON says of its layers: what feeds each, and its activation. No layer is built."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from rlmodel_studio.files.weights.model import LayerFacts

_ACTIVATION_LAYERS = {"ReLU": "relu", "LeakyReLU": "leaky_relu", "ELU": "elu", "Softmax": "softmax"}
_HARMLESS = (
    "Input",
    "Dropout",
    "SpatialDropout",
    "Gaussian",
    "Flatten",
    "Reshape",
    "Concatenate",
    "Identity",
    "Random",
)


@dataclass(frozen=True)
class _Flow:
    """What comes out of a layer."""

    after: tuple[str, ...] = ()
    channels_first: bool = False


def _inner(layer: Any) -> list[Any] | None:
    """The layers of a model; early Keras gave a Sequential's as its whole config."""
    config = layer.get("config")
    inner = config.get("layers") if isinstance(config, dict) else config
    return inner if isinstance(inner, list) else None


def names_by_path(model: Any, above: tuple[str, ...] = ()) -> dict[tuple[str, ...], str]:
    """Each layer's name, by where Keras 3 files its variables, spelt without underscores."""
    names, seen = dict[tuple[str, ...], str](), Counter[str]()
    for layer in _inner(model or {}) or ():
        kind = layer["class_name"].lower().replace("_", "")
        path = (*above, f"{kind}{seen[kind] or ''}")
        seen[kind] += 1
        names |= {path: str(layer["config"]["name"])} | names_by_path(layer, path)
    repeated = {name for name, count in Counter(names.values()).items() if count > 1}
    return {path: name for path, name in names.items() if name not in repeated}


def describe_layers(model: Any, with_weights: Collection[str]) -> tuple[dict[str, LayerFacts], tuple[str, ...]]:
    """The facts of these layers in the model's order, and notes on the others that change numbers."""
    reader = _Reader(with_weights)
    if model and _inner(model):
        reader.model(model, _Flow())
    return reader.facts, tuple(reader.notes)


class _Reader:
    def __init__(self, with_weights: Collection[str]) -> None:
        self.with_weights = with_weights
        self.facts: dict[str, LayerFacts] = {}
        self.notes: list[str] = []

    def model(self, model: Any, given: _Flow) -> _Flow:
        flows: dict[str, _Flow] = {}
        flow = given
        for layer in _inner(model) or ():
            if "inbound_nodes" in layer:  # else it follows the one before
                inputs = [flows[text] for text in _texts(layer["inbound_nodes"]) if text in flows] or [given]
                flow = replace(inputs[0], after=tuple(dict.fromkeys(name for one in inputs for name in one.after)))
            flow = self.model(layer, flow) if _inner(layer) else self.layer(layer, flow)
            flows[layer["config"]["name"]] = flow
        return flow

    def layer(self, layer: Any, flow: _Flow) -> _Flow:
        kind, config, name = layer["class_name"], layer["config"], str(layer["config"]["name"])
        config = config["layer"]["config"] if kind == "TimeDistributed" else config
        is_first = config.get("data_format") == "channels_first"
        if name in self.with_weights:
            self.facts[name] = LayerFacts(flow.after, _settings(config), flow.channels_first)
            return _Flow((name,), is_first or (flow.channels_first and "units" not in config))
        if kind == "Activation" or kind in _ACTIVATION_LAYERS:
            for before in flow.after:
                settings = self.facts[before].settings
                added = _ACTIVATION_LAYERS.get(kind) or _function(config["activation"])
                own = settings.get("activation", "linear")
                settings["activation"] = added if own == "linear" else f"{own}, then {added}"
        elif not kind.startswith(_HARMLESS):
            self.notes.append(f"The source has a {kind} layer ({name}), which has no weights and is not carried over.")
        # A Flatten that is told of channels_first puts them last.
        return replace(flow, channels_first=False) if kind == "Flatten" and is_first else flow


def _texts(value: Any) -> Iterator[str]:
    """Each Keras release nests the names of a layer's inputs in its own way."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _settings(config: dict[str, Any]) -> dict[str, str]:
    if "recurrent_activation" in config:
        return {"gate function": _function(config["recurrent_activation"])}
    settings = {"activation": _function(config.get("activation", "linear"))}
    if "strides" in config:
        settings["strides"] = "×".join(map(str, config["strides"]))
    return settings


def _function(stored: Any) -> str:
    if isinstance(stored, dict):  # a function or a layer, in place of a name
        stored = stored["config"] if isinstance(stored.get("config"), str) else stored.get("class_name")
    return _ACTIVATION_LAYERS.get(str(stored), str(stored or "linear"))
