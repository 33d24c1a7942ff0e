"""What the user is told of an export."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlmodel_studio.exports.formats import Footprint, format_named, is_read_as_pattern
from rlmodel_studio.exports.manifest import target_name
from rlmodel_studio.exports.precision.proof import Proof
from rlmodel_studio.exports.targets.table import target_named
from rlmodel_studio.exports.verification import Verification
from rlmodel_studio.policy.provenance import UNPROVEN
from rlmodel_studio.policy.wrapping import Wrapping

_HOW_TO_SUPPORT = "A recorded episode, or its return in the environment, can support it (docs/lost-code.md)."
_PATTERN_WARNING = (
    "TensorFlow cannot load a SavedModel by a path with brackets or a backslash in it. "
    "Move the folder, or load it from inside, as example.py does."
)


@dataclass(frozen=True)
class ExportReport:
    """Where one policy's export is, and how it was verified."""

    folder: Path
    format: str
    verification: Verification
    assumptions: tuple[str, ...]
    unproven: bool = False  # the network is a rebuild of a custom model without its code
    supported_by_recording: bool = False  # and it has just matched an episode of the user's
    wrappers: Wrapping = field(default_factory=Wrapping)
    target: str | None = None
    notes: tuple[str, ...] = ()  # on its inputs and outputs
    footprint: Footprint | None = None
    precision: Proof | None = None  # how a smaller export compares with float32

    @property
    def title(self) -> str:
        title = format_named(self.format).title
        return f"{title} for {target_named(self.target).title}" if self.target else title

    @property
    def example(self) -> Path:
        """The program in the folder that shows how to call the policy."""
        return self.folder / ("example.c" if self.format == "c" else "example.py")

    @property
    def verified(self) -> bool:
        """Whether the files have run. They have, unless they need a compiler that this machine lacks."""
        return self.verification.not_verified is None

    @property
    def doubt(self) -> str | None:
        """What it means that the network is unproven, if it is."""
        if not self.unproven:
            return None
        if not self.supported_by_recording:
            return f"Unproven: {UNPROVEN}. {_HOW_TO_SUPPORT}"
        supports = f"Your recording supports the rebuild over its {self.verification.steps} steps"
        if "action_dist_inputs" in self.verification.outputs:
            return f"{supports}. It stays unproven for other observations."
        return f"{supports}, but it stays unproven. A wrong network can agree on actions: record action_dist_inputs."

    @property
    def largest_error(self) -> float:
        return self.verification.largest_error

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the user must know about the place where the export lies."""
        return (_PATTERN_WARNING,) if self.format == "savedmodel" and is_read_as_pattern(self.folder) else ()

    def __str__(self) -> str:
        lines = [f"{self.title} in {self.folder}", str(self.verification)]
        lines += [str(part) for part in (self.precision, self.footprint) if part]
        lines.append(str(self.wrappers))
        lines += [self.doubt] if self.doubt else []
        lines += [f"Note: {note}" for note in (*self.notes, *self.assumptions)]
        lines += [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join(lines)


@dataclass(frozen=True)
class SeveralReports:
    """The report on a folder that holds several policies. It has a single report's members too."""

    folder: Path
    format: str
    policies: dict[str, ExportReport]  # by id

    @property
    def largest_error(self) -> float:
        return max(report.largest_error for report in self.policies.values())

    @property
    def verified(self) -> bool:
        return all(report.verified for report in self.policies.values())

    @property
    def unproven(self) -> bool:
        return any(report.unproven for report in self.policies.values())

    @property
    def assumptions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(text for report in self.policies.values() for text in report.assumptions))

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(text for report in self.policies.values() for text in report.warnings))

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.policies.values()))


def report_of(folder: Path, manifest: dict[str, Any], verification: Verification) -> ExportReport:
    footprint = manifest.get("footprint")
    return ExportReport(
        folder,
        manifest["format"],
        verification,
        tuple(manifest.get("assumptions", ())),
        bool(manifest.get("unproven")),
        wrappers=Wrapping.from_data(manifest.get("wrappers")),
        target=target_name(manifest),
        notes=tuple(manifest.get("notes", ())),
        footprint=Footprint(footprint["flash"], footprint["ram"]) if footprint else None,
        precision=Proof.from_data(manifest["precision"]) if manifest.get("precision") else None,
    )
