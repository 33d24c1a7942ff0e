"""Trains on from a checkpoint under Tune, with changed settings and periodic checkpoints."""

import time
from dataclasses import dataclass
from pathlib import Path

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource, is_within
from rlmodel_studio.policy.refusals import CodeNeeded, NotRecognised, Rebuildable
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.rllib.releases.tables import installed_release
from rlmodel_studio.rllib.sweep.client import Search, free_out
from rlmodel_studio.rllib.sweep.messages import DEFAULT_ITERATIONS, AsSaved, Request, Upgrade
from rlmodel_studio.rllib.upgrade.job import upgrade_job
from rlmodel_studio.rllib.upgrade.settings import LOCAL
from rlmodel_studio.workflows.cataloguing.recording import record_training
from rlmodel_studio.workflows.runners import JobRunner, results
from rlmodel_studio.workflows.upgrade import Options, Plan

DEFAULT_CHECKPOINT_EVERY = 5


@dataclass(frozen=True)
class Run:
    """How long to train on, how often to save, and where."""

    out: str
    iterations: int = DEFAULT_ITERATIONS  # After those that the checkpoint has.
    checkpoint_every: int = DEFAULT_CHECKPOINT_EVERY


def default_out(checkpoint: Checkpoint) -> Path:
    name = f"{checkpoint.algorithm or 'run'}_from_{checkpoint.iteration or 0}"
    return Path.home() / "ray_results" / f"{name}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"


def after_upgrade(
    checkpoint: Checkpoint, planned: Plan, run: Run, runner: JobRunner, progress: Progress = no_progress
) -> Search:
    """The run from the checkpoint's upgrade, which is built and verified now. None of the checkpoint's code runs."""
    _require_free(run.out, checkpoint)
    [upgraded] = results(runner, [upgrade_job(planned)], progress)
    return _search(checkpoint, Upgrade(upgraded.files), planned.code.path if planned.code else None, run)


def as_saved(checkpoint: Checkpoint, options: Options, run: Run) -> Search:
    """The run from the checkpoint as RLlib itself restores it. Running it runs the checkpoint's code."""
    if reason := why_not_as_saved(checkpoint):
        raise StudioError(checkpoint.path, f"it cannot be restored as it is: {reason}", "Train on from its upgrade.")
    if options.agents:
        raise StudioError(checkpoint.path, "it keeps its own policy_mapping_fn", "Give no AGENT=POLICY.")
    _require_free(run.out, checkpoint)
    settings = {**(LOCAL if options.local else {}), **options.settings}
    return _search(checkpoint, AsSaved(settings), options.code.path if options.code else None, run)


def why_not_as_saved(checkpoint: Checkpoint) -> str | None:
    """Why the installed Ray cannot restore this checkpoint itself, with other settings."""
    installed = installed_release()
    if checkpoint.kind != "algorithm" or any(stored.api_stack != "new" for stored in checkpoint.policies.values()):
        return "it is not a whole algorithm of the new API stack"
    if str(checkpoint.release).split(".")[:2] != str(installed).split(".")[:2]:
        return f"Ray {checkpoint.release} wrote it, and Ray {installed} is installed"
    if not isinstance(checkpoint.source, LocalSource):
        return "it is not a folder on this machine"
    return None


def with_way_out(refusal: StudioError, checkpoint: Checkpoint) -> StudioError:
    """An upgrade's refusal of a network, with the other way to train on if the checkpoint has it."""
    if not isinstance(refusal, CodeNeeded | NotRecognised | Rebuildable) or why_not_as_saved(checkpoint):
        return refusal
    return StudioError(refusal.subject, refusal.cause, ("If you trust it, restore it with ", remedies.AS_SAVED, "."))


def _require_free(out: str, checkpoint: Checkpoint) -> None:
    if is_within(str(free_out(out)), checkpoint.path):
        raise StudioError(out, "it lies inside the checkpoint, which is never written to", "Choose another folder.")


def _search(checkpoint: Checkpoint, start: Upgrade | AsSaved, code: Path | None, run: Run) -> Search:
    done = checkpoint.iteration or 0
    record_training(checkpoint, free_out(run.out))
    return Search(
        Request(
            Path(checkpoint.path),
            run.out,
            iterations=done + run.iterations,
            code=code,
            checkpoint_every=run.checkpoint_every,
            start=start,
            iterations_done=done,
        )
    )
