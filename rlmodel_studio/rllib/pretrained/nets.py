"""An RLlib policy as the source or the target of a mapping."""

import re
from dataclasses import replace

import numpy as np

from rlmodel_studio.files.weights.model import WeightFile
from rlmodel_studio.policy.bindings import Binding
from rlmodel_studio.policy.provenance import subject
from rlmodel_studio.policy.refusals import NotRecognised, SpacesNeeded
from rlmodel_studio.policy.tensor_names import side_use
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.checkpoints.policy_state import FLAT_VECTOR
from rlmodel_studio.rllib.loading.load import load_policy
from rlmodel_studio.spaces.model import Space
from rlmodel_studio.transfer.blocks import Block, Net
from rlmodel_studio.transfer.grouping import grouped
from rlmodel_studio.transfer.nets import file_net, policy_net


def stored_net(
    stored: RllibPolicy, path: str, observation_space: Space | None = None, action_space: Space | None = None
) -> Net:
    """The policy's layers. One that is not recognised goes by the names and shapes of its tensors."""
    try:
        policy, tensors = load_policy(stored, path, observation_space, action_space), stored.tensors
        if FLAT_VECTOR in tensors:  # which the policy has cut into its layers
            tensors = dict(policy.weights)
            policy = replace(policy, bindings=tuple(Binding(role, role, "same", "live") for role in tensors))
        net = policy_net(policy, tensors)
    except (NotRecognised, SpacesNeeded):
        copies = _repeats(stored)
        rest = {name: tensor for name, tensor in stored.tensors.items() if name not in copies}
        net = file_net(WeightFile("", rest), subject(path, stored.id))
        copies = {name: net.copies.get(original, original) for name, original in copies.items()}
        net = replace(net, tensors=stored.tensors, copies=net.copies | copies)
    return replace(net, action_space=action_space or stored.action_space, filtered=bool(stored.filters))


def _repeats(stored: RllibPolicy) -> dict[str, str]:
    """A custom model's second copies: Keras's numbered target network, and a torch layer held under two names."""
    tensors = {name: tensor for name, tensor in stored.tensors.items() if side_use(name) in (None, "target")}
    names, half = list(tensors), len(tensors) // 2
    if stored.framework == "tf" and "target_network_update_freq" in stored.config and len(names) == 2 * half:
        stems = [(re.sub(r"(_\d+)+\b|target_", "", name), tensor.shape) for name, tensor in tensors.items()]
        return dict(zip(names[half:], names[:half], strict=True)) if stems[:half] == stems[half:] else {}
    copies, first = dict[str, str](), dict[tuple[object, ...], Block]()
    for block in grouped(tensors)[0] if stored.framework == "torch" else ():
        kernel = tensors[block.bindings["kernel"].stored] if "kernel" in block.bindings else np.zeros(1)
        if kernel.size and np.ptp(kernel) > 0:
            twin = first.setdefault((tuple(block.shapes.items()), kernel.tobytes()), block)
            # A second name that `file_net` knows is left to it.
            if twin is not block and not side_use(twin.bindings["kernel"].stored):
                copies |= {binding.stored: twin.bindings[part].stored for part, binding in block.bindings.items()}
    return copies
