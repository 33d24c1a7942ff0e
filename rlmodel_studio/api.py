"""The public functions. Importing them loads no Qt, Ray, TensorFlow or torch."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rlmodel_studio.checkpoint.model import Checkpoint, StoredPolicy
from rlmodel_studio.checkpoint.read import read_checkpoint
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_source
from rlmodel_studio.policy.load import load_policy
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.spec import TraceOptions
from rlmodel_studio.spaces.model import Space
from rlmodel_studio.spaces.text import parse_space

if TYPE_CHECKING:
    from rlmodel_studio.config.findings import Finding
    from rlmodel_studio.exports.job import ExportReport

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True, repr=False)
class OpenCheckpoint(Checkpoint):
    def __repr__(self) -> str:
        return f"<Checkpoint {self.path!r}: {self.algorithm}, Ray {self.release}, policies {list(self.policies)}>"

    def stored(self, id: str | None = None) -> StoredPolicy:
        """One policy's data, which is there even where its network cannot be rebuilt."""
        if id is None and len(self.policies) == 1:
            return next(iter(self.policies.values()))
        if id not in self.policies:
            cause = "it holds several policies" if id is None else f"it has no policy {id!r}"
            raise StudioError(self.path, cause, f"Choose one of: {', '.join(self.policies)}.")
        return self.policies[id]

    def policy(
        self,
        id: str | None = None,
        *,
        observation_space: object = None,
        action_space: object = None,
        assume: Mapping[str, str] | None = None,
    ) -> Policy:
        """The policy, ready to run or export. Spaces, for checkpoints that store none, are gym spaces or their text."""
        return load_policy(self.stored(id), self.path, _space(observation_space), _space(action_space), assume)


def _space(given: object) -> Space | None:
    return given if given is None or isinstance(given, Space) else parse_space(str(given))


def open(path: AnyPath, *, best: str | None = None) -> OpenCheckpoint:
    """Reads a checkpoint of any Ray release as data. With `best`, a metric, `path` is an experiment or a trial."""
    source = open_source(path)
    if best is not None:
        from rlmodel_studio.checkpoint.experiments.best import best_checkpoint
        from rlmodel_studio.checkpoint.experiments.scan import find_trials

        source = best_checkpoint(find_trials(source), best, str(source)).checkpoint.source
    return OpenCheckpoint(**vars(read_checkpoint(source)))


def export(
    policy: Policy,
    out: AnyPath,
    format: str = "savedmodel",
    *,
    force: bool = False,
    sample: bool = False,
    feed_prev_action: bool = False,
    actor_only: bool = False,
    bare: bool = False,
) -> "ExportReport":
    """Writes the policy to the folder `out`, once the files have been loaded in their own runtime and checked."""
    from rlmodel_studio.exports.isolation import in_fit_process
    from rlmodel_studio.exports.job import build_export, check_out, write_exports

    folder, options = Path(out).expanduser(), TraceOptions(sample, feed_prev_action, actor_only, bare)
    check_out(folder, force)
    return write_exports({None: in_fit_process(format, build_export, policy, format, options)}, folder, force)[0]


def verify(folder: AnyPath, against: AnyPath | None = None) -> "ExportReport":
    """Runs an export on its own episode, or on a recorded one. Raises VerificationError if the numbers differ."""
    from rlmodel_studio.exports.isolation import in_fit_process
    from rlmodel_studio.exports.job import verify_export
    from rlmodel_studio.exports.manifest import read_manifest

    path, episode = Path(folder).expanduser(), None if against is None else Path(against).expanduser()
    return in_fit_process(read_manifest(path)["format"], verify_export, path, episode)


def check(config: object, *, ray: str | None = None) -> "list[Finding]":
    """The findings in a config file, a checkpoint's config, a dict or an AlgorithmConfig. Nothing in a file is run."""
    from rlmodel_studio.policy.config_reports import config_report

    return config_report(config, ray).findings
