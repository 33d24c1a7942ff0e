"""What is this path? The one place that answers it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_file
from rlmodel_studio.files.agent_runs import is_agent_zip
from rlmodel_studio.files.source import Source, is_within
from rlmodel_studio.policy.answers import SuppliedConfig
from rlmodel_studio.policy.reader import Place
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.checkpoints.locate import NoCheckpoint, SeveralCheckpoints
from rlmodel_studio.rllib.checkpoints.tune_files import is_experiment_file
from rlmodel_studio.workflows.cataloguing.aliases import resolved
from rlmodel_studio.workflows.readers import reader_named
from rlmodel_studio.workflows.reading import note_as_open
from rlmodel_studio.workflows.reading import read_place as read_place

if TYPE_CHECKING:
    from rlmodel_studio.environments.choice import EnvChoice

AnyPath = str | os.PathLike[str]
BY_EVALUATION = "evaluation"  # as a metric: the evaluations that the library remembers


@dataclass(frozen=True)
class Found:
    """What a path holds: a checkpoint, trials, or both."""

    checkpoint: Checkpoint | None
    trials_below: Source | None = None  # the path's own folder, if it has trials to list
    trial_around: Source | None = None  # or else the trial that the checkpoint belongs to
    error: StudioError | None = None  # why the trials' checkpoint cannot be read


def place_of(path: AnyPath | Source) -> Place:
    """The place that a path means. One of an experiment's own files means the experiment."""
    file = path if isinstance(path, Source) else open_file(resolved(path))
    return Place(file.parent if file.parent and is_experiment_file(file) else file)


def titles_of(sources: Iterable[Source]) -> list[str]:
    """What each checkpoint is called in the window. This reads a file of each trial."""
    from rlmodel_studio.rllib.experiments.naming import checkpoint_titles

    return checkpoint_titles(sources)


def open_checkpoint(
    path: AnyPath | Source, best: str | None = None, config: AnyPath | None = None, env: str | EnvChoice | None = None
) -> Checkpoint:
    """The checkpoint or weight file at a path; or with `best`, a metric, the best checkpoint below it."""
    place = place_of(path)
    if best == BY_EVALUATION:
        from rlmodel_studio.workflows.cataloguing.best import best_below

        place = Place(best_below(place.contents))
    elif best is not None:
        from rlmodel_studio.rllib.experiments.best import best_checkpoint
        from rlmodel_studio.rllib.experiments.scan import find_trials

        place = Place(best_checkpoint(find_trials(place.contents), best, str(place.contents)).checkpoint.source)
    checkpoint = read_place(place)
    return completed(checkpoint, None if config is None else read_config(config), env)


def find(path: AnyPath | Source) -> Found:
    """Everything at a path, for those who can show an experiment as well as a checkpoint."""
    from rlmodel_studio.rllib.experiments.saved import holds_checkpoint
    from rlmodel_studio.rllib.experiments.scan import TrialScanner
    from rlmodel_studio.rllib.experiments.trial_folders import trial_around

    place = place_of(path)
    try:
        checkpoint = read_place(place)
    except (SeveralCheckpoints, NoCheckpoint):
        if next(TrialScanner(place.contents).scan(skim=True), None) is None:
            raise
        return Found(None, trials_below=place.contents)
    except StudioError as error:
        # A trial whose checkpoint cannot be read still has curves to show.
        trial = next(TrialScanner(place.contents).scan(skim=True), None) if _is_folder(place) else None
        if trial is None or not (len(trial.summary) or trial.hyperparameters):
            raise
        return Found(None, trials_below=place.contents, error=error)
    if checkpoint.kind == "weights":
        return Found(checkpoint)
    is_below = checkpoint.path != str(place.contents) and is_within(checkpoint.path, str(place.contents))
    if is_below and not holds_checkpoint(place.contents.children()):  # A checkpoint's own folder has no trials.
        return Found(checkpoint, trials_below=place.contents)
    return Found(
        checkpoint, trial_around=trial_around(checkpoint.source if is_agent_zip(place.file) else place.contents)
    )


def _is_folder(place: Place) -> bool:
    try:
        return place.contents.is_dir()
    except StudioError:  # an archive that cannot be opened
        return False


def read_config(path: AnyPath) -> SuppliedConfig:
    """A config that stands in for the settings that a checkpoint lacks. Nothing in the file runs."""
    from rlmodel_studio.rllib.loading.supplied_config import read_supplied_config

    return read_supplied_config(path)


def completed(checkpoint: Checkpoint, config: SuppliedConfig | None, env: str | EnvChoice | None) -> Checkpoint:
    """The checkpoint with a config's settings and an environment's spaces, where it has none of its own."""
    if config:
        checkpoint = reader_named(checkpoint.reader_name).with_config(checkpoint, config)
    if env and checkpoint.kind != "weights" and not all(each.has_saved_spaces for each in checkpoint.policies.values()):
        from rlmodel_studio.workflows.env_spaces import with_env_spaces

        checkpoint = with_env_spaces(checkpoint, env)
    return note_as_open(checkpoint)
