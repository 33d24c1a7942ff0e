"""Runs the jobs of one export: for each checkpoint, one job a policy, and one write when they have all succeeded."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.exports.job import Bundle, ExportReport, build_export, write_exports
from rlmodel_studio.files.output import Output
from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.session import Session
from rlmodel_studio.jobs.messages import Cancelled, Done, Failed, Outcome, Progressed
from rlmodel_studio.jobs.runner import Job, name_of
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.model import Model
from rlmodel_studio.rllib.checkpoints.read import read_checkpoint
from rlmodel_studio.workflows.export import EXPORT_ACTORS


@dataclass(eq=False)
class Target:
    """One checkpoint and the folder that it goes to."""

    source: Source
    output: Output
    models: dict[str, Model] = field(default_factory=dict)  # Those that are already read, by policy id.
    reports: list[ExportReport] = field(default_factory=list)
    example: str = ""
    error: StudioError | None = None

    @property
    def folder(self) -> Path:
        return self.output.folder


@dataclass(frozen=True)
class Order:
    policy_ids: Sequence[str]
    in_subfolders: bool
    format: str
    options: TraceOptions


class ExportRun(QObject):
    advanced = Signal(float, str)
    ended = Signal()

    def __init__(self, parent: QObject, session: Session, targets: Sequence[Target], order: Order) -> None:
        super().__init__(parent)
        self.targets, self._session, self._order = targets, session, order
        self._fractions: dict[int, float] = {}
        self._unfinished: dict[int, Target] = {}
        for target in targets:
            bundles: dict[str | None, Bundle] = {}
            for policy_id in order.policy_ids:
                title = (
                    f"Export {policy_id if len(targets) == 1 else target.folder.name} as {FORMATS[order.format].title}"
                )
                read, keep = partial(self._read, target, policy_id), partial(self._keep, target, bundles, policy_id)
                job = Job(title, name_of(build_export), read, keep, EXPORT_ACTORS)
                self._fractions[job.id], self._unfinished[job.id] = 0, target
                session.worker.submit(job, self._listen)

    @property
    def is_running(self) -> bool:
        return bool(self._unfinished)

    def cancel(self, only: Target | None = None) -> None:
        for job_id, target in reversed(self._unfinished.items()):
            if only in (None, target):
                self._session.worker.cancel(job_id)

    def _read(self, target: Target, policy_id: str) -> tuple[object, ...]:
        """On the worker thread."""
        model = target.models.get(policy_id)
        if model is None:
            checkpoint = read_checkpoint(target.source)
            if policy_id not in checkpoint.policies:
                raise StudioError(
                    checkpoint.path, f"it has no policy {policy_id!r}", "Export this checkpoint by itself."
                )
            model = self._session.model_of(target.source, checkpoint, policy_id)
        return model.runnable(), self._order.format, self._order.options

    def _keep(
        self, target: Target, bundles: dict[str | None, Bundle], policy_id: str, bundle: Bundle
    ) -> tuple[list[ExportReport], str] | None:
        """On the worker thread."""
        bundles[policy_id if self._order.in_subfolders else None] = bundle
        if len(bundles) < len(self._order.policy_ids):
            return None
        ordered = dict(sorted(bundles.items(), key=lambda entry: str(entry[0])))
        bundles.clear()  # A long batch must not keep every export in memory.
        example = next(iter(ordered.values())).files["example.py"].decode()
        return write_exports(ordered, target.output), example

    def _listen(self, event: Progressed | Outcome) -> None:
        if isinstance(event, Progressed):
            self._fractions[event.id] = event.fraction
            self.advanced.emit(sum(self._fractions.values()) / len(self._fractions), event.message)
            return
        self._fractions[event.id] = 1
        target = self._unfinished.pop(event.id)
        if isinstance(event, Done) and event.result:
            target.reports, target.example = event.result
        elif isinstance(event, Failed | Cancelled):
            target.error = target.error or (event.error if isinstance(event, Failed) else None)
            self.cancel(target)  # Its other policies would not be written anyway.
        if not self._unfinished:
            self.ended.emit()
