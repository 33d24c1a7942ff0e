"""Turns a worker's trace into a fragment of network."""

from collections.abc import Mapping
from typing import Any

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.lowering.tf_graph import lower_tf
from rlmodel_studio.lowering.torch_graph import lower_torch
from rlmodel_studio.lowering.values import Recorder
from rlmodel_studio.network.graph import Fragment


def lower(
    graph: Mapping[str, Any],
    feeds: list[dict[str, Any]],
    tensors: Mapping[str, Array],
    roles: Mapping[str, str],
    with_actions: bool,
) -> Fragment:
    """The traced graph in primitives. Tensors with a role are weights; others, such as statistics, are constants."""
    recorder = Recorder()
    inputs = [recorder.model_input(feed["shape"], feed["dtype"]) for feed in feeds]
    weights = {name: recorder.model_weight(roles[name], x) if name in roles else x for name, x in tensors.items()}
    wanted = {name: key for name, key in graph["outputs"].items() if with_actions or not name.startswith("action_")}
    walk = lower_tf if "functions" in graph else lower_torch
    return recorder.fragment(walk({**graph, "outputs": wanted}, recorder, inputs, weights))
