"""The public functions. Importing them loads no Qt, Ray, TensorFlow or torch."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from rlmodel_studio.errors import StudioError, reporting_lack_of_memory
from rlmodel_studio.files.addresses import open_file, open_source
from rlmodel_studio.files.source import Source, descend
from rlmodel_studio.jobs.stopping import tidy_on_sigterm
from rlmodel_studio.policy.policy import Policy, unused_assumptions
from rlmodel_studio.rllib.architectures.spec import TraceOptions
from rlmodel_studio.rllib.checkpoints.model import Checkpoint, StoredPolicy
from rlmodel_studio.rllib.checkpoints.read import read_checkpoint
from rlmodel_studio.rllib.loading.load import load_policy
from rlmodel_studio.spaces.from_gym import as_space
from rlmodel_studio.spaces.model import Space

if TYPE_CHECKING:
    from rlmodel_studio.analysis.play import Evaluation
    from rlmodel_studio.analysis.reports import Comparison, WeightsReport
    from rlmodel_studio.exports.job import ExportReport, SeveralReports
    from rlmodel_studio.policy.model import Model
    from rlmodel_studio.rllib.configs.findings import Finding
    from rlmodel_studio.rllib.upgrade.report import UpgradeReport
    from rlmodel_studio.transfer.mapping import Choices

AnyPath = str | os.PathLike[str]
Config = TypeVar("Config")
LayerMapping = AnyPath | Mapping[str, str | None] | None


@dataclass(frozen=True, kw_only=True, repr=False)
class OpenCheckpoint(Checkpoint):
    source: Source

    @classmethod
    def at(cls, place: Source) -> "OpenCheckpoint":
        checkpoint = read_checkpoint(place)
        return cls(**vars(checkpoint), source=descend(place, checkpoint.path))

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
        code: AnyPath | None = None,
        python: AnyPath | None = None,
    ) -> Policy:
        """The policy, ready to run or export. Spaces, for checkpoints that store none, are gym spaces or their text.

        `code` is the file that defines a custom model, and it is run. `python` is the interpreter that has your Ray.
        """
        policy = self.load(id, observation_space, action_space, assume, code, python)
        for text in unused_assumptions(assume or {}, [policy]):
            warnings.warn(text, stacklevel=2)
        return policy

    def load(
        self,
        id: str | None,
        observation_space: object,
        action_space: object,
        assume: Mapping[str, str] | None,
        code: AnyPath | None = None,
        python: AnyPath | None = None,
    ) -> Policy:
        """As `policy`, for a caller that loads several policies and warns of unused answers once."""
        stored, answers = self.stored(id), (_space(observation_space), _space(action_space), assume)
        if code is None and python is None:
            return load_policy(stored, self.path, *answers)
        from rlmodel_studio.policy.user_code import UserCode
        from rlmodel_studio.rllib.custom_models.load import custom_policy

        return custom_policy(stored, self.path, UserCode.of(code, python), *answers)

    def completed(self, config: AnyPath | None, env: str | None) -> "OpenCheckpoint":
        """With the settings of a config file, and an environment's spaces, where it has none of its own."""
        if config is None and env is None:
            return self
        from rlmodel_studio.policy.answers import Answers
        from rlmodel_studio.rllib.loading.supplied_config import read_supplied_config

        return Answers(config=None if config is None else read_supplied_config(config), env=env).completed(self)


def _space(given: object) -> Space | None:
    return None if given is None else as_space(given)


def open(
    path: AnyPath, *, best: str | None = None, config: AnyPath | None = None, env: str | None = None
) -> OpenCheckpoint:
    """Reads a checkpoint of any Ray release as data. With `best`, a metric, `path` is an experiment or a trial.

    The file `config` supplies settings, and the gymnasium id `env` supplies spaces, that the checkpoint lacks.
    """
    source = open_source(path)
    if best is not None:
        from rlmodel_studio.rllib.experiments.best import best_checkpoint
        from rlmodel_studio.rllib.experiments.scan import find_trials

        source = best_checkpoint(find_trials(source), best, str(source)).checkpoint.source
    return OpenCheckpoint.at(source).completed(config, env)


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
    from rlmodel_studio.exports.job import build_export, export_output, write_exports

    output, options = export_output(out, force, policy.source), TraceOptions(sample, feed_prev_action, actor_only, bare)
    with tidy_on_sigterm(), reporting_lack_of_memory(policy.subject):
        report = write_exports({None: in_fit_process(format, build_export, policy, format, options)}, output)[0]
    for text in report.warnings:
        warnings.warn(text, stacklevel=2)
    return report


