"""A copy of a checkpoint in its own release's format, with some tensors replaced and no optimizer state."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.data import is_pickle, reading
from rlmodel_studio.files.editing import Editable, EditablePickle, editable
from rlmodel_studio.files.output import Output
from rlmodel_studio.files.records import fields
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.tensor_names import side_use
from rlmodel_studio.rllib.checkpoints import tune_files
from rlmodel_studio.rllib.checkpoints.locate import Location, locate, module_folders
from rlmodel_studio.rllib.checkpoints.model import RllibCheckpoint, RllibPolicy
from rlmodel_studio.rllib.checkpoints.policy_state import FLAT_VECTOR, named_tensors
from rlmodel_studio.rllib.pretrained import tf_learner
from rlmodel_studio.rllib.pretrained.earlier_imports import IMPORT
from rlmodel_studio.transfer.mapping import FILE_NAME, Mapping

_MAX_FOLDER_DEPTH = 12
_MODULE = "(module_state_dir/)?module_state"
_STATE = r"\.(pkl|pt|msgpa?ck)"
# Their early Learners set the config's learning rate again after each update.
_RATE_SETTERS = ("PPO", "APPO", "IMPALA", "DQN", "SAC")
_FIRST_UPDATE_IS_IDLE = (
    "Ray {release} reloads the learning rate from any checkpoint, so the copy holds 0: each trial's first update "
    "changes no weight, and all later ones are at the trial's own rate."
)
_KEEPS_ITS_RATE = (
    "Ray {release} reloads the learning rate from any checkpoint, so trials will train at the saved one. "
    "docs/compatibility.md has a callback that sets each trial's own."
)


@dataclass(frozen=True)
class Destination:
    """The checkpoint to copy, and the policy in it that gets the weights."""

    checkpoint: RllibCheckpoint
    stored: RllibPolicy
    location: Location

    @classmethod
    def of(cls, checkpoint: RllibCheckpoint, stored: RllibPolicy) -> "Destination":
        if FLAT_VECTOR in stored.tensors:
            cause = "Ray before 0.8 saves all weights as one vector, which is not written"
            raise StudioError(checkpoint.path, cause, "Import into a checkpoint of a later release, or into a config.")
        return cls(checkpoint, stored, locate(checkpoint.source))

    @property
    def regains_its_rate(self) -> bool:
        """Whether an early Learner sets the trial's rate again. TensorFlow's sets none on its new optimizer."""
        return self.stored.framework == "torch" and self.stored.algorithm in _RATE_SETTERS

    def notes(self, mapping: Mapping) -> list[str]:
        notes = []
        if (self.location.source / "learner" / "optimizer_state").is_dir():
            note = _FIRST_UPDATE_IS_IDLE if self.regains_its_rate else _KEEPS_ITS_RATE
            notes.append(note.format(release=self.checkpoint.release))
        has_targets = "target_network_update_freq" in self.stored.config or self.stored.algorithm == "APPO"
        if has_targets and not mapping.target.copies:
            notes.append("This checkpoint stores no target network, so Ray sets that up as it does on any restore.")
        if self.checkpoint.iteration:
            notes.append(f"Training goes on from iteration {self.checkpoint.iteration}, which stop conditions count.")
        return notes


def import_output(out: str | os.PathLike[str], force: bool, mapping: Mapping, into: str = "") -> Output:
    """The folder for an import, into the checkpoint at `into` or into a config. Raises if it will not do."""
    return Output(out, IMPORT, force, [mapping.source.path, into])


def write_copy(destination: Destination, mapping: Mapping, output: Output) -> Path:
    """Writes the checkpoint's copy, and returns the path to give to `restore`."""
    source = destination.location.source
    patcher = _Patcher(destination, mapping.tensors())
    if destination.location.layout == "single file":
        entry, files = _single_file(source, destination.checkpoint, patcher)
    elif destination.location.layout == "policy":
        name = "policy_state.pkl" if is_pickle(source.read(0, 2)) else "policy_state.msgpck"
        entry, files = "", _present(source.parent or source, "rllib_checkpoint.json")
        files[name] = patcher.edit(source, patcher.policy)
    else:
        entry, files = "", patcher.folder(source)
    if not patcher.written:
        cause = "its weights are not where its release keeps them"
        raise StudioError(str(source), cause, "Restore it in its own Ray, save it again, and import into that.")
    output.write(files | {FILE_NAME: mapping.to_json()})
    return output.folder / entry


def _files(folder: Source, prefix: str) -> Iterator[tuple[str, Source]]:
    for child in folder.children():
        if child.is_file():
            yield prefix + child.name, child
        elif not child.name.startswith(".") and prefix.count("/") < _MAX_FOLDER_DEPTH:
            yield from _files(child, f"{prefix}{child.name}/")


def _present(folder: Source, *names: str) -> dict[str, bytes]:
    return {name: (folder / name).read() for name in names if (folder / name).is_file()}


