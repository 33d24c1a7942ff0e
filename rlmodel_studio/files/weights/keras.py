"""Keras's two HDF5 layouts: named variables under `layer_names`, and Keras 3's numbered ones under `vars`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.weights.hdf5 import Group, read_hdf5
from rlmodel_studio.files.weights.keras_config import describe_layers, model_names, names_by_path
from rlmodel_studio.files.weights.model import WeightFile, keras_kinds

_CONTAINERS = {"layers", "_layer_checkpoint_dependencies", "_functional", "cell", "layer"}
_NOT_WEIGHTS = re.compile(r"_?(optimizer|compiled?_|metrics|loss_tracker|seed_generator)")


def read_keras(data: bytes, config: bytes | None = None) -> WeightFile:
    """The weights in an HDF5 file. `config` is the model's JSON, where that lies beside them as in a `.keras` file."""
    top = read_hdf5(data)
    text = config or "".join(top.attributes.get("model_config", ()))
    model = json.loads(text) if text else None
    named = top.groups.get("model_weights", top)
    is_named = "layer_names" in named.attributes
    tensors = _named(named, model_names(model)) if is_named else _numbered(top, model)
    if not tensors:
        return WeightFile("HDF5", top.all_arrays(), ordered=False)
    layers, notes = describe_layers(model, {name.rpartition("/")[0] for name in tensors})
    is_wired = any(facts.after is not None for facts in layers.values())
    if is_wired:
        places = {name: place for place, name in enumerate(layers)}
        tensors = dict(sorted(tensors.items(), key=lambda item: places[item[0].rpartition("/")[0]]))
    return WeightFile("Keras model" if model else "Keras weights", tensors, is_named or is_wired, layers, notes)


def _named(top: Group, models: set[str]) -> dict[str, Array]:
    """The tensors of a file that names its layers and variables, as Keras 1 and 2 do."""
    tensors: dict[str, Array] = {}
    everything = top.all_arrays()
    for layer in [*top.attributes["layer_names"], "top_level_model_weights"]:
        group = top
        for part in layer.split("/"):
            group = group.groups.get(part, Group())
        paths = group.attributes.get("weight_names", [])
        scopes = [_scope(path) for path in paths]
        for path, scope in zip(paths, scopes, strict=True):
            # A nested model keeps the variables of all its layers in one group.
            is_own = len(set(scopes)) == 1 and (layer in path.split("/") or not scope)
            is_inner = bool(scope) and (layer in models or not is_own)
            owner = scope[-1] if is_inner else layer
            kind = re.sub(r":\d+$", "", path.rpartition("/")[2])
            name = f"{owner}/{kind}" if f"{owner}/{kind}" not in tensors else "/".join([layer, *scope, kind])
            tensors[name] = everything[f"{layer}/{path}"]
    return tensors


def _scope(path: str) -> tuple[str, ...]:
    """The scopes in a variable's path, less those of a recurrent layer's cell."""
    return tuple(part for part in path.split("/")[:-1] if not re.fullmatch(r"(lstm|gru|simple_rnn)_cell(_\d+)?", part))


def _numbered(top: Group, model: Any) -> dict[str, Array]:
    """The tensors of a Keras 3 file, which has each layer under its class and its place among that class."""
    tensors: dict[str, Array] = {}
    names = names_by_path(model)
    for path, variables in _variables(top, ()):
        layer = names.get(tuple(part.replace("_", "") for part in path), "/".join(path) or "model")
        values = [variables[key] for key in sorted(variables, key=lambda key: (len(key), key))]
        for kind, value in zip(keras_kinds(values) or range(len(values)), values, strict=True):
            tensors[f"{layer}/{kind}"] = value
    return tensors


def _variables(group: Group, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], dict[str, Array]]]:
    for name, inner in group.groups.items():
        if name == "vars":
            if inner.arrays:
                yield path, inner.arrays
        elif not _NOT_WEIGHTS.match(name):
            parts = (part for part in name.split("\\") if part not in _CONTAINERS)  # Windows wrote backslashes
            yield from _variables(inner, (*path, *parts))
