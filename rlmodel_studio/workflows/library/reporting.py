"""Gathers what there is to say of a model or an experiment, and writes it as an HTML page or as a model card."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from rlmodel_studio.analysis.play import Clip
from rlmodel_studio.catalog import database
from rlmodel_studio.catalog.records import Entry
from rlmodel_studio.catalog.search import search
from rlmodel_studio.catalog.tables import Tables
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source, is_within
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.progress import Progress, no_progress, part_of
from rlmodel_studio.rllib.experiments.best import best_checkpoint
from rlmodel_studio.rllib.experiments.results import RETURN
from rlmodel_studio.rllib.experiments.scan import find_trials
from rlmodel_studio.rllib.experiments.trials import Trial
from rlmodel_studio.workflows.cataloguing.identity import identify_checkpoint
from rlmodel_studio.workflows.cataloguing.recording import summary_of
from rlmodel_studio.workflows.cataloguing.refreshing import refresh
from rlmodel_studio.workflows.environment import EnvChoice
from rlmodel_studio.workflows.evaluate import Episodes, evaluate, lead_of
from rlmodel_studio.workflows.evaluate_export import is_export
from rlmodel_studio.workflows.experience import Observations
from rlmodel_studio.workflows.library.export_view import export_views
from rlmodel_studio.workflows.library.report_pages import Subject, html_page, model_card
from rlmodel_studio.workflows.library.writing import free_file, write_text
from rlmodel_studio.workflows.loading import LoadModel, chosen_ids, load_model
from rlmodel_studio.workflows.opening import AnyPath, completed, find, open_checkpoint, read_config
from rlmodel_studio.workflows.play import make_video, play
from rlmodel_studio.workflows.runners import JobCancelled, JobRunner
from rlmodel_studio.workflows.weights import check_weights, weights_report

LARGEST_VIDEO = 20 * 2**20
_PAGES = {".html": html_page, ".htm": html_page, ".md": model_card}


@dataclass(frozen=True)
class Request:
    """What to report on, and how much to play for it."""

    path: AnyPath | Source
    best: str | None = None
    policy_id: str | None = None
    env: EnvChoice = field(default_factory=EnvChoice)
    episodes: int = 10  # played only if no evaluation is remembered, or an environment is chosen; 0 plays nothing
    video: bool = True
    config: AnyPath | None = None
    load: LoadModel = load_model


@dataclass(frozen=True)
class Written:
    """A report, and what it had to leave out."""

    file: Path
    notes: list[str]


def write_report(
    request: Request, out: AnyPath, force: bool, runner: JobRunner, progress: Progress = no_progress
) -> Written:
    page = _PAGES.get(PurePath(out).suffix.lower())
    if page is None:
        raise StudioError(out, "its name does not say what to write", "End it in .html, or in .md for a model card.")
    file, subject = free_file(out, force), _subject(request)
    if page is model_card and not subject.models:
        raise StudioError(str(request.path), "it has no checkpoint for a model card", "Write an .html report of it.")
    if subject.models:
        _Study(subject, request, runner).run(page is html_page, progress)
    write_text(free_file(file, force), page(subject))
    return Written(file, [f"{part}: {error.cause}." for part, error in subject.left_out.items()])


def _subject(request: Request) -> Subject:
    path = request.path
    if not isinstance(path, Source) and is_export(path) and not (path := export_views(path)[0].checkpoint or ""):
        raise StudioError(
            str(request.path), "this is an export, and the library lacks its checkpoint", "Give that instead."
        )
    found = find(path)
    folder = found.trials_below or found.trial_around
    trials = find_trials(folder) if folder else []
    subject = Subject(trials, found.trials_below.name if found.trials_below and len(trials) != 1 else None)
    checkpoint = found.checkpoint
    if request.best:
        checkpoint, subject.chosen_by = open_checkpoint(path, request.best), f"the best by {request.best}"
    elif checkpoint is None:
        try:
            checkpoint, subject.chosen_by = _standing_for(trials, str(path))
        except StudioError as error:
            subject.left_out["No model is shown"] = error
    if checkpoint:
        checkpoint = completed(checkpoint, None if request.config is None else read_config(request.config), request.env)
        subject.models = [request.load(checkpoint, name) for name in chosen_ids(checkpoint, request.policy_id)]
        subject.trial = next((each for each in trials if is_within(checkpoint.path, str(each.source))), None)
    _add_what_is_remembered(subject, str(found.trials_below) if subject.experiment else None)
    return subject


def _standing_for(trials: list[Trial], subject: str) -> tuple[Checkpoint, str]:
    """The checkpoint that an experiment's report shows, and how it was chosen."""
    try:
        return open_checkpoint(best_checkpoint(trials, RETURN, subject).checkpoint.source), "the best by logged return"
    except StudioError:
        complete = [saved for trial in trials for saved in trial.complete_checkpoints]
        if not complete:
            raise
        return open_checkpoint(complete[-1].source), "the last"


