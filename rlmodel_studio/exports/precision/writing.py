"""Writes a model with small kernels, and measures it beside the same in float32."""

from dataclasses import dataclass, replace
from pathlib import Path

from rlmodel_studio.exports.formats import Backend, CompiledBackend, WriteOptions, format_named
from rlmodel_studio.exports.precision.calibration import Rounding
from rlmodel_studio.exports.precision.kernels import with_small_kernels
from rlmodel_studio.exports.precision.proof import Proof
from rlmodel_studio.files.scratch import scratch_folder
from rlmodel_studio.network.graph import Network
from rlmodel_studio.policy.policy import Policy


@dataclass(frozen=True)
class Smaller:
    """A policy's small kernels, with the proof that they pass the gate."""

    rounding: Rounding
    proof: Proof


def write_smaller(
    format_name: str, network: Network, rounded: Policy, smaller: Smaller, folder: Path, options: WriteOptions
) -> Proof:
    """Writes the model of the rounded policy into the empty folder, and gives the proof with the sizes."""
    backend = format_named(format_name).backend()
    if format_name == "litert":  # its converter would fold the widening into float32 weights again
        from rlmodel_studio.exports.precision.litert_file import shrink_file

        backend.write(network, rounded.weights, folder, options)
        float32_size = _size(backend, folder)
        shrink_file(folder / "model.tflite", options.precision)
    else:
        with scratch_folder("export") as scratch:
            backend.write(network, rounded.weights, scratch, replace(options, precision="float32"))
            float32_size = _size(backend, scratch)
        backend.write(*with_small_kernels(network, rounded.weights, smaller.rounding.kernels), folder, options)
    return replace(smaller.proof, size=_size(backend, folder), float32_size=float32_size)


def _size(backend: Backend, folder: Path) -> int:
    if isinstance(backend, CompiledBackend):
        return backend.footprint(folder).flash
    return sum(file.stat().st_size for file in folder.iterdir())
