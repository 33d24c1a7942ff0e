"""LiteRT (TensorFlow Lite), with built-in operators only."""

from collections.abc import Mapping
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter

from rlmodel_studio.exports.formats import Step
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.scratch import scratch_folder
from rlmodel_studio.network.graph import Network

EXAMPLE = """\
from ai_edge_litert.interpreter import Interpreter

runner = Interpreter(model_path=str(HERE / "model.tflite")).get_signature_runner("serving_default")


def step(inputs):
    return runner(**inputs)
"""


def write(network: Network, weights: Mapping[str, Array], folder: Path) -> None:
    import tensorflow as tf

    from rlmodel_studio.exports import saved_model

    # LiteRT takes float64 inputs, but cannot compute with them.
    table = saved_model.TABLE | {"sub": lambda n, a, b: tf.cast(a, tf.float32) - tf.cast(b, tf.float32)}
    with scratch_folder("export") as scratch:
        saved_model.write(network, weights, scratch, table)
        converter = tf.lite.TFLiteConverter.from_saved_model(str(scratch))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        (folder / "model.tflite").write_bytes(converter.convert())


def load(folder: Path) -> Step:
    runner = Interpreter(model_content=(folder / "model.tflite").read_bytes()).get_signature_runner("serving_default")
    return lambda inputs: runner(**inputs)
