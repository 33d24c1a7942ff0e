"""The statistics of a model's tensors, and the check of their health."""

from dataclasses import dataclass

from rlmodel_studio.analysis.health import Finding, rollout_findings, weight_findings
from rlmodel_studio.analysis.history import History, read_history, spread_evenly
from rlmodel_studio.analysis.statistics import Statistics, statistics
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source
from rlmodel_studio.jobs.runner import Job, name_of
from rlmodel_studio.policy.model import Model
from rlmodel_studio.progress import Progress, no_progress, part_of
from rlmodel_studio.workflows.experience import Observations
from rlmodel_studio.workflows.opening import open_checkpoint
from rlmodel_studio.workflows.readers import reader_named
from rlmodel_studio.workflows.runners import JobRunner, results


@dataclass(frozen=True)
class WeightsReport:
    """The statistics of each tensor, what is wrong, and what could not be checked."""

    statistics: dict[str, Statistics]  # By stored name.
    findings: list[Finding]
    not_checked: list[str]


def require_weights(models: list[Model]) -> None:
    """Raises the reason if none of these models has a tensor."""
    if not any(model.weights for model in models):
        models[0].runnable()


def weights_report(
    model: Model, observations: Observations, runner: JobRunner, progress: Progress = no_progress
) -> WeightsReport:
    found = {weight.name: statistics(weight.tensor) for weight in model.weights}
    earlier = [entry for entry in followed_checkpoints(model) if entry[0] <= (model.checkpoint.iteration or 0)]
    history = weight_history(model, earlier, part_of(progress, 0, 2))
    findings, skipped = weight_findings(model, found, history), []
    if not history.has_change:
        skipped.append("unchanged layers and growing norms: they need a trial with earlier checkpoints")
    try:
        findings += unit_findings(model, observations, runner, part_of(progress, 1, 2))
    except StudioError as error:
        if observations.is_chosen and not any(finding.kind == "not-finite" for finding in findings):
            raise
        skipped.append(f"dead units: {error.cause}")
    return WeightsReport(found, findings, skipped)


def followed_checkpoints(model: Model) -> list[tuple[int, Source]]:
    """The iteration and place of those checkpoints of the model's trial through which its tensors are followed."""
    checkpoint = model.checkpoint
    return spread_evenly(reader_named(checkpoint.reader_name).trial_checkpoints(checkpoint), checkpoint.path)


def weight_history(model: Model, checkpoints: list[tuple[int, Source]], progress: Progress) -> History:
    """How each tensor of the model's policy moved across these checkpoints."""
    return read_history(checkpoints, model.stored.id, open_checkpoint, progress)


def unit_findings(model: Model, observations: Observations, runner: JobRunner, progress: Progress) -> list[Finding]:
    """What shows only when the policy runs: dead units, and a deviation that has collapsed."""
    arguments = model.runnable(), observations.experience(model.checkpoint)
    job = Job(f"Look for dead units in {model.title}", name_of(rollout_findings), lambda: arguments)
    findings: list[Finding] = results(runner, [job], progress)[0]
    return findings
