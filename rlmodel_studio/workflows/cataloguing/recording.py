"""Notes evaluations and lineage for the library. None of this can fail a command, or make it wait for the catalogue."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from rlmodel_studio.catalog import journal
from rlmodel_studio.catalog.events import AnyEvent, Derived, Evaluated, FolderAdded, ModelSeen, Relation
from rlmodel_studio.catalog.records import PastEvaluation
from rlmodel_studio.environments.choice import config_text
from rlmodel_studio.errors import without_credentials
from rlmodel_studio.exports.folders import exported_policy, policy_folders
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.workflows.cataloguing.aliases import resolved
from rlmodel_studio.workflows.cataloguing.identity import identify, identify_checkpoint, seen_at

if TYPE_CHECKING:
    from rlmodel_studio.analysis.evaluation import Evaluation
    from rlmodel_studio.environments.choice import EnvChoice
    from rlmodel_studio.exports.report import ExportReport
    from rlmodel_studio.policy.policy import Policy
    from rlmodel_studio.policy.stored import Checkpoint

AnyPath = str | os.PathLike[str]


@contextmanager
def noting() -> Iterator[list[AnyEvent]]:
    """Gives a list whose events go to the journal at the end. A fault inside the block ends it in silence."""
    events: list[AnyEvent] = []
    with suppress(Exception):  # The command has done its own work by now, and must end as if there were no library.
        yield events
        if events:
            journal.append(events)


def sighting_of(checkpoint: Checkpoint) -> ModelSeen | None:
    """What `record_evaluation` needs of a checkpoint. Take it before the episodes, while training may write on."""
    with noting():
        return identify_checkpoint(checkpoint).seen()
    return None


def summary_of(evaluation: Evaluation, env: EnvChoice, policy_id: str | None) -> PastEvaluation:
    """An evaluation as the library keeps it. `policy_id` is that of the policy that was chosen among several."""
    seats = (f"{agent}={getattr(policy, 'id', policy)}" for agent, policy in sorted(env.agents.items()))
    parts = [
        evaluation.env,
        f"from {os.path.basename(env.code.path)}" if env.code.path else "",
        config_text(dict(sorted(evaluation.env_config.items()))),
        "sampled" if evaluation.sampled else "",
        f"policy {policy_id}" if policy_id and not evaluation.policy_returns else "",
        *seats,
    ]
    setting = without_credentials(", ".join(filter(None, parts)))
    interval = evaluation.interval and (float(evaluation.interval[0]), float(evaluation.interval[1]))
    numbers = evaluation.mean, evaluation.std, len(evaluation.returns), int(evaluation.seed), interval
    return PastEvaluation(evaluation.env, setting, *numbers, evaluation.unproven, time.time())


def record_evaluation(seen: ModelSeen | None, policy_id: str | None, evaluation: Evaluation, env: EnvChoice) -> None:
    with noting() as events:
        if seen:
            events += [seen, Evaluated(seen.id, **summary_of(evaluation, env, policy_id)._asdict())]


def record_export_evaluation(path: AnyPath, policy_id: str | None, evaluation: Evaluation, env: EnvChoice) -> None:
    with noting():
        top = LocalSource(resolved(path)).path
        parts = [part for part in policy_folders(top) if policy_id and exported_policy(part) == policy_id]
        record_evaluation(identify(LocalSource(parts[0] if parts else top)).seen(), None, evaluation, env)


def sightings_of(policies: Sequence[Policy]) -> dict[str, ModelSeen]:
    """What `record_exports` needs of their checkpoints, by path, for a caller who is about to let go of those."""
    with noting():
        return {path: seen_at(path) for path in {policy.provenance.source for policy in policies}}
    return {}


def record_exports(policies: Sequence[Policy], reports: Sequence[ExportReport], seen: dict[str, ModelSeen]) -> None:
    sources = seen or sightings_of(policies)
    with noting() as events:
        if not sources:
            return
        events += sources.values()
        for policy, report in zip(policies, reports, strict=True):
            made, source = identify(LocalSource(report.folder)).seen(), sources[policy.provenance.source]
            events += [made, Derived("export", source.id, made.path or "", made.id, report.format)]


def record_derivation(relation: Relation, source_paths: Sequence[str], folder: AnyPath, detail: str = "") -> None:
    """Notes that the checkpoint in `folder` was made from the models at these paths."""
    for path in source_paths:
        with noting() as events:
            source, made = seen_at(path), identify(LocalSource(folder)).seen()
            events += [source, made, Derived(relation, source.id, made.path or "", made.id, detail)]


def record_training(checkpoint: Checkpoint, folder: AnyPath) -> None:
    """Notes that the run in `folder`, which need not exist yet, trains on from a checkpoint."""
    with noting() as events:
        source, path = identify_checkpoint(checkpoint).seen(), str(LocalSource(folder))
        events += [source, FolderAdded(path), Derived("training", source.id, path)]
