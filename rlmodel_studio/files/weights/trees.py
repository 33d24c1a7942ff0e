"""Finds the weights in whatever was pickled: a state dict, a training checkpoint around one, a list, a torch model."""

import itertools
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.records import Record, fields
from rlmodel_studio.files.weights.model import Budget, LayerFacts, WeightFile, not_carried

_NOT_WEIGHTS = re.compile(r"(^|_)(optim(izer)?|scheduler|rng|random_state|callback|loop|hook)s?(_|$)", re.IGNORECASE)
_TORCH = "torch.nn.modules."
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")
_WRAPPERS = re.compile(r"(?<![^.])(module|_orig_mod)\.")  # of DataParallel and torch.compile


def weights_in(tree: Any, format: str, budget: Budget) -> WeightFile:
    """Every array in the tree that is a weight, named by its path."""
    found: dict[tuple[str, ...], Array] = {}
    modules: dict[tuple[str, ...], Record] = {}
    activations: dict[tuple[str, ...], str] = {}

    def visit(value: Any, path: tuple[str, ...], above: tuple[int, ...]) -> None:
        if isinstance(value, np.ndarray):
            budget.spend(value.nbytes)
            found[path or ("0",)] = value
        elif isinstance(value, dict | list | tuple | Record) and id(value) not in above:
            budget.spend(depth=len(path))
            children = _children(value)
            if isinstance(value, Record) and value.name.startswith(_TORCH):
                modules[path] = value
            if isinstance(value, Record) and value.short_name == "Sequential":
                activations.update({(*path, key): name for key, name in _activations(children).items()})
            for key, child in children.items():
                if not _NOT_WEIGHTS.search(key) or isinstance(child, np.ndarray):
                    visit(child, (*path, key), (*above, id(value)))

    visit(tree, (), ())
    if not isinstance(tree, Record):
        found = _without_strays(found)
    common = _shared_depth(found)
    if common and any(len(path) == common + 1 and path[:-1] in modules for path in found):
        common -= 1  # a lone layer keeps its name

    def name(path: tuple[str, ...]) -> str:
        return _WRAPPERS.sub("", ".".join(path[common:]))

    layers = {name(path): _facts(module, activations.get(path)) for path, module in modules.items()}
    notes = [not_carried(one.short_name, name(path)) for path, one in modules.items() if "Pool" in one.short_name]
    return WeightFile(format, {name(path): tensor for path, tensor in found.items()}, True, layers, tuple(notes))


def _without_strays(found: dict[tuple[str, ...], Array]) -> dict[tuple[str, ...], Array]:
    """The arrays less the small ones that lie beside a state dict, such as the last loss."""
    holders = {path[0] for path, tensor in found.items() if tensor.ndim > 1 and len(path) > 1}
    if not holders:
        return found
    kept = {}
    for path, tensor in found.items():
        least_rank = 2 if len(path) == 1 else 1
        if path[0] in holders or tensor.ndim >= least_rank:
            kept[path] = tensor
    return kept


def _shared_depth(paths: Collection[tuple[str, ...]]) -> int:
    """How many keys all paths start with, leaving each at least its last."""
    depth = 0
    while paths and all(len(path) > depth + 1 for path in paths) and len({path[depth] for path in paths}) == 1:
        depth += 1
    return depth


def _children(value: Any) -> dict[str, Any]:
    if isinstance(value, list | tuple):
        return {str(place): item for place, item in enumerate(value)}
    entries = fields(value)
    if isinstance(value, Record) and "_modules" in entries:
        entries = {key: item for part in _MODULE_PARTS for key, item in fields(entries.get(part)).items()}
    return {} if "param_groups" in entries else {str(key): item for key, item in entries.items()}


def _activations(modules: dict[str, Any]) -> dict[str, str]:
    """The activation after each layer of a Sequential, which shows in the next module's class."""
    parts = [(key, one) for key, one in modules.items() if isinstance(one, Record) and "Dropout" not in one.short_name]
    found = {}
    for (key, _), (_, following) in itertools.pairwise(parts):
        if following.name.startswith(f"{_TORCH}activation."):
            slope = fields(following).get("negative_slope")
            found[key] = f"leaky_relu {slope:g}" if isinstance(slope, int | float) else following.short_name.lower()
    return found


def _facts(module: Record, activation: str | None) -> LayerFacts:
    settings = {"activation": activation} if activation else {}
    state = fields(module)
    if module.short_name == "Conv2d":
        settings["strides"] = "×".join(map(str, state["stride"]))
    if isinstance(state.get("eps"), float):
        settings["epsilon"] = f"{state['eps']:g}"
    return LayerFacts(settings=settings)
