"""The old stack's convolutional network. TensorFlow and torch build its end differently."""

from dataclasses import replace

from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import Filter, conv2d, dense, flatten
from rlmodel_studio.network.tracing import ShapeError, Tensor
from rlmodel_studio.policy.blueprint import Heads
from rlmodel_studio.rllib.architectures.scope import Scope
from rlmodel_studio.rllib.architectures.spec import CatalogModel, Filters

_KEY, _POST_KEY = "conv_filters", "post_fcnet_hiddens"


def filters_for(image: Tensor, given: Filters, defaults: dict[tuple[int, int], Filters]) -> Filters:
    height, width, channels = image.shape[1:]
    if filters := given or defaults.get((height, width)) or defaults.get((width, channels)):
        return filters
    raise ShapeError(f"RLlib has no default conv_filters for a {height}×{width} image")


def vision_network(scope: Scope, x: Tensor, model: CatalogModel, outputs: int | None, value_head: bool = True) -> Heads:
    x = x.cast()
    *first, last = filters_for(x, model.filters, model.default_filters)
    filters = [*first, replace(last, padding="valid")]
    ends_early = model.no_final_linear and bool(outputs) and not model.dense_vision_heads
    own = list(filters)
    if outputs and ends_early and not model.post_hiddens:
        own[-1] = replace(own[-1], channels=outputs)

    y = x
    actor: list[Label | None] = []
    for i, spec in enumerate(own):
        keras = "conv_out" if ends_early and i == len(first) else f"conv{i + 1}"
        actor.append(label := scope.label(f"actor/{i}", keras, f"_convs.{i}", _KEY))
        y = conv2d(y, label, spec, model.conv_activation)
    if outputs and y.shape[1:3] != (1, 1):
        raise ShapeError(f"conv_filters leave a {y.shape[1]}×{y.shape[2]} image, where RLlib needs 1×1")
    end = _torch_end if scope.torch else _keras_end
    output, features, shared = end(scope, y, model, outputs, ends_early, actor)
    if model.value_reads_logits:
        features, shared = output, len(actor)

    if model.share_value or model.dense_vision_heads:
        if not value_head:
            return Heads(output)
        head = scope.label("value", "value_out", "_value_branch")
        scope.listed_by_depth(actor, [*actor[:shared], *([None] if outputs else []), head])
        return Heads(output, dense(features.flatten(), head, 1))
    critic: list[Label | None] = []
    for i, spec in enumerate(filters):
        critic.append(label := scope.label(f"critic/{i}", f"conv_value_{i + 1}", f"_value_branch_separate.{i}", _KEY))
        x = conv2d(x, label, spec, model.conv_activation)
    head = scope.label("value", "conv_value_out", f"_value_branch_separate.{len(filters)}")
    scope.listed_by_depth(actor, [*critic, head, None])
    return Heads(output, conv2d(x, head, Filter(1, (1, 1))))


def _keras_end(
    scope: Scope, y: Tensor, model: CatalogModel, outputs: int | None, ends_early: bool, chain: list[Label | None]
) -> tuple[Tensor, Tensor, int]:
    """The output, what a shared value head reads, and how many layers of `chain`, which grows, lead to that."""
    post, activation, features, shared = model.post_hiddens, model.post_activation, y, len(chain)
    if not outputs:
        y = flatten(y)
        chain.append(None)
        layers = [(i, size, activation) for i, size in enumerate(post)]
    elif ends_early:
        layers = [(i, size, activation) for i, size in enumerate((*post[:-1], outputs) if post else ())]
    else:
        chain.append(label := scope.label("post/0" if post else "logits", "conv_out", "", _POST_KEY if post else None))
        y = conv2d(y, label, Filter(post[0] if post else outputs, (1, 1)), activation if post else "linear")
        layers = [(i, size, activation) for i, size in enumerate(post)][1:]
        layers += [(len(post), outputs, "linear")] if post else []
    for i, size, used in layers:
        features, shared = y, len(chain)
        role = "logits" if outputs and i == layers[-1][0] else f"post/{i}"
        chain.append(label := scope.label(role, f"post_fcnet_{i}", "", _POST_KEY))
        y = dense(y.flatten(), label, size, used)
    return (y.flatten(), features, shared) if outputs else (y, y, len(chain))


def _torch_end(
    scope: Scope, y: Tensor, model: CatalogModel, outputs: int | None, ends_early: bool, chain: list[Label | None]
) -> tuple[Tensor, Tensor, int]:
    post, count = model.post_hiddens, len(chain)
    if ends_early and post:
        raise ShapeError("RLlib's torch vision network cannot run post_fcnet_hiddens together with no_final_linear")
    if not outputs or ends_early:
        y = flatten(y, channels_first=True)
        return y, y, count
    head = scope.label("logits", "", "_logits")
    if not post and not model.dense_vision_heads:
        return conv2d(y, head, Filter(outputs, (1, 1))).flatten(), y, count
    y = flatten(y)
    for i, size in enumerate(post):  # RLlib leaves the last of these without its activation
        label = scope.label(f"post/{i}", "", f"_convs.{count + 1 + i}", _POST_KEY)
        y = dense(y, label, size, model.post_activation if i < len(post) - 1 else "linear")
    return dense(y, head, outputs), y, count
