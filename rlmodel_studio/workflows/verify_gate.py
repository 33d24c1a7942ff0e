"""Verifies an export, and holds it to a gate on action agreement and return."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.analysis.behaviour import agreement_by_step
from rlmodel_studio.environments.choice import EnvChoice, config_text
from rlmodel_studio.environments.recordings import replayed_outputs
from rlmodel_studio.errors import StudioError, VerificationError
from rlmodel_studio.exports.folders import policy_folders
from rlmodel_studio.exports.isolation import with_eager_tensorflow
from rlmodel_studio.exports.manifest import read_manifest
from rlmodel_studio.exports.precision.proof import Agreement, Gate, PairedReturns, Proof
from rlmodel_studio.exports.report import ExportReport, SeveralReports
from rlmodel_studio.exports.shipped import Shipped
from rlmodel_studio.exports.verification import RECORDED, read_arrays
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.spaces.structure import named_leaves
from rlmodel_studio.workflows.evaluate import Episodes
from rlmodel_studio.workflows.evaluate_export import evaluate_export
from rlmodel_studio.workflows.export import verify
from rlmodel_studio.workflows.opening import AnyPath
from rlmodel_studio.workflows.precision import paired_returns


def verify_with_gate(
    folder: AnyPath, against: AnyPath | None, gate: Gate, env: EnvChoice, progress: Progress = no_progress
) -> ExportReport | SeveralReports:
    """As `verify`. Where there is a gate, given or from a smaller export, a recording is held to that instead."""
    top = Path(os.path.expanduser(folder))
    parts = policy_folders(top) or [top]
    is_gated = gate != Gate() or env.is_chosen or (against and read_manifest(parts[0]).get("precision"))
    if not is_gated or (against and len(parts) > 1):
        return verify(folder, against)
    report, recording = verify(folder), Path(os.path.expanduser(against)) if against else None
    if isinstance(report, ExportReport):
        return _gated(report, top, recording, gate, env, progress)
    gated = {name: _gated(each, top, recording, gate, env, progress) for name, each in report.policies.items()}
    return replace(report, policies=gated)


def _gated(
    report: ExportReport, top: Path, recording: Path | None, gate: Gate, env: EnvChoice, progress: Progress
) -> ExportReport:
    folder, proof = report.folder, report.precision
    if (gate.max_return_loss is not None or env.is_chosen) and not (proof and proof.returns):
        next_step = "Gate on agreement, or run `compare` on the checkpoint and the export."
        raise StudioError(folder, "it holds no returns of the float32 policy to compare its own with", next_step)
    if recording:
        agreement = with_eager_tensorflow(report.format, _agreement_with, folder, recording)
        proof = replace(proof, agreement=agreement) if proof else Proof("float32", gate, agreement, None)
    if proof is None:
        cause = "it is in float32, so no agreement was measured when it was exported"
        raise StudioError(folder, cause, "Give a recorded episode to compare its actions with.")
    if env.is_chosen and proof.returns:
        proof = replace(proof, returns=_played_again(top, Shipped(folder), proof.returns, env, progress))
    stored = ["agreement"] * (not recording) + ["return"] * bool(proof.returns and not env.is_chosen)
    notes = [f"Measured at the export, of files that are unchanged since: the {' and the '.join(stored)}."]
    proof = replace(proof, gate=gate.or_else(proof.gate), notes=(*proof.notes, *(notes if stored else ())))
    if proof.failures:
        ways = "Do not use this export, or set another limit as docs/precision.md shows."
        raise VerificationError(folder, f"verification failed: {'; '.join(proof.failures)}", ways)
    return replace(report, precision=proof)


def _agreement_with(folder: Path, file: Path) -> Agreement:
    """The share of the recording's steps at which the export, in its own runtime, takes the recorded action."""
    shipped, recording = _deterministic(Shipped(folder)), read_arrays(file)
    steps = list(replayed_outputs(shipped, recording))
    names = [leaf.name for leaf in named_leaves("action", shipped.action_space)]
    outputs = {name: np.concatenate([step[name] for step in steps]) for name in steps[0] if "state_" not in name[:6]}
    for name in names:
        if (
            name not in recording
            or recording[name].shape != outputs[name].shape
            or recording[name].dtype.kind not in "biuf"
        ):
            cause = f"it lacks the output {name}, with the shape {outputs[name].shape}"
            raise StudioError(file, cause, "Record it as docs/export.md shows.")
    agrees = agreement_by_step(shipped, {name: recording[name].astype(np.float64) for name in names}, outputs)
    return Agreement(float(agrees.mean()), len(agrees), RECORDED)


def _played_again(
    top: Path, shipped: Shipped, stored: PairedReturns, env: EnvChoice, progress: Progress
) -> PairedReturns:
    """The export's own files on the seeds that the float32 policy played."""
    episodes = Episodes(env, len(stored.float32), stored.seed)
    evaluation = evaluate_export(top, _deterministic(shipped).id, episodes, may_run_code=True, progress=progress)
    if (evaluation.env, evaluation.env_config) != (stored.env, stored.env_config):
        where = f"{stored.env} with {config_text(stored.env_config) or 'no env_config'}"
        next_step = ("Give the same with ", remedies.ENV, " and ", remedies.ENV_CONFIG, ".")
        raise StudioError(shipped.subject, f"its float32 returns are of {where}, and this is another", next_step)
    return paired_returns(stored.float32, evaluation, shipped.id)


def _deterministic(shipped: Shipped) -> Shipped:
    if shipped.samples:
        cause = "it draws its actions, so they cannot be held to those of an episode"
        raise StudioError(shipped.subject, cause, "Verify it with no episode and no environment.")
    return shipped
