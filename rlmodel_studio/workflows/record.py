"""Records an episode under the user's own RLlib, for `verify` to hold an export to."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.scratch import scratch_folder
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.policy.provenance import RAY
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.environments.resolve import hosted_for
from rlmodel_studio.rllib.environments.saved_chain import saved_file
from rlmodel_studio.rllib.wrappers.links import space_of
from rlmodel_studio.spaces.structure import named_leaves
from rlmodel_studio.workflows.env_python import with_python
from rlmodel_studio.workflows.opening import AnyPath
from rlmodel_studio.workflows.wrappers import Folding

STEPS = 200


@dataclass(frozen=True)
class Recording:
    """Where a recorded episode is, and what it holds."""

    file: Path
    ray: str  # the release that played it
    steps: int
    arrays: tuple[str, ...]
    unwrapped: bool  # whether it is for an export that holds the wrappers

    def __str__(self) -> str:
        where = "inside the wrappers" if self.unwrapped else "outside any wrappers"
        return f"Recorded {self.steps} steps under Ray {self.ray}, {where}, in {self.file}: {', '.join(self.arrays)}."


def record(
    checkpoint: Checkpoint, out: AnyPath, folding: Folding, may_run_code: bool, seed: int, steps: int, force: bool
) -> Recording:
    """Plays one episode with exploration off, of at most `steps`, and writes it as an export's `episode.npz` is."""
    file = Path(os.path.expanduser(out)).absolute()
    _require_restorable(checkpoint, may_run_code)
    _require_free(file, force)
    if steps < 1 or seed < 0:
        raise StudioError("The recording", "it needs at least one step, and a seed that is not negative", "Correct it.")
    saved = saved_file(checkpoint.source)
    is_unwrapped = saved is not None if folding.wanted is None else folding.wanted
    request = {
        "path": os.path.abspath(checkpoint.path),
        "algorithm": checkpoint.algorithm,
        "seed": seed,
        "steps": steps,
        "is_unwrapped": is_unwrapped,
    }
    hosted = hosted_for(checkpoint, with_python(folding.env, checkpoint))
    with scratch_folder("record") as scratch, hosted.loaded() as process:
        found = process.ask("record", request | {"scratch": str(scratch)})
    episode = _episode(found)
    _write(file, episode)
    return Recording(file, found["ray"], len(found["rewards"]), tuple(episode), is_unwrapped)


def _require_restorable(checkpoint: Checkpoint, may_run_code: bool) -> None:
    if checkpoint.library != RAY:
        raise StudioError(checkpoint.path, "this is not an RLlib checkpoint", "Record it as docs/export.md describes.")
    if checkpoint.kind != "algorithm" or not isinstance(checkpoint.source, LocalSource):
        cause = "RLlib restores only a whole algorithm's checkpoint, from this computer's disk"
        raise StudioError(checkpoint.path, cause, "Give such a folder; download or unpack it first.")
    if len(checkpoint.policies) > 1:
        cause = "it holds several policies, and only one agent can be recorded"
        raise StudioError(checkpoint.path, cause, "Record them as docs/export.md describes.")
    if not may_run_code:
        cause = "RLlib has to restore it, which runs its pickles, and those can do anything with your permissions"
        next_step = ("If you made this checkpoint, or trust who did, give ", remedies.CODE_IN_CHECKPOINT, ".")
        raise StudioError(checkpoint.path, cause, next_step)


def _require_free(file: Path, force: bool) -> None:
    if file.suffix != ".npz" or not file.parent.is_dir() or file.is_dir():
        raise StudioError(file, "an episode cannot be written there", "Give an .npz file in a folder that exists.")
    if file.exists() and not force:
        raise StudioError(file, "it exists already", ("Choose another name, or give ", remedies.FORCE, "."))


def _episode(found: dict[str, Any]) -> dict[str, Any]:
    episode = {"prev_reward": np.array([0, *found["rewards"][:-1]], np.float32)}
    for prefix, side in (("obs", "observation"), ("action", "action")):
        for leaf, column in zip(named_leaves(prefix, space_of(found, side)), found[f"{side}s"], strict=True):
            # An environment may be given a lone number as an array of one.
            is_reshaped = column[0].size == np.prod(leaf.space.shape)
            episode[leaf.name] = column.reshape(len(column), *leaf.space.shape) if is_reshaped else column
    return episode if found["logits"] is None else episode | {"action_dist_inputs": found["logits"]}


def _write(file: Path, episode: dict[str, Any]) -> None:
    content, draft = io.BytesIO(), file.with_name(f".{file.name}.{os.getpid()}")
    np.savez_compressed(content, **episode)
    try:
        draft.write_bytes(content.getvalue())
        draft.replace(file)
    except OSError as error:
        raise StudioError(file, f"it cannot be written ({error.strerror})", "Choose another place.") from error
    finally:
        draft.unlink(missing_ok=True)
