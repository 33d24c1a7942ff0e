"""Finds the checkpoint that a path means, and tells its layout. Paths stored inside the files are never followed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.data import is_pickle
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.reader import SeveralCheckpoints as SeveralCheckpoints
from rlmodel_studio.rllib.checkpoints.tune_files import TRIAL_FILES

CONSTRUCTOR = "class_and_ctor_args.pkl"
EARLY_METADATA = "rl_module_metadata.json"
_STATE_SUFFIXES = (".pkl", ".msgpack", ".msgpck", ".pt", ".index")
_COMPONENTS = {
    *("policies", "learner", "learner_group", "env_runner", "eval_env_runner"),
    *("env_to_module_connector", "module_to_env_connector"),
}
_LEFT_BY_ANOTHER_SAVE = {"component tree": ("policies", "learner"), "policy folders": ("learner_group", "env_runner")}
MAX_DEPTH = 6  # Folders between the one that was opened and a trial.
NEVER_TRIALS = ("checkpoint_tmp", ".", "__pycache__", "node_modules", "site-packages")
_DEEPEST_COMPONENT = 5
_MOST_ENTRIES_PROBED = 300
_NEXT_STEP = "Give a checkpoint folder (such as checkpoint_000010), any file in it, or its trial folder."

Layout = Literal["single file", "policy folders", "component tree", "policy", "module"]


class NoCheckpoint(StudioError):
    """The folder holds none, though it may hold a trial's logs."""


class NotACheckpoint(StudioError):
    """The path is a file that belongs to no checkpoint."""


@dataclass(frozen=True)
class Location:
    """Where a checkpoint is, and which layout it has."""

    source: Source
    layout: Layout
    policy: str | None = None  # set when the path pointed into one policy's or module's folder
    note: str | None = None


def state_file(folder: Source, stem: str) -> Source | None:
    return next(state_files(folder, stem), None)


def state_files(folder: Source, stem: str) -> Iterator[Source]:
    return (file for suffix in _STATE_SUFFIXES if (file := folder / f"{stem}{suffix}").is_file())


def module_folders(folder: Source) -> list[Source]:
    return [part for part in folder.children() if (part / CONSTRUCTOR).is_file() or (part / EARLY_METADATA).is_file()]


def locate(source: Source) -> Location:
    if source.is_file():
        return _from_file(source)
    if not source.is_dir():
        raise StudioError(str(source), "there is no such file or folder", "Check the path.")
    found = _enclosing(source) or layout_of(source) or _below(source, MAX_DEPTH + 1)
    if found is None:
        cause = "no RLlib checkpoint was found in this folder" if source.children() else "this folder is empty"
        raise NoCheckpoint(str(source), cause, _NEXT_STEP)
    return found


def layout_of(folder: Source) -> Location | None:
    """The checkpoint that this very folder is, if it is one."""
    if found := _algorithm_folder(folder):
        return found
    if file := state_file(folder, "policy_state"):
        return Location(file, "policy")
    if (folder / EARLY_METADATA).is_file() or state_file(folder, "module_state"):
        return Location(folder, "module")
    for inner in (folder / "rl_module", folder / "learner" / "rl_module", folder / "module_state"):
        if module_folders(inner):
            return Location(inner, "module")
    if (folder / CONSTRUCTOR).is_file() and b"Module" in (folder / CONSTRUCTOR).read(0, 200):
        return Location(folder, "module")  # one whose weights were left out of the copy
    files = [file for file in folder.children()[:_MOST_ENTRIES_PROBED] if _is_single_file(file)]
    return Location(max(files, key=_number), "single file") if files else None


def _algorithm_folder(folder: Source) -> Location | None:
    has_state = state_file(folder, "algorithm_state") is not None
    if (folder / CONSTRUCTOR).is_file() and (has_state or (folder / "learner_group").is_dir()):
        # Saving over an earlier run leaves both layouts; the header is always the later one's.
        header = folder / "rllib_checkpoint.json"
        if not (header.is_file() and b'"policy_ids"' in header.read(0, 2**20) and (folder / "policies").is_dir()):
            return Location(folder, "component tree")
    if has_state or any(state_file(part, "policy_state") for part in (folder / "policies").children()):
        return Location(folder, "policy folders")
    return None