def verify(folder: AnyPath, against: AnyPath | None = None) -> "ExportReport | SeveralReports":
    """Runs an export on its own episode, or on a recorded one. Raises VerificationError if a file or number differs."""
    from rlmodel_studio.exports.job import verify_output

    episode = None if against is None else Path(os.path.expanduser(against))
    return verify_output(Path(os.path.expanduser(folder)), episode)


def check(config: object, *, ray: str | None = None) -> "list[Finding]":
    """The findings in a config file, a checkpoint's config, a dict or an AlgorithmConfig. Nothing in a file is run."""
    from rlmodel_studio.rllib.config_reports import config_report

    return config_report(config, ray).findings


def weights(
    checkpoint: "AnyPath | OpenCheckpoint",
    *,
    policy: str | Policy | None = None,
    env: str | None = None,
    episode: AnyPath | None = None,
) -> "WeightsReport":
    """Statistics of one policy's tensors, and what is wrong with them. Dead units show in `env`, or over `episode`."""
    from rlmodel_studio.analysis.reports import Observations, weights_report

    opened = checkpoint if isinstance(checkpoint, OpenCheckpoint) else checkpoint_or_weight_file(checkpoint)
    model, source = (_model(opened, policy), opened.source) if isinstance(opened, OpenCheckpoint) else (opened, None)
    if not model.weights:
        model.runnable()  # It says why there are none.
    return weights_report(model, source, Observations(env, episode))


def evaluate(
    checkpoint: "AnyPath | OpenCheckpoint",
    *,
    policy: str | Policy | None = None,
    env: str | None = None,
    episodes: int = 10,
    seed: int = 0,
    sample: bool = False,
) -> "Evaluation":
    """The returns of seeded episodes in a gymnasium environment, by default the checkpoint's own."""
    from rlmodel_studio.analysis import play
    from rlmodel_studio.environments.rollout import environment_for

    if episodes < 1 or seed < 0:
        raise StudioError("evaluate", f"episodes is {episodes} and seed is {seed}", "Give at least 1 and 0.")
    opened = _opened(checkpoint).completed(None, env)
    return play.evaluate(_model(opened, policy).runnable(), environment_for(opened, env), episodes, seed, sample)


def compare(
    old: "AnyPath | OpenCheckpoint",
    new: "AnyPath | OpenCheckpoint",
    *,
    policy: str | tuple[str | Policy, str | Policy] | None = None,
    env: str | None = None,
    episode: AnyPath | None = None,
    min_agreement: float | None = None,
    max_kl: float | None = None,
    max_value_drift: float | None = None,
) -> "Comparison":
    """Two checkpoints in config, tensors and behaviour. The result's `failures` are the thresholds that are not met."""
    from rlmodel_studio.analysis.behaviour import Thresholds
    from rlmodel_studio.analysis.reports import Observations, compared_ids, comparison

    old, new = _opened(old), _opened(new)
    first, second = policy if isinstance(policy, tuple) else compared_ids(old, new, policy)
    observations, thresholds = (
        Observations(env, episode),
        Thresholds(min_agreement, max_kl, max_value_drift),
    )
    return comparison(_model(old, first), _model(new, second), observations, thresholds)


def checkpoint_or_weight_file(path: AnyPath, best: str | None = None) -> "OpenCheckpoint | Model":
    try:
        return open(path, best=best)
    except StudioError:
        from rlmodel_studio.transfer.nets import is_loose_weight_file
        from rlmodel_studio.transfer.reader import weight_file_model

        if best is None and is_loose_weight_file(file := open_file(path)):
            return weight_file_model(file)
        raise


def _opened(checkpoint: "AnyPath | OpenCheckpoint") -> OpenCheckpoint:
    return checkpoint if isinstance(checkpoint, OpenCheckpoint) else open(checkpoint)