def _single_file(file: Source, checkpoint: RllibCheckpoint, patcher: "_Patcher") -> tuple[str, dict[str, bytes]]:
    """The files of a one-file checkpoint's copy.

    Laid out as a trial, because these releases keep the config only in the trial's files.
    """
    folder = file.parent or file
    inner = folder.name if re.fullmatch(r"checkpoint_\d+", folder.name) else f"checkpoint_{checkpoint.iteration or 0}"
    own = _present(folder, f"{file.name}.tune_metadata", ".tune_metadata", ".is_checkpoint")
    own[file.name] = patcher.edit(file, patcher.worker)
    files = {f"{inner}/{name}": data for name, data in own.items()}
    if trial := tune_files.trial_folder(folder):
        files |= _present(trial, "params.json", "params.pkl")
        if config := tune_files.result_of(trial, checkpoint.iteration).get("config"):  # the returns no longer hold
            line = {"training_iteration": checkpoint.iteration, "config": config}
            files["result.json"] = (json.dumps(line) + "\n").encode()
    return f"{inner}/{file.name}", files


class _Patcher:
    """Every policy loses its optimizer state, so that none brings the old learning rate into a trial."""

    def __init__(self, destination: Destination, tensors: dict[str, Array]) -> None:
        self.destination, self.policy_id, self.tensors = destination, destination.stored.id, tensors
        self.written = False

    def folder(self, source: Source) -> dict[str, bytes]:
        is_bare_module = self.destination.location.layout == "module" and not module_folders(source)
        own = "" if is_bare_module else f"(.*/)?{re.escape(self.policy_id)}/"
        files = {path: self.file(path, file, own) for path, file in _files(source, "")}
        for path in files:
            if re.fullmatch(rf"{own}{_MODULE}\.index", path):
                self.tensorflow_module(path, files)
        return files

    def file(self, path: str, file: Source, own: str) -> bytes:
        """The content of one file of the copy.

        `own` is a pattern for the folders of the policy that gets the weights.
        """
        edits: dict[str, Callable[[Editable], None]] = {
            f"policies/{own}policy_state": self.policy,
            "policies/.+/policy_state": partial(self.policy, is_own=False),
            own + _MODULE: lambda data: self.weights(data, data.root),
            "(.*/)?learner/state": lambda data: data.replace(data.root, "optimizer", {}),
            "(.*/)?optimizer_state/.+": self.early_optimizer,
        }
        if re.fullmatch(r"(.*/)?optimizer_state/.+_state\.txt", path):
            with reading(file):
                return tf_learner.without_moments(file.read())
        edit = next((edit for pattern, edit in edits.items() if re.fullmatch(pattern + _STATE, path)), None)
        return self.edit(file, edit) if edit else file.read()

    def early_optimizer(self, data: Editable) -> None:
        """Resets an early Learner's optimizer.

        Early Learners insist on this file, and torch takes every setting from the `param_groups` in it.
        """
        data.replace(data.root, "state", {})
        if self.destination.regains_its_rate:
            data.replace(data.root, "param_groups", [group | {"lr": 0.0} for group in data.root["param_groups"]])

    def tensorflow_module(self, index: str, files: dict[str, bytes]) -> None:
        data, old = index.removesuffix("index") + "data-00000-of-00001", self.destination.stored.tensors
        with reading(self.destination.location.source):
            files[index], files[data] = tf_learner.with_weights(files[index], files[data], old, self.tensors)
        self.written = True

    def edit(self, file: Source, change: Callable[[Editable], None]) -> bytes:
        with reading(file):
            data = editable(file.read())
            change(data)
            return data.dump()

    def worker(self, data: Editable) -> None:
        worker = data.root.get("worker", data.root.get("evaluator"))
        if isinstance(worker, memoryview) and isinstance(data, EditablePickle):
            data = data.nested(worker)
            worker = data.root
        for name, state in worker["state"].items():
            self.policy(data, str(name) == self.policy_id, state)

    def policy(self, data: Editable, is_own: bool = True, state: Any = None) -> None:
        state = data.root if state is None else state
        # Up to Ray 0.8.2, DQN and DDPG save a list: the weights, then the numbers of their exploration.
        is_listed = isinstance(state, list) and state and isinstance(state[0], dict)
        key = "_state" if "_state" in fields(state) else "weights"  # the first is an eager policy's, up to Ray 1.4
        weights = state[0] if is_listed else fields(state).get(key, state)
        if is_own:
            self.weights(data, weights)
        if "_optimizer_variables" in fields(state):
            data.replace(state, "_optimizer_variables", None)  # which every release takes for "nothing to load"
        for name, tensor in named_tensors(weights).items():  # some TensorFlow policies keep slots among the weights
            if power := re.search(r"beta([12])_power", name):
                data.replace(weights, name, 0.9 if power[1] == "1" else 0.999)
            elif side_use(name) == "optimizer" and tensor.ndim:
                data.overwrite(tensor, np.full_like(tensor, name.endswith("/RMSProp")))

    def weights(self, data: Editable, weights: Any) -> None:
        stored = named_tensors(weights)
        for name in stored.keys() & self.tensors.keys():
            data.overwrite(stored[name], self.tensors[name])
        self.written |= stored.keys() >= self.tensors.keys()
