"""The layer table of a model that RLlib has built, whatever its class."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import torch
import tree

from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.tensor_names import side_use

_BATCH = 2


class _Origins(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Follows each tensor back to the layers that it came from."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[int, tuple[Any, tuple[str, ...]]] = {}  # holding a tensor keeps its id from being used again

    def of(self, values: Any) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for x in _tensors(values) for name in self._known.get(id(x), (x, ()))[1]))

    def mark(self, values: Any, names: tuple[str, ...]) -> None:
        self._known.update({id(tensor): (tensor, names) for tensor in _tensors(values)})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.mark(result, self.of((args, kwargs)))
        return result


def _tensors(values: Any) -> list[Any]:
    if isinstance(values, dict | list | tuple):
        return [x for item in (dict.values(values) if isinstance(values, dict) else values) for x in _tensors(item)]
    return [values] if torch.is_tensor(values) else []


def torch_layers(model: Any, steps: list[Callable[[], object]], has_time_axis: bool = False) -> tuple[Layer, ...]:
    """The layers of a torch model.

    `steps` run the model once, for the shapes. A layer that none of them reaches is listed without one.
    """
    origins, seen = _Origins(), dict[str, tuple[tuple[int, ...], tuple[str, ...]]]()
    owners: dict[str, tuple[Any, dict[str, tuple[int, ...]]]] = {}
    for path, parameter in model.named_parameters():
        if side_use(path) != "target":
            name, _, role = path.rpartition(".")
            owners.setdefault(name, (model.get_submodule(name), {}))[1][role] = tuple(parameter.shape)

    def record(name: str, inputs: Any, output: Any) -> None:
        if results := _tensors(output):
            shape = tuple(results[0].shape[2 if has_time_axis and results[0].ndim == 3 else 1 :])
            seen.setdefault(name, (shape, origins.of(inputs) or ("obs",)))
            origins.mark(output, (name,))

    hooks = [
        module.register_forward_hook(lambda _, inputs, output, name=name: record(name, inputs, output))
        for name, (module, _) in owners.items()
        if not any(module.children())
    ]
    modes = {module: module.training for module in model.modules()}
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad(), origins:
            model.eval()
            for step in steps:
                with suppress(Exception):  # a custom model may need inputs that only its environment can give
                    step()
    finally:
        for hook in hooks:
            hook.remove()
        for module, mode in modes.items():
            module.training = mode
    layers = []
    for name, (module, weights) in owners.items():
        shape, inputs = seen.get(name, (None, ()))
        layers.append(Layer(name or "(model)", type(module).__name__, shape, inputs, weights))
    return tuple(layers)


def module_layers(module: Any) -> tuple[Layer, ...]:
    """The layers of an RLModule."""
    device = next((parameter.device for parameter in module.parameters()), "cpu")
    axes = (_BATCH, 1) if module.is_stateful() else (_BATCH,)

    def repeated(values: Any, axes: tuple[int, ...]) -> Any:
        def one(value: Any) -> Any:
            tensor = torch.as_tensor(value, device=device)
            return tensor.expand(*axes, *tensor.shape).contiguous()

        return tree.map_structure(one, values)

    def batch() -> dict[str, Any]:
        spaces = {"obs": module.observation_space, "actions": module.action_space}
        inputs = {key: repeated(copy.deepcopy(space).sample(), axes) for key, space in spaces.items()}
        return inputs | {"state_in": repeated(module.get_initial_state(), (_BATCH,))}

    methods = ("forward_exploration", "compute_values", "compute_q_values")
    steps: list[Callable[[], object]] = [partial(lambda name: getattr(module, name)(batch()), name) for name in methods]
    return torch_layers(module, steps, module.is_stateful())


def policy_layers(policy: Any) -> tuple[Layer, ...]:
    """The layers of an old-stack Policy."""
    model = getattr(policy, "model", None)
    if not isinstance(model, torch.nn.Module):
        return () if model is None else _keras_layers(model)

    def act() -> None:
        timestep, inputs = policy.global_timestep, policy._get_dummy_batch_from_view_requirements(_BATCH)
        try:
            policy.compute_actions_from_input_dict(inputs, explore=False)
        finally:
            policy.global_timestep = timestep

    return torch_layers(model, [act], bool(policy.get_initial_state()))


def _keras_layers(model: Any) -> tuple[Layer, ...]:
    layers, listed = [], set[int]()
    for layer in _keras_parts(model, set()):
        if weights := [weight for weight in layer.weights if id(weight) not in listed]:
            listed.update(map(id, weights))
            shape = None
            with suppress(AttributeError, ValueError):  # only a layer in a functional model knows its output
                shape = tuple(tree.flatten(layer.output)[0].shape[1:])
            layers.append(Layer(layer.name, type(layer).__name__, shape, weights=_shapes(weights)))
    if rest := [variable for variable in model.variables() if id(variable) not in listed]:
        missing = sum(math.prod(v.shape) for v in model.variables()) > sum(layer.parameters for layer in layers)
        layers += [Layer(variable.name, "Variable", None, weights=_shapes([variable])) for variable in rest if missing]
    return tuple(layers)


def _shapes(weights: list[Any]) -> dict[str, tuple[int, ...]]:
    return {str(index): tuple(map(int, weight.shape)) for index, weight in enumerate(weights)}


def _keras_parts(holder: Any, seen: set[int]) -> Iterator[Any]:
    """The Keras layers of a ModelV2, which keeps them, or other ModelV2s, in its attributes."""
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if hasattr(holder, "trainable_weights") and not hasattr(holder, "layers"):
        yield holder
        return
    parts = getattr(holder, "layers", None) or (vars(holder) if hasattr(holder, "model_config") else holder)
    for part in parts.values() if isinstance(parts, dict) else parts if isinstance(parts, list | tuple) else ():
        yield from _keras_parts(part, seen)
