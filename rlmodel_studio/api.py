"""The public functions. Each turns its arguments into a call of one workflow, which it imports only then."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from rlmodel_studio.errors import StudioError, reporting_lack_of_memory
from rlmodel_studio.jobs.stopping import tidy_on_sigterm
from rlmodel_studio.open_checkpoint import OpenCheckpoint, given_answers, given_code
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.workflows.loading import LoadModel, chosen_ids, load_model
from rlmodel_studio.workflows.opening import AnyPath, completed, open_checkpoint

if TYPE_CHECKING:
    from rlmodel_studio.analysis.evaluation import Evaluation
    from rlmodel_studio.analysis.robustness_report import Robustness
    from rlmodel_studio.exports.report import ExportReport, SeveralReports
    from rlmodel_studio.files.source import Source
    from rlmodel_studio.rllib.configs.findings import Finding
    from rlmodel_studio.rllib.upgrade.report import UpgradeReport
    from rlmodel_studio.transfer.mapping import Choices
    from rlmodel_studio.workflows.compare import Comparison
    from rlmodel_studio.workflows.environment import EnvChoice
    from rlmodel_studio.workflows.pythons import BuiltPython
    from rlmodel_studio.workflows.rank import Ranking
    from rlmodel_studio.workflows.record import Recording
    from rlmodel_studio.workflows.summary import Summary
    from rlmodel_studio.workflows.weights import WeightsReport

Config = TypeVar("Config")
LayerMapping = AnyPath | Mapping[str, str | None] | None
Agents = Mapping[str, AnyPath | Policy] | None


def open(
    path: AnyPath, *, best: str | None = None, config: AnyPath | None = None, env: str | None = None
) -> OpenCheckpoint:
    """Reads a checkpoint of any Ray release, or a weight file, as data.

    With `best`, a metric, `path` is an experiment or a trial. The file `config` supplies settings, and the gymnasium
    id `env` supplies spaces, that the checkpoint lacks.
    """
    return OpenCheckpoint(open_checkpoint(path, best, config, env))


def summary(
    source: object,
    *,
    policy: str | None = None,
    ray: str | None = None,
    env: str | None = None,
    observation_space: object = None,
    action_space: object = None,
    assume: Mapping[str, str] | None = None,
    code: AnyPath | None = None,
    python: AnyPath | None = None,
    requirements: AnyPath | None = None,
    code_in_checkpoint: bool = False,
    algorithm: str | None = None,
    run: bool = False,
    arguments: str | Sequence[str] = (),
) -> Summary:
    """The layer table of each policy of a checkpoint, a weight file, a config file, a dict or an AlgorithmConfig."""
    from rlmodel_studio.workflows.check import Run, is_config, refuse_config_options
    from rlmodel_studio.workflows.summary import checkpoint_summary, config_summary

    answers = given_answers(observation_space, action_space, assume, env)
    own_code = given_code(code, python, requirements, code_in_checkpoint)
    consent = Run.of(run, arguments, python if run else None)
    if isinstance(source, OpenCheckpoint) or (isinstance(source, str | os.PathLike) and not is_config(source)):
        refuse_config_options(algorithm, consent)
        found = checkpoint_summary(_opened(source), policy, answers, own_code)
    else:
        found = config_summary(source, ray, policy, answers, own_code, algorithm, consent)
    _warn(found.warnings)
    return found


def export(
    policy: Policy | AnyPath | OpenCheckpoint,
    out: AnyPath,
    format: str = "savedmodel",
    *,
    force: bool = False,
    sample: bool = False,
    feed_prev_action: bool = False,
    actor_only: bool = False,
    bare: bool = False,
    target: str | None = None,
    valid: bool = False,
    noise_input: bool = False,
    float32: bool = False,
    rename: Mapping[str, str] | None = None,
    name: str | None = None,
    precision: str = "float32",
    min_agreement: float | None = None,
    max_return_loss: float | None = None,
    episodes: int | None = None,
    episode: AnyPath | None = None,
    agents: Agents = None,
    fold_wrappers: bool | None = None,
    env: AnyPath | None = None,
    env_config: Mapping[str, object] | None = None,
    python: AnyPath | None = None,
    address: str | None = None,
    progress: Progress = no_progress,
) -> ExportReport | SeveralReports:
    """Writes the policy to the folder `out`, once the files have been loaded in their own runtime and checked.

    Given a checkpoint in place of a policy, it writes all its policies, as the command does.
    `fold_wrappers` puts in the wrappers of `env`, which is run, or those of an Atari game. Unless it is False, those
    that were saved with the checkpoint go in. A `target` chooses the format itself. `rename` gives inputs and outputs
    new names by their usual ones, and `name` is the prefix of the names in generated C.
    A `precision` of "float16" or "int8" is calibrated and gated in the environment, or on the recorded `episode`.
    """
    from rlmodel_studio.workflows import export as workflow
    from rlmodel_studio.workflows.precision import Gate, Proving, with_precision
    from rlmodel_studio.workflows.runner_choice import runner_at
    from rlmodel_studio.workflows.wrappers import Folding, checkpoint_of, with_wrappers

    asked = workflow.ExportOptions(
        format=format,
        target=target,
        sample=sample,
        feed_prev_action=feed_prev_action,
        actor_only=actor_only,
        bare=bare,
        valid=valid,
        noise_input=noise_input,
        float32=float32,
        rename=dict(rename or {}),
        precision=precision,
        name=name,
    )
    options, folding = workflow.settled(asked), Folding(fold_wrappers, _environment(env, python, env_config, agents))
    proving = Proving(Gate(min_agreement, max_return_loss), folding.env, episode, episodes)
    if isinstance(policy, Policy):
        selection, path = workflow.select_policy(policy), policy.provenance.source
        checkpoint = checkpoint_of(policy, folding)
    else:
        checkpoint = _opened(policy, folding.env)
        selection, path = workflow.select(checkpoint, None), checkpoint.path
    output = workflow.export_output(out, force, path)
    with tidy_on_sigterm(), reporting_lack_of_memory(path):
        selection = with_wrappers(selection, checkpoint, folding, bare)
        _warn(selection.warnings)
        runner = runner_at(address)
        selection = with_precision(selection, checkpoint, options, proving, runner, progress)
        with workflow.set_aside(selection, address) as selection:
            del checkpoint  # the last hold on its bytes, unless the caller has one
            reports = workflow.export(selection, output, options, runner, progress)
    report = workflow.combined(selection, reports, output)
    _warn(report.warnings)
    return report


def verify(
    folder: AnyPath,
    against: AnyPath | None = None,
    *,
    min_agreement: float | None = None,
    max_return_loss: float | None = None,
    env: AnyPath | None = None,
    env_config: Mapping[str, object] | None = None,
    agents: Agents = None,
    python: AnyPath | None = None,
) -> ExportReport | SeveralReports:
    """Runs an export on its own episode, or on a recorded one. Raises VerificationError if a file or number differs.

    With `min_agreement`, or for a smaller precision, only the recorded actions count. In `env`, a smaller export plays
    the episodes of its gate again.
    """
    from rlmodel_studio.workflows.precision import Gate
    from rlmodel_studio.workflows.verify_gate import verify_with_gate

    gate, choice = Gate(min_agreement, max_return_loss), _environment(env, python, env_config, agents)
    return verify_with_gate(folder, against, gate, choice)


def record(
    checkpoint: AnyPath | OpenCheckpoint,
    out: AnyPath,
    *,
    code_in_checkpoint: bool = False,
    env: AnyPath | None = None,
    env_config: Mapping[str, object] | None = None,
    python: AnyPath | None = None,
    fold_wrappers: bool | None = None,
    seed: int = 0,
    steps: int = 200,
    force: bool = False,
) -> Recording:
    """Writes an episode of RLlib's own sampler to the file `out`, for `verify`.

    RLlib restores the checkpoint, which runs its pickles, so this needs `code_in_checkpoint`.
    """
    from rlmodel_studio.workflows import record as workflow
    from rlmodel_studio.workflows.wrappers import Folding

    folding = Folding(fold_wrappers, _environment(env, python, env_config, None))
    return workflow.record(_opened(checkpoint), out, folding, code_in_checkpoint is True, seed, steps, force)


def check(
    config: object,
    *,
    ray: str | None = None,
    algorithm: str | None = None,
    env: str | None = None,
    observation_space: object = None,
    action_space: object = None,
    strict: bool = False,
    run: bool = False,
    arguments: str | Sequence[str] = (),
    python: AnyPath | None = None,
) -> list[Finding]:
    """The findings in a config file, a project's folder, a checkpoint's config, a dict or an AlgorithmConfig.

    Nothing in a file is run without `run`. With `strict`, what could not be checked is a finding too.
    """
    from rlmodel_studio.workflows import check as workflow

    consent = workflow.Run.of(run, arguments, python)
    options = workflow.CheckOptions(algorithm, env, observation_space, action_space, strict, consent)
    return workflow.findings(config, ray, options)


def weights(
    checkpoint: AnyPath | OpenCheckpoint,
    *,
    policy: str | Policy | None = None,
    env: AnyPath | None = None,
    env_config: Mapping[str, object] | None = None,
    agents: Agents = None,
    python: AnyPath | None = None,
    episode: AnyPath | None = None,
    progress: Progress = no_progress,
) -> WeightsReport:
    """Statistics of one policy's tensors, and what is wrong with them. Dead units show in `env`, or over `episode`."""
    from rlmodel_studio.workflows.experience import Observations
    from rlmodel_studio.workflows.runners import InProcess
    from rlmodel_studio.workflows.weights import require_weights, weights_report

    choice = _environment(env, python, env_config, agents)
    model = _model(_opened(checkpoint, choice), policy)
    require_weights([model])
    return weights_report(model, Observations(choice, episode), InProcess(), progress)


