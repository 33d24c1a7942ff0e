"""The old stack's fully connected network."""

from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import append_vector, dense
from rlmodel_studio.network.tracing import ShapeError, Tensor
from rlmodel_studio.policy.blueprint import Heads
from rlmodel_studio.rllib.architectures.scope import Scope
from rlmodel_studio.rllib.architectures.spec import CatalogModel


def dense_network(scope: Scope, x: Tensor, model: CatalogModel, outputs: int | None, value_head: bool = True) -> Heads:
    """The old stack's FullyConnectedNetwork.

    With no `outputs` it gives its last hidden layer. A torch wrapper replaces the value head by its own.
    """
    x = x.flatten().cast()
    sizes = model.hiddens + model.post_hiddens
    keys = ["fcnet_hiddens"] * len(model.hiddens) + ["post_fcnet_hiddens"] * len(model.post_hiddens)
    activation = model.activation if model.hiddens else model.post_activation
    log_std = None
    if model.free_log_std:
        if not outputs or outputs % 2:
            raise ShapeError("free_log_std needs a Box action space, and cannot be used under an LSTM or attention")
        outputs //= 2
        log_std = scope.label("log_std", "log_std", "_append_free_log_std", "free_log_std")

    replaces_last = model.no_final_linear and bool(outputs)
    features = x
    actor: list[Label | None] = []
    for i, size in enumerate(sizes[:-1] if replaces_last else sizes):
        actor.append(label := scope.label(f"actor/{i}", f"fc_{i + 1}", f"_hidden_layers.{i}", keys[i]))
        features = dense(features, label, size, activation)
    trunk, output = list(actor), features
    if outputs:
        place = f"_hidden_layers.{len(trunk)}" if replaces_last else "_logits"
        actor.append(label := scope.label("logits", "fc_out", place))
        output = dense(features, label, outputs, activation if replaces_last else "linear")
        features = output if replaces_last and scope.torch else features
    if log_std:
        output = append_vector(output, log_std)
        actor.append(None)

    critic = trunk
    actor_features = features
    if not model.share_value and sizes:
        features, critic = x, []
        for i, size in enumerate(sizes):
            critic.append(
                label := scope.label(f"critic/{i}", f"fc_value_{i + 1}", f"_value_branch_separate.{i}", keys[i])
            )
            features = dense(features, label, size, activation)
    if scope.torch and features.width != actor_features.width:
        features = actor_features  # torch sizes the head by these, so only a head that is never used can differ
    if not value_head:
        return Heads(output)
    head = scope.label("value", "value_out", "_value_branch")
    scope.listed_by_depth(actor, [*critic, head])
    return Heads(output, dense(features, head, 1))
