"""Exports policies, and verifies exports."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from rlmodel_studio.bundled import resource
from rlmodel_studio.catalog.events import ModelSeen
from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports import job
from rlmodel_studio.exports.formats import FORMATS, format_named
from rlmodel_studio.exports.formats import PRECISIONS as PRECISIONS
from rlmodel_studio.exports.interface import interface_of, traced_network
from rlmodel_studio.exports.interface import settled as settled
from rlmodel_studio.exports.options import ExportOptions as ExportOptions
from rlmodel_studio.exports.ports import Interface
from rlmodel_studio.exports.precision.writing import Smaller
from rlmodel_studio.exports.report import ExportReport
from rlmodel_studio.exports.report import SeveralReports as SeveralReports
from rlmodel_studio.exports.reverify import verify_output
from rlmodel_studio.exports.targets.table import TARGETS, target_named
from rlmodel_studio.files.output import Output
from rlmodel_studio.files.scratch import scratch_folder
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.jobs.job import ActorPool, Job, name_of
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.on_disk import with_weights_on_disk
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import Training
from rlmodel_studio.policy.refusals import NoActor
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.workflows.cataloguing.aliases import resolved
from rlmodel_studio.workflows.cataloguing.recording import record_exports, sightings_of
from rlmodel_studio.workflows.loading import LoadModel, chosen_ids, load_model, unused_answers
from rlmodel_studio.workflows.opening import AnyPath, open_checkpoint
from rlmodel_studio.workflows.runners import JobRunner, results

FORMAT_TITLES = {name: form.title for name, form in FORMATS.items()}
TARGET_TITLES = {name: target.title for name, target in TARGETS.items()}
# Ray reuses the workers of plain tasks, and one that has imported RLlib cannot write a SavedModel.
EXPORT_ACTORS = ActorPool("export", f"{__name__}:warm_up")
_LARGE = 10_000_000  # parameters


@dataclass(frozen=True)
class Selection:
    """The policies that one export writes."""

    policies: Sequence[Policy]
    in_subfolders: bool = False
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    sightings: dict[str, ModelSeen] = field(default_factory=dict)  # of checkpoints that may no longer be in memory
    smaller: Mapping[str, Smaller] = field(default_factory=dict)  # by id; `with_precision` fills it in


def exported_ids(checkpoint: Checkpoint, policy_id: str | None) -> list[str]:
    """The one policy that is asked for, or else all that have weights."""
    ids = chosen_ids(checkpoint, policy_id)
    return [name for name in ids if not checkpoint.policies[name].is_fixed] or ids


def select(checkpoint: Checkpoint, policy_id: str | None, load: LoadModel = load_model) -> Selection:
    """One policy, or all of them. Of several, each gets a subfolder, even if only one has weights."""
    ids, exported = chosen_ids(checkpoint, policy_id), exported_ids(checkpoint, policy_id)
    models: list[Model] = []
    notes = [f"policy {name} has no weights, so it is left out." for name in ids if name not in exported]
    for name in exported:
        model = load(checkpoint, name)
        if isinstance(model.outcome, NoActor) and (models or name != exported[-1]):
            notes.append(f"module {name} chooses no action, so it is left out.")
        else:
            model.runnable()
            models.append(model)
    training = _training(checkpoint, models[0].checkpoint.training)
    policies = [model.runnable().with_provenance(training=training) for model in models]
    return Selection(policies, len(ids) > 1, notes, unused_answers(models))


def _training(checkpoint: Checkpoint, known: Training) -> Training:
    """What is known of the training, with what the trial around the checkpoint adds."""
    from rlmodel_studio.rllib.experiments.logged_return import logged_return
    from rlmodel_studio.rllib.experiments.trial_folders import trial_around

    with suppress(StudioError):  # an export does not depend on the logs
        trial = trial_around(checkpoint.source)
        return replace(known, trial=trial.name if trial else None, mean_return=logged_return(checkpoint))
    return known


def select_policy(policy: Policy) -> Selection:
    """A policy that was loaded earlier. Its checkpoint is not read again, but the logs beside a local one are."""
    known = policy.provenance.training
    if not os.path.exists(policy.source):
        return Selection([policy])
    located = Checkpoint(source=LocalSource(policy.source), kind="policy", iteration=known.iteration, policies={})
    return Selection([policy.with_provenance(training=_training(located, known))])


def preview(policy: Policy, options: ExportOptions) -> Interface:
    """The inputs and outputs that an export with these options would have. Raises its refusal, if it has one."""
    options = settled(options)
    return interface_of(policy, traced_network(policy, options), options)


def precisions_of(format_name: str, target: str | None) -> tuple[str, ...]:
    return PRECISIONS[:1] if "precision" in refused_options(target) else format_named(format_name).precisions


def refused_options(target: str | None) -> dict[str, str]:
    """The options that a target cannot take, each with the reason."""
    return dict(target_named(target).refused)


@contextmanager
def set_aside(selection: Selection, address: str | None = None) -> Iterator[Selection]:
    """The selection for jobs on this machine, with large weights moved to a scratch folder for the block.

    A caller who then lets go of the checkpoint needs memory for only one copy of them, the runtime's.
    """
    selection = replace(selection, sightings=sightings_of(selection.policies))
    if address or sum(policy.parameters for policy in selection.policies) < _LARGE:
        yield selection
        return
    with scratch_folder("export") as scratch:
        moved = [with_weights_on_disk(each, Path(tempfile.mkdtemp(dir=scratch))) for each in selection.policies]
        selection = replace(selection, policies=moved)
        yield selection


def export_output(out: AnyPath, force: bool, checkpoint_path: str) -> Output:
    """The folder to export to. Raises now, before any work, if it will not do."""
    return job.export_output(out, force, checkpoint_path)


def export(
    selection: Selection, output: Output, options: ExportOptions, runner: JobRunner, progress: Progress = no_progress
) -> list[ExportReport]:
    """Builds and verifies each policy's export, and then writes all of them or none."""
    policies, options = selection.policies, settled(options)
    for policy in policies:
        preview(policy, options)  # every refusal comes before any slow work
    keys = [policy.id if selection.in_subfolders else None for policy in policies]
    with scratch_folder("export") as scratch:
        jobs = [
            _export_job(policy, output, options, scratch / str(at), selection.smaller.get(policy.id))
            for at, policy in enumerate(policies)
        ]
        bundles = results(runner, jobs, progress)
        reports = job.write_exports(dict(zip(keys, bundles, strict=True)), output)
    record_exports(policies, reports, selection.sightings)
    return reports


