"""Scores policies over seeded episodes."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from rlmodel_studio.analysis import evaluation as scoring
from rlmodel_studio.analysis.evaluation import Evaluation
from rlmodel_studio.catalog.events import ModelSeen
from rlmodel_studio.environments.game import Environment
from rlmodel_studio.environments.team import Team
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source
from rlmodel_studio.jobs.job import Job, name_of
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.provenance import DEFAULT_POLICY
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.workflows.cataloguing.recording import record_evaluation, sighting_of
from rlmodel_studio.workflows.environment import EnvChoice, environment_for, team_for
from rlmodel_studio.workflows.loading import LoadModel
from rlmodel_studio.workflows.opening import AnyPath, place_of, titles_of
from rlmodel_studio.workflows.runners import JobRunner
from rlmodel_studio.workflows.spreading import evaluate_on_workers


@dataclass(frozen=True)
class Episodes:
    """The episodes to play, by default in the checkpoint's own environment."""

    env: EnvChoice = field(default_factory=EnvChoice)
    count: int = 10
    seed: int = 0  # of the first; the others count up
    sample: bool = False
    load: LoadModel | None = None  # gives the policies of the other agents
    has_lead: bool = True  # whether the model is the user's choice, and not just the first of several
    min_return: float | None = None  # of the mean

    def __post_init__(self) -> None:
        if self.count < 1 or self.seed < 0:
            raise StudioError("evaluate", f"episodes is {self.count} and seed is {self.seed}", "Give at least 1 and 0.")

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.count)

    def setting(self, model: Model) -> tuple[Team, Environment]:
        """Who plays, and where."""
        has_lead = self.has_lead or len(model.checkpoint.policies) == 1
        if has_lead:
            model.built()  # Its own refusal comes before any about the environment.
        environment = environment_for(model, self.env)
        return team_for(model, self.env, environment, self.load, has_lead), environment


def evaluate(model: Model, episodes: Episodes, runner: JobRunner, progress: Progress = no_progress) -> Evaluation:
    team, environment = episodes.setting(model)
    title, seen = f"Evaluate {model.title}", sighting_of(model.saved_checkpoint)
    evaluation = evaluate_on_workers(title, team, environment, episodes.seeds, episodes.sample, runner, progress)
    record_evaluation(seen, lead_of(model), evaluation, episodes.env)
    return judged(_beside_training(evaluation, model.checkpoint), episodes)


def lead_of(model: Model) -> str | None:
    """The policy's id, unless it is that of a lone policy."""
    return None if model.stored.id == DEFAULT_POLICY else model.stored.id


def judged(evaluation: Evaluation, episodes: Episodes) -> Evaluation:
    """The evaluation with the threshold that it does not meet. A mean that is NaN meets none."""
    if episodes.min_return is None or evaluation.mean >= episodes.min_return:
        return evaluation
    failure = f"The mean return is {evaluation.mean:.7g}, and must be at least {episodes.min_return:.7g}."
    return replace(evaluation, failures=[failure])


def _beside_training(evaluation: Evaluation, checkpoint: Checkpoint) -> Evaluation:
    """The evaluation of a rebuild with the return that training logged, which is what can speak for it."""
    if not evaluation.unproven:
        return evaluation
    from rlmodel_studio.rllib.experiments.logged_return import logged_return

    return replace(evaluation, training_return=logged_return(checkpoint))


def checkpoints_below(path: AnyPath) -> list[Source]:
    """Every complete checkpoint of the trials below a path."""
    from rlmodel_studio.rllib.experiments.scan import find_trials

    sources = [saved.source for trial in find_trials(place_of(path).contents) for saved in trial.complete_checkpoints]
    if not sources:
        raise StudioError(path, "it holds no trial with a checkpoint", "Give a trial or an experiment.")
    return sources


def _jobs(sources: Sequence[Source], read: Callable[[Source], Model], episodes: Episodes) -> list[Job]:
    """A job for each checkpoint, which is read only when its turn comes."""

    def arguments(source: Source) -> tuple[object, ...]:
        return _arguments(read(source), episodes)

    return [
        Job(f"Evaluate {title}", name_of(scoring.evaluate), partial(arguments, source))
        for source, title in zip(sources, titles_of(sources), strict=True)
    ]


def evaluate_each(
    sources: Sequence[Source],
    read: Callable[[Source], Model],
    episodes: Episodes,
    runner: JobRunner,
    progress: Progress = no_progress,
    ended: Callable[[int, Evaluation | StudioError], object] | None = None,
    remember: bool = True,
) -> list[Evaluation | StudioError]:
    """The evaluation of each checkpoint, or why it has none. Raises if none has one.

    `ended` gets the index and the outcome of each as soon as it is there.
    """
    read_before: dict[str, Checkpoint] = {}  # By source, and without their weights.
    sightings: dict[str, tuple[ModelSeen | None, str | None]] = {}  # By source, with the policy that leads.

    def read_and_keep(source: Source) -> Model:
        model = read(source)
        read_before[str(source)] = replace(model.checkpoint, policies={})
        sightings[str(source)] = sighting_of(model.saved_checkpoint) if remember else None, lead_of(model)
        return model

    jobs = _jobs(sources, read_and_keep, episodes)
    indices = {job.id: index for index, job in enumerate(jobs)}
    by_id: dict[int, Evaluation | StudioError] = {}
    with closing(runner.run(jobs, progress)) as outcomes:
        for job, outcome in outcomes:
            if isinstance(outcome, Evaluation) and outcome.unproven:
                outcome = _beside_training(outcome, read_before[str(sources[indices[job.id]])])
            if isinstance(outcome, Evaluation):
                record_evaluation(*sightings[str(sources[indices[job.id]])], outcome, episodes.env)
                outcome = judged(outcome, episodes)
            by_id[job.id] = outcome
            if ended:
                ended(indices[job.id], outcome)
    found = [by_id[job.id] for job in jobs]
    errors = [outcome for outcome in found if isinstance(outcome, StudioError)]
    if len(errors) == len(found):
        raise errors[0]
    return found


def _arguments(model: Model, episodes: Episodes) -> tuple[object, ...]:
    return *episodes.setting(model), episodes.count, episodes.seed, episodes.sample