def _is_single_file(file: Source) -> bool:
    if not file.is_file() or file.name.endswith(("tune_metadata", "params.pkl")):
        return False
    if re.fullmatch(r"checkpoint-\d+(\.extra_data|\.agent_state)?", file.name):
        return True
    head = file.read(0, 64)
    return is_pickle(head) and (b"worker" in head[:32] or b"evaluator" in head) and b"_worker" not in head


def _from_file(file: Source) -> Location:
    folder = file.parent or file
    for suffix in ("", ".extra_data", ".agent_state"):  # the last two are of 2018
        if _is_single_file(twin := folder / (file.name.removesuffix(".tune_metadata") + suffix)):
            return Location(twin, "single file")
    in_trial = file.name in TRIAL_FILES or file.name.startswith("events.out.tfevents")
    found = _enclosing(folder) or layout_of(folder) or (_below(folder, 1) if in_trial else None)
    if found is None and folder.name == "module_state_dir" and folder.parent:
        found = layout_of(folder.parent)
    if found is None and b"weights" in (head := file.read(0, 64)) and is_pickle(head):
        found = Location(file, "policy")
    if found is None or (found.layout == "single file" and not in_trial and file.name != ".is_checkpoint"):
        raise NotACheckpoint(str(file), f"this is {_kind_of(file)}, not a part of an RLlib checkpoint", _NEXT_STEP)
    return found


def _kind_of(file: Source) -> str:
    head = file.read(0, 16)
    kinds = {b"\x89HDF": "an HDF5 file", b"PK": "a zip or a torch.save file", b"\x93NUMPY": "a NumPy file"}
    known = next((kind for magic, kind in kinds.items() if head.startswith(magic)), None)
    return known or (
        "a pickle of something else" if is_pickle(head) else "another kind of file" if head else "an empty file"
    )


def _enclosing(folder: Source) -> Location | None:
    """The algorithm checkpoint that this folder is a part of. It holds the filters and the config."""
    trail = [folder]
    while (above := trail[-1].parent) and len(trail) <= _DEEPEST_COMPONENT:
        if trail[-1].name in _COMPONENTS and (found := _algorithm_folder(above)):
            if trail[-1].name in _LEFT_BY_ANOTHER_SAVE[found.layout]:
                return None
            names = [part.name for part in reversed(trail)]
            holders = [at for at, name in enumerate(names[:-1]) if name in ("policies", "rl_module", "module_state")]
            return replace(found, policy=names[holders[0] + 1] if holders else None)
        trail.append(above)
    return None


def _below(folder: Source, depth: int, visited: set[str] | None = None) -> Location | None:
    """A trial's latest checkpoint, or the only checkpoint under a wrapping folder."""
    visited = set() if visited is None else visited
    if folder.identity in visited:  # Links may form a loop.
        return None
    visited.add(folder.identity)
    folders = [part for part in folder.children() if part.is_dir() and not part.name.startswith(NEVER_TRIALS)]
    numbered = sorted((part for part in folders if re.fullmatch(r"checkpoint[_-]\d+", part.name)), key=_number)
    for part in reversed(numbered):
        if found := layout_of(part):
            skipped = "" if part is numbered[-1] else f"; {numbered[-1].name} is incomplete"
            return replace(
                found,
                note=f"{part.name} is the latest checkpoint of this trial{skipped}." if len(numbered) > 1 else None,
            )
    candidates = []
    for part in folders[:_MOST_ENTRIES_PROBED] if depth > 1 else ():
        if found := layout_of(part) or _below(part, depth - 1, visited):
            candidates.append(found)
        if len(candidates) > 1:
            next_step = ("Give one trial or checkpoint folder, or pick the best one with ", remedies.BEST, ".")
            raise SeveralCheckpoints(str(folder), "this folder holds several trials or checkpoints", next_step)
    return candidates[0] if candidates else None


def _number(source: Source) -> int:
    digits = re.findall(r"\d{1,18}", source.name)
    return int(digits[-1]) if digits else -1
