"""Reads the values that both stacks' model configs share: sizes, activations and convolution filters."""

from collections.abc import Mapping
from typing import Any

from rlmodel_studio.network.activations import ACTIVATIONS
from rlmodel_studio.network.layers import Filter
from rlmodel_studio.policy.refusals import Unsupported
from rlmodel_studio.rllib.architectures.spec import Atoms, Filters, Sizes
from rlmodel_studio.rllib.resolve.facts import Facts, setting

MAX_LAYERS = 1000
MAX_SIZE = 2**24
_SAME_FUNCTION = {"none": "linear", "identity": "linear", "silu": "swish", "celu": "elu", "softmax_v2": "softmax"}
_DEFAULT_FILTERS: dict[tuple[int, int], list[Any]] = {
    (10, 10): [(16, 5, 2), (32, 5, 2)],
    (42, 42): [(16, 4, 2), (32, 4, 2), (256, 11, 1)],
    (64, 64): [(16, 4, 2), (32, 4, 2), (64, 4, 2), (128, 4, 2)],
    (84, 84): [(16, 8, 4), (32, 4, 2), (256, 11, 1)],
    (96, 96): [(16, 8, 4), (32, 4, 2), (256, 11, 2)],
    (240, 320): [(16, (12, 16), (7, 9)), (32, 6, 4), (256, 9, 1)],
    (480, 640): [(16, (24, 32), (14, 18)), (32, 6, 4), (256, 9, 1)],
}
_WIDER_64 = [(32, 4, 2), (64, 4, 2), (128, 4, 2), (256, 4, 2)]


def size(value: Any, key: str, least: int = 1) -> int:
    if not isinstance(value, int | float) or not least <= value <= MAX_SIZE or value != int(value):
        raise Unsupported(f"{key} has the value {value!r:.60}, which is not a size")
    return int(value)


def sizes(values: Any, key: str) -> Sizes:
    if not isinstance(values or (), list | tuple) or len(values or ()) > MAX_LAYERS:
        raise Unsupported(f"{key} is not a list of at most {MAX_LAYERS} sizes")
    return tuple(size(value, key) for value in values or ())


def number(value: Any, key: str) -> float:
    if not isinstance(value, int | float):
        raise Unsupported(f"{key} has the value {value!r:.60}, which is not a number")
    return float(value)


def activation(facts: Facts, config: Mapping[str, Any], key: str, default: str) -> str:
    """Our name for an activation that is given by name, or as one of the framework's classes or functions."""
    text = str(setting(config, key, default))
    name = (text.rpartition(".")[2] if text.startswith(("torch.", "tensorflow.", "keras.")) else text).lower()
    name = _SAME_FUNCTION.get(name, name)
    if name not in ACTIVATIONS:
        raise Unsupported(f"{key} is {text[:60]!r}, an activation that is not implemented")
    # torch had no swish of its own at first, and RLlib's learned its slope.
    return "learned_swish" if name == "swish" and facts.has_tensor(r"\._beta$") else name


def filters(facts: Facts, values: Any) -> Filters:
    if not isinstance(values or (), list | tuple) or len(values or ()) > MAX_LAYERS:
        raise Unsupported("conv_filters is not a list of [channels, kernel, stride]")
    return tuple(_filter(facts, value) for value in values or ())


def default_filters(facts: Facts) -> dict[tuple[int, int], Filters]:
    # The table changed between Ray 2.42 and 2.44, so there the weights tell.
    widths = {width for tensor in facts.stored.tensors.values() if tensor.ndim == 4 for width in tensor.shape}
    wider = 256 in widths if widths else facts.before(2, 43)
    table = _DEFAULT_FILTERS | ({(64, 64): _WIDER_64} if wider else {})
    return {image: filters(facts, layers) for image, layers in table.items()}


def _filter(facts: Facts, value: Any) -> Filter:
    if not isinstance(value, list | tuple) or len(value) not in (3, 4):
        raise Unsupported("conv_filters is not a list of [channels, kernel, stride]")
    is_valid = len(value) == 4 and value[3] != "same"
    return Filter(
        size(value[0], "conv_filters"),
        _pair(value[1]),
        _pair(value[2]),
        "valid" if is_valid else "same_or_crop" if facts.stored.framework == "torch" else "same",
    )


def _pair(value: Any) -> tuple[int, int]:
    pair = sizes(value if isinstance(value, list | tuple) else [value, value], "conv_filters")
    if len(pair) != 2:
        raise Unsupported("a kernel or stride in conv_filters does not have two sizes")
    return pair[0], pair[1]


def atoms(config: dict[str, Any]) -> Atoms:
    low, high = (number(config.get(key, default), key) for key, default in (("v_min", -10), ("v_max", 10)))
    return Atoms(size(config.get("num_atoms", 1), "num_atoms"), low, high)