def evaluate(
    checkpoint: AnyPath | OpenCheckpoint,
    *,
    policy: str | Policy | None = None,
    env: AnyPath | None = None,
    env_config: Mapping[str, object] | None = None,
    agents: Agents = None,
    python: AnyPath | None = None,
    episodes: int = 10,
    seed: int = 0,
    sample: bool = False,
    min_return: float | None = None,
    code_in_checkpoint: bool = False,
    address: str | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """The returns of seeded episodes, by default in the checkpoint's own environment.

    `env` is a gymnasium id, `module:ID`, or a file of yours, which is run, as `FILE.py` or `FILE.py:NAME`.
    `env_config` changes keys of the checkpoint's. `agents` gives agents a policy: an id, a path or a policy.
    `checkpoint` may be an export's folder. Where loading that runs code, it needs `code_in_checkpoint`.
    """
    from rlmodel_studio.workflows import evaluate as workflow
    from rlmodel_studio.workflows.evaluate_export import evaluate_export, is_export
    from rlmodel_studio.workflows.runner_choice import runner_at

    choice = _environment(env, python, env_config, agents)
    played = workflow.Episodes(choice, episodes, seed, sample, has_lead=policy is not None, min_return=min_return)
    if not isinstance(checkpoint, OpenCheckpoint) and is_export(checkpoint):
        if address or isinstance(policy, Policy):
            raise StudioError(checkpoint, "an export runs here, from its own files", "Give no address and no policy.")
        return evaluate_export(checkpoint, policy, played, code_in_checkpoint is True, progress)
    opened = _opened(checkpoint, choice)
    load = _loader(python, code_in_checkpoint)
    model = _model(opened, policy) if isinstance(policy, Policy) else load(opened, chosen_ids(opened, policy)[0])
    return workflow.evaluate(model, replace(played, load=load), runner_at(address), progress)


def compare(
    old: AnyPath | OpenCheckpoint,
    new: AnyPath | OpenCheckpoint,
    *,
    policy: str | tuple[str | Policy, str | Policy] | None = None,
    env: AnyPath | None = None,
    env_config: Mapping[str, object] | None = None,
    agents: Agents = None,
    python: AnyPath | None = None,
    episode: AnyPath | None = None,
    min_agreement: float | None = None,
    max_kl: float | None = None,
    max_value_drift: float | None = None,
    episodes: int = 20,
    seed: int = 0,
    sample: bool = False,
    code_in_checkpoint: bool = False,
    progress: Progress = no_progress,
) -> Comparison:
    """Two checkpoints in config, tensors, behaviour and return. Either may be an export's folder.

    The result's `returns` say which is better, and its `failures` are the thresholds that are not met.
    """
    from rlmodel_studio.workflows import compare as workflow
    from rlmodel_studio.workflows.evaluate import Episodes
    from rlmodel_studio.workflows.evaluate_export import Export, is_export, open_export
    from rlmodel_studio.workflows.experience import Observations
    from rlmodel_studio.workflows.runners import InProcess

    choice = _environment(env, python, env_config, agents)
    load = _loader(python, code_in_checkpoint)

    def opened(path: AnyPath | OpenCheckpoint) -> Checkpoint | Export:
        if not isinstance(path, OpenCheckpoint) and is_export(path):
            return open_export(path, None, code_in_checkpoint is True)
        return _opened(path, choice)

    def side(source: Checkpoint | Export, wanted: str | Policy) -> workflow.Side:
        if not isinstance(source, Export):
            return _model(source, wanted) if isinstance(wanted, Policy) else load(source, source.policy_id(wanted))
        if isinstance(wanted, Policy):
            raise StudioError(source.path, "an export runs from its own files", "Give its policy by id.")
        return replace(source, lead=source.policy_id(wanted))

    before, after = opened(old), opened(new)
    first, second = policy if isinstance(policy, tuple) else workflow.compared_ids(before, after, policy)
    sides = side(before, first), side(after, second)
    observations = Observations(choice, episode, load if code_in_checkpoint is True else None)
    thresholds = workflow.Thresholds(min_agreement, max_kl, max_value_drift)
    played = Episodes(choice, episodes, seed, sample) if episodes else None
    return workflow.compare(*sides, observations, thresholds, played, InProcess(), progress)


def rank(
    experiment: AnyPath,
    *,
    policy: str | None = None,
    env: AnyPath | None = None,
    env_config: Mapping[str, object] | None = None,
    agents: Agents = None,
    python: AnyPath | None = None,
    episodes: int = 10,
    seed: int = 0,
    sample: bool = False,
    min_return: float | None = None,
    code_in_checkpoint: bool = False,
    address: str | None = None,
    progress: Progress = no_progress,
) -> Ranking:
    """The checkpoints below a path from the best down, found with about a fifth of `episodes` for each.

    The best one then plays `episodes` new ones, which are the result's `evaluation`.
    """
    from rlmodel_studio.workflows import rank as workflow
    from rlmodel_studio.workflows.evaluate import Episodes, checkpoints_below
    from rlmodel_studio.workflows.on_ray import for_many_rounds
    from rlmodel_studio.workflows.runners import InProcess

    choice = _environment(env, python, env_config, agents)
    load = _loader(python, code_in_checkpoint)
    played = Episodes(choice, episodes, seed, sample, load, policy is not None, min_return)

    def read(source: Source) -> Model:
        checkpoint = open_checkpoint(source, None, None, choice)
        return load(checkpoint, chosen_ids(checkpoint, policy)[0])

    sources = checkpoints_below(experiment)
    with for_many_rounds(address) if address else nullcontext(InProcess()) as runner:
        return workflow.rank(sources, read, played, runner, progress)


def robustness(
    checkpoint: AnyPath | OpenCheckpoint,
    *,
    policy: str | Policy | None = None,
    env: AnyPath | None = None,
    env_config: Mapping[str, object] | None = None,
    agents: Agents = None,
    python: AnyPath | None = None,
    episodes: int = 10,
    seed: int = 0,
    sample: bool = False,
    noise: Iterable[float] | None = None,
    noise_scale: Mapping[str, float] | None = None,
    delay: Iterable[int] | None = None,
    freeze: str | Sequence[str] | None = None,
    address: str | None = None,
    progress: Progress = no_progress,
) -> Robustness:
    """The returns of the same episodes with each level of `noise`, each `delay`, and each input of `freeze` frozen.

    None stands for the defaults, and an empty list leaves that part out. The result's `map_over` maps any two inputs.
    """
    from rlmodel_studio.workflows import robustness as workflow
    from rlmodel_studio.workflows.evaluate import Episodes
    from rlmodel_studio.workflows.runner_choice import runner_at

    choice = _environment(env, python, env_config, agents)
    trials = workflow.Trials(
        workflow.NOISE_LEVELS if noise is None else list(noise),
        workflow.DELAYS if delay is None else list(delay),
        [freeze] if isinstance(freeze, str) else freeze,
        dict(noise_scale or {}),
    )
    model, played = _model(_opened(checkpoint, choice), policy), Episodes(choice, episodes, seed, sample)
    return workflow.robustness(model, played, trials, runner_at(address), progress)


def import_weights(
    file: AnyPath,
    into: AnyPath | OpenCheckpoint,
    out: AnyPath,
    *,
    mapping: LayerMapping = None,
    backbone: bool = False,
    copy_to_critic: bool = False,
    policy: str | None = None,
    from_policy: str | None = None,
    force: bool = False,
    observation_space: object = None,
    action_space: object = None,
    normalizer: AnyPath | None = None,
) -> Path:
    """Copies the checkpoint `into` to the folder `out`, with the weights of `file`. Returns the path to restore from.

    `mapping` is a saved one, or changes to the proposed one: each target layer's source, or None to skip it.
    """
    from rlmodel_studio.workflows.import_weights import into_checkpoint, read_source

    source, checkpoint = read_source(file, from_policy, normalizer), _opened(into)
    answers, choices = given_answers(observation_space, action_space), _choices(mapping, backbone, copy_to_critic)
    planned = into_checkpoint(source, checkpoint, policy, answers, choices)
    with tidy_on_sigterm(), reporting_lack_of_memory(checkpoint.path):
        written = planned.write_copy(planned.output(out, force))
    _warn(planned.warnings())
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
    normalizer: AnyPath | None = None,
) -> Config:
    """Makes every trial of this AlgorithmConfig start from the weights of `file`. Call it after all other changes."""
    from rlmodel_studio.workflows import import_weights as workflow

    source = workflow.read_source(file, from_policy, normalizer)
    frozen = [freeze] if isinstance(freeze, str) else freeze
    imports = workflow.warm_start(config, source, _choices(mapping, backbone, copy_to_critic), frozen, policy)
    print("\n\n".join(dict.fromkeys(planned.table() for planned in imports)))
    _warn(dict.fromkeys(text for planned in imports for text in planned.warnings()))
    return config


