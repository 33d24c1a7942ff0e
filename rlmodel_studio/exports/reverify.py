"""Verifies an export that lies on disk: its hashes, and then its numbers."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError, VerificationError
from rlmodel_studio.exports.folders import exported_policy, policy_folders
from rlmodel_studio.exports.isolation import with_eager_tensorflow
from rlmodel_studio.exports.manifest import MANIFEST, read_manifest
from rlmodel_studio.exports.report import ExportReport, SeveralReports, report_of
from rlmodel_studio.exports.verification import ASSUMED_RUN, read_arrays, verify_folder
from rlmodel_studio.files.listing import file_hash
from rlmodel_studio.files.source import LocalSource, unreadable

_EXPORT_AGAIN = "Do not use this export; copy or export it again."


def verify_output(folder: Path, against: Path | None) -> ExportReport | SeveralReports:
    """Verifies whatever one export wrote there: one policy, or several."""
    parts = policy_folders(folder)
    if not parts:
        return with_eager_tensorflow(read_manifest(folder)["format"], verify_export, folder, against)
    if against and len(parts) > 1:
        cause = "it holds several policies, and an episode is of one"
        raise StudioError(folder, cause, f"Give one of its folders: {', '.join(part.name for part in parts)}.")
    for part in parts:
        if not (part / MANIFEST).is_file():
            raise VerificationError(folder, f"verification failed: {part.name}/{MANIFEST} is missing", _EXPORT_AGAIN)
    form = read_manifest(parts[0])["format"]
    return SeveralReports(folder.absolute(), form, with_eager_tensorflow(form, _verify_each, parts, against))


def _verify_each(folders: list[Path], against: Path | None) -> dict[str, ExportReport]:
    return {exported_policy(folder) or folder.name: verify_export(folder, against) for folder in folders}


def verify_export(folder: Path, against: Path | None) -> ExportReport:
    """Verifies one policy's folder."""
    manifest = read_manifest(folder)
    # A short episode does not reach every weight. The example is there to be edited, and is not run.
    unused = ("example.py", "episode.npz") if against else ("example.py",)
    for name, written_hash in manifest.get("sha256", {}).items():
        if name not in unused:
            _require_unchanged(folder, name, written_hash)
    verification = verify_folder(folder, manifest, against, str(folder))
    report = report_of(folder.absolute(), manifest, verification)
    if not (report.unproven and against):
        return report
    if _is_own_episode(against, folder, manifest):
        return replace(report, verification=replace(verification, compared_with=ASSUMED_RUN))
    return replace(report, supported_by_recording=True)


def _is_own_episode(file: Path, folder: Path, manifest: dict[str, Any]) -> bool:
    """Whether it holds only numbers that the export wrote itself, which cannot speak for a rebuild."""
    own, written_hash = folder / "episode.npz", manifest.get("sha256", {}).get("episode.npz")
    if file_hash(file) == written_hash:
        return True
    if not own.is_file() or file_hash(own) != written_hash:
        return False
    given, written = read_arrays(file), read_arrays(own)
    return all(np.array_equal(given[name], written[name]) for name in given.keys() & written.keys())


def _require_unchanged(folder: Path, name: str, written_hash: str) -> None:
    path = folder / name
    try:
        if path.is_file() and file_hash(path) == written_hash:
            return
    except OSError as error:
        raise unreadable(LocalSource(path), error) from error
    fault = "has changed since it was exported" if path.exists() else "is missing"
    raise VerificationError(folder, f"verification failed: {name} {fault}", _EXPORT_AGAIN)