def _model(checkpoint: OpenCheckpoint, policy: str | Policy | None) -> "Model":
    from rlmodel_studio.policy.answers import Answers
    from rlmodel_studio.policy.model import Model

    if not isinstance(policy, Policy):
        return Model.of(checkpoint, checkpoint.stored(policy).id)
    if policy.source != checkpoint.path:
        raise StudioError(checkpoint.path, f"the policy is from {policy.source}", "Give one of this checkpoint's own.")
    return Model(checkpoint, checkpoint.stored(policy.id), Answers(), policy)


def import_weights(
    file: AnyPath,
    into: AnyPath,
    out: AnyPath,
    *,
    mapping: LayerMapping = None,
    backbone: bool = False,
    copy_to_critic: bool = False,
    policy: str | None = None,
    from_policy: str | None = None,
    force: bool = False,
) -> Path:
    """Copies the checkpoint `into` to the folder `out`, with the weights of `file`. Returns the path to restore from.

    `mapping` is a saved one, or changes to the proposed one: each target layer's source, or None to skip it.
    """
    from rlmodel_studio.rllib.pretrained import patch
    from rlmodel_studio.transfer import nets, review

    source, checkpoint = nets.read_net(file, from_policy), open(into)
    stored = nets.stored_policy(checkpoint, policy)
    chosen = _choices(mapping, backbone, copy_to_critic).apply(source, nets.stored_net(stored, checkpoint.path))
    destination = patch.Destination.of(checkpoint, stored, checkpoint.source)
    with tidy_on_sigterm(), reporting_lack_of_memory(checkpoint.path):
        written = patch.write_copy(destination, chosen, patch.import_output(out, force, chosen, checkpoint.path))
    for text in [*review.warnings(chosen), *destination.notes(chosen)]:
        warnings.warn(text, stacklevel=2)
    return written


def warm_start(
    config: Config,
    file: AnyPath,
    *,
    freeze: str | Sequence[str] = (),
    mapping: LayerMapping = None,
    backbone: bool = False,
    copy_to_critic: bool = False,
    policy: str | None = None,
    from_policy: str | None = None,
) -> Config:
    """Makes every trial of this AlgorithmConfig start from the weights of `file`. Call it after all other changes."""
    from rlmodel_studio.rllib.pretrained.warm_start import add_weights
    from rlmodel_studio.transfer import nets, review

    source, names = nets.read_net(file, from_policy), [freeze] if isinstance(freeze, str) else freeze
    start = add_weights(config, source, _choices(mapping, backbone, copy_to_critic), names, policy)
    print("\n\n".join(dict.fromkeys(review.table(chosen) for chosen in start.mappings)))
    for text in dict.fromkeys(text for chosen in start.mappings for text in review.warnings(chosen)):
        warnings.warn(text, stacklevel=2)
    return config


def upgrade(
    checkpoint: "AnyPath | OpenCheckpoint",
    out: AnyPath | None,
    *,
    policies: Sequence[Policy] = (),
    settings: Mapping[str, object] | None = None,
    local: bool = False,
    agents: Mapping[str, str] | None = None,
    code: AnyPath | None = None,
    force: bool = False,
) -> "UpgradeReport":
    """Writes a checkpoint that the installed Ray restores and trains on. With no `out`, gives only the report.

    `policies` are the checkpoint's own, where only some are wanted or they need spaces or choices.
    """
    from rlmodel_studio.rllib.upgrade import job, options, plan

    source = _opened(checkpoint)
    chosen = {policy.id: policy for policy in policies} or plan.policies_to_carry(source, source.policy)
    file = None if code is None else options.UserFile.read(Path(code).expanduser())
    planned = plan.plan_upgrade(source, chosen, options.Options(settings or {}, local, agents or {}, file))
    if out is None:
        return planned.report
    output = job.check_out(out, source.path, force)
    with tidy_on_sigterm(), reporting_lack_of_memory(source.path):
        return job.write_upgrade(job.run_upgrade(planned), output)


def _choices(mapping: LayerMapping, backbone: bool, copy_to_critic: bool) -> "Choices":
    from rlmodel_studio.transfer.mapping import Choices

    if mapping is None or isinstance(mapping, Mapping):
        return Choices(None, tuple((mapping or {}).items()), backbone, copy_to_critic)
    return Choices(Path(mapping), (), backbone, copy_to_critic)
