"""A torch tensor that was made from a recorded array. Each call on it is traced by torch, and becomes one node."""

from __future__ import annotations

import re
from typing import Any, Callable

import numpy as np
import torch

from ....user_code.worker import torch_trace
from .recorded import ARRAY, Recorded, lifted, made, recorded_in
from .running_lines import here
from .tape import Tape, Untraceable

_ABOUT_SHAPES = ("shape", "ndim", "dtype", "device", "size", "dim", "numel", "requires_grad", "is_floating_point")
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_OTHER_OPERATORS = ("neg", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne", "getitem", "setitem")
_IN_PLACE = re.compile(rf"[a-z]\w*[^_]_|__setitem__|__i({'|'.join(_BINARY)})__")


class RecordedTensor:
    """Shares its cells with the array that it was made from, as `torch.from_numpy` shares memory."""

    def __init__(self, array: Recorded) -> None:
        self._recorded_array = array.in_form(ARRAY)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _call(function, function.__name__, args, kwargs or {})

    def __getattr__(self, name: str) -> Any:
        if name in ("item", "tolist"):
            return getattr(self._recorded_array, name)
        if name in _ABOUT_SHAPES:
            return getattr(_example(self), name)
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(getattr(torch.Tensor, name)):
            return _method(name).__get__(self)
        return _call(lambda x: getattr(x, name), name, (self,), {})

    def numpy(self, force: bool = False) -> Recorded:
        return self._recorded_array

    def __len__(self) -> int:
        return len(self._recorded_array)

    def __iter__(self) -> Any:
        return map(RecordedTensor, self._recorded_array)

    def __bool__(self) -> bool:
        return bool(self._recorded_array)

    def __index__(self) -> int:
        return self._recorded_array.__index__()


def _method(name: str) -> Any:
    return lambda *args, **kwargs: _call(lambda x, *a, **k: getattr(x, name)(*a, **k), name, args, kwargs)


for _name in [*_OTHER_OPERATORS, *(side + name for name in _BINARY for side in ("", "r", "i"))]:
    setattr(RecordedTensor, f"__{_name}__", _method(f"__{_name}__"))


def as_tensor(function: Any, tape: Tape, *args: Any, **kwargs: Any) -> Any:
    """What one of torch's functions that make a tensor gives, as a recorded one."""
    if not recorded_in(args):
        return RecordedTensor(lifted(tape, function(*args, **kwargs).detach().numpy()))
    array = lifted(tape, args[0])
    given = array.example()
    if isinstance(args[0], (list, tuple)) and all(x.form != ARRAY for x in recorded_in(args[0])):
        given = given if function is torch.from_numpy or array.dtype != np.float64 else given.tolist()
    example = function(given, *args[1:], **kwargs).numpy()
    return RecordedTensor(array.astype(example.dtype, copy=not np.shares_memory(example, given)))


def _example(x: Any) -> Any:
    return torch.from_numpy(np.asarray(recorded_in(x)[0].example()))


def _filled(value: Any, take: Callable[[], Any]) -> Any:
    """Arguments with the next given tensor in the place of each recorded one."""
    if type(value) in (Recorded, RecordedTensor):
        return take()
    if type(value) is dict:
        return {key: _filled(part, take) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_filled(part, take) for part in value)
    return value


def _detached(value: Any) -> Any:
    """Arguments without gradients, since torch's tracer takes no parameter for a constant."""
    if type(value) is dict:
        return {key: _detached(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_detached, value))
    return value.detach() if torch.is_tensor(value) else value


def _call(function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    operands, (args, kwargs) = recorded_in([args, kwargs]), _detached((args, kwargs))
    is_in_place = bool(_IN_PLACE.fullmatch(name) or kwargs.get("inplace"))
    if "out" in kwargs or (is_in_place and type(args[0]) is not RecordedTensor):
        raise Untraceable(f"it writes into a tensor that it keeps elsewhere{here()}")

    def run(tensors: list[Any]) -> Any:
        given, options = _filled((args, kwargs), iter(tensors).__next__)
        result = function(*given, **options)
        return given[0] if is_in_place else result

    examples = [_example(x) for x in operands]
    result = run(examples)
    results = list(result) if isinstance(result, (list, tuple)) else [result]
    if not all(map(torch.is_tensor, results)):
        for operand in operands:
            operand.read()
        return result
    if result is examples[0] and not is_in_place:
        return RecordedTensor(operands[0])
    if not is_in_place and np.shares_memory(results[0].numpy(), examples[0].numpy()):
        views = run([torch.from_numpy(operands[0].cells), *examples[1:]])
        arrays = [operands[0].moved(x.numpy()) for x in (views if isinstance(views, (list, tuple)) else [views])]
    else:
        arrays = [_traced(run, at if result is not x else None, operands, x.numpy()) for at, x in enumerate(results)]
    if is_in_place:
        operands[0][...] = arrays[0]
        return args[0]
    tensors = [RecordedTensor(array) for array in arrays]
    return type(result)(tensors) if isinstance(result, (list, tuple)) else tensors[0]


def _traced(run: Callable[[list[Any]], Any], part: int | None, operands: list[Recorded], example: Any) -> Recorded:
    def step(tensors: list[Any]) -> dict[str, Any]:
        return {"result": run(tensors) if part is None else run(tensors)[part]}

    graph = torch_trace.trace(torch.nn.Module(), step, [np.asarray(x.example()) for x in operands])
    return made(operands[0].tape, "torch", [x.node() for x in operands], example, graph=graph, where=here())
