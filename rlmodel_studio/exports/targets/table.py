"""The targets by name."""

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.targets.base import Target
from rlmodel_studio.exports.targets.godot import Godot
from rlmodel_studio.exports.targets.mlflow import MLflow
from rlmodel_studio.exports.targets.tf_serving import TFServing
from rlmodel_studio.exports.targets.tflite_micro import TFLiteMicro
from rlmodel_studio.exports.targets.triton import Triton
from rlmodel_studio.exports.targets.unity import Unity

TARGETS: dict[str, Target] = {
    "tflite-micro": TFLiteMicro(),
    "unity": Unity(),
    "godot": Godot(),
    "mlflow": MLflow(),
    "tf-serving": TFServing(),
    "triton": Triton(),
}


def target_named(name: object) -> Target:
    """That target, or for None the plain export."""
    if name is None:
        return Target()
    if not isinstance(name, str) or name not in TARGETS:
        raise StudioError(f"target {name!r}", "there is no such target", f"Use one of: {', '.join(TARGETS)}.")
    return TARGETS[name]
