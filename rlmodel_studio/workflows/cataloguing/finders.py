"""What a scan finds in one folder. A new framework adds a function to `FINDERS`, and nothing to the catalogue."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from rlmodel_studio.catalog.records import EXPORT, Run, Sighting
from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.manifest import MANIFEST
from rlmodel_studio.files.agent_runs import are_one_run, is_agent, is_agent_zip, steps_of
from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.checkpoints.own_files import own_folders, single_files
from rlmodel_studio.rllib.experiments.hyperparameters import read_hyperparameters
from rlmodel_studio.rllib.experiments.results import LOG_FILES, RETURN, STEPS, Results, read_results
from rlmodel_studio.rllib.experiments.saved import TUNE_NAME, SavedCheckpoint, holds_checkpoint, read_saved_checkpoint
from rlmodel_studio.rllib.experiments.trial_folders import trial_around
from rlmodel_studio.workflows.cataloguing.facts import Samples, described, facts_of
from rlmodel_studio.workflows.cataloguing.kinds import export_facts, is_one_checkpoint
from rlmodel_studio.workflows.cataloguing.surveys import survey

_LONGEST_SAVE = 3600  # seconds, after which an unfinished checkpoint is taken to stay so


class Found(NamedTuple):
    """A run that has been noticed by the names of its files, and not yet read."""

    source: Source
    watched: Sequence[Source]  # the files and folders that change whenever the run does
    claimed: Collection[str]  # the folder's entries in which there is nothing more to look for
    read: Callable[[Samples], Run]


Finder = Callable[[Source, list[Source]], Iterator[Found]]  # takes a folder and what it holds


def saved_checkpoints(folder: Source, entries: list[Source]) -> list[SavedCheckpoint]:
    """The checkpoints that Tune keeps in a trial's folder: numbered folders, or in Ray 0.5 numbered files."""
    numbered = {entry: int(found[1]) for entry in entries if (found := TUNE_NAME.fullmatch(entry.name))}
    folders = sorted(numbered, key=numbered.__getitem__)
    loose = single_files(entry.name for entry in entries)
    return [
        *(SavedCheckpoint(folder / names[0], iteration, True) for iteration, names in loose.items()),
        *(read_saved_checkpoint(each, is_newest=each is folders[-1]) for each in folders),
    ]


def _rllib_runs(folder: Source, entries: list[Source]) -> Iterator[Found]:
    names = [entry.name for entry in entries]
    numbered = [entry for entry in entries if TUNE_NAME.fullmatch(entry.name)]
    logs = [entry for entry in reversed(entries) if entry.name in LOG_FILES or "tfevents" in entry.name]
    if not numbered and holds_checkpoint(entries) and is_one_checkpoint(folder.name, names):
        # `algo.save` writes over the files of an earlier save, which leaves the folder's own date as it was.
        yield Found(folder, entries, own_folders(names), partial(_read_lone, folder))
    elif numbered or single_files(names):
        # Tune logs a row for each checkpoint. Without a log, a script may save over its newest one.
        newest = max(numbered, key=lambda entry: (len(entry.name), entry.name), default=None)
        watched = logs[:1] or (newest.children() if newest else entries)
        yield Found(folder, watched, [entry.name for entry in numbered], partial(_read_trial, folder, entries))


def _read_trial(folder: Source, entries: list[Source], samples: Samples) -> Run:
    found, results = saved_checkpoints(folder, entries), read_results(folder, summary_only=True)
    saved = [each for each in found if each.is_complete]
    models = [model for each in saved if (model := _sighting(each, results))]
    run = described(folder, [each.source for each in saved], models, read_hyperparameters(folder), samples)
    is_saving = any(time.time() - (each.modified or 0) < _LONGEST_SAVE for each in found if not each.is_complete)
    return replace(run, is_settled=not is_saving)


def _read_lone(folder: Source, samples: Samples) -> Run:
    trial = trial_around(folder)
    results = read_results(trial, summary_only=True) if trial else Results()
    model = _sighting(read_saved_checkpoint(folder, is_newest=False), results)
    return described(folder, [folder], [model] if model else [], {}, samples)


def _sighting(saved: SavedCheckpoint, results: Results) -> Sighting | None:
    steps, score = (results.value(metric, saved.iteration) for metric in (STEPS, RETURN))
    numbers = int(steps) if math.isfinite(steps) else None, score if math.isfinite(score) else None
    try:
        return Sighting(str(saved.source), "checkpoint", survey(saved.source), saved.iteration, *numbers)
    except StudioError:  # Tune deletes old checkpoints at any time.
        return None


def _agents_runs(folder: Source, entries: list[Source]) -> Iterator[Found]:
    """Stable-Baselines3's agents: those of one run together, and else each as a run of its own."""
    agents = list(filter(is_agent_zip, entries))
    if agents and are_one_run(agents) and not any(_rllib_runs(folder, entries)):
        yield Found(folder, entries, [], partial(_read_agents, folder, agents))
        return
    for agent in [folder] if folder.parent and is_agent(folder) else agents:
        yield Found(agent, entries if agent is folder else [agent], [], partial(read_whole, agent))


def _read_agents(folder: Source, agents: list[Source], samples: Samples) -> Run:
    results, models = read_results(folder, summary_only=True), []
    agents = sorted(agents, key=steps_of)
    for agent in agents:
        if (steps := steps_of(agent)) >= 0:
            score = results.value(RETURN, steps)
            score_or_none = score if math.isfinite(score) else None
            models.append(Sighting(str(agent), "checkpoint", survey(agent), None, steps, score_or_none))
    return described(folder, agents, models, {}, samples)


def _exports(folder: Source, entries: list[Source]) -> Iterator[Found]:
    names = [entry.name for entry in entries]
    if MANIFEST in names and (facts := export_facts(folder)):

        def read(samples: Samples) -> Run:
            return Run(str(folder), [Sighting(str(folder), EXPORT, survey(folder))], facts)

        yield Found(folder, [folder / MANIFEST], names, read)


def read_whole(source: Source, samples: Samples) -> Run:
    """The run of one model that no finder knows, as whichever reader opens it."""
    checkpoint, (facts, settings) = facts_of(source)
    kind = "weights" if checkpoint.kind == "weights" else "checkpoint"
    model = Sighting(str(source), kind, survey(source), checkpoint.iteration, checkpoint.timesteps)
    return Run(str(source), [model], facts, settings)


FINDERS: tuple[Finder, ...] = (_rllib_runs, _agents_runs, _exports)
