"""Writes a checkpoint again for the installed Ray."""

from collections.abc import Sequence

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.output import Output
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.rllib.checkpoints.model import RllibCheckpoint
from rlmodel_studio.rllib.upgrade.job import check_out, upgrade_job, write_upgrade
from rlmodel_studio.rllib.upgrade.options import Options, UserFile, setting_value
from rlmodel_studio.rllib.upgrade.plan import Plan, plan_upgrade, policies_to_carry
from rlmodel_studio.rllib.upgrade.report import KINDS, UpgradeReport
from rlmodel_studio.rllib.upgrade.settings import OFFLINE
from rlmodel_studio.workflows.cataloguing.recording import record_derivation
from rlmodel_studio.workflows.loading import LoadModel, load_model
from rlmodel_studio.workflows.opening import AnyPath
from rlmodel_studio.workflows.runners import JobRunner, results

__all__ = [
    "Options",
    "Plan",
    "UserFile",
    "carried_policies",
    "changes_by_kind",
    "plan",
    "setting_value",
    "trains_offline",
    "upgrade",
    "upgrade_output",
]


def carried_policies(checkpoint: Checkpoint, policy_id: str | None, load: LoadModel = load_model) -> list[Policy]:
    """The one policy that is asked for, or else all that have weights."""
    ids = [] if policy_id is None else [checkpoint.policy_id(policy_id)]
    return list(policies_to_carry(_of_rllib(checkpoint), lambda name: load(checkpoint, name).built(), ids).values())


def plan(checkpoint: Checkpoint, policies: Sequence[Policy], options: Options) -> Plan:
    """Everything that the upgrade will do, with its report. It runs no code and writes nothing."""
    return plan_upgrade(_of_rllib(checkpoint), {policy.id: policy for policy in policies}, options)


def trains_offline(checkpoint: Checkpoint) -> bool:
    """Whether its algorithm learns from a data set, whose path the upgrade then needs."""
    return checkpoint.algorithm in OFFLINE


def changes_by_kind(report: UpgradeReport) -> dict[str, list[tuple[str, str]]]:
    """What is carried, renamed, converted, dropped and defaulted: each key with what becomes of it."""
    groups = {"carried": report.carried()}
    for kind in KINDS:
        if lines := [(change.key, change.detail) for change in report.changes if change.kind == kind]:
            groups[kind] = lines
    return groups


def upgrade_output(out: AnyPath, force: bool, checkpoint_path: str) -> Output:
    """The folder for the upgrade. Raises now, before any work, if it will not do."""
    return check_out(out, checkpoint_path, force)


def upgrade(planned: Plan, output: Output, runner: JobRunner, progress: Progress = no_progress) -> UpgradeReport:
    """Builds the new checkpoint in RLlib, compares its actions with the source's, and then writes it."""
    [upgraded] = results(runner, [upgrade_job(planned)], progress)
    report = write_upgrade(upgraded, output)
    record_derivation("upgrade", [planned.subject], output.folder, f"to Ray {report.to_release}")
    return report


def _of_rllib(checkpoint: Checkpoint) -> RllibCheckpoint:
    if not isinstance(checkpoint, RllibCheckpoint):
        next_step = "Import its weights into a checkpoint or a config instead."
        raise StudioError(checkpoint.path, "this is not an RLlib checkpoint", next_step)
    return checkpoint