def _export_job(policy: Policy, output: Output, options: ExportOptions, place: Path, smaller: Smaller | None) -> Job:
    title = f"Export {policy.id} to {output.folder.name} as {format_named(options.format).title}"

    def arguments() -> tuple[Policy, ExportOptions, Path, Smaller | None]:
        shutil.rmtree(place, ignore_errors=True)  # a job is sent again if Ray died under it
        place.mkdir()
        return policy, options, place, smaller

    return Job(title, name_of(job.build_export_anywhere), arguments, pool=EXPORT_ACTORS)


def combined(selection: Selection, reports: Sequence[ExportReport], output: Output) -> ExportReport | SeveralReports:
    """One report on all that an export wrote."""
    if not selection.in_subfolders:
        return reports[0]
    by_id = {policy.id: report for policy, report in zip(selection.policies, reports, strict=True)}
    return SeveralReports(output.folder, reports[0].format, by_id)


def example_of(report: ExportReport) -> str:
    """The text of the program that runs a written export."""
    return LocalSource(report.example).read().decode(errors="replace")


def require_format(format_name: str) -> None:
    """Raises unless there is such a format."""
    format_named(format_name)


def verify(folder: AnyPath, against: AnyPath | None = None) -> ExportReport | SeveralReports:
    """Runs an export on its own episode, or on a recorded one. Raises VerificationError if a file or number differs."""
    episode = None if against is None else Path(os.path.expanduser(against))
    return verify_output(Path(os.path.expanduser(resolved(folder))), episode)


def warm_up() -> None:
    """Exports the sample once, so that the first real export does not pay for TensorFlow's lazy imports."""
    [policy] = select(open_checkpoint(resource("samples", "cartpole")), None).policies
    job.build_export(policy, ExportOptions())
