"""Whether the conv filters fit the observation."""

import math
from typing import Any

from rlmodel_studio.rllib.configs.environment import space_texts
from rlmodel_studio.rllib.configs.nodes import Items, is_known, options, plain
from rlmodel_studio.rllib.configs.outline import outline
from rlmodel_studio.rllib.configs.rules.review import Review
from rlmodel_studio.rllib.configs.settings import Given, Section

Size = tuple[int, int]


def check_images(review: Review) -> None:
    settings = review.settings
    is_new = settings.stack == "new"
    if settings.custom or settings.stack is None:
        return
    for scope in [] if is_new else review.model_scopes()[1:]:  # SAC's own two
        if (given := scope.changed("conv_filters")) and scope.value("custom_model") is None:
            for node in options(given.entry.node):
                _is_well_formed(review, given, plain(node) or [], is_new)
    for scope in review.module_scopes() if settings.reads_model_config else review.model_scopes()[:1]:
        given = scope.changed("conv_filters")
        if scope.value("custom_model") is not None:
            continue
        variants = [node for node in options(given.entry.node) if plain(node) is not None] if given else []
        if given and not all(_is_well_formed(review, given, plain(node), is_new) for node in variants):
            continue
        has_own_space = (
            settings.config.environment.spaces[0]
            or settings.config.given.observation_space
            or settings.changed("observation_space")
        )
        shape = _shape(review, scope) if given or has_own_space else None
        dense = scope.changed("fcnet_hiddens") if review.algorithm.name in ("PPO", "APPO", "IMPALA") else None
        if shape and len(shape) == 3 and dense:
            after = "head_fcnet_hiddens" if "head_fcnet_hiddens" in scope.defaults else "post_fcnet_hiddens"
            message = "The observation is an image, so the network is built from conv_filters and not from this."
            fix = f"Remove it; {after} gives dense layers after them." if after in scope.defaults else "Remove it."
            review.add("inactive", dense, message, fix, review.edit.remove(dense.entry), "warning")
        if shape and len(shape) == 1 and given and variants:
            message = f"The observation is a vector of {shape[0]} values, so no convolution is built from conv_filters."
            review.add("inactive", given, message, "Remove it.", review.edit.remove(given.entry), "warning")
        elif shape and len(shape) == 3 and given:
            for node in variants:
                if isinstance(node, Items) and is_known(plain(node)):
                    _fit(review, scope, given, node, (shape[0], shape[1]))
        elif shape and len(shape) == 3 and scope.value("conv_filters") is None and not settings.overrides:
            _default_filters(review, shape)


def _shape(review: Review, scope: Section) -> tuple[int, ...] | None:
    """The shape that reaches the network, if nothing that cannot be followed lies on the way."""
    settings = review.settings
    hidden = ("env_to_module_connector", "observation_fn", "rl_module_spec")
    if settings.open or any(map(settings.changed, hidden)) or scope.value("custom_preprocessor") is not None:
        return None
    policy_id = settings.at.removeprefix("multiagent.policies.").removesuffix(".")
    top = settings.parent or settings
    if not settings.parent and settings.changed("policies") and len(settings.policies or "??") != 1:
        texts = {space_texts(top, name)[0] for name in settings.policies or ()}
        text = texts.pop() if len(texts) == 1 and not settings.overrides else None
    else:
        text = space_texts(top, policy_id or next(iter(settings.policies or ()), ""))[0]
    shape = space.shape if (space := outline(text)) else None
    return None if shape == (210, 160, 3) else shape


def _pair(value: Any) -> Size | None:
    pair = value if isinstance(value, list) else [value, value]
    return (pair[0], pair[1]) if len(pair) == 2 and all(isinstance(n, int) and n > 0 for n in pair) else None


def _is_well_formed(review: Review, given: Given, filters: Any, is_new: bool) -> bool:
    if not is_known(filters) or isinstance(filters, str):
        return True
    lengths = (3, 4) if is_new else (3,)
    if isinstance(filters, list) and all(
        isinstance(one, list) and len(one) in lengths and _pair(one[0]) and _pair(one[1]) and _pair(one[2])
        for one in filters
    ):
        return True
    message = "conv_filters must be a list of [channels, kernel, stride] in whole numbers; RLlib raises on this."
    review.add("type", given, message, "Write it as [[16, [8, 8], 4], [32, [4, 4], 2], ...].")
    return False


def _fit(review: Review, scope: Section, given: Given, node: Items, size: Size) -> None:
    filters, is_new = plain(node), review.settings.stack == "new"
    sizes = [size]
    for index, (_, kernel, stride, *padding) in enumerate(filters):
        is_valid = padding == ["valid"] if is_new else index == len(filters) - 1
        parts = zip(sizes[-1], _pair(kernel) or (), _pair(stride) or (), strict=True)
        height, width = ((n - k) // s + 1 if is_valid else math.ceil(n / s) for n, k, s in parts)
        if min(height, width) < 1:
            problem = f"the kernel {kernel} of filter {index + 1} is larger than its input; RLlib raises"
            break
        sizes.append((height, width))
    else:
        flattens = is_new or scope.value("use_lstm") is not False or scope.value("use_attention") not in (None, False)
        if flattens or not filters:
            return
        needs_pair = review.settings.value("framework") == "torch" and not scope.changed("post_fcnet_hiddens")
        end = sizes.pop()
        if end != (1, 1):
            problem = f"ends at {_by(end)}, where the built-in vision network needs 1x1; RLlib raises"
        elif needs_pair and isinstance(kernel, int) and review.algorithm.name in ("PPO", "APPO", "IMPALA"):
            problem = "the last kernel is one number, where torch needs a pair; RLlib raises"
        else:
            return
    kernel, layer = list(sizes[-1]), node.items[index]
    edits = review.edit.set_value(given.entry, kernel, layer.items[1]) if isinstance(layer, Items) else None
    message = f"The image goes {', '.join(map(_by, sizes))}, and {problem} when it builds the model."
    which = "the last kernel" if index == len(filters) - 1 else f"the kernel of filter {index + 1}"
    review.add("conflict", given, message, f"Make {which} {kernel}.", edits)


def _by(size: Size) -> str:
    return f"{size[0]}x{size[1]}"


def _default_filters(review: Review, shape: tuple[int, ...]) -> None:
    settings, sizes = review.settings, review.release.image_sizes
    given = settings.find("model_config" if settings.reads_model_config else "model") or settings.find("env")
    own_filters = review.algorithm.name in ("SAC", "CQL", "DreamerV3", "DDPG", "TD3", None)
    if given and not own_filters and list(shape[:2]) not in sizes and list(shape[1:]) not in sizes:
        known = ", ".join(_by((size[0], size[1])) for size in sizes)
        message = f"{review.ray} has default conv filters only for {known}, not for {shape}; RLlib raises."
        review.add("conflict", given, message, "Give conv_filters, resize the image, or flatten the observation.")
