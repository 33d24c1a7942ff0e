"""manifest.json: what an export is, what it takes and gives, and how it was checked."""

import hashlib
import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.exports.options import ExportOptions
from rlmodel_studio.exports.ports import Interface, add_roles, usual_names
from rlmodel_studio.exports.space_data import plain_key, space_data
from rlmodel_studio.exports.targets.table import TARGETS, target_named
from rlmodel_studio.files.listing import are_hashes
from rlmodel_studio.policy.build import input_space, output_space
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import RAY
from rlmodel_studio.policy.summary import summary_data
from rlmodel_studio.spaces.structure import named_leaves

MANIFEST = "manifest.json"
FORMAT_VERSION = 2
WRITER = "rlmodel-studio"
METADATA_KEY = "rlmodel_studio.manifest"  # in a model file that can carry the manifest
_PATH = r"[/\\~.]|[A-Za-z]:[/\\]|\w+://"  # how one starts. An environment may be named by its program's path


def make_manifest(policy: Policy, interface: Interface, options: ExportOptions) -> dict[str, Any]:
    """All of the manifest that is known before the files are written."""
    from importlib.metadata import version

    observations, actions = input_space(policy.blueprint, options.trace), output_space(policy.blueprint, options.trace)
    spaces = {"obs": observations, "action": actions, "prev_action": actions}
    paths = {leaf.name: leaf.path for prefix, space in spaces.items() for leaf in named_leaves(prefix, space)}
    ports = interface.described()
    names = usual_names(ports["inputs"] | ports["outputs"])
    return {
        "format_version": FORMAT_VERSION,
        "writer": WRITER,
        "studio_version": version(WRITER),
        "format": options.format,
        "target": options.target and {"name": options.target},
        "model_folder": target_named(options.target).model_folder,
        "options": {key: value for key, value in asdict(options).items() if key not in ("format", "target")},
        "source": _source(policy),
        "observation_space": str(observations),
        "action_space": str(actions),
        "spaces": {"observation": space_data("obs", observations), "action": space_data("action", actions)},
        **ports,
        "keys": {name: list(map(plain_key, paths[usual])) for name, usual in names.items() if paths.get(usual)},
        "layers": summary_data(policy.layers)["layers"],
        "notes": list(interface.notes),
        "caller_must_compute": list(policy.provenance.left_to_caller),
        "wrappers": policy.provenance.wrappers.as_data(),
        "unproven": policy.unproven,
        "assumptions": list(policy.assumptions),
    }


def weights_hash(policy: Policy) -> str:
    digest = hashlib.sha256()
    for role in sorted(policy.weights):
        digest.update(np.ascontiguousarray(policy.weights[role]).data)
    return digest.hexdigest()


def _source(policy: Policy) -> dict[str, Any]:
    training = policy.provenance.training
    return {
        "library": policy.provenance.library,
        "release": policy.release,
        "ray": policy.release if policy.provenance.library == RAY else None,
        "algorithm": policy.provenance.algorithm,
        "policy": policy.id,
        "sha256": weights_hash(policy),
        "environment": None if re.match(_PATH, training.environment or "") else training.environment,
        "trial": training.trial,
        "iteration": training.iteration,
        "timesteps": training.timesteps,
        "return": training.mean_return,
    }


def written_by(source: dict[str, Any]) -> tuple[str, str | None]:
    """The library and the release that wrote a manifest's source. Early manifests know only of Ray."""
    return str(source.get("library", RAY)), source.get("release", source.get("ray"))


def as_json(data: Any) -> bytes:
    """Strict JSON, which every language reads."""
    return json.dumps(data, indent=2, allow_nan=False).encode() + b"\n"


def target_name(manifest: dict[str, Any]) -> str | None:
    name: str | None = manifest["target"]["name"] if manifest.get("target") else None
    return name


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of any version, with each port's role as the current one has it."""
    from rlmodel_studio.exports.manifest_types import has_sound_types  # an export is spared msgspec's import

    path = folder / MANIFEST
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        version, is_ours = manifest["format_version"], manifest["writer"] == WRITER
        if is_ours and version > FORMAT_VERSION:
            raise StudioError(path, f"a later release wrote it, in format version {version}", "Update RLModel Studio.")
        if version == 1:
            add_roles(manifest["inputs"], manifest["outputs"])
        is_sound = has_sound_types(manifest) and are_hashes(manifest.get("sha256", {}))
        is_known = manifest["format"] in FORMATS and target_name(manifest) in (None, *TARGETS)
        if is_ours and is_known and is_sound:
            return manifest
    except OSError as error:
        cause = f"this is not an export: it has no readable {MANIFEST}"
        raise StudioError(folder, cause, "Give the folder that `export` wrote.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise StudioError(path, "it is damaged, or not the manifest of an export", "Export the policy again.")
