"""A pretrained weight file as a `Model`, so that its layers and tensors can be looked at like a checkpoint's."""

from dataclasses import dataclass
from functools import cached_property

from rlmodel_studio.files.source import Source
from rlmodel_studio.files.weights.read import read_weights
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.refusals import NotRecognised
from rlmodel_studio.rllib.checkpoints.model import Checkpoint, StoredPolicy
from rlmodel_studio.transfer.blocks import Block, Net
from rlmodel_studio.transfer.nets import file_net

_TYPES = {"dense": "Dense", "conv": "Conv2D", "LSTM": "LSTM", "norm": "Normalization", "other": "Tensors"}


@dataclass(frozen=True, eq=False)
class WeightFileModel(Model):
    net: Net

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        return tuple(map(self._layer, self.net.blocks.values()))

    def _layer(self, block: Block) -> Layer:
        activation = block.settings.get("activation")
        return Layer(
            block.name,
            _TYPES[block.kind],
            (block.outputs,) if block.kind in ("dense", "LSTM") else None,
            block.after or (),
            {binding.stored: self.net.tensors[binding.stored].shape for binding in block.bindings.values()},
            activation=None if activation == "linear" else activation,
        )


def weight_file_model(source: Source) -> WeightFileModel:
    file, path = read_weights(source), str(source)
    net = file_net(file, path)
    is_torch = any(binding.layout != "same" for block in net.blocks.values() for binding in block.bindings.values())
    stored = StoredPolicy(
        release=None,
        algorithm=None,
        stack="old",
        framework="torch" if is_torch else "tf",
        config={},
        model_config={},
        observation_space=None,
        action_space=None,
        tensors=file.tensors,
    )
    checkpoint = Checkpoint(
        path=path, kind="weights", release=None, algorithm=None, policies={stored.id: stored}, notes=net.notes
    )
    cause = f"this is a weight file ({file.format}), not a policy"
    refusal = NotRecognised(path, cause, "Train › Import weights, or `import-weights`, starts a policy from it.")
    return WeightFileModel(checkpoint, stored, Answers(), refusal, net)
