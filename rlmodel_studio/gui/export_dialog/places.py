"""The answers to where a policy will run, each with the format and the target that it picks."""

from typing import NamedTuple

from rlmodel_studio.workflows.export import FORMAT_TITLES


class Place(NamedTuple):
    """Somewhere that a policy runs."""

    title: str
    format: str
    target: str | None = None


_GROUPS = (
    (
        Place("In Python or C++, with TensorFlow", "savedmodel"),
        Place("In any language or a browser, with ONNX Runtime", "onnx"),
        Place("In Python, with PyTorch", "torch"),
        Place("In Python, with NumPy alone", "numpy"),
    ),
    (
        Place("On a phone or a small board, with LiteRT", "litert"),
        Place("In firmware, or wherever C compiles", "c"),
        Place("On a microcontroller, with TFLite Micro", "litert", "tflite-micro"),
    ),
    (
        Place("In Unity, with ML-Agents", "onnx", "unity"),
        Place("In Godot, with Godot RL Agents", "onnx", "godot"),
    ),
    (
        Place("In MLflow", "onnx", "mlflow"),
        Place("On TensorFlow Serving", "savedmodel", "tf-serving"),
        Place("On Triton Inference Server", "onnx", "triton"),
    ),
    (
        Place("In Keras, to edit or fine-tune it", "keras"),
        Place("In PyTorch, to edit or fine-tune it", "torch-module"),
    ),
)


def place_groups() -> list[list[Place]]:
    """The places by kind. Every format has one, since one without an entry above stands under its own title."""
    listed = {place.format for group in _GROUPS for place in group if place.target is None}
    others = [Place(title, name) for name, title in FORMAT_TITLES.items() if name not in listed]
    groups = [[place for place in group if place.format in FORMAT_TITLES] for group in _GROUPS]
    return [group for group in (*groups, others) if group]
