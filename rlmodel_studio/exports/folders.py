"""How exports lie in a folder: one policy at its top, or a subfolder for each of several."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.manifest import MANIFEST, WRITER, as_json, read_manifest
from rlmodel_studio.files.listing import LIST_FILE, file_hash, hashes_by_date, is_inside, read_listing
from rlmodel_studio.files.output import OutputKind

INDEX, INDEX_VERSION = "index.json", 1


def subfolder_names(policy_ids: Iterable[str]) -> dict[str, str]:
    """A name for each policy's folder, which every file system takes and tells from the others."""
    names: dict[str, str] = {}
    for policy_id in policy_ids:
        name = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$|^$', "_", policy_id)[:200]
        while name.lower() in (INDEX, MANIFEST, *map(str.lower, names.values())):
            name += "_"
        names[policy_id] = name
    return names


def make_index(manifests: Mapping[str, dict[str, Any]]) -> bytes:
    """The content of INDEX, from the manifest in each subfolder."""
    policies = {
        manifest["source"]["policy"]: {
            "folder": name,
            "manifest_sha256": hashlib.sha256(as_json(manifest)).hexdigest(),
            **{key: manifest[key] for key in ("observation_space", "action_space")},
        }
        for name, manifest in manifests.items()
    }
    shared = {key: next(iter(manifests.values()))[key] for key in ("studio_version", "format")}
    return as_json({"format_version": INDEX_VERSION, "writer": WRITER, **shared, "policies": policies})


def _indexed_folders(folder: Path) -> list[Path]:
    """The subfolders that the folder's index names. It has none if that file is absent, damaged or somebody else's."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
        names = [entry["folder"] for entry in index["policies"].values()] if index["writer"] == WRITER else []
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return []
    return [folder / name for name in names] if all(map(is_inside, names)) else []


def policy_folders(folder: Path) -> list[Path]:
    """The subfolders that one export of several policies wrote. Exports that were made one by one do not count."""
    if (folder / MANIFEST).exists() or not folder.is_dir():
        return []
    if listing := read_listing(folder):
        manifests = [folder / name for name in listing.hashes if name.endswith(f"/{MANIFEST}")]
        return [manifest.parent for manifest in manifests] if listing.kind == EXPORT.name else []
    if indexed := _indexed_folders(folder):  # a copy may have left the hidden list behind
        return indexed
    found = sorted(manifest.parent for manifest in folder.glob(f"*/{MANIFEST}"))
    return found if all(map(_is_named_after_its_policy, found)) else []


def exported_policy(folder: Path) -> str | None:
    """The id of the policy whose export this folder is."""
    try:
        return str(read_manifest(folder)["source"]["policy"])
    except (StudioError, LookupError, TypeError):
        return None


def _is_named_after_its_policy(folder: Path) -> bool:
    if folder.is_symlink() or (folder / LIST_FILE).exists() or (policy_id := exported_policy(folder)) is None:
        return False
    return folder.name.rstrip("_") == subfolder_names([policy_id])[policy_id].rstrip("_")


def _listed_by_manifests(folder: Path) -> dict[str, str]:
    """The files and hashes that the manifests name. Release 0.1.0 wrote no other list, and a subfolder has none."""
    hashes: dict[str, str] = {}
    manifests = {}
    for part in policy_folders(folder) or [folder]:
        try:
            manifest = read_manifest(part)
        except StudioError:
            return {}
        prefix = "" if part == folder else f"{part.name}/"
        hashes |= {prefix + name: digest for name, digest in _hashes_in(part, manifest).items()}
        manifests[part.name] = manifest
    if _indexed_folders(folder):
        with suppress(LookupError, ValueError):
            hashes[INDEX] = hashlib.sha256(make_index(manifests)).hexdigest()
    return hashes


def _hashes_in(folder: Path, manifest: dict[str, Any]) -> dict[str, str]:
    if "sha256" in manifest:
        return {**manifest["sha256"], MANIFEST: file_hash(folder / MANIFEST)}
    return hashes_by_date(folder, manifest.get("files", ()), MANIFEST)


EXPORT = OutputKind("export", _listed_by_manifests)
