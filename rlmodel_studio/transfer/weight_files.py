"""The reader of weight files, whose layers and tensors can then be looked at like a checkpoint's."""

from dataclasses import dataclass
from typing import ClassVar

from rlmodel_studio.files.source import Source
from rlmodel_studio.files.weights.read import is_weight_file, read_weights
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.answers import Answers, SuppliedConfig
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.reader import Place, Setting
from rlmodel_studio.policy.refusals import NotRecognised
from rlmodel_studio.policy.stored import Checkpoint, StoredPolicy
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.progress import Progress
from rlmodel_studio.transfer.blocks import Block, Net
from rlmodel_studio.transfer.nets import file_net

_TYPES = {"dense": "Dense", "conv": "Conv2D", "LSTM": "LSTM", "norm": "Normalization", "other": "Tensors"}


@dataclass(frozen=True, kw_only=True)
class StoredWeights(StoredPolicy):
    """The tensors of a weight file. They have layers, but no spaces and no action head."""

    reader_name: ClassVar[str] = "weights"

    format: str
    net: Net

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


class WeightFileReader:
    """The reader of HDF5, Keras, torch, safetensors and NumPy files."""

    name = StoredWeights.reader_name

    def read(self, place: Place) -> Checkpoint | None:
        return read_weight_file(place.file) if is_loose_weight_file(place.file) else None

    def load(
        self, stored: StoredWeights, path: str, answers: Answers, code: UserCode | None, progress: Progress
    ) -> Policy:
        cause = f"this is a weight file ({stored.format}), not a policy"
        raise NotRecognised(path, cause, "Import its weights into a checkpoint or a config, to start a policy from it.")

    def with_config(self, checkpoint: Checkpoint, config: SuppliedConfig) -> Checkpoint:
        return checkpoint

    def settings(self, stored: StoredWeights) -> dict[str, Setting]:
        return {}

    def trial_checkpoints(self, checkpoint: Checkpoint) -> list[tuple[int, Source]]:
        return []


def is_loose_weight_file(file: Source) -> bool:
    """Whether it is a weight file, and not one in which a checkpoint keeps a module or an optimizer."""
    is_part = file.name.startswith("module_state") or (file.parent or file).name == "optimizer_state"
    return not is_part and is_weight_file(file)


def read_weight_file(source: Source) -> Checkpoint:
    file = read_weights(source)
    net = file_net(file, str(source))
    is_torch = any(binding.layout != "same" for block in net.blocks.values() for binding in block.bindings.values())
    stored = StoredWeights(framework="torch" if is_torch else "tf", tensors=file.tensors, format=file.format, net=net)
    return Checkpoint(source=source, kind="weights", policies={stored.id: stored}, notes=net.notes)
