"""What a target can change about an export."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, NoReturn

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.formats import Step, format_named
from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.exports.ports import Interface
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.policy import Policy

_FLAGS = {
    "sample": "sampled actions",
    "feed_prev_action": "the previous action as an input",
    "valid": "a valid output",
    "noise_input": "noise as an input",
    "rename": "other names",
}


class Target:
    """A program that takes an export. This class itself is the plain export, which changes nothing."""

    title = ""
    format = ""
    model_folder = ""  # where the model lies inside the export
    refused: ClassVar[Mapping[str, str]] = {}  # the reason for each option that it cannot take

    def settled(self, options: ExportOptions) -> ExportOptions:
        """The options with those that the target implies. Raises StudioError for one that it cannot take."""
        for option, reason in self.refused.items():
            if getattr(options, option) != getattr(ExportOptions(), option):
                asked = _FLAGS.get(option) or f"{option} {getattr(options, option)}"
                raise StudioError(self.title, f"it cannot take {asked}: {reason}", "Leave that option out.")
        return options

    def trace_options(self, options: ExportOptions) -> TraceOptions:
        return options.trace

    def retyped(self, interface: Interface) -> Interface:
        """The network with the same ports, in the dtypes that the target has."""
        return interface

    def adapted(self, interface: Interface, policy: Policy, options: ExportOptions) -> Interface:
        """The network with the ports that the target wants. Raises StudioError for a policy that it cannot run."""
        return interface

    def write_model(self, interface: Interface, weights: Mapping[str, Array], folder: Path) -> bool:
        """Writes the model if the format's own writer will not do, and says whether it did."""
        return False

    def add_files(self, folder: Path, manifest: dict[str, Any], first_step: Mapping[str, Array]) -> dict[str, Any]:
        """Writes what the target needs beside the model, and gives facts for the manifest's `target`.

        `first_step` has each input of the test episode's first step, the initial state too, as a batch of one.
        """
        return {}

    def load(self, folder: Path, manifest: dict[str, Any]) -> Step:
        """The export in the target itself where that is installed, and else in the format's runtime."""
        return format_named(manifest["format"]).backend().load(folder / self.model_folder)

    def check(self, folder: Path, manifest: dict[str, Any]) -> str:
        """Holds an export that has run to the target's contract, and says what has been checked in all."""
        return ""

    def refuse(self, policy: Policy, cause: str) -> NoReturn:
        next_step = "Export it without a target, and call that model from your own code (docs/deployment.md)."
        raise StudioError(f"{policy.subject}, for {self.title}", cause, next_step)


class BrokenContract(Exception):
    """The files are not what the target takes. The text says how."""
