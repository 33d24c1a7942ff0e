"""An export as the library shows it: its manifest, its layers, and the way back to its checkpoint."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlmodel_studio.catalog import database, memory
from rlmodel_studio.catalog.events import Derived
from rlmodel_studio.catalog.records import EXPORT, Facts
from rlmodel_studio.catalog.search import search
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.folders import policy_folders
from rlmodel_studio.exports.manifest import MANIFEST, read_manifest, weights_hash, written_by
from rlmodel_studio.files.addresses import open_file
from rlmodel_studio.files.listing import is_unchanged
from rlmodel_studio.files.source import LocalSource, unreadable
from rlmodel_studio.policy.summary import summary_data
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.workflows.cataloguing.aliases import resolved
from rlmodel_studio.workflows.cataloguing.identity import identify
from rlmodel_studio.workflows.cataloguing.kinds import is_export_folder
from rlmodel_studio.workflows.cataloguing.locating import address_of_model
from rlmodel_studio.workflows.cataloguing.recording import noting
from rlmodel_studio.workflows.cataloguing.refreshing import refresh
from rlmodel_studio.workflows.loading import load_model
from rlmodel_studio.workflows.opening import AnyPath, open_checkpoint


@dataclass(frozen=True)
class ExportView:
    """One policy's export. Nothing in it has been loaded or run."""

    folder: Path
    manifest: dict[str, Any]
    layers: list[dict[str, Any]]  # as `summary --json` has them; empty if neither it nor its checkpoint tells
    checkpoint: str | None  # the address at which its source is now
    changed_files: list[str]  # those that are not as they were when it was verified

    @property
    def policy_id(self) -> str:
        return str(self.source.get("policy"))

    @property
    def source(self) -> dict[str, Any]:
        source = self.manifest.get("source")
        return source if isinstance(source, dict) else {}

    @property
    def verification(self) -> dict[str, Any]:
        verification = self.manifest.get("verification")
        return verification if isinstance(verification, dict) else {}

    @property
    def is_sound(self) -> bool:
        return self.verdict.startswith("Verified") and not self.manifest.get("unproven")

    @property
    def verdict(self) -> str:
        """What its manifest says of its verification, and whether that still holds for its files."""
        error = self.verification.get("largest_error")
        if self.changed_files:
            return f"Changed or missing since it was written: {', '.join(self.changed_files[:5])}. Export it again."
        if self.verification.get("not_verified") or not isinstance(error, int | float):
            return f"Not verified: {self.verification.get('not_verified') or 'its manifest has no result'}."
        unchanged = " Its files are unchanged since." if self.manifest.get("sha256") else ""
        doubt = " It is an unproven rebuild of a custom model." if self.manifest.get("unproven") else ""
        return f"Verified when it was written, with a largest error of {error:.1e}.{unchanged}{doubt}"

    @property
    def manifest_text(self) -> str:
        return json.dumps(self.manifest, indent=2, ensure_ascii=False)


def export_around(path: str) -> str | None:
    """The folder of the export that this path is, or whose manifest it is."""
    source = LocalSource(path)
    folder = source.path.parent if source.name == MANIFEST else source.path
    with suppress(StudioError, OSError):
        if "://" not in path and (is_export_folder(LocalSource(folder)) or policy_folders(folder)):
            return str(folder)
    return None


def export_views(path: AnyPath) -> list[ExportView]:
    """The export at a path, or one for each policy of it."""
    top = LocalSource(resolved(path)).path
    return [_view(folder) for folder in policy_folders(top) or [top]]


def _view(folder: Path) -> ExportView:
    manifest, export_id = read_manifest(folder), identify(LocalSource(folder)).id

    def find(tables: Tables) -> str | None:
        source = next((link.source for link in memory.lineage(tables) if link.product.id == export_id), None)
        return address_of_model(tables, source.id, source.path) if source and source.id else None

    checkpoint = database.glance(find) if database.exists() else None
    listed = manifest.get("layers")
    layers = [layer for layer in listed if isinstance(layer, dict)] if isinstance(listed, list) else []
    try:
        changed = [
            name for name, digest in manifest.get("sha256", {}).items() if not is_unchanged(folder, name, digest)
        ]
    except OSError as error:
        raise unreadable(LocalSource(folder), error) from error
    view = ExportView(folder, manifest, layers, checkpoint, changed)
    with suppress(StudioError):
        if checkpoint and not layers:
            opened = open_checkpoint(checkpoint)
            layers += summary_data(load_model(opened, opened.policy_id(view.policy_id)).layers)["layers"]
    return view


def find_source(view: ExportView, progress: Progress = no_progress) -> ExportView:
    """Looks through the library for the checkpoint of an export that it did not see being made, and remembers it."""

    def candidates(tables: Tables) -> list[str]:
        refresh(tables)
        wanted = view.source.get("algorithm"), Facts.release_text(*written_by(view.source))
        alike = [each for each in search(tables, "missing=no") if (each.facts.algorithm, each.facts.release) == wanted]
        return [each.path for each in alike if each.kind != EXPORT and "://" not in each.path]

    paths = database.consult(candidates)
    for number, path in enumerate(paths):
        progress(number / len(paths), "Comparing weights")
        if is_source(path, [view.source]):
            with noting() as events:
                source, made = identify(open_file(path)).seen(), identify(LocalSource(view.folder)).seen()
                events += [
                    source,
                    made,
                    Derived("export", source.id, str(view.folder), made.id, view.manifest["format"]),
                ]
            return _view(view.folder)
    cause = "no checkpoint in the library has its weights"
    raise StudioError(view.folder, cause, "Add the folder that holds its checkpoint, and look again.")


def is_source(path: str, sources: Sequence[Mapping[str, Any]]) -> bool:
    """Whether the checkpoint at a path has the weights that one of these manifests names as its `source`."""
    with suppress(StudioError):
        checkpoint = open_checkpoint(path)
        for policy_id in checkpoint.policies:
            hashes = [source.get("sha256") for source in sources if source.get("policy") == policy_id]
            policy = load_model(checkpoint, policy_id).policy if hashes else None
            if policy and weights_hash(policy) in hashes:
                return True
    return False
