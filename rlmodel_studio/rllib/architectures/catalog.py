"""The old stack's choice of network for an observation, and the LSTM or attention around it."""

from dataclasses import replace

from rlmodel_studio.network.layers import dense, join, lstm, lstm_cell
from rlmodel_studio.network.tracing import Tensor
from rlmodel_studio.policy.blueprint import Heads
from rlmodel_studio.policy.history import History
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.policy.refusals import Unsupported
from rlmodel_studio.rllib.architectures.attention import gtrxl
from rlmodel_studio.rllib.architectures.branches import branched_network, observation_parts
from rlmodel_studio.rllib.architectures.dense import dense_network
from rlmodel_studio.rllib.architectures.scope import Scope
from rlmodel_studio.rllib.architectures.spec import Attention, CatalogModel, Lstm
from rlmodel_studio.rllib.architectures.vision import vision_network
from rlmodel_studio.spaces.model import Box, Dict, Tuple


def catalog_network(scope: Scope, seen: Observed, model: CatalogModel, outputs: int | None) -> Heads:
    if model.memory is None:
        return _feedforward(scope, seen, model, outputs, model.value_head)
    assert outputs is not None
    if isinstance(model.memory, Lstm) and model.memory.model_v1:
        return _model_v1_lstm(scope, seen, model, model.memory.cells, outputs)
    features = _feedforward(scope, seen, model, None, value_head=not scope.torch).output
    if isinstance(model.memory, Attention) and model.memory.reads_observation:
        features = seen.array("the attention network").flatten().cast()
    x = _with_history(scope, features, model.history)
    scope = replace(scope, role=f"{scope.role}memory/")
    if isinstance(model.memory, Lstm):
        label = scope.label("lstm", "lstm", "lstm", "lstm_cell_size")
        x, names = lstm(x, label, model.memory.cells, model.memory.gate, scope.torch), ("logits", "values")
    else:
        x, names = gtrxl(scope, x, model.memory), ("dense", "dense")
    logits = dense(x, scope.label("logits", names[0], "_logits_branch"), outputs)
    return Heads(logits, dense(x, scope.label("value", names[1], "_value_branch"), 1))


def _with_history(scope: Scope, features: Tensor, history: History) -> Tensor:
    actions = [scope.past.actions(history, starts_at_zero=True)] if history.actions else []
    return join([features, *actions, *([scope.past.rewards(history)] if history.rewards else [])])


def _model_v1_lstm(scope: Scope, seen: Observed, model: CatalogModel, cells: int, outputs: int) -> Heads:
    """The LSTM of RLlib's first model API.

    A separate value network has no memory, and reads the last dense layer in place of the observation.
    """

    def stack(x: Tensor, role: str) -> Tensor:
        for i, size in enumerate(model.hiddens):
            x = dense(x, scope.label(f"{role}/{i}", f"fc{i + 1}", "", "fcnet_hiddens"), size, model.activation)
        return x

    x = seen.array("the dense network")
    if len(x.shape) > 3 or model.no_final_linear:
        raise Unsupported("the LSTM of Ray 0.8.5 and earlier is not implemented on images or with no_final_linear")
    features = stack(x.flatten().cast(), "actor")
    dense(features, scope.label("logits", "fc_out", ""), outputs)
    label = scope.label("memory/lstm", "rnn", "", "lstm_cell_size")
    x = lstm_cell(_with_history(scope, features, model.history), label, cells)
    logits = dense(x, scope.label("memory/logits", "action", ""), outputs)
    if not model.value_head:
        return Heads(logits)
    x, name = (x, "value_function") if model.share_value else (stack(features, "critic"), "fc_out")
    return Heads(logits, dense(x, scope.label("memory/value", name, ""), 1))


def _feedforward(scope: Scope, seen: Observed, model: CatalogModel, outputs: int | None, value_head: bool) -> Heads:
    if isinstance(seen.space, Box) and len(seen.space.shape) == 3:
        return vision_network(scope, seen.values[()], model, outputs, value_head)
    if not _is_branched(seen, model):
        return dense_network(scope, seen.array("the dense network"), model, outputs, value_head)
    return branched_network(scope, observation_parts(seen), model, outputs)


def _is_branched(seen: Observed, model: CatalogModel) -> bool:
    matrices = [path for path, leaf, _ in seen.joined if isinstance(leaf, Box) and len(leaf.shape) > 1]
    if model.branched == "matrices":
        return bool(matrices) or not (isinstance(seen.space, Box) and len(seen.space.shape) == 1)
    if model.branched == "tuples":
        return any(len(path) == 1 and isinstance(path[0], int) for path in matrices)
    return model.branched == "dicts" and (bool(matrices) or isinstance(seen.space, Tuple | Dict))
