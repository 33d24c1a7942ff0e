"""TFLite Micro: a LiteRT model for one observation, in the operators and types that microcontrollers have."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rlmodel_studio.exports.formats import Step
from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.exports.ports import Interface
from rlmodel_studio.exports.targets.base import Target
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.narrowing import in_floats
from rlmodel_studio.policy.policy import Policy


class TFLiteMicro(Target):
    """The model has a batch of one, computes in float32, and comes as a C++ array too."""

    title = "TFLite Micro"
    format = "litert"
    refused: ClassVar = {"precision": "it would unpack the weights into RAM; the format c keeps them in flash"}

    def settled(self, options: ExportOptions) -> ExportOptions:
        """It has neither doubles nor an operator that draws random numbers."""
        return replace(super().settled(options), float32=True, noise_input=options.sample)

    def retyped(self, interface: Interface) -> Interface:
        ports = interface.network.inputs | interface.network.outputs
        # A byte would have to be cast to a float anyway, and that is a cast which it lacks.
        whole = [name for name, port in ports.items() if port.dtype.kind in "iu" and port.dtype.itemsize >= 4]
        network = in_floats(interface.network, dict.fromkeys(whole, np.dtype(np.int32)))
        changed = [
            f"{name} is {port.dtype}"
            for name, port in (network.inputs | network.outputs).items()
            if port.dtype != ports[name].dtype
        ]
        notes = (f"For TFLite Micro, {', '.join(changed)}.",) if changed else ()
        return replace(interface, network=network, notes=(*interface.notes, *notes))

    def adapted(self, interface: Interface, policy: Policy, options: ExportOptions) -> Interface:
        interface = self.retyped(interface) if options.valid else interface
        network = interface.network
        wiring = {name: dict(entry) for name, entry in interface.wiring.items()}
        for side in (network.inputs, network.outputs):
            for index, name in enumerate(side):
                wiring.setdefault(name, {})["index"] = index
        return replace(interface, wiring=wiring, batch_size=1)

    def write_model(self, interface: Interface, weights: Mapping[str, Array], folder: Path) -> bool:
        from rlmodel_studio.exports.targets.micro_model import micro_model

        (folder / "model.tflite").write_bytes(micro_model(interface.network, weights))
        return True

    def add_files(self, folder: Path, manifest: dict[str, Any], first_step: Mapping[str, Array]) -> dict[str, Any]:
        from rlmodel_studio.exports.targets import micro_model, micro_source

        content = (folder / "model.tflite").read_bytes()
        operators, arena_bytes = micro_model.operators_of(content), micro_model.arena_for(content)
        (folder / "policy_model.h").write_text(micro_source.header(manifest, operators, arena_bytes), encoding="utf-8")
        micro_source.write_data(folder / "policy_model.cc", content, manifest, first_step)
        return {"operators": operators, "arena_bytes": arena_bytes}

    def load(self, folder: Path, manifest: dict[str, Any]) -> Step:
        if find_spec("tflite_micro") is None:
            return super().load(folder, manifest)
        from tflite_micro.python.tflite_micro.runtime import Interpreter

        content = (folder / "model.tflite").read_bytes()
        interpreter = Interpreter.from_bytes(content, arena_size=manifest["target"]["arena_bytes"])

        def step(inputs: Mapping[str, Array]) -> dict[str, Array]:
            for name, port in manifest["inputs"].items():
                interpreter.set_input(np.ascontiguousarray(inputs[name]), port["index"])
            interpreter.invoke()
            return {name: interpreter.get_output(port["index"]) for name, port in manifest["outputs"].items()}

        return step

    def check(self, folder: Path, manifest: dict[str, Any]) -> str:
        from rlmodel_studio.exports.targets.micro_model import operators_of

        count = len(operators_of((folder / "model.tflite").read_bytes()))
        arena = f"{manifest['target']['arena_bytes'] / 1024:,.0f} KiB"
        if find_spec("tflite_micro"):
            return (
                f"It ran in TFLite Micro on this computer, row by row, with {count} operators in an arena of {arena}."
            )
        return (
            f"TFLite Micro is not installed (pip install tflite-micro), so it was not run. The model ran in LiteRT, "
            f"and only its {count} operators and its types were checked. The arena of {arena} is an estimate."
        )
