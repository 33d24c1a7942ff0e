"""The export formats. Each is a module with `write`, `load` and `EXAMPLE`, imported with its runtime on first use."""

import importlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol, cast, runtime_checkable

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network

Step = Callable[[Mapping[str, Array]], Mapping[str, Array]]


@dataclass(frozen=True)
class WriteOptions:
    """What a back end is told besides the network, its weights and the folder. Each reads what it has a use for."""

    precision: str = "float32"  # in which the network's kernels are stored
    prefix: str = "policy"  # of the names in generated C
    metadata: Mapping[str, str] = field(default_factory=dict)  # for a file that can carry it
    episode: Mapping[str, Array] = field(default_factory=dict)  # the test vectors, as in episode.npz


PLAIN = WriteOptions()


@dataclass(frozen=True)
class Footprint:
    """The memory that an export takes on a device, in bytes."""

    flash: int
    ram: int

    def __str__(self) -> str:
        return f"It takes about {self.flash / 1024:,.1f} KiB of flash and {self.ram / 1024:,.1f} KiB of RAM."


class Backend(Protocol):
    """What each format's module has."""

    EXAMPLE: str  # Python that defines `step(inputs)` from the files in `HERE`

    def write(
        self, network: Network, weights: Mapping[str, Array], folder: Path, options: WriteOptions = PLAIN
    ) -> None: ...

    def load(self, folder: Path) -> Step: ...


@runtime_checkable
class CompiledBackend(Protocol):
    """What a format's module has besides, if its files must be compiled before they run."""

    def why_it_cannot_run(self) -> str | None:
        """What this machine lacks, such as a compiler. The export is then written, and reported as not verified."""

    def footprint(self, folder: Path) -> Footprint: ...


@dataclass(frozen=True)
class Format:
    """An export format, and what it needs."""

    title: str
    module: str
    packages: dict[str, str]  # what to install, by the name that is imported
    runtime: str  # the package that runs the result
    precisions: tuple[str, ...] = ("float32",)

    def backend(self) -> Backend:
        """The format's module. Raises StudioError if a package that it needs is not installed."""
        if absent := [package for name, package in self.packages.items() if find_spec(name) is None]:
            raise StudioError(
                self.title, f"this format needs {' and '.join(absent)}", f"Run: pip install {' '.join(absent)}"
            )
        return cast(Backend, importlib.import_module(f"rlmodel_studio.exports.{self.module}"))


PRECISIONS = ("float32", "float16", "int8")
FORMATS = {
    "savedmodel": Format("TensorFlow SavedModel", "saved_model", {"tensorflow": "tensorflow"}, "tensorflow"),
    "onnx": Format("ONNX", "onnx_file", {"onnxruntime": "onnxruntime"}, "onnxruntime", PRECISIONS),
    "litert": Format(
        "LiteRT",
        "litert",
        {"tensorflow": "tensorflow", "ai_edge_litert": "ai-edge-litert"},
        "ai-edge-litert",
        PRECISIONS,
    ),
    "torch": Format("torch.export", "torch_program", {"torch": "torch"}, "torch"),
    "numpy": Format("NumPy", "numpy_source", {}, "numpy"),
    "keras": Format("Keras", "editable.keras_model", {"tensorflow": "tensorflow", "keras": "keras"}, "tensorflow"),
    "torch-module": Format("torch module", "editable.torch_module", {"torch": "torch"}, "torch"),
    "c": Format("C", "c.backend", {}, "numpy", PRECISIONS),
}


def is_read_as_pattern(folder: Path) -> bool:
    """Whether TensorFlow would miss a SavedModel's variables here: it takes the path for a pattern."""
    return re.search(r"\[.*\]|\\", folder.as_posix()) is not None


def format_named(name: object) -> Format:
    if not isinstance(name, str) or name not in FORMATS:
        raise StudioError(f"format {name!r}", "there is no such format", f"Use one of: {', '.join(FORMATS)}.")
    return FORMATS[name]
