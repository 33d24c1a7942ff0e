"""The old stack's choice of network for an observation, and the LSTM or attention around it."""

from dataclasses import replace

from rlmodel_studio.network.layers import dense, join, lstm
from rlmodel_studio.policy.architectures.attention import gtrxl
from rlmodel_studio.policy.architectures.branches import branched_network, observation_parts
from rlmodel_studio.policy.architectures.dense import dense_network
from rlmodel_studio.policy.architectures.scope import Heads, Scope
from rlmodel_studio.policy.architectures.vision import vision_network
from rlmodel_studio.policy.observations import Observed
from rlmodel_studio.policy.spec import CatalogModel, Lstm
from rlmodel_studio.spaces.model import Box, Dict, Tuple


def catalog_network(scope: Scope, seen: Observed, model: CatalogModel, outputs: int | None) -> Heads:
    if model.memory is None:
        return _feedforward(scope, seen, model, outputs, value_head=True)
    assert outputs is not None
    parts = [_feedforward(scope, seen, model, None, value_head=not scope.torch).output]
    if model.history.actions:
        parts.append(scope.past.actions(model.history, starts_at_zero=True))
    if model.history.rewards:
        parts.append(scope.past.rewards(model.history))
    scope = replace(scope, role=f"{scope.role}memory/")
    if isinstance(model.memory, Lstm):
        label = scope.label("lstm", "lstm", "lstm", "lstm_cell_size")
        x, names = lstm(join(parts), label, model.memory.cells, model.memory.gate, scope.torch), ("logits", "values")
    else:
        x, names = gtrxl(scope, join(parts), model.memory), ("dense", "dense")
    logits = dense(x, scope.label("logits", names[0], "_logits_branch"), outputs)
    return Heads(logits, dense(x, scope.label("value", names[1], "_value_branch"), 1))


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
