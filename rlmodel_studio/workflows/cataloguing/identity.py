"""Which model this is, and at which path the library knows it."""

import hashlib
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rlmodel_studio.catalog.events import ModelSeen
from rlmodel_studio.catalog.records import EXPORT
from rlmodel_studio.errors import StudioError, without_credentials
from rlmodel_studio.exports.folders import policy_folders
from rlmodel_studio.exports.manifest import MANIFEST
from rlmodel_studio.files.addresses import open_file, open_source
from rlmodel_studio.files.agent_runs import is_agent_zip
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.listing import LIST_FILE
from rlmodel_studio.files.source import LocalSource, Source
from rlmodel_studio.policy.reader import Place
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.checkpoints.locate import state_file
from rlmodel_studio.rllib.experiments.saved import TUNE_NAME
from rlmodel_studio.workflows.cataloguing.kinds import is_export_folder, is_one_checkpoint
from rlmodel_studio.workflows.cataloguing.surveys import survey
from rlmodel_studio.workflows.reading import read_place, recently_read

_ONE_OF_SEVERAL = re.compile(r"Only .* is shown; the checkpoint around it", re.DOTALL)


class Identified(NamedTuple):
    """A model that has been hashed."""

    id: str
    source: Source  # the folder or file that stands for it in the library
    kind: str

    @property
    def path(self) -> str:
        return str(self.source)

    def seen(self, given: str = "") -> ModelSeen:
        """The event that says where it is. From the address that the user `given`, a bucket's options are kept."""
        found = survey(self.source)
        return ModelSeen(self.id, found.fingerprint, self.path, found.stamp, self.kind, address_like(self.path, given))


def weights_hash(checkpoint: Checkpoint) -> str:
    """The SHA-256 of every policy's tensors and filter statistics.

    Labels are stored under it, so it must stay the same in every release.
    """
    digest = hashlib.sha256()

    def add(name: str, array: Array) -> None:
        digest.update(f"{name!a} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data)

    if not any(stored.tensors for stored in checkpoint.policies.values()):
        raise StudioError(checkpoint.path, "it has no weights to be known by", "Open a complete copy.")
    for policy_id, stored in sorted(checkpoint.policies.items()):
        for name in sorted(stored.tensors):
            add(f"{policy_id}/{name}", stored.tensors[name])
        for agent in sorted(stored.filters, key=str):
            for stats in stored.filters[agent].stats:
                add(f"{policy_id}/filter/{agent}/mean", np.asarray(stats.mean, np.float64))
                add(f"{policy_id}/filter/{agent}/spread", np.asarray(stats.squared_deviations, np.float64))
    return digest.hexdigest()


def identify_checkpoint(checkpoint: Checkpoint) -> Identified:
    """The model that a checkpoint is. One policy's folder stands for the whole checkpoint around it."""
    if any(_ONE_OF_SEVERAL.match(note) for note in checkpoint.notes):
        checkpoint = read_place(Place(checkpoint.source))
    kind = "weights" if checkpoint.kind == "weights" else "checkpoint"
    model_id = weights_hash(checkpoint)
    if checkpoint.kind == "policy" and checkpoint.source.is_dir():
        return Identified(model_id, _policy_place(checkpoint.source, model_id), kind)
    return Identified(model_id, _own_place(checkpoint), kind)


def identify(source: Source) -> Identified:
    """The checkpoint, weight file or export at a place. An export is known by its manifest, which lists its files."""
    if source.name == MANIFEST and source.parent:
        source = source.parent
    parts = policy_folders(source.path) if isinstance(source, LocalSource) and (source / LIST_FILE).is_file() else []
    if parts or is_export_folder(source):
        folders = [source / part.name for part in parts] or [source]
        manifests = b"".join((folder / MANIFEST).read() for folder in folders)
        return Identified(hashlib.sha256(manifests).hexdigest(), source, EXPORT)
    return identify_checkpoint(read_place(Place(source)))


def seen_at(path: str) -> ModelSeen:
    """The event for the checkpoint that was read from this path. A bucket is never asked again.

    The path has lost the options and the credentials of its address, so it could lead to another server.
    """
    checkpoint = recently_read(path)
    if checkpoint is None and "://" in path:
        raise StudioError(path, "it is no longer open", "Open it again.")
    return (identify_checkpoint(checkpoint) if checkpoint else identify(open_file(path))).seen()


def source_at(address: str, kind: str) -> Source:
    """The files of a model of the library. A weight file or an agent may be an archive itself, and is not unpacked."""
    file = open_file(address)
    return file if (kind == "weights" and file.is_file()) or is_agent_zip(file) else open_source(address)


def _own_place(checkpoint: Checkpoint) -> Source:
    """The place at which a scan finds this checkpoint: its folder, unless it shares that with other things."""
    source, folder = checkpoint.source, checkpoint.source.parent
    if checkpoint.kind == "weights" or folder is None or is_agent_zip(source):
        return source
    is_own_folder = is_one_checkpoint(folder.name, folder.names()) if source.is_file() else False
    return folder if is_own_folder or (checkpoint.kind == "module" and TUNE_NAME.fullmatch(folder.name)) else source


def _policy_place(folder: Source, model_id: str) -> Source:
    """Where a lone policy is. Its reader gives the folder, even for a renamed file that lies beside others."""
    files = [file for file in folder.children() if file.is_file() and b"weights" in file.read(0, 64)]
    if state_file(folder, "policy_state") and len(files) <= 1:
        return folder
    for file in files:
        with suppress(StudioError):
            if weights_hash(read_place(Place(file))) == model_id:
                return folder if file.name.startswith("policy_state.") else file
    return folder


def address_like(path: str, given: str) -> str | None:
    """A bucket's path with the user and the options of the address that was given, but never with its secret."""
    if "://" not in path or "://" not in given:
        return None
    place, mark, options = without_credentials(given).partition("?")
    scheme, _, rest = path.partition("://")
    user = re.match(r"[^/]*@", place.partition("://")[2])
    kept = "&".join(option for option in options.split("&") if not re.match(r"[^=]*(key|secret|token)", option, re.I))
    return f"{scheme}://{user[0] if user else ''}{rest}{mark if kept else ''}{kept}"
