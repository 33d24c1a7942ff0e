"""Checks whatever the user has as a config, taking the release from a checkpoint where one is at hand."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.config_networks import check_network, network_remarks
from rlmodel_studio.rllib.configs.check import Question, check_configs, check_project
from rlmodel_studio.rllib.configs.document import live_config
from rlmodel_studio.rllib.configs.families import gym_spaces
from rlmodel_studio.rllib.configs.kinds import is_config_file
from rlmodel_studio.rllib.configs.nodes import GivenEnvironment
from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.rllib.configs.report import Report
from rlmodel_studio.rllib.configs.source import ConfigText, read_source
from rlmodel_studio.rllib.releases.tables import algorithm_history, algorithm_named

if TYPE_CHECKING:
    from rlmodel_studio.policy.stored import Checkpoint


def asking(release: str | None, algorithm: str | None = None, environment: GivenEnvironment | None = None) -> Question:
    """The question of a full check, which builds the network too."""
    named, environment = algorithm and algorithm_named(algorithm), environment or GivenEnvironment()
    if algorithm and not named:
        raise StudioError(
            repr(algorithm[:40]),
            "RLlib has no such algorithm",
            f"Give one of {', '.join(sorted(algorithm_history()))}.",
        )
    return Question(release, named or None, environment, (check_network,))


def require_known(environment: GivenEnvironment) -> None:
    if environment.name and not any(gym_spaces(environment.name, {})):
        raise StudioError(
            repr(environment.name[:80]), "its spaces are not known", ("Give ", remedies.SPACES, " instead.")
        )


def _refuse_an_agent(path: Path) -> None:
    from rlmodel_studio.files.agent_runs import is_agent_zip
    from rlmodel_studio.files.source import LocalSource

    if is_agent_zip(LocalSource(path)):
        cause = "this is an agent of Stable-Baselines3, and only RLlib's configs are checked"
        raise StudioError(path, cause, "`inspect` lists its settings.")


def _read_checkpoint(path: "str | os.PathLike[str]") -> "Checkpoint":
    from rlmodel_studio.rllib.checkpoints.read import read_checkpoint  # loads NumPy, which a plain file does not need

    return read_checkpoint(path)


def config_report(config: object, question: Question | None = None) -> Report:
    question = question or Question()
    if not isinstance(config, str | os.PathLike):
        return _with_network(check_configs([live_config(config)], question), question)
    path = Path(config).expanduser()
    if is_config_file(path):
        return source_report(read_source(path), question)
    if (path / "params.json").is_file() and not _trial_checkpoint(path / "params.json"):
        return source_report(read_source(path / "params.json"), question)
    if path.suffix == ".zip":
        _refuse_an_agent(path)
    checkpoint = _read_checkpoint(config)
    if not checkpoint.config:
        raise StudioError(
            checkpoint.path, "this checkpoint holds no config", "Give the config that it was trained with."
        )
    question = replace(question, release=question.release or checkpoint_release(checkpoint))
    return check_configs([live_config(checkpoint.config, checkpoint.algorithm)], question)


def source_report(source: ConfigText, question: Question) -> Report:
    if source.path and (checkpoint := _trial_checkpoint(source.path)):
        algorithm = question.algorithm or algorithm_named(checkpoint.algorithm or "")
        question = replace(question, release=question.release or checkpoint_release(checkpoint), algorithm=algorithm)
    return _with_network(check_project(Project(source), question), question)


def _with_network(report: Report, question: Question) -> Report:
    return replace(report, remarks=[*report.remarks, *network_remarks(report)]) if question.more_rules else report


def checkpoint_release(checkpoint: "Checkpoint") -> str | None:
    """A nightly build's number says nothing about its keys."""
    return checkpoint.release if checkpoint.release and "dev" not in checkpoint.release else None


def _trial_checkpoint(params: Path) -> "Checkpoint | None":
    if params.name != "params.json" or not any(params.parent.glob("checkpoint*")):
        return None
    try:
        return _read_checkpoint(params.parent)
    except StudioError:  # the config can be checked all the same
        return None
