"""What a Keras model's JSON says of its layers: what feeds each, and its activation. No layer is built."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from rlmodel_studio.files.weights.model import LayerFacts, not_carried

_ACTIVATION_LAYERS = ("ReLU", "LeakyReLU", "ELU", "Softmax")
_SIGNS_OF_WEIGHTS = {"units", "filters", "layer"}  # in a layer's config
_USUAL_VALUES = {"dilation_rate": ([1, 1], [1]), "go_backwards": (False,)}  # no policy has any other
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
    names: dict[tuple[str, ...], str] = {}
    seen: Counter[str] = Counter()
    for layer in _inner(model or {}) or ():
        kind = layer["class_name"].lower().replace("_", "")
        path = (*above, f"{kind}{seen[kind] or ''}")
        seen[kind] += 1
        names |= {path: str(layer["config"]["name"])} | names_by_path(layer, path)
    repeated = {name for name, count in Counter(names.values()).items() if count > 1}
    return {path: name for path, name in names.items() if name not in repeated}


def model_names(model: Any) -> set[str]:
    """The names of the models that are layers of this one."""
    return {str(layer["config"]["name"]) for layer in _inner(model or {}) or () if _inner(layer)}


def describe_layers(model: Any, with_weights: Collection[str]) -> tuple[dict[str, LayerFacts], tuple[str, ...]]:
    """The facts of these layers in the model's order, and notes on what else changes numbers.

    A wrapper's layers, or two with one name, are not found. What feeds each of the others is then left unknown.
    """
    walk = _LayerWalk(with_weights)
    if model and _inner(model):
        walk.model(model, _Flow())
    if walk.facts.keys() != set(with_weights):
        walk.facts = {name: replace(facts, after=None) for name, facts in walk.facts.items()}
    return walk.facts, tuple(walk.notes)


class _LayerWalk:
    """Follows a model's layers in order, and gathers their facts and the notes."""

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
        for key, usual in _USUAL_VALUES.items():
            if config.get(key, usual[0]) not in usual:
                self.notes.append(f"{name} was trained with {key} {config[key]}, which is not carried over.")
        if name in self.with_weights:
            self.facts[name] = LayerFacts(flow.after, _settings(config), flow.channels_first)
            return _Flow((name,), is_first or (flow.channels_first and "units" not in config))
        if config.keys() & _SIGNS_OF_WEIGHTS:
            return _Flow()
        if kind == "Activation" or kind in _ACTIVATION_LAYERS:
            for before in flow.after:
                settings = self.facts[before].settings
                added = _function(
                    config["activation"] if kind == "Activation" else {"class_name": kind, "config": config}
                )
                own = settings.get("activation", "linear")
                settings["activation"] = added if own == "linear" else f"{own}, then {added}"
        elif not kind.startswith(_HARMLESS):
            self.notes.append(not_carried(kind, name))
        # A Flatten that is told of channels_first puts them last.
        return replace(flow, channels_first=False) if kind == "Flatten" and is_first else flow


def _texts(value: Any) -> Iterator[str]:
    """Every string in a nested value. Each Keras release nests the names of a layer's inputs in its own way."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _settings(config: dict[str, Any]) -> dict[str, str]:
    if "recurrent_activation" in config:
        functions = {"gate function": config["recurrent_activation"], "cell activation": config.get("activation")}
        return {key: _function(stored) for key, stored in functions.items()}
    settings = {"activation": _function(config.get("activation", "linear"))}
    if "strides" in config:
        settings["strides"] = "×".join(map(str, config["strides"]))
        settings["padding"] = str(config.get("padding"))
    if isinstance(config.get("epsilon"), float):
        settings["epsilon"] = f"{config['epsilon']:g}"
    return settings


def _function(stored: Any) -> str:
    """An activation's name, from the name, function or layer that Keras stored."""
    if not isinstance(stored, dict):
        return str(stored or "linear")
    kind, config = str(stored.get("class_name")), stored.get("config") or {}
    if isinstance(config, str):
        return config
    if kind not in _ACTIVATION_LAYERS:
        return kind
    slope, top = config.get("negative_slope", config.get("alpha")), config.get("max_value")
    if kind == "ELU":
        return "elu" if slope in (None, 1) else f"elu {slope:g}"
    name = "softmax" if kind == "Softmax" else "relu"
    if slope:
        name = f"leaky_relu {slope:g}"
    if top is None:
        return name
    return f"relu{top:g}" if name == "relu" else f"{name} up to {top:g}"
