"""The statistics of a model's tensors, and the check of their health."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlmodel_studio.analysis.health import LEAST_STEPS, HealthFinding, drawn_findings, rollout_findings, weight_findings
from rlmodel_studio.analysis.history import WeightHistory, read_history, spread_evenly
from rlmodel_studio.analysis.statistics import Histogram, Statistics, histogram, statistics, value_range
from rlmodel_studio.environments.rollout import PlaysNobody
from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.job import Job, name_of
from rlmodel_studio.policy.build import filter_ranges
from rlmodel_studio.policy.model import Model, Weight
from rlmodel_studio.progress import Progress, no_progress, part_of
from rlmodel_studio.spaces.structure import named_leaves
from rlmodel_studio.workflows.experience import Observations
from rlmodel_studio.workflows.opening import open_checkpoint
from rlmodel_studio.workflows.readers import reader_named
from rlmodel_studio.workflows.runners import JobRunner, results

_DRAWN_STEPS = 500
_MOST_SMALL_VALUES = 4096  # Pictures get fewer steps, since each has many places.


@dataclass(frozen=True)
class WeightsReport:
    """The statistics of each tensor, what is wrong, and what could not be checked."""

    statistics: dict[str, Statistics]  # By stored name.
    findings: list[HealthFinding]
    not_checked: list[str]


@dataclass(frozen=True)
class WeightsCheck:
    """What a model's tensors show without running it."""

    statistics: dict[str, Statistics]  # By stored name.
    findings: list[HealthFinding]
    history: WeightHistory
    history_of: tuple[str, list[str]]  # The policy's id, and the checkpoints that were read.
    has_past: bool  # Whether there were earlier checkpoints, against which a change could show.


@dataclass(frozen=True)
class DrawnUnitCheck:
    """The dead units that show without an environment."""

    findings: list[HealthFinding]
    observations: str  # What the policy was run on; empty if it cannot run.
    obstacle: str = ""  # And then, why not.

    @property
    def remark(self) -> str:
        if not self.observations:
            return f"Dead units were not checked: {self.obstacle}."
        return f"Dead units were looked for on {self.observations}. More may show in an environment."


def require_weights(models: list[Model]) -> None:
    """Raises the reason if none of these models has a tensor."""
    if not any(model.weights for model in models):
        models[0].runnable()


def weights_report(
    model: Model, observations: Observations, runner: JobRunner, progress: Progress = no_progress
) -> WeightsReport:
    checked = check_weights(model, part_of(progress, 0, 2))
    findings, skipped = list(checked.findings), []
    if not checked.has_past:
        skipped.append("unchanged layers and growing norms: they need a trial with earlier checkpoints")
    try:
        findings += unit_findings(model, observations, runner, part_of(progress, 1, 2))
    except StudioError as error:
        is_explained = isinstance(error, PlaysNobody) or any(finding.kind == "not-finite" for finding in findings)
        if observations.is_chosen and not is_explained:
            raise
        drawn = drawn_unit_check(model, part_of(progress, 1, 2))
        findings += drawn.findings
        only = f". They were looked for on {drawn.observations}, where fewer show" if drawn.observations else ""
        skipped.append(f"dead units{' in play' if only else ''}: {error.cause}{only}")
    return WeightsReport(checked.statistics, findings, skipped)


def check_weights(
    model: Model,
    progress: Progress,
    whole_trial: bool = False,
    previous: WeightsCheck | None = None,
    measured: Callable[[dict[str, Statistics]], object] | None = None,
) -> WeightsCheck:
    """Measures each tensor, and follows it through the trial's earlier checkpoints, or through the `whole_trial`.

    A `previous` check of the same checkpoints lends its history. `measured` gets the statistics before that is read.
    """
    found = {}
    for index, weight in enumerate(model.weights):
        part_of(progress, 0, 2)(index / len(model.weights), f"Measuring {weight.name}")
        found[weight.name] = statistics(weight.tensor)
    if measured:
        measured(found)
    checkpoint = model.checkpoint
    followed = spread_evenly(reader_named(checkpoint.reader_name).trial_checkpoints(checkpoint), checkpoint.path)
    if not whole_trial:
        followed = [(iteration, source) for iteration, source in followed if iteration <= (checkpoint.logged_at or 0)]
    history_of = model.stored.id, [str(source) for _, source in followed]
    if previous and previous.history_of == history_of:
        history = previous.history
    else:
        history = read_history(followed, model.stored.id, open_checkpoint, part_of(progress, 1, 2))
    has_past = history.until(checkpoint.logged_at).has_change
    return WeightsCheck(found, weight_findings(model, found, history), history, history_of, has_past)


def histogram_of(weight: Weight, bins: int) -> Histogram:
    return histogram(weight.tensor, bins)


def largest_magnitude(weight: Weight) -> float:
    """The largest finite value of a tensor, without its sign."""
    lowest, highest = value_range(weight.tensor)
    return max(abs(lowest), abs(highest))


def unit_findings(
    model: Model, observations: Observations, runner: JobRunner, progress: Progress
) -> list[HealthFinding]:
    """What shows only when the policy runs: dead units, and a deviation that has collapsed."""
    model.built()  # Its own refusal comes before any about the environment.
    experience = observations.experience(model)
    arguments = observations.team(model, experience), experience
    job = Job(f"Look for dead units in {model.title}", name_of(rollout_findings), lambda: arguments)
    findings: list[HealthFinding] = results(runner, [job], progress)[0]
    return findings


def drawn_unit_check(model: Model, progress: Progress = no_progress) -> DrawnUnitCheck:
    """Looks for dead units on observations that are drawn from the filter's statistics, or else from the space."""
    from rlmodel_studio.exports.episodes import draw

    try:
        policy = model.runnable()
        ranges, random = filter_ranges(policy.blueprint), np.random.default_rng(0)
        leaves = named_leaves("obs", policy.observation_space)
        is_large = sum(math.prod(leaf.space.shape) for leaf in leaves) > _MOST_SMALL_VALUES
        steps, recording = LEAST_STEPS if is_large else _DRAWN_STEPS, {}
        for leaf in leaves:
            progress(0, "Drawing observations")
            recording[leaf.name] = np.concatenate([draw(leaf, ranges.get(leaf.path), random) for _ in range(steps)])
        recording["prev_reward"] = random.normal(size=steps).astype(np.float32)
        observations = f"observations drawn from {'the statistics of its filter' if ranges else 'its space'}"
        return DrawnUnitCheck(drawn_findings(policy, recording, f"{steps} {observations}", progress), observations)
    except StudioError as error:
        return DrawnUnitCheck([], "", error.cause)