def _add_what_is_remembered(subject: Subject, folder: str | None) -> None:
    def work(tables: Tables) -> tuple[list[Entry], list[Entry]]:
        refresh(tables)
        own = search(tables, f"id={model_id}") if model_id else []
        return own, [each for each in search(tables, "missing=no", folder) if each.id] if folder else []

    model_id = None
    with suppress(StudioError):
        model_id = subject.id = identify_checkpoint(subject.models[0].saved_checkpoint).id if subject.models else None
    with suppress(StudioError):  # A report does without the library if it must.
        own, subject.others = database.glance(work) if database.exists() else ([], [])
        for entry in own[:1]:
            subject.labels, subject.evaluations = entry.labels, list(entry.evaluations)
            subject.sources, subject.derived = entry.sources, entry.derived


class _Study:
    """Runs a subject's model. What cannot be had is left out with the reason, unless the user chose the environment."""

    def __init__(self, subject: Subject, request: Request, runner: JobRunner) -> None:
        self._subject, self._request, self._runner = subject, request, runner
        self._model: Model = next((model for model in subject.models if model.weights), subject.models[0])
        count, has_lead = max(request.episodes, 1), request.policy_id is not None
        self._episodes = Episodes(request.env, count, load=request.load, has_lead=has_lead)

    def run(self, is_page: bool, progress: Progress) -> None:
        subject, request = self._subject, self._request
        plays = request.episodes > 0 and self._model.checkpoint.kind != "weights"
        if plays and (request.env.is_chosen or not subject.evaluations):
            with self._unless_it_fails("No evaluation", must_work=request.env.is_chosen):
                self._evaluate(part_of(progress, 0, 3))
        if not is_page:
            return
        plays = plays and not subject.left_out
        for model in subject.models:
            with self._unless_it_fails(f"No health check of {model.stored.id}"):
                self._check(model, plays, part_of(progress, 1, 3))
        if plays and request.video:
            with self._unless_it_fails("No video"):
                self._film(part_of(progress, 2, 3))

    def _evaluate(self, progress: Progress) -> None:
        found = evaluate(self._model, self._episodes, self._runner, progress)
        self._subject.evaluations.insert(0, summary_of(found, self._request.env, lead_of(self._model)))

    def _check(self, model: Model, plays: bool, progress: Progress) -> None:
        if plays:
            found = weights_report(
                model, Observations(self._request.env, None, self._request.load), self._runner, progress
            )
            self._subject.health[model.stored.id] = found.findings, found.not_checked
        else:
            not_checked = ["dead units: the policy was not played"]
            self._subject.health[model.stored.id] = check_weights(model, progress).findings, not_checked

    def _film(self, progress: Progress) -> None:
        clips: list[Clip] = []
        play(self._model, self._episodes, clips.append, self._runner, progress)
        scenes = [scene for clip in clips for scene in clip.scenes]
        if not any(scene.frame for scene in scenes):
            raise StudioError(self._model.title, "its environment draws no picture", "")
        video = make_video(scenes, clips[0].fps, PurePath("episode.mp4"), self._runner)
        if len(video) > LARGEST_VIDEO:
            raise StudioError(self._model.title, f"it would be larger than {LARGEST_VIDEO >> 20} MiB", "")
        what = "The start of an episode" if clips[-1].is_cut else "An episode"
        caption = f"{what} of {clips[0].env}: {len(scenes):,} steps, return {sum(each.reward for each in scenes):.5g}."
        self._subject.video = base64.b64encode(video).decode(), caption

    @contextmanager
    def _unless_it_fails(self, part: str, must_work: bool = False) -> Iterator[None]:
        try:
            yield
        except StudioError as error:
            if must_work or isinstance(error, JobCancelled):
                raise
            self._subject.left_out[part] = error
