"""The whole health check of one model, and the whole comparison of two, for the library and the command line."""

from dataclasses import dataclass
from os import PathLike

from rlmodel_studio.analysis.behaviour import Behaviour, Thresholds, compare_behaviour
from rlmodel_studio.analysis.differences import (
    SettingDifference,
    TensorDifference,
    config_differences,
    tensor_differences,
)
from rlmodel_studio.analysis.health import Finding, rollout_findings, weight_findings
from rlmodel_studio.analysis.history import read_history, trial_checkpoints
from rlmodel_studio.analysis.statistics import Statistics, statistics
from rlmodel_studio.environments.rollout import Environment, Recording, environment_for, read_recording
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource, Source
from rlmodel_studio.policy.model import Model, Progress, no_progress
from rlmodel_studio.rllib.checkpoints.model import Checkpoint


@dataclass(frozen=True)
class Observations:
    """Where they come from: an environment's id, a recorded episode's file, or else the checkpoint's environment."""

    env: str | None = None
    episode: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        if self.env and self.episode:
            raise StudioError(self.episode, "an environment is given too", "Give one of the two.")

    @property
    def is_chosen(self) -> bool:
        return bool(self.env or self.episode)

    def experience(self, checkpoint: Checkpoint) -> Environment | Recording:
        return read_recording(LocalSource(self.episode)) if self.episode else environment_for(checkpoint, self.env)


@dataclass(frozen=True)
class WeightsReport:
    statistics: dict[str, Statistics]  # By stored name.
    findings: list[Finding]
    not_checked: list[str]


@dataclass(frozen=True)
class Comparison:
    config: list[SettingDifference]
    tensors: list[TensorDifference]
    behaviour: Behaviour | None
    not_compared: str | None  # Why there is no `behaviour`.
    failures: list[str]


def weights_report(
    model: Model, source: Source | None, observations: Observations, progress: Progress = no_progress
) -> WeightsReport:
    """`source` is the checkpoint's, and leads to the earlier ones of its trial."""
    found = {weight.name: statistics(weight.tensor) for weight in model.weights}
    trial = trial_checkpoints(source, model.checkpoint.path) if source else []
    earlier = [(iteration, saved) for iteration, saved in trial if iteration <= (model.checkpoint.iteration or 0)]
    history = read_history(earlier, model.stored.id, _half(progress, 0))
    findings, skipped = weight_findings(model, found, history), []
    if not history.has_change:
        skipped.append("unchanged layers and growing norms: they need a trial with earlier checkpoints")
    try:
        findings += rollout_findings(model.runnable(), observations.experience(model.checkpoint), _half(progress, 1))
    except StudioError as error:
        if observations.is_chosen and not any(finding.kind == "not-finite" for finding in findings):
            raise
        skipped.append(f"dead units: {error.cause}")
    return WeightsReport(found, findings, skipped)


def comparison(
    old: Model, new: Model, observations: Observations, thresholds: Thresholds, progress: Progress = no_progress
) -> Comparison:
    behaviour, skipped = None, None
    try:
        policies = old.runnable(), new.runnable()
        experience = observations.experience(new.checkpoint if new.checkpoint.env else old.checkpoint)
        behaviour = compare_behaviour(*policies, experience, _half(progress, 0))
    except StudioError as error:
        if observations.is_chosen or thresholds != Thresholds():  # A gate that cannot be checked must not pass.
            raise
        skipped = str(error)
    failures = thresholds.failures(behaviour) if behaviour else []
    tensors = tensor_differences(old, new, _half(progress, 1))
    return Comparison(config_differences(old, new), tensors, behaviour, skipped, failures)


def compared_ids(old: Checkpoint, new: Checkpoint, policy_id: str | None) -> tuple[str | None, str | None]:
    """A lone policy is compared with the chosen one of the other checkpoint, whatever its own id."""
    is_known = policy_id in old.policies or policy_id in new.policies
    first, second = (None if is_known and len(each.policies) == 1 else policy_id for each in (old, new))
    return first, second


def _half(progress: Progress, which: int) -> Progress:
    return lambda fraction, message: progress((which + fraction) / 2, message)
