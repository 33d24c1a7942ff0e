"""The old stack's ComplexInputNetwork: a branch for each part of the observation."""

from dataclasses import replace

from rlmodel_studio.network.layers import dense, join
from rlmodel_studio.network.tracing import Tensor
from rlmodel_studio.policy.blueprint import Heads
from rlmodel_studio.policy.encoding import Encode, encode_leaf
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.policy.refusals import Garbled
from rlmodel_studio.rllib.architectures.dense import dense_network
from rlmodel_studio.rllib.architectures.scope import Scope
from rlmodel_studio.rllib.architectures.spec import CatalogModel
from rlmodel_studio.rllib.architectures.vision import vision_network
from rlmodel_studio.spaces.model import Box, Discrete, Leaf, MultiDiscrete
from rlmodel_studio.spaces.structure import key_order, leaves

Parts = list[tuple[Leaf, Tensor]]
_EMPTY_BRANCH = (
    "a part of its observation is empty, and TensorFlow's graph can skip the bias of a layer that has no inputs, "
    "so the action that the environment got is not known"
)


def observation_parts(seen: Observed) -> Parts:
    """Each leaf with its value, keys sorted; a preprocessor's vector is cut up again."""
    if not seen.joined:
        return [(leaf, seen.values[path]) for path, leaf in leaves(seen.space)]
    parts, start = {}, 0
    for path, leaf, width in seen.joined:
        parts[path] = (leaf, seen.values[()].slice(start, start + width))
        start += width
    return [parts[path] for path in sorted(parts, key=lambda path: [key_order(key) for key in path])]


def branched_network(scope: Scope, parts: Parts, model: CatalogModel, outputs: int | None) -> Heads:
    branch_model = CatalogModel(
        hiddens=model.hiddens,
        activation=model.activation,
        filters=model.filters,
        default_filters=model.default_filters,
        conv_activation=model.conv_activation,
    )
    features: list[Tensor] = []
    roles: dict[str, list[str]] = {"cnn": [], "one_hot": [], "flatten": []}
    for index, (leaf, x) in enumerate(parts):
        is_discrete = isinstance(leaf, Discrete | MultiDiscrete)
        kind = "cnn" if isinstance(leaf, Box) and len(leaf.shape) == 3 else "one_hot" if is_discrete else "flatten"
        inner, before = scope.inside(f"branch/{index}", f"{kind}_{index}"), len(scope.names.order)
        if kind == "cnn":
            x = vision_network(inner, x.reshape(*leaf.shape), branch_model, None).output
        else:
            x = encode_leaf(x, _from_zero(leaf), Encode()) if x.dtype.kind != "f" else x.flatten().cast()
            if not x.width and model.dense_branches and not scope.torch:
                raise Garbled(_EMPTY_BRANCH)
            x = dense_network(inner, x, branch_model, None).output if model.dense_branches else x
        features.append(x)
        roles[kind] += scope.names.order[before:]
    scope.listed_last([role for group in roles.values() for role in group])

    post_model = CatalogModel(hiddens=model.post_hiddens, activation=model.post_activation)
    x = dense_network(scope.inside("post", "post_fc_stack"), join(features), post_model, None).output
    if not outputs:
        return Heads(x)
    logits = dense(x, scope.label("logits", "logits", "logits_layer"), outputs)
    return Heads(logits, dense(x, scope.label("value", "value_out", "value_layer"), 1))


def _from_zero(leaf: Leaf) -> Leaf:
    """The leaf as the network's own one-hot takes it: whatever the `start`, a negative value lights nothing."""
    if isinstance(leaf, MultiDiscrete):
        return replace(leaf, starts=(0,) * len(leaf.sizes))
    return replace(leaf, start=0) if isinstance(leaf, Discrete) else leaf