def upgrade(
    checkpoint: AnyPath | OpenCheckpoint,
    out: AnyPath | None,
    *,
    policies: Sequence[Policy] = (),
    settings: Mapping[str, object] | None = None,
    local: bool = False,
    agents: Mapping[str, str] | None = None,
    code: AnyPath | None = None,
    force: bool = False,
    address: str | None = None,
    progress: Progress = no_progress,
) -> UpgradeReport:
    """Writes a checkpoint that the installed Ray restores and trains on. With no `out`, gives only the report.

    `policies` are the checkpoint's own, where only some are wanted or they need spaces or choices.
    """
    from rlmodel_studio.workflows import upgrade as workflow
    from rlmodel_studio.workflows.runner_choice import runner_at

    source = _opened(checkpoint)
    carried = policies or workflow.carried_policies(source, None)
    file = None if code is None else workflow.UserFile.read(Path(code).expanduser())
    planned = workflow.plan(source, carried, workflow.Options(settings or {}, local, agents or {}, file))
    if out is None:
        return planned.report
    output = workflow.upgrade_output(out, force, source.path)
    with tidy_on_sigterm(), reporting_lack_of_memory(source.path):
        return workflow.upgrade(planned, output, runner_at(address), progress)


def built_pythons() -> list[BuiltPython]:
    """The environments that `python="auto"` has built. Each has a method `remove`."""
    from rlmodel_studio.workflows import pythons

    return pythons.built_pythons()


