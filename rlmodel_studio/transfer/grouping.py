"""Groups tensors into layers by their names or their places in a list, and tells each layer's layout."""

import re
from collections import Counter
from collections.abc import Mapping

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.weights.model import keras_kinds
from rlmodel_studio.policy.bindings import Binding, Layout
from rlmodel_studio.policy.tensor_names import short_torch_name
from rlmodel_studio.transfer.blocks import Block, Kind

_PARTS = {
    **dict.fromkeys(("kernel", "weight", "weights", "w", "weight_ih", "weight_mu"), "kernel"),
    **dict.fromkeys(("bias", "biases", "b", "bias_ih", "bias_mu"), "bias"),
    **dict.fromkeys(("recurrent_kernel", "weight_hh"), "recurrent_kernel"),
    "bias_hh": "recurrent_bias",
    "running_mean": "moving_mean",
    "running_var": "moving_variance",
    "weight_sigma": "kernel_sigma",
    "sigma_w": "kernel_sigma",
    "sigma_b": "bias_sigma",
}
_TORCH_RNN = re.compile(r"((?:weight|bias)_[ih]h)_(l\d+(?:_reverse)?)")
_PART_FIRST = re.compile(r"(w|b|weights?|bias)_?(\d+)", re.IGNORECASE)  # W1, b1
_PART_LAST = re.compile(r"(.+)_(w|b|weights?|kernel|bias)", re.IGNORECASE)  # fc1_w, fc1_b
_KERAS_NAMES = ("kernel", "recurrent_kernel")

Group = dict[str, str]  # stored names by their last part


def split_name(name: str) -> tuple[str, str]:
    """The layer and the last part of a tensor's name."""
    name = re.sub(r":\d+$|/lstm_cell(_\d+)?(?=/)", "", short_torch_name(name))
    layer, leaf = name[: (cut := max(name.rfind("/"), name.rfind(".")))], name[cut + 1 :]
    layer = layer if cut >= 0 else ""
    if found := _TORCH_RNN.fullmatch(leaf):
        return (layer or "rnn") + ("" if found[2] == "l0" else f".{found[2]}"), found[1]
    if not layer and (found := _PART_FIRST.fullmatch(leaf)):
        return f"layer_{found[2]}", found[1]
    if not layer and (found := _PART_LAST.fullmatch(leaf)):
        return found[1], found[2]
    return layer or ("layer" if leaf in _PARTS else leaf), leaf


def grouped(tensors: Mapping[str, Array]) -> tuple[list[Block], bool]:
    """The layers, and whether their layout had to be assumed."""
    groups = _by_place(tensors) if all(name.isdigit() for name in tensors) else _by_name(tensors)
    shown = {name: _shows_torch(group, tensors) for name, group in groups.items()}
    votes = Counter(vote for vote in shown.values() if vote is not None)
    blocks, assumed = [], False
    for name, group in groups.items():
        is_torch = shown[name]
        if is_torch is None and len(votes) == 1 and "sigma_w" not in group:  # RLlib's noisy `w` is [in, out]
            is_torch = next(iter(votes))
        if is_torch is None:
            is_torch = any(leaf.startswith("weight") for leaf in group)
            is_named = is_torch or (group.keys() & _KERAS_NAMES and not next(iter(group.values())).isdigit())
            assumed |= not is_named and any(tensors[stored].ndim > 1 for stored in group.values())
        blocks.append(_block(name, group, tensors, is_torch))
    return blocks, assumed


def _by_name(tensors: Mapping[str, Array]) -> dict[str, Group]:
    scopes = {name.partition("/")[0] for name in tensors}
    is_scoped = len(scopes) == 1 and any(name.count("/") > 1 for name in tensors)  # by a policy's id
    groups: dict[str, Group] = {}
    for name in tensors:
        layer, leaf = split_name(name.partition("/")[2] if is_scoped else name)
        if leaf in groups.get(layer, ()):
            layer = name.removesuffix(leaf).rstrip("./")
        groups.setdefault(layer, {})[leaf] = name
    return groups


def _by_place(tensors: Mapping[str, Array]) -> dict[str, Group]:
    names, groups = sorted(tensors, key=int), dict[str, Group]()
    while names:
        values = [tensors[name] for name in names[:4]]
        shapes = [value.shape for value in values]
        kinds: list[str] | None = None
        if len(shapes) == 4 and len(shapes[1]) == 2 and shapes[2] == shapes[3] == (4 * shapes[1][1],):
            kinds = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
        for count in (4, 3, 2, 1):
            is_two_kernels = count == 2 and len(shapes) > 1 and len(shapes[1]) > 1
            if kinds is None and count <= len(values) and not is_two_kernels:
                kinds = keras_kinds(values[:count])
        kinds = kinds or ["values"]
        own, names = names[: len(kinds)], names[len(kinds) :]
        groups[f"arrays {own[0]}-{own[-1]}" if own[1:] else f"array {own[0]}"] = dict(zip(kinds, own, strict=True))
    return groups


def _shows_torch(group: Group, tensors: Mapping[str, Array]) -> bool | None:
    """The bias is as long as a kernel's first axis in torch, and as its last in Keras."""
    parts = {_PARTS.get(leaf.lower()): tensors[name] for leaf, name in group.items()}
    kernel, bias = parts.get("recurrent_kernel", parts.get("kernel")), parts.get("bias")
    if kernel is None or bias is None or kernel.ndim < 2 or kernel.shape[0] == kernel.shape[-1]:
        return None
    return {kernel.shape[0]: True, kernel.shape[-1]: False}.get(bias.size)


def _block(name: str, group: Group, tensors: Mapping[str, Array], is_torch: bool) -> Block:
    parts = {_PARTS.get(leaf.lower(), leaf): stored for leaf, stored in group.items()}
    if "kernel" in parts and tensors[parts["kernel"]].ndim == 1:
        parts = {{"kernel": "gamma", "bias": "beta"}.get(part, part): stored for part, stored in parts.items()}
    layouts: dict[int, Layout] = {2: "transposed", 4: "channels_first"} if is_torch else {}
    bindings = {
        part: Binding(stored, None, layouts.get(tensors[stored].ndim, "same"), "live") for part, stored in parts.items()
    }
    shapes = {part: binding.to_ours(tensors[binding.stored]).shape for part, binding in bindings.items()}
    kind = _kind(shapes) if len(parts) == len(group) else "other"
    if kind == "other":  # it fits only a layer with the same names and shapes
        bindings = {leaf: Binding(stored, None, "same", "live") for leaf, stored in group.items()}
        shapes = {leaf: tensors[stored].shape for leaf, stored in group.items()}
    return Block(
        name=name,
        kind=kind,
        shapes=shapes,
        bindings=bindings,
        channels_first=is_torch and kind != "conv",
        covers_input=kind == "conv" and shapes["kernel"][:2] == (1, 1),
    )


def _kind(shapes: dict[str, tuple[int, ...]]) -> Kind:
    kernel = shapes.get("kernel", ())
    if "gamma" in shapes and len(shapes["gamma"]) == 1:
        return "norm"
    due = {"kernel": kernel, "kernel_sigma": kernel, "_beta": ()}
    due |= dict.fromkeys(("bias", "recurrent_bias", "bias_sigma"), kernel[-1:])
    if len(kernel) == 2 and kernel[1] % 4 == 0:
        due["recurrent_kernel"] = (kernel[1] // 4, kernel[1])
    if len(kernel) not in (2, 4) or any(due.get(part) != shape for part, shape in shapes.items()):
        return "other"
    return "LSTM" if "recurrent_kernel" in shapes else "dense" if len(kernel) == 2 else "conv"
