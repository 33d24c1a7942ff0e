"""The export formats. Each is a module with `write`, `load` and `EXAMPLE`, imported with its runtime on first use."""

import importlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol, cast

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network

Step = Callable[[Mapping[str, Array]], Mapping[str, Array]]


class Backend(Protocol):
    """What each format's module has."""

    EXAMPLE: str  # Python that defines `step(inputs)` from the files in `HERE`

    def write(self, network: Network, weights: Mapping[str, Array], folder: Path) -> None: ...

    def load(self, folder: Path) -> Step: ...


@dataclass(frozen=True)
class Format:
    """An export format, and what it needs."""

    title: str
    module: str
    packages: dict[str, str]  # what to install, by the name that is imported
    runtime: str  # the package that runs the result

    def backend(self) -> Backend:
        """The format's module. Raises StudioError if a package that it needs is not installed."""
        if absent := [package for name, package in self.packages.items() if find_spec(name) is None]:
            raise StudioError(
                self.title, f"this format needs {' and '.join(absent)}", f"Run: pip install {' '.join(absent)}"
            )
        return cast(Backend, importlib.import_module(f"rlmodel_studio.exports.{self.module}"))


FORMATS = {
    "savedmodel": Format("TensorFlow SavedModel", "saved_model", {"tensorflow": "tensorflow"}, "tensorflow"),
    "onnx": Format("ONNX", "onnx_file", {"onnxruntime": "onnxruntime"}, "onnxruntime"),
    "litert": Format(
        "LiteRT", "litert", {"tensorflow": "tensorflow", "ai_edge_litert": "ai-edge-litert"}, "ai-edge-litert"
    ),
    "torch": Format("torch.export", "torch_program", {"torch": "torch"}, "torch"),
    "numpy": Format("NumPy", "numpy_source", {}, "numpy"),
}


def is_read_as_pattern(folder: Path) -> bool:
    """Whether TensorFlow would miss a SavedModel's variables here: it takes the path for a pattern."""
    return re.search(r"\[.*\]|\\", folder.as_posix()) is not None


def format_named(name: object) -> Format:
    if not isinstance(name, str) or name not in FORMATS:
        raise StudioError(f"format {name!r}", "there is no such format", f"Use one of: {', '.join(FORMATS)}.")
    return FORMATS[name]