def _environment(
    env: AnyPath | None, python: AnyPath | None, config: Mapping[str, object] | None, agents: Agents
) -> EnvChoice:
    from rlmodel_studio.workflows.environment import EnvChoice

    return EnvChoice.of(env, python, config, agents)


def _loader(python: AnyPath | None, code_in_checkpoint: bool) -> LoadModel:
    """Loads the policies that play. Only with the checkpoint's code is `python` theirs too."""
    return partial(load_model, code=given_code(None, python, None, True) if code_in_checkpoint is True else None)


def _opened(checkpoint: AnyPath | OpenCheckpoint, env: EnvChoice | None = None) -> Checkpoint:
    saved = checkpoint.saved if isinstance(checkpoint, OpenCheckpoint) else open_checkpoint(checkpoint)
    return completed(saved, None, env)


def _model(checkpoint: Checkpoint, policy: str | Policy | None) -> Model:
    if not isinstance(policy, Policy):
        return load_model(checkpoint, checkpoint.policy_id(policy))
    if policy.provenance.source != checkpoint.path:
        cause = f"the policy is from {policy.provenance.source}"
        raise StudioError(checkpoint.path, cause, "Give one of this checkpoint's own.")
    return Model(checkpoint, checkpoint.policies[checkpoint.policy_id(policy.id)], Answers(), policy)


def _choices(mapping: LayerMapping, backbone: bool, copy_to_critic: bool) -> Choices:
    from rlmodel_studio.workflows.import_weights import Choices

    if mapping is None or isinstance(mapping, Mapping):
        return Choices(None, tuple((mapping or {}).items()), backbone, copy_to_critic)
    return Choices(Path(mapping), (), backbone, copy_to_critic)


def _warn(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(text, stacklevel=3)
